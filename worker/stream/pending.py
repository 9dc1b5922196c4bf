"""Whether a transaction that is still open holds an offset for a partition.

Kafka tells in version 7 of its OffsetFetch request, which aiokafka does not have.
"""

import asyncio
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, Int16, Int32, Int64, Schema

from worker.stream.clients import DENIALS
from worker.stream.wire import TAGS, Text

UNSTABLE_OFFSET_COMMIT = 88

PARTITIONS = CompactArray(
    ("partition", Int32), ("offset", Int64), ("epoch", Int32), ("metadata", Text), ("error", Int16), TAGS
)


class OffsetFetchResponse7(Response):  # type: ignore[misc]
    API_KEY = 9
    API_VERSION = 7
    SCHEMA = Schema(
        ("throttle_ms", Int32),
        ("topics", CompactArray(("name", Text), ("partitions", PARTITIONS), TAGS)),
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


async def has_pending_offset(admin: AIOKafkaAdminClient, group: str, partition: TopicPartition) -> bool:
    """It asks until the group's coordinator answers, so call it under a timeout."""
    while True:
        try:
            coordinator = await admin.find_coordinator(group)
            response = await admin._send_request(StableOffsetRequest(group, partition), coordinator)
            if response.error:
                raise errors.for_code(response.error)(group)
        except DENIALS:
            raise
        except errors.BrokerResponseError:
            await asyncio.sleep(0.1)
        else:
            [(_, [(*_, code, _)], _)] = response.topics
            return bool(code == UNSTABLE_OFFSET_COMMIT)
