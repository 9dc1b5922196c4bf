"""The opinion record: its schema, its key, and which version of a post wins.

This is a stored format: a field may be added, and none may change.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Annotated, Any, get_args, get_origin

from msgspec import DecodeError, Meta, Struct, defstruct
from msgspec.json import Decoder, Encoder
from msgspec.structs import fields

from absa_nn.results import Intent, Polarity, Span

RECORD_VERSION = 1
DECODE_ERRORS = (DecodeError, UnicodeDecodeError, RecursionError)  # what a foreign record can raise

encode = Encoder().encode


# These hold no cycle, so the garbage collector need not follow them.
class Entity(Struct, gc=False, frozen=True):
    name: str
    polarity: Polarity


class Opinion(Struct, gc=False):
    entity: str | None
    aspect: str
    polarity: Polarity
    confidence: float
    sentence: Span
    evidence: Span
    target: Span | None = None


class Origin(Struct, gc=False):
    topic: str
    partition: int
    offset: int


class Record(Struct, gc=False, omit_defaults=True):
    """An opinion record, as on the opinions topic. Spans count code points."""

    version: Annotated[int, Meta(ge=1, le=RECORD_VERSION)]
    id: str
    created_at: Annotated[datetime, Meta(tz=True)] | None
    lang: str | None
    domain: str
    text: str
    polarity: Polarity
    entities: list[Entity]
    opinions: list[Opinion]
    model: str
    origin: Origin | None
    author: str | None = None
    url: str | None = None
    rating: int | float | None = None
    repost: bool | None = None
    unread: bool = False
    intents: tuple[Intent, ...] = ()
    attributes: dict[str, str] | None = None
    reach: int | float | None = None
    date_only: bool = False  # `created_at` is a calendar day, given as its midnight in UTC

    def leave_out(self, names: Sequence[str]) -> None:
        """The model saw them like any entity, so what is said of them is dropped, not handed to another."""
        self.entities = [entity for entity in self.entities if entity.name not in names]
        self.opinions = [opinion for opinion in self.opinions if opinion.entity not in names]


def record_key(topic: str, post_id: str | None) -> bytes:
    """A topic's name cannot hold a slash, so no two posts share a key."""
    return f"{topic}/{post_id}".encode()


def counted_second(midnight: float, timestamp_ms: int) -> float:
    """When a `date_only` post counts: at 10:00 UTC, which is on that day from Hawaii to New Zealand.

    A post of today counts when it was analysed, if that is earlier, since the future is not counted.
    """
    analysed, usual = timestamp_ms // 1000, midnight + 10 * 3600 + 1
    return analysed if midnight - 14 * 3600 <= analysed < usual else usual


def is_later_version(timestamp: int, partition: int, seen_timestamp: int, seen_partition: int) -> bool:
    """Whether the version of a post that was just read replaces the one that was read before it.

    A partition is read in order. Adding partitions moves a key, and then only Kafka's timestamp can tell.
    Of equal timestamps, the higher partition wins, whichever was read first.
    """
    return partition == seen_partition or (timestamp, partition) > (seen_timestamp, seen_partition)


def partial_decoder(*names: str, optional: Collection[str] = ()) -> Callable[[bytes], Record]:
    """Decodes these fields alone, and skips the rest of a record without building or checking it.

    The result has no other attribute. "opinions.aspect" picks a field of each item of a list.
    An optional field is None where it is missing, and one that has a default takes that.
    """
    return Decoder(_subset(Record, [*names, *optional], optional)).decode


def _subset(schema: Any, names: Sequence[str], optional: Collection[str] = ()) -> Any:
    if get_origin(schema) is list:
        return list[_subset(get_args(schema)[0], names)]  # type: ignore[misc]
    chosen = []
    for field in fields(schema):
        inner = [name.partition(".")[2] for name in names if name.startswith(f"{field.name}.")]
        if inner or field.name in names:
            annotation = _subset(field.type, inner) if inner else field.type
            chosen.append((field.name, annotation, None if field.name in optional else field.default))
    return defstruct(schema.__name__, chosen, kw_only=True, gc=False)
