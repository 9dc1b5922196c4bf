"""Messages in Kafka's record batches, a column at a time: aiokafka's builder costs three times as much."""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise, repeat
from operator import length_hint
from typing import Self

import google_crc32c
import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from absa_nn.ragged import Indices, bounds, where
from worker.kafka.messages import KeyValue
from worker.kafka.unpacking import CRC_END, HEADER, LENGTH_END, varint, with_length
from worker.versions import Headers

PRODUCER = struct.Struct(">qqqhi")  # of a header: the first and last timestamp; id, epoch, first sequence
TRANSACTIONAL = 0x10  # of the attributes
VARINT_STEPS = np.array([2**6, 2**13, 2**20, 2**27])  # each takes another byte
TABLED = 2**13
MOST_FRAMING_BYTES = 12  # a record's length, attributes and two deltas
NO_HEADERS = varint(0)


class Columns(Struct):
    """Messages to write."""

    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    headers: list[bytes] = field(default_factory=list)  # each one's, encoded

    @classmethod
    def of(cls, messages: Sequence[KeyValue]) -> Self:
        headers = [_encode(each[2]) if len(each) == 3 and each[2] else NO_HEADERS for each in messages]
        return cls([each[0] for each in messages], [each[1] for each in messages], headers)

    def __len__(self) -> int:
        return len(self.keys)

    def extend(self, later: "Columns") -> None:
        self.keys += later.keys
        self.values += later.values
        self.headers += later.headers


def lone_headers(name: str, values: Sequence[bytes]) -> list[bytes]:
    """For messages that each have this one header."""
    starts = {size: _header_start(1, name, size) for size in set(map(len, values))}
    return [starts[len(value)] + value for value in values]


def _encode(headers: Headers) -> bytes:
    encoded, count = b"", len(headers)
    for name, value in headers:
        encoded += _header_start(count, name, length_hint(value, -1)) + (value or b"")
        count = 0
    return encoded


@lru_cache(maxsize=1024)
def _header_start(count: int, name: str, size: int) -> bytes:
    """All before its value. The count of headers stands before the first alone."""
    return (varint(count) if count else b"") + with_length(name.encode()) + varint(size)


class RecordBatch(Struct):
    partition: int
    count: int
    records: bytes

    @property
    def size(self) -> int:
        return HEADER.size + len(self.records)

    def encode(self, timestamp: int, producer: tuple[int, int, int], is_transactional: bool) -> bytes:
        """`producer` is its id, its epoch and the first record's sequence number."""
        attributes, state = TRANSACTIONAL * is_transactional, PRODUCER.pack(timestamp, timestamp, *producer)
        header = HEADER.pack(
            0, self.size - LENGTH_END, -1, 2, 0, attributes, self.count - 1, state, self.count
        )
        crc: int = google_crc32c.extend(google_crc32c.value(header[CRC_END:]), self.records)
        return b"".join([header[: CRC_END - 4], crc.to_bytes(4), header[CRC_END:], self.records])


def pack(messages: Columns, partitions: Indices, most_bytes: int) -> Iterator[RecordBatch]:
    """By partition, each in order. Only a batch of one message can be over `most_bytes`."""
    count = len(messages)
    # A record's length; attributes and time; offset; key's length, key; value's length, value; headers.
    pieces, sizes = np.empty((count, 8), object), np.fromiter(map(len, messages.headers), np.int64, count)
    for at, column in ((3, messages.keys), (5, messages.values)):
        lengths = np.fromiter(map(length_hint, column, repeat(-1)), np.int64, count)  # -1 for None
        pieces[:, at], pieces[:, at + 1] = _varints(lengths), _objects(column)
        pieces[where(lengths < 0), at + 1] = b""
        sizes += _varint_sizes(lengths) + np.maximum(lengths, 0)
    pieces[:, 1], pieces[:, 7] = _objects([b"\0\0"]), _objects(messages.headers)

    order = partitions.argsort(kind="stable")
    partitions, sizes = partitions[order], sizes[order]
    edges = _cut(partitions, sizes + MOST_FRAMING_BYTES, most_bytes - HEADER.size)
    deltas = np.arange(count) - np.repeat(edges[:-1], np.diff(edges))
    pieces[order, 0], pieces[order, 2] = _varints(sizes + 2 + _varint_sizes(deltas)), _varints(deltas)
    for start, end in pairwise(edges):
        records = b"".join(pieces.take(order[start:end], 0).ravel().tolist())
        yield RecordBatch(int(partitions[start]), end - start, records)


def _cut(partitions: Indices, sizes: Indices, room: int) -> list[int]:
    """Where each batch starts, and where the last one ends."""
    before, edges = bounds(sizes), [0]
    for end in (*(where(np.diff(partitions) != 0) + 1).tolist(), len(sizes)):
        while (start := edges[-1]) < end:
            edges.append(max(bisect_right(before, before[start] + room, start, end + 1) - 1, start + 1))
    return edges


def _varints(numbers: Indices) -> NDArray[np.object_]:
    """Of numbers from -1 up."""
    encoded = _small_varints().take(numbers + 1, mode="clip")
    for at in where(numbers >= TABLED).tolist():
        encoded[at] = varint(int(numbers[at]))
    return encoded


def _varint_sizes(numbers: Indices) -> Indices:
    return VARINT_STEPS.searchsorted(numbers, "right") + 1


@cache
def _small_varints() -> NDArray[np.object_]:
    return _objects(list(map(varint, range(-1, TABLED))))


def _objects(items: Sequence[bytes | None]) -> NDArray[np.object_]:
    """`np.array` would make them strings of one width, and drop their last zeros."""
    return np.fromiter(items, object, len(items))
