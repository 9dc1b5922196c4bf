"""The opinion record: its schema, its key and its date.

This is a stored format: a field may be added, and none may change.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, get_args, get_origin

from msgspec import DecodeError, Meta, Struct, defstruct
from msgspec.json import Decoder, Encoder
from msgspec.structs import fields

from absa_nn.results import Intent, Polarity, Span

RECORD_VERSION = 1
LAST_DATE = 4_291_747_200  # 2106, where 32 bits of seconds end
DATE_ONLY_S = 10 * 3600 + 1  # when in its day a `date_only` post counts
EPOCH = datetime.fromtimestamp(0, UTC)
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


class Labels(Struct, gc=False, omit_defaults=True):
    """The part of a record that a person can correct."""

    polarity: Polarity
    entities: list[Entity]
    opinions: list[Opinion]
    unread: bool = False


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
    found_in_text: bool = False  # the post has no entity of its own: the watchlist found them all
    account_of: tuple[str, ...] = ()  # the entities whose own account wrote it, which are left out
    corrected: bool = False  # a person set its labels
    uncorrected: Labels | None = None  # and then these are the model's
    # Only in a revision, for what the archive would otherwise lose.
    first_published: Annotated[int, Meta(ge=0, lt=LAST_DATE)] = 0  # its text's age runs from this second
    author_hash: str = ""  # if its author is masked

    @property
    def labels(self) -> Labels:
        return Labels(self.polarity, self.entities, self.opinions, self.unread)

    def leave_out(self, names: Sequence[str]) -> None:
        """The model saw them like any entity, so what is said of them is dropped, not handed to another."""
        self.account_of = tuple(names)
        self.entities = [entity for entity in self.entities if entity.name not in names]
        self.found_in_text &= bool(self.entities)
        self.opinions = [opinion for opinion in self.opinions if opinion.entity not in names]


decode_record = Decoder(Record).decode


def record_key(topic: str, post_id: str | None) -> bytes:
    """A topic's name cannot hold a slash, so no two posts share a key."""
    return f"{topic}/{post_id}".encode()


def counted_second(record: Record, timestamp_ms: int) -> int:
    """When a post counts, in epoch seconds. 0 if it has no date, or one that cannot be stored.

    A `date_only` post counts at 10:00 UTC, which is on that day from Hawaii to New Zealand. One of today
    counts when it was analysed, if that is earlier, since the future is not counted.
    """
    if record.created_at is None:
        return 0
    since = record.created_at - EPOCH
    if not 0 < (second := since.days * 86_400 + since.seconds) < LAST_DATE:
        return 0
    if not record.date_only:
        return second
    analysed, usual = timestamp_ms // 1000, second + DATE_ONLY_S
    return analysed if second - 14 * 3600 <= analysed < usual else usual


def date_counting_at(second: int) -> tuple[datetime, bool]:
    """The `created_at` and `date_only` for which `counted_second` gives this."""
    date_only = second % 86_400 == DATE_ONLY_S
    return datetime.fromtimestamp(second - DATE_ONLY_S * date_only, UTC), date_only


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
