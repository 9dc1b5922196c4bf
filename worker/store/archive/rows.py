"""What the archive's rows hold, and the records that they give back. Nothing here talks to a service."""

import re
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from worker.records import Opinion, Record, decode_record
from worker.store.batch import decode_record as decode_counted

WEB_LINK = re.compile(r"https?://[^\s\x00-\x1f]+", re.IGNORECASE)
STREAM_STRIDE = 0x9E3779B97F4A7C15  # spreads the streams' offsets over 64 bits


class Version(NamedTuple):
    """A row of `versions`."""

    key_hash: int
    key: str
    stream: int  # a partition of one life of the topic, or 0 for a post that came by none
    offset: int
    timestamp: int  # Kafka's, in milliseconds
    created_at: int
    entities: list[str]
    moved_s: int
    stamp: str | bytes
    counted: str | bytes

    @property
    def own_date(self) -> int:
        return self.created_at - self.moved_s


def version_id(stream: Any, offset: Any) -> Any:
    """Of integers, or of arrays of uint64."""
    return (stream * STREAM_STRIDE + offset) & 0xFFFF_FFFF_FFFF_FFFF


def to_float(number: float) -> float:
    return float(min(max(number, -1e308), 1e308))  # an integer may be of any size


def rating_value(rating: float) -> str:
    """In a tag, where 5.0 is 5."""
    return str(to_float(rating)).removesuffix(".0")


def hash_author(author: str) -> str:
    return blake2b(author.encode(), digest_size=12).hexdigest()


def read_record(value: bytes) -> Record:
    """Redis counts another program's record by a few fields alone, and the archive must agree with it."""
    try:
        return decode_record(value)
    except msgspec.ValidationError:
        counted, given = decode_counted(value), msgspec.json.decode(value)
    opinions = [Opinion(o.entity, o.aspect, o.polarity, 0, (0, 0), (0, 0)) for o in counted.opinions]
    record = Record(counted.version, "", None, None, "", "", "neutral", [], opinions, "", None)
    for field in msgspec.structs.fields(Record):
        with suppress(KeyError, msgspec.ValidationError):
            setattr(record, field.name, msgspec.convert(given[field.name], field.type))
    return record


RECORD_COLUMNS = "key, toUInt32(analysed_at), labels, text, author, url"


def to_record(row: Any, text_since: float) -> dict[str, Any]:
    """The record with its `key`, from a row of RECORD_COLUMNS. Once its text has expired, that is empty."""
    key, analysed_at, labels, text, author, url = row
    record: dict[str, Any] = msgspec.json.decode(labels)
    record["key"] = key
    if analysed_at >= text_since:
        fields = {"text": text, "author": author, "url": url if WEB_LINK.fullmatch(url) else ""}
        record |= {name: value for name, value in fields.items() if value}
    return record
