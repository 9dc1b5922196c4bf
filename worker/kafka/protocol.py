"""Two versions of Kafka's requests that aiokafka lacks.

Metadata 10 gives a topic's id, the only sign that it was deleted and created again.
OffsetFetch 7 tells whether a transaction that is still open holds an offset.
"""

from io import BytesIO
from typing import Any

from aiokafka import TopicPartition
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

Text = CompactString("utf-8")
TAGS = ("tags", TaggedFields)


class Uuid:
    @staticmethod
    def encode(value: bytes) -> bytes:
        return value

    @staticmethod
    def decode(data: BytesIO) -> bytes:
        return data.read(16)


Nodes = CompactArray(Int32)
BROKERS = CompactArray(("node", Int32), ("host", Text), ("port", Int32), ("rack", Text), TAGS)
PARTITIONS = CompactArray(
    ("error", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", Nodes),
    ("in_sync", Nodes),
    ("offline", Nodes),
    TAGS,
)
TOPICS = CompactArray(
    ("error", Int16),
    ("name", Text),
    ("id", Uuid),
    ("internal", Boolean),
    ("partitions", PARTITIONS),
    ("operations", Int32),
    TAGS,
)


class MetadataResponse10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("brokers", BROKERS),
        ("cluster", Text),
        ("controller", Int32),
        ("topics", TOPICS),
        ("operations", Int32),
        TAGS,
    )


class MetadataRequest10(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = MetadataResponse10
    SCHEMA = Schema(
        ("topics", CompactArray(("id", Uuid), ("name", Text), TAGS)),
        ("create", Boolean),
        ("cluster_operations", Boolean),
        ("topic_operations", Boolean),
        TAGS,
    )


class TopicRequest(Request[MetadataRequest10]):  # type: ignore[misc]
    """A topic's metadata, and if wanted our rights to it. It creates no topic."""

    API_KEY = 3

    def __init__(self, name: str, with_rights: bool) -> None:
        self._name, self._with_rights = name, with_rights

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class([(bytes(16), self._name, {})], False, False, self._with_rights, {})


OFFSETS = CompactArray(
    ("partition", Int32), ("offset", Int64), ("epoch", Int32), ("metadata", Text), ("error", Int16), TAGS
)


class OffsetFetchResponse7(Response):  # type: ignore[misc]
    API_KEY = 9
    API_VERSION = 7
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("topics", CompactArray(("name", Text), ("partitions", OFFSETS), TAGS)),
        ("error", Int16),
        TAGS,
    )


class OffsetFetchRequest7(RequestStruct):  # type: ignore[misc]
    API_KEY = 9
    API_VERSION = 7
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = OffsetFetchResponse7
    SCHEMA = Schema(
        ("group", Text),
        ("topics", CompactArray(("name", Text), ("partitions", CompactArray(Int32)), TAGS)),
        ("require_stable", Boolean),
        TAGS,
    )


class StableOffsetRequest(Request[OffsetFetchRequest7]):  # type: ignore[misc]
    API_KEY = 9

    def __init__(self, group: str, partition: TopicPartition) -> None:
        self._group = group
        self._partition = partition

    def build(self, request_struct_class: Any) -> Any:
        topic, number = self._partition
        return request_struct_class(self._group, [(topic, [number], {})], True, {})
