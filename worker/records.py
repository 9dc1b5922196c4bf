"""The opinion record."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.json import Encoder

RECORD_VERSION = 1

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
