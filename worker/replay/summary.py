"""What a replay found, in the form that `--json` prints, and whether that passes `--fail-under`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from absa_nn import AbsaError

if TYPE_CHECKING:
    from worker.replay.comparison import Agreement, EntityShift
    from worker.replay.scores import Scores

SCORES = ("aspect_f1", "polarity_accuracy")
GAINS = tuple(f"{name}_gain" for name in SCORES)
AGREEMENTS = ("agreement", "polarity_agreement", "entity_agreement", "opinion_agreement", "identical_posts")


@dataclass(frozen=True)
class PartitionRange:
    topic: str
    partition: int
    start: int
    end: int


@dataclass(frozen=True)
class Export:
    posts: int
    domain: str
    other_domains: list[str]  # whose posts were left out


@dataclass
class Summary:
    version: int = 1
    model: str = ""
    baseline: str | None = None  # a model's name, or "published"
    published_by: dict[str, int] = field(default_factory=dict)  # the records compared, by their model
    since: str | None = None
    until: str | None = None
    stretches: list[PartitionRange] = field(default_factory=list)
    messages: int = 0
    records: int = 0
    deletions: int = 0
    refused: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # by reason
    notices: list[str] = field(default_factory=list)
    scores: "Scores | None" = None
    scores_of_records: "Scores | None" = None  # beside the published opinions, which can be asked nothing
    comparison: "Agreement | None" = None
    entities: "list[EntityShift] | None" = None
    unsure: Export | None = None


class Floor(NamedTuple):
    """One `--fail-under`: the least that a replay must reach."""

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


def shortfalls(summary: Summary, floors: Sequence[Floor]) -> list[str]:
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


def _measures(summary: Summary) -> dict[str, float]:
    found = {name: getattr(summary.comparison, name, None) for name in AGREEMENTS}
    paired = summary.scores_of_records or summary.scores
    for name, gain in zip(SCORES, GAINS, strict=True):
        if summary.scores and (estimate := getattr(summary.scores.model, name)):
            found[name] = estimate.value
        if paired and (difference := getattr(paired.gain, name, None)):
            found[gain] = difference.value
    return {name: value for name, value in found.items() if value is not None}
