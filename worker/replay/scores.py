"""Scores the replayed posts that have labels: overall, and by aspect, language and entity."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from absa_nn.results import GENERAL, Polarity
from training.documents import Corpus, Document
from training.evaluate import mark, reads_as_general
from training.general import with_general
from training.scoreboard import Card, Gain, Marks, Scoreboard
from worker.records import Record
from worker.replay.database import Post
from worker.replay.labels import Gold
from worker.replay.runner import Runner

MOST_GROUPS = 1000  # of a kind: the largest. Each takes some milliseconds to resample.
NO_LANGUAGE = "unknown"


@dataclass(frozen=True)
class Group:
    posts: int
    model: Card
    baseline: Card | None
    gain: Gain | None


@dataclass(frozen=True)
class Scores(Group):
    by_aspect: dict[str, Group]
    by_language: dict[str, Group]
    by_entity: dict[str, Group]


class Boards:
    def __init__(self, *, is_paired: bool) -> None:
        self._is_paired = is_paired
        self._overall = Scoreboard()
        self._aspects: defaultdict[str, Scoreboard] = defaultdict(Scoreboard)
        self._languages: defaultdict[str, Scoreboard] = defaultdict(Scoreboard)
        self._entities: defaultdict[str, Scoreboard] = defaultdict(Scoreboard)

    def add(self, record: Record, sides: Sequence[Marks]) -> None:
        self._overall.add(*sides)
        self._languages[record.lang or NO_LANGUAGE].add(*sides)
        for entity in record.entities:
            self._entities[entity.name].add(*sides)
        parts = [marks.by_aspect() for marks in sides]
        for aspect in set().union(*parts):
            self._aspects[aspect].add(*(part[aspect] for part in parts))

    def result(self) -> Scores | None:
        if not self._overall.posts:
            return None
        aspects, languages, entities = map(self._largest, (self._aspects, self._languages, self._entities))
        return Scores(
            **vars(self._group(self._overall)), by_aspect=aspects, by_language=languages, by_entity=entities
        )

    def _largest(self, boards: dict[str, Scoreboard]) -> dict[str, Group]:
        names = sorted(boards, key=lambda name: (-boards[name].posts, name))[:MOST_GROUPS]
        return {name: self._group(boards[name]) for name in names}

    def _group(self, board: Scoreboard) -> Group:
        if self._is_paired:
            return Group(board.posts, board.card(0), board.card(1), board.gain())
        return Group(board.posts, board.card(0), None, None)


class Scorer:
    def __init__(self, runners: Sequence[Runner], *, has_published: bool) -> None:
        self._runners, self._has_published = runners, has_published
        self.of_models = Boards(is_paired=len(runners) > 1)
        self.of_records = Boards(is_paired=True)

    def add(self, labelled: Sequence[tuple[Post, Record, Gold]]) -> None:
        groups = defaultdict(list)
        for post, record, gold in labelled:
            domains: tuple[str, ...] = (record.domain,)
            if len(self._runners) > 1:  # it is asked even if it refused the post, for a domain that it lacks
                domains += ((post.baseline or self._runners[1].sources[post.topic]).domain,)
            groups[domains, gold.two_point].append((post, record, gold.document))
        for (domains, two_point), group in groups.items():
            name = self._naming(domains)
            documents = [name(document) for _, _, document in group]
            sides = [
                mark(
                    runner.model, Corpus([_under(d, domain) for d in documents], two_point=two_point), domain
                )
                for runner, domain in zip(self._runners, domains, strict=True)
            ]
            for (post, record, _), document, *marks in zip(group, documents, *sides, strict=True):
                self.of_models.add(record, marks)
                if self._has_published and post.baseline:
                    self.of_records.add(
                        record, [marks_of(each, document) for each in (record, post.baseline)]
                    )

    def _naming(self, domains: Sequence[str]) -> Callable[[Document], Document]:
        """The labels as `absa evaluate` names them for the model. The baseline must meet the same ones."""
        if not reads_as_general(self._runners[0].model, domains[0]):
            return lambda document: document
        known = {
            aspect
            for runner, domain in zip(self._runners, domains, strict=True)
            if domain == GENERAL
            for aspect in runner.model.domains[domain].aspects
        }
        return lambda document: with_general(document, GENERAL, known)


def marks_of(record: Record, document: Document) -> Marks:
    """A record cannot be asked about a gold aspect that it missed, so the post's polarity stands in."""
    marks, offset = Marks(), 0
    for passage in document.passages:
        start = record.text.find(passage.text, offset)
        start, end = (start, start + len(passage.text)) if start >= 0 else (0, len(record.text))
        offset = end if end < len(record.text) else 0
        said: dict[str, Polarity] = {
            opinion.aspect: opinion.polarity
            for opinion in record.opinions
            if opinion.sentence[0] < end and start < opinion.sentence[1]
        }
        if (labels := passage.aspects.get(GENERAL)) is not None:
            marks.gold_aspects.append({label.aspect for label in labels})
            marks.found_aspects.append(set(said))
            marks.of_aspects += [
                (label.polarity, said.get(label.aspect, record.polarity)) for label in labels
            ]
            marks.aspect_names += [label.aspect for label in labels]
        # Labels do not say which watched entity a target is, so only a post's sole entity can answer for one.
        towards = record.entities[0].polarity if len(record.entities) == 1 else record.polarity
        marks.of_targets += [
            (t.polarity, towards if t.is_entity else record.polarity) for t in passage.targets
        ]
    if document.polarity:
        marks.of_post.append((document.polarity, record.polarity))
    return marks


def _under(document: Document, domain: str) -> Document:
    passages = (
        replace(p, aspects={domain: p.aspects[GENERAL]} if p.aspects else {}) for p in document.passages
    )
    return replace(document, passages=tuple(passages))
