"""Reading a fixed stretch of a topic, outside any group."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from absa_nn import AbsaError
from worker.settings import Settings
from worker.stream.clients import REQUEST_TIMEOUT_MS, connected

# What aiokafka raises at a header's name that is not UTF-8, or at a damaged batch.
UNREADABLE = (UnicodeDecodeError, errors.CorruptRecordException)


def open_reader(settings: Settings) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
    options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "fetch_max_wait_ms": 50}
    return connected(AIOKafkaConsumer, settings, **options)


async def extent(reader: AIOKafkaConsumer, topic: str) -> dict[TopicPartition, range]:
    """The offsets that each partition of the topic holds now."""
    # By way of all topics, since asking for one by name could make the broker create it.
    if topic not in await reader.topics():
        raise AbsaError(f"there is no topic {topic!r}; a worker creates its topics when it starts")
    reader.assign([TopicPartition(topic, 0)])
    await reader.beginning_offsets(reader.assignment())  # waits for the topic's metadata
    partitions = [TopicPartition(topic, number) for number in sorted(reader.partitions_for_topic(topic))]
    starts, ends = await reader.beginning_offsets(partitions), await reader.end_offsets(partitions)
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}


async def read(
    reader: AIOKafkaConsumer, stretches: Mapping[TopicPartition, range], batch_size: int | None = None
) -> AsyncIterator[list[ConsumerRecord]]:
    """The committed messages at these offsets, in batches, one partition after another."""
    for partition, offsets in stretches.items():
        reader.assign([partition])
        reader.seek(partition, offsets.start)
        position, moved_at = offsets.start, time.monotonic()
        # Transactions leave gaps, so only the position can tell that the end is reached.
        while position < offsets.stop:
            fetched = (await reader.getmany(timeout_ms=100, max_records=batch_size)).get(partition, ())
            if messages := [message for message in fetched if message.offset in offsets]:
                yield messages
            previous, position = position, await reader.position(partition)
            if position != previous:
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > REQUEST_TIMEOUT_MS / 1000:
                raise TimeoutError
