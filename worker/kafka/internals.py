"""Every use of aiokafka's private names. A guarantee needs each, and aiokafka offers no public way.

tests/kafka/test_internals.py fails when one of them changes, or is no longer needed.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, client, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.protocol.api import Request
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord


def contains_abort_marker(_: PartitionRecords, batch: Iterator[Any]) -> bool:
    return any(ControlRecord.parse(record.key) == ABORT_MARKER for record in batch)


# Compaction can leave a transaction's marker as an empty batch. aiokafka's own method raises at that, on
# every fetch, so that no read_committed consumer could ever pass it.
PartitionRecords._contains_abort_marker = contains_abort_marker

# A client asks for its topics by name, again and again, and the broker would answer by re-creating one that
# was deleted, with the wrong settings.
client.MetadataRequest = partial(client.MetadataRequest, allow_auto_topic_creation=False)


async def send_request(admin: AIOKafkaAdminClient, request: Request, node: int | None = None) -> Any:
    """For the requests in protocol.py, which tell of a re-created topic and of a pending offset."""
    return await admin._send_request(request, node)


def add_to_transaction(producer: AIOKafkaProducer, partition: TopicPartition) -> None:
    """So that an abort reaches a partition (KAFKA-20734). The public way is to write to it."""
    producer._txn_manager.maybe_add_partition_to_txn(partition)


def drop_unsent(producer: AIOKafkaProducer) -> None:
    """With the broker away, a producer that is stopped would retry for ever, and write long afterwards."""
    accumulator = producer._message_accumulator
    accumulator._pending_batches = _TolerantSet(accumulator._pending_batches)
    accumulator.fail_all(errors.ProducerClosed())


class _TolerantSet(set[Any]):
    """aiokafka removes a batch twice from those under way, if it is failed between two tries."""

    def remove(self, batch: Any) -> None:
        self.discard(batch)
