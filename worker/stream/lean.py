"""A consumer that hands over messages as aiokafka's compiled parser makes them.

The stock one copies each into a ConsumerRecord, through three layers of Python, for ten times the cost.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords


class Message(Protocol):
    key: bytes | None
    value: bytes | None
    offset: int
    timestamp: int | None
    headers: Sequence[tuple[str, bytes | None]]


def untouched(value: bytes) -> bytes:
    """A deserializer is all that a fetch's result knows of its consumer, so this one marks ours."""
    return value


class LeanConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    """Reads committed messages only. Those from `getmany` do not name their topic or partition."""

    def __init__(self, **options: Any) -> None:
        super().__init__(isolation_level="read_committed", value_deserializer=untouched, **options)


def committed_batches(fetched: PartitionRecords) -> Iterator[Iterator[Message]]:
    while fetched._records.has_next():
        batch = fetched._records.next_batch()
        if not batch.validate_crc():
            raise errors.CorruptRecordException(f"Invalid CRC - {fetched._tp}")
        if batch.producer_id is None:  # the formats before Kafka 0.11 have no transactions
            yield batch
        else:
            fetched._consume_aborted_up_to(batch.base_offset)
            if batch.is_control_batch:
                if fetched._contains_abort_marker(batch):
                    fetched._aborted_producers.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in fetched._aborted_producers):
                yield batch
        fetched.next_fetch_offset = batch.next_offset  # also past what compaction took from its end


def take(result: FetchResult, max_records: int | None = None) -> list[Any]:
    fetched = result._partition_records
    if fetched is None or not result.check_assignment(result._topic_partition):
        return []
    if fetched._value_deserializer is not untouched:
        return list(take_copies(result, max_records))
    if not hasattr(fetched, "rest"):
        start = fetched.next_fetch_offset  # the first batch may begin before it
        messages = chain.from_iterable(committed_batches(fetched))
        fetched.rest = dropwhile(lambda message: message.offset < start, messages)
    result._partition_records = None  # so that after a damaged batch, all is fetched again from the position
    taken = list(islice(fetched.rest, max_records))
    if len(taken) == max_records:
        fetched.next_fetch_offset = taken[-1].offset + 1
        result._partition_records = fetched
    else:
        fetched._records_iterator = None  # a cycle, which would keep the fetched bytes until a collection
    result._assignment.state_value(result._topic_partition).consumed_to(fetched.next_fetch_offset)
    return taken


take_copies, FetchResult.getall = FetchResult.getall, take
