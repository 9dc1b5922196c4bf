"""`--fail-under`: the least that a replay must reach."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from absa_nn import AbsaError

if TYPE_CHECKING:
    from worker.replay.summary import Summary

SCORES = ("aspect_f1", "polarity_accuracy")
GAINS = tuple(f"{name}_gain" for name in SCORES)
AGREEMENTS = ("agreement", "polarity_agreement", "entity_agreement", "opinion_agreement", "identical_posts")


class Floor(NamedTuple):
    measure: str | None  # None for the scores or, with no labels, the agreement
    least: float


def parse_floor(text: str, *, is_compared: bool) -> Floor:
    name, _, number = text.rpartition("=")
    measure = name.strip().lower().replace("-", "_") or None
    try:
        least = float(number)
    except ValueError:
        least = math.nan
    if not -100 <= least <= 100:
        raise AbsaError("--fail-under takes a number up to 100, alone or as in aspect_f1=60")
    if 0 < least < 1 and measure not in GAINS:
        raise AbsaError(f"--fail-under is in percent: write {100 * least:g}, not {number}")
    if measure and measure not in (known := (*SCORES, *GAINS, *AGREEMENTS)):
        raise AbsaError(f"--fail-under knows no measure {name!r}: choose from {', '.join(known)}")
    if measure in (*GAINS, *AGREEMENTS) and not is_compared:
        raise AbsaError(f"--fail-under {measure} needs --against")
    return Floor(measure, least)


def shortfalls(summary: "Summary", floors: Sequence[Floor]) -> list[str]:
    """A measure that could not be taken falls short too, or an empty range would pass any gate."""
    measured = _measures(summary)
    headline = [name for name in SCORES if name in measured] or [
        "agreement" if summary.comparison and not summary.scores else " or ".join(SCORES)
    ]
    return [
        f"{name} is {measured[name]:.2f}, under {least:g}"
        if name in measured
        else f"there is no {name} to check"
        for measure, least in floors
        for name in ([measure] if measure else headline)
        if measured.get(name, -math.inf) < least
    ]


def _measures(summary: "Summary") -> dict[str, float]:
    found = {name: getattr(summary.comparison, name, None) for name in AGREEMENTS}
    paired = summary.scores_of_records or summary.scores
    for name, gain in zip(SCORES, GAINS, strict=True):
        if summary.scores and (estimate := getattr(summary.scores.model, name)):
            found[name] = estimate.value
        if paired and (difference := getattr(paired.gain, name, None)):
            found[gain] = difference.value
    return {name: value for name, value in found.items() if value is not None}
