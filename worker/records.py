"""Opinion records, written from a batch's findings a column at a time."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import TypeVar

from msgspec import Struct
from msgspec.json import Encoder

from absa_nn.columns import Findings
from absa_nn.ragged import Indices
from worker.ingest.feeds.post import Post

RECORD_VERSION = 1

Item = TypeVar("Item")

encode = Encoder().encode


# These hold no cycle, so the garbage collector need not follow them.
class Entity(Struct, gc=False):
    name: str
    polarity: str


class Opinion(Struct, gc=False):
    entity: str | None
    aspect: str
    polarity: str
    confidence: float
    sentence: list[int]
    evidence: list[int]


class Origin(Struct, gc=False):
    topic: str
    partition: int
    offset: int


class Record(Struct, gc=False, omit_defaults=True):
    version: int
    id: str | None
    created_at: datetime | None
    lang: str | None
    domain: str
    text: str
    polarity: str
    entities: list[Entity]
    opinions: list[Opinion]
    model: str
    origin: Origin | None
    author: str | None = None
    url: str | None = None
    rating: float | None = None
    repost: bool | None = None

    def leave_out(self, names: Sequence[str]) -> None:
        """The model saw them like any entity, so what is said of them is dropped, not handed to another."""
        self.entities = [entity for entity in self.entities if entity.name not in names]
        self.opinions = [opinion for opinion in self.opinions if opinion.entity not in names]


def record_key(topic: str, post_id: str | None) -> bytes:
    """A topic's name cannot hold a slash, so no two posts share a key."""
    return f"{topic}/{post_id}".encode()


def make_records(
    posts: Sequence[Post], origins: Iterable[Origin | None], found: Findings, domain: str, model: str
) -> list[Record]:
    entities = _by_post(map(Entity, found.entity_names, found.entity_polarities), found.entity_bounds)
    columns = (found.opinion_entities, found.aspects, found.opinion_polarities, found.confidences)
    spans = (found.sentences.tolist(), found.evidence.tolist())
    opinions = _by_post(map(Opinion, *columns, *spans), found.opinion_bounds)
    return [
        Record(
            RECORD_VERSION, post.id, post.created_at, post.lang, domain, post.text, polarity, own_entities,
            own_opinions, model, origin, post.author, post.url, post.rating, post.repost,
        )
        for post, origin, polarity, own_entities, own_opinions in zip(
            posts, origins, found.polarities, entities, opinions, strict=True
        )
    ]  # fmt: skip


def _by_post(items: Iterable[Item], bounds: Indices) -> list[list[Item]]:
    listed = list(items)
    return [listed[start:end] for start, end in pairwise(bounds.tolist())]
