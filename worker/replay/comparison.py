"""How two sides' records differ, and what each makes of every entity."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from absa_nn.results import POLARITIES, Polarity
from training.bootstrap import Difference, difference
from worker.records import Entity, Opinion, Record
from worker.replay.database import Post
from worker.replay.top import Top

SIGNS: dict[Polarity, int] = {"negative": -1, "neutral": 0, "positive": 1}

PolarityPair = tuple[Polarity | None, Polarity | None]  # (model, baseline); None where it has none


@dataclass(frozen=True)
class Labels:
    polarity: Polarity
    entities: list[Entity]
    opinions: list[Opinion]


@dataclass(frozen=True)
class DifferingPost:
    topic: str
    id: str
    text: str
    model: Labels
    baseline: Labels


@dataclass(frozen=True)
class Sentiment:
    total: int
    positive: int
    neutral: int
    negative: int
    net: float | None  # the positive share less the negative, in points


@dataclass(frozen=True)
class AspectShift:
    aspect: str
    model: Sentiment
    baseline: Sentiment


@dataclass(frozen=True)
class Agreement:
    """In percent; None where neither side has a label of the kind."""

    posts: int
    only_model: int  # posts that the other side has no record for
    only_baseline: int
    agreement: float | None  # over all three kinds of label below
    polarity_agreement: float | None
    entity_agreement: float | None
    opinion_agreement: float | None
    identical_posts: float | None
    aspects: list[AspectShift]  # those whose number of opinions changes most come first
    most_different: list[DifferingPost]


@dataclass(frozen=True)
class EntityShift:
    entity: str
    model: Sentiment
    baseline: Sentiment | None
    shift: Difference | None  # in net sentiment


class Comparison:
    def __init__(self, examples: int) -> None:
        self._posts = self._identical = self._only_model = self._only_baseline = 0
        # Labels of posts, of entities and of opinions, counted once for each side that gives them.
        self._shared, self._given = [0, 0, 0], [0, 0, 0]
        self._aspects: defaultdict[str, Counter[PolarityPair]] = defaultdict(Counter)
        self._differing: Top[Post] = Top(examples)

    def add(self, post: Post, *, counts_unpaired: bool) -> None:
        """With `counts_unpaired`, a post that only one side has a record for differs in every label."""
        ours, theirs = post.record, post.baseline
        if ours and theirs:
            self._posts += 1
            shared = (
                int(ours.polarity == theirs.polarity),
                len(set(ours.entities).intersection(theirs.entities)),
                _shared_opinions(ours, theirs),
            )
            given = (2, len(ours.entities) + len(theirs.entities), len(ours.opinions) + len(theirs.opinions))
            if 2 * sum(shared) == sum(given):
                self._identical += 1
            else:
                # A polarity that is reversed ranks first, and then the share of labels that differ.
                rank = _widest_gap(ours, theirs) + 1 - 2 * sum(shared) / sum(given)
                self._differing.offer(ours.text, rank, post)
        else:
            self._only_model += bool(ours)
            self._only_baseline += bool(theirs)
            if not (counts_unpaired and (unpaired := ours or theirs)):
                return
            self._posts += 1
            shared, given = (0, 0, 0), (2, 2 * len(unpaired.entities), 2 * len(unpaired.opinions))
        for opinion in ours.opinions if ours else ():
            self._aspects[opinion.aspect][opinion.polarity, None] += 1
        for opinion in theirs.opinions if theirs else ():
            self._aspects[opinion.aspect][None, opinion.polarity] += 1
        for kind in range(3):
            self._shared[kind] += 2 * shared[kind]
            self._given[kind] += given[kind]

    def result(self) -> Agreement:
        of_posts, of_entities, of_opinions = map(_percent, self._shared, self._given)
        overall = _percent(sum(self._shared), sum(self._given))
        identical = _percent(self._identical, self._posts)
        differing = [
            DifferingPost(topic, ours.id, ours.text, _labels(ours), _labels(theirs))
            for topic, ours, theirs, _ in self._differing.items()
            if ours and theirs
        ]
        aspects = [
            AspectShift(name, _sentiment(each, 0), _sentiment(each, 1))
            for name, each in self._aspects.items()
        ]
        aspects.sort(
            key=lambda each: (-abs(each.model.total - each.baseline.total), -each.model.total, each.aspect)
        )
        counts = self._posts, self._only_model, self._only_baseline
        return Agreement(*counts, overall, of_posts, of_entities, of_opinions, identical, aspects, differing)


class EntityComparison:
    def __init__(self) -> None:
        self._pairs: defaultdict[str, Counter[PolarityPair]] = defaultdict(Counter)

    def add(self, post: Post) -> None:
        theirs = {entity.name: entity.polarity for entity in post.baseline.entities} if post.baseline else {}
        for entity in post.record.entities if post.record else ():
            self._pairs[entity.name][entity.polarity, theirs.pop(entity.name, None)] += 1
        for name, polarity in theirs.items():
            self._pairs[name][None, polarity] += 1

    def result(self, *, is_compared: bool) -> list[EntityShift]:
        """The most mentioned first."""
        return [
            EntityShift(
                name,
                _sentiment(pairs, 0),
                _sentiment(pairs, 1) if is_compared else None,
                _shift(frozenset(pairs.items())) if is_compared else None,
            )
            for name, pairs in sorted(self._pairs.items(), key=lambda item: (-item[1].total(), item[0]))
        ]


@lru_cache(maxsize=4096)  # most entities are small, and so alike
def _shift(pairs: frozenset[tuple[PolarityPair, int]]) -> Difference | None:
    def counts(polarity: Polarity | None) -> tuple[int, int]:
        return (SIGNS[polarity], 1) if polarity else (0, 0)

    return difference({(*counts(ours), *counts(theirs)): posts for (ours, theirs), posts in pairs})


def _sentiment(pairs: Counter[PolarityPair], side: int) -> Sentiment:
    negative, neutral, positive = (
        sum(count for pair, count in pairs.items() if pair[side] == polarity) for polarity in POLARITIES
    )
    total = positive + neutral + negative
    return Sentiment(total, positive, neutral, negative, _percent(positive - negative, total))


def _shared_opinions(ours: Record, theirs: Record) -> int:
    first = [(opinion.entity, opinion.aspect, opinion.polarity) for opinion in ours.opinions]
    second = [(opinion.entity, opinion.aspect, opinion.polarity) for opinion in theirs.opinions]
    return len(first) if first == second else (Counter(first) & Counter(second)).total()


def _widest_gap(ours: Record, theirs: Record) -> int:
    others = {entity.name: entity.polarity for entity in theirs.entities}
    pairs = [(entity.polarity, others.get(entity.name, entity.polarity)) for entity in ours.entities]
    return max(abs(SIGNS[one] - SIGNS[other]) for one, other in [(ours.polarity, theirs.polarity), *pairs])


def _labels(record: Record) -> Labels:
    return Labels(record.polarity, record.entities, record.opinions)


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None
