"""Labelled text, whatever corpus it came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from absa_nn.results import POLARITIES, Mention, Polarity, Span

SoftLabel = tuple[float, ...]  # a model's probability for each of POLARITIES, learned instead of the label
UNKNOWN = -1.0  # in place of a probability to learn
SMOOTHING = 0.01  # the probability that a label leaves to each other polarity


def smoothed(polarity: Polarity | None) -> SoftLabel:
    """All 0 for no label."""
    return tuple(1 - 2 * SMOOTHING if each == polarity else SMOOTHING * bool(polarity) for each in POLARITIES)


class AspectLabel(NamedTuple):
    aspect: str
    polarity: Polarity | None  # None for the contest's "conflict": never trained on, and a miss when scored
    target: Span | None = None  # the words that name the aspect
    phrase: Span | None = None  # the opinion words
    polarity_only: bool = False  # trains the aspect's polarity, but not its presence
    presence: float = 1.0  # less where a model made the label
    soft_label: SoftLabel | None = None
    clause: Span | None = None  # where the opinion is given. A passage has one for all of them, or for none.
    third_party: float | None = None  # the probability that it is not the post's brand that is judged


class TargetLabel(NamedTuple):
    """The polarity towards one thing, wherever the text names it."""

    spans: tuple[Span, ...]  # none if the text does not name it
    polarity: Polarity | None
    is_entity: bool  # an entity's name is hidden from the network; a term, such as "the pasta", is not
    aspect: str = ""  # what TASS says that the span is about
    entity: str = ""
    soft_label: SoftLabel | None = None


@dataclass(frozen=True)
class Passage:
    """A span of text that was labelled as one: a sentence, or a whole tweet."""

    text: str
    aspects: dict[str, list[AspectLabel]] = field(default_factory=dict)  # by domain; absent if not labelled
    targets: tuple[TargetLabel, ...] = ()
    absence_weight: float = 1.0  # in the loss, of an aspect with no label being absent
    original: str | None = None  # the text that this one translates or edits

    def around(self, before: str, after: str = "") -> Self:
        """The same labels, with text added at either end."""

        def moved(span: Span) -> Span:
            return span[0] + len(before), span[1] + len(before)

        def all_moved(label: AspectLabel) -> AspectLabel:
            target, phrase, clause = (s and moved(s) for s in (label.target, label.phrase, label.clause))
            return label._replace(target=target, phrase=phrase, clause=clause)

        aspects = {domain: list(map(all_moved, labels)) for domain, labels in self.aspects.items()}
        targets = tuple(label._replace(spans=tuple(map(moved, label.spans))) for label in self.targets)
        return replace(self, text=before + self.text + after, aspects=aspects, targets=targets)


@dataclass(frozen=True)
class Document:
    """A post: the passages that are each other's context."""

    passages: tuple[Passage, ...]
    polarity: Polarity | None = None  # of the whole: towards its brand if it has one, else the writer's mood
    soft_label: SoftLabel | None = None
    brand: SoftLabel | None = None  # towards the brand alone, so neutral if there is none
    intents: SoftLabel | None = None  # the probability of each of INTENTS, or UNKNOWN

    @property
    def length(self) -> int:
        return sum(len(passage.text) + 1 for passage in self.passages)

    @property
    def text(self) -> str:
        return "\n".join(passage.text for passage in self.passages)

    def located(self) -> Iterator[tuple[int, Passage]]:
        """Where each passage starts in `text`, and the passage with its labels' spans moved there."""
        start = 0
        for passage in self.passages:
            yield start, replace(passage.around(" " * start), text=passage.text)
            start += len(passage.text) + 1


@dataclass
class Corpus:
    documents: list[Document]
    share: float = 1.0  # how often an epoch shows each document
    two_point: bool = False  # its contest asks only for positive or negative
    notices: list[str] = field(default_factory=list)  # what the reader skipped


def entity_mentions(targets: Sequence[TargetLabel]) -> list[Mention]:
    """The entities' spans, each named by its target's index. Of two that overlap, the first is kept."""
    spans = [
        (span, str(at)) for at, target in enumerate(targets) if target.is_entity for span in target.spans
    ]
    mentions: list[Mention] = []
    for (start, end), name in sorted(spans):
        if not mentions or mentions[-1].end <= start:
            mentions.append(Mention(name, start, end))
    return mentions
