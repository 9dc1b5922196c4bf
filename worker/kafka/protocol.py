"""Three versions of Kafka's requests that aiokafka lacks.

Metadata 10 gives a topic's id, the only sign that it was deleted and created again.
OffsetFetch 7 tells whether a transaction that is still open holds an offset.
TxnOffsetCommit 3 names the member of the group, and is refused once the group has gone on without it.
"""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.transaction import TxnOffsetCommitRequest, TxnOffsetCommitRequest_v0
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
    UnsignedVarInt32,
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
CLUSTER = ("throttle_ms", Int32), ("brokers", BROKERS), ("cluster", Text), ("controller", Int32)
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
    SCHEMA = Schema(*CLUSTER, ("topics", TOPICS), ("operations", Int32), TAGS)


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


class BriefResponse10(MetadataResponse10):
    """Read only as far as the topic's count of partitions, plus one: each commit asks, for the id."""

    TOPIC = CompactArray(
        ("error", Int16), ("name", Text), ("id", Uuid), ("internal", Boolean), ("count", UnsignedVarInt32)
    )
    SCHEMA = Schema(*CLUSTER, ("topics", TOPIC))


class BriefRequest10(MetadataRequest10):
    RESPONSE_TYPE = BriefResponse10


class TopicRequest(Request[MetadataRequest10]):  # type: ignore[misc]
    """A topic's partitions and our rights to it, or else the brief answer. It creates no topic."""

    API_KEY = 3

    def __init__(self, name: str, in_full: bool) -> None:
        self._name, self._in_full = name, in_full

    def build(self, request_struct_class: Any) -> Any:
        kind = request_struct_class if self._in_full else BriefRequest10
        return kind([(bytes(16), self._name, {})], False, False, self._in_full, {})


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

    def __init__(self, group: str, partitions: Sequence[TopicPartition]) -> None:
        """They are of one topic."""
        self._group = group
        self._partitions = partitions

    def build(self, request_struct_class: Any) -> Any:
        numbers = [each.partition for each in self._partitions]
        return request_struct_class(self._group, [(self._partitions[0].topic, numbers, {})], True, {})


class Member(NamedTuple):
    generation: int
    id: str


NO_MEMBER = Member(-1, "")
PRODUCER_FENCED = 90
SHUT_OUT = (errors.IllegalGenerationError.errno, errors.UnknownMemberIdError.errno, PRODUCER_FENCED)


class TxnOffsetCommitResponse3(Response):  # type: ignore[misc]
    API_KEY = 28
    API_VERSION = 3
    CODES = CompactArray(("partition", Int32), ("error", Int16), TAGS)
    SCHEMA = Schema(
        ("throttle_ms", Int32), ("topics", CompactArray(("name", Text), ("codes", CODES), TAGS)), TAGS
    )

    @property
    def errors(self) -> list[tuple[str, list[tuple[int, int]]]]:
        """As in version 0, where aiokafka knows one code for being fenced."""
        fenced = errors.InvalidProducerEpoch.errno
        return [
            (topic, [(number, fenced if code in SHUT_OUT else code) for number, code, _ in codes])
            for topic, codes, _ in self.topics
        ]


class TxnOffsetCommitRequest3(RequestStruct):  # type: ignore[misc]
    API_KEY = 28
    API_VERSION = 3
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = TxnOffsetCommitResponse3
    OFFSETS = CompactArray(
        ("partition", Int32), ("offset", Int64), ("epoch", Int32), ("metadata", Text), TAGS
    )
    SCHEMA = Schema(
        ("transactional_id", Text),
        ("group", Text),
        ("producer_id", Int64),
        ("producer_epoch", Int16),
        ("generation", Int32),
        ("member", Text),
        ("instance", Text),
        ("topics", CompactArray(("name", Text), ("partitions", OFFSETS), TAGS)),
        TAGS,
    )


class MemberOffsetCommit(Request[TxnOffsetCommitRequest3]):  # type: ignore[misc]
    API_KEY = 28

    def __init__(self, plain: TxnOffsetCommitRequest, member: Member) -> None:
        self._plain, self._member = plain.build(TxnOffsetCommitRequest_v0), member

    def build(self, request_struct_class: Any) -> Any:
        plain = self._plain
        topics: Any = [
            (topic, [(number, offset, -1, metadata, {}) for number, offset, metadata in offsets], {})
            for topic, offsets in plain.topics
        ]
        producer = plain.transactional_id, plain.group_id, plain.producer_id, plain.producer_epoch
        return request_struct_class(*producer, *self._member, None, topics, {})
