"""What goes into an analysis beside the text, and what comes out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Polarity = Literal["negative", "neutral", "positive"]
POLARITIES: tuple[Polarity, ...] = ("negative", "neutral", "positive")  # in the networks' class order
NEUTRAL = POLARITIES.index("neutral")

GENERAL = "general"  # the default domain, whose aspects fit any brand

Span = tuple[int, int]  # code points in the original text, end excluded


class Mention(NamedTuple):
    """A span where a text names an entity, or a keyword of one of the user's own aspects."""

    name: str
    start: int
    end: int


@dataclass
class Opinion:
    """One aspect of one sentence. The fields are in the order of an opinion record's."""

    entity: str | None
    aspect: str
    polarity: Polarity
    confidence: float
    sentence: Span
    evidence: Span


@dataclass
class Result:
    """The analysis of one text."""

    polarity: Polarity
    entities: dict[str, Polarity]
    opinions: list[Opinion]
