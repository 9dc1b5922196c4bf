"""Seeded bootstrap intervals for a ratio of sums over posts, and for the difference of two, post by post.

F1, accuracy, agreement and net sentiment are all such ratios. A post adds only a few small counts to one, so
most posts are alike. Drawing how often each kind of post comes up is then the same as drawing the posts, and
takes the same time and memory for a million as for a thousand, in whatever order they came.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
LEVEL = 0.95
_DRAWS_AT_ONCE = 1_000_000

# How many posts add each (numerator, denominator). For two models, a kind is one such pair after the other.
Kinds = Mapping[tuple[int, ...], int]


@dataclass(frozen=True)
class Estimate:
    """In percent, with its interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Estimate):
    """In points."""

    p_value: float  # two-sided
    significant: bool


def ratio(kinds: Kinds) -> Estimate | None:
    """None where the denominator is 0."""
    if not (drawn := _resample(kinds)):
        return None
    [value], resampled = drawn
    return Estimate(value, *_interval(resampled[:, 0]))


def difference(kinds: Kinds) -> Difference | None:
    """The first ratio less the second. Both are always taken on the same posts."""
    if not (drawn := _resample(kinds)):
        return None
    (first, second), resampled = drawn
    gaps = resampled[:, 0] - resampled[:, 1]
    crossings = min(int((gaps <= 0).sum()), int((gaps >= 0).sum()))
    # A few posts that all lean one way never cross 0 when redrawn, though a coin would often do as much.
    differing = sum(posts for kind, posts in kinds.items() if kind[:2] != kind[2:])
    p_value = min(1.0, 2 * max((crossings + 1) / (len(gaps) + 1), 0.5**differing))
    return Difference(first - second, *_interval(gaps), p_value, p_value < 1 - LEVEL)


def _resample(kinds: Kinds) -> tuple[list[float], NDArray[np.float64]] | None:
    """M ratios, and (R, M) the same for each resample in which all are defined."""
    if not (ordered := sorted(kind for kind in kinds if any(kind))):
        return None
    counts = np.array(ordered, np.float64)  # (K, 2M)
    posts = np.array([kinds[kind] for kind in ordered])  # (K)
    whole = posts @ counts
    if not whole[1::2].all():
        return None
    random, total = np.random.default_rng(0), posts.sum()
    rounds = -(-RESAMPLES * len(posts) // _DRAWS_AT_ONCE)
    sums = np.concatenate(
        [random.multinomial(total, posts / total, -(-RESAMPLES // rounds)) @ counts for _ in range(rounds)]
    )
    sums = sums[sums[:, 1::2].all(1)]
    return (100 * whole[::2] / whole[1::2]).tolist(), 100 * sums[:, ::2] / sums[:, 1::2]


def _interval(resampled: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.quantile(resampled, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
    return low, high
