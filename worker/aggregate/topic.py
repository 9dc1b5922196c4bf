"""Which topic a name stands for.

Offsets mean nothing in a topic that was deleted and created again, and only its id gives that away.
The id comes in version 10 of Kafka's Metadata request, which aiokafka does not have.
"""

from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, Int16, Int32, Schema

from absa_nn import AbsaError
from worker.stream.clients import Unreachable
from worker.stream.wire import TAGS, Text


class Topic(NamedTuple):
    name: str
    id: str
    partitions: int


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
    """A topic's metadata, and if wanted what we may do to it. It creates no topic."""

    API_KEY = 3

    def __init__(self, name: str, *, with_rights: bool = False) -> None:
        self._name, self._with_rights = name, with_rights

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class([(bytes(16), self._name, {})], False, False, self._with_rights, {})


async def describe(client: AIOKafkaClient, name: str) -> Topic:
    try:
        response = await client.send(client.get_random_node(), TopicRequest(name))
    except NotImplementedError:
        raise AbsaError("the broker gives no topic ids: absa needs Kafka 2.8 or later") from None
    [(code, _, topic_id, _, partitions, _, _)] = response.topics
    if code == errors.UnknownTopicOrPartitionError.errno:
        raise Unreachable(f"the topic {name!r} does not exist; `absa worker` creates it when it starts")
    if code:
        raise errors.for_code(code)(name)
    return Topic(name, topic_id.hex(), len(partitions))
