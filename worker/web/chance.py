"""How far beyond chance two samples lie apart."""

from collections.abc import Sequence
from math import exp, log, log1p, sqrt

PLAINLY_CHANCE = 1  # in standard deviations. Within it, no test's verdict hangs on the exact figure
BISECTIONS = 24


def z_score(now: Sequence[float], before: Sequence[float], scores: Sequence[float]) -> float:
    """Of the rise in mean score, to be read on the normal curve. The samples count the posts of each score.

    It asks how often dealing the posts out to the two periods at random gives such a difference. The usual
    z overrates a few posts of a rare kind, or of a quiet period, so this is Barndorff-Nielsen's saddlepoint
    approximation, with a correction for continuity.
    """
    if not (sum(now) and sum(before)):
        return 0
    total = sum(now) + sum(before)
    share = sum(now) / total
    mean = sum((a + b) * score for a, b, score in zip(now, before, scores, strict=True)) / total
    excess = sum(count * (score - mean) for count, score in zip(now, scores, strict=True))
    sign = 1 if excess > 0 else -1
    # (posts, centred score), turned so that the upper tail is the one in question.
    kinds = [(a + b, sign * (score - mean)) for a, b, score in zip(now, before, scores, strict=True) if a + b]
    if len(values := sorted({score for _, score in kinds})) < 2:
        return 0
    commonest = max(kinds)[1]
    step = min(abs(score - commonest) for score in values if score != commonest)
    excess = abs(excess) - step / 2
    spread = sqrt(share * (1 - share) * sum(count * score**2 for count, score in kinds))
    if excess <= PLAINLY_CHANCE * spread:
        return sign * max(excess, 0) / spread

    odds = log(share / (1 - share))

    def mean_at(tilt: float) -> float:
        return sum(count * score * logistic(odds + tilt * score) for count, score in kinds)

    low, high = 0.0, excess / spread**2
    while mean_at(high) < excess:  # it ends, since the correction keeps `excess` under its greatest value
        low, high = high, 2 * high
    for _ in range(BISECTIONS):
        tilt = (low + high) / 2
        low, high = (tilt, high) if mean_at(tilt) < excess else (low, tilt)
    cumulant = sum(count * (softplus(odds + tilt * score) - softplus(odds)) for count, score in kinds)
    variance = sum(
        count * score**2 * logistic(odds + tilt * score) * logistic(-odds - tilt * score)
        for count, score in kinds
    )
    root = sqrt(2 * (tilt * excess - cumulant))
    return sign * (root + log(tilt * sqrt(variance) / root) / root)


def softplus(x: float) -> float:
    return max(x, 0) + log1p(exp(-abs(x)))


def logistic(x: float) -> float:
    return exp(-softplus(-x))
