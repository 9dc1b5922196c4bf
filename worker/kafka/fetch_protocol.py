"""Fetch 11, coded a partition at a time. aiokafka takes a millisecond for 100 idle partitions."""

import struct
from io import BytesIO
from itertools import starmap
from typing import Any

from aiokafka.protocol.api import Request
from aiokafka.protocol.fetch import FetchRequest, FetchRequest_v11, FetchResponse_v11
from aiokafka.protocol.types import Array, Int32, Schema, String

ASKED = struct.Struct(">iiqqi")  # partition, leader epoch, offset, log start, most bytes
ANSWERED = struct.Struct(">ihqqqi")  # partition, error, high watermark, last stable, log start, aborted count
ABORTED = struct.Struct(">qq")  # producer, first offset
AFTER_ABORTED = struct.Struct(">ii")  # preferred replica, size


class Asked(Array):  # type: ignore[misc]
    def encode(self, items: list[tuple[int, ...]]) -> bytes:
        return b"".join([Int32.encode(len(items)), *starmap(ASKED.pack, items)])


class Answered(Array):  # type: ignore[misc]
    def decode(self, data: BytesIO) -> list[tuple[Any, ...]]:
        """Only the partitions that have messages or an error."""
        found, read = [], data.read
        for _ in range(Int32.decode(data)):
            number, error, high, stable, start, count = ANSWERED.unpack(read(ANSWERED.size))
            aborted = list(ABORTED.iter_unpack(read(count * ABORTED.size))) if count > 0 else None
            replica, size = AFTER_ABORTED.unpack(read(AFTER_ABORTED.size))
            if size > 0 or error:
                found.append((number, error, high, stable, start, aborted, replica, read(max(size, 0))))
        return found


def with_partitions(schema: Schema, partitions: Array) -> Schema:
    topics = Array(("name", String("utf-8")), ("partitions", partitions))
    return Schema(*(dict(zip(schema.names, schema.fields, strict=True)) | {"topics": topics}).items())


class FetchResponse11(FetchResponse_v11):  # type: ignore[misc]
    SCHEMA = with_partitions(FetchResponse_v11.SCHEMA, Answered(Int32))


class FetchRequest11(FetchRequest_v11):  # type: ignore[misc]
    RESPONSE_TYPE = FetchResponse11
    SCHEMA = with_partitions(FetchRequest_v11.SCHEMA, Asked(Int32))


class QuickFetch(Request[FetchRequest11]):  # type: ignore[misc]
    API_KEY = 1

    def __init__(self, plain: FetchRequest) -> None:
        self._plain = plain

    def build(self, request_struct_class: Any) -> Any:
        return self._plain.build(request_struct_class)
