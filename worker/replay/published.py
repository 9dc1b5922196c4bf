"""What a replay needs from the live opinions topic, which it only reads."""

from collections.abc import AsyncIterator

from worker.kafka.messages import OffsetRanges
from worker.kafka.producer import partitions_of
from worker.kafka.reader import TopicReader
from worker.replay.ranges import Fetched, read_range

CLOCK_SKEW_MS = 3_600_000  # how far a producer's clock may be ahead of a worker's


async def published_since(reader: TopicReader, topic: str, timestamp_ms: int) -> OffsetRanges:
    """Where the records of messages from that time on can be."""
    return await reader.from_time(await reader.topic_bounds(topic), max(0, timestamp_ms - CLOCK_SKEW_MS))


async def read_published(reader: TopicReader, ranges: OffsetRanges) -> AsyncIterator[Fetched]:
    for partition, offsets in ranges.items():
        async for records in read_range(reader, partition, offsets, None, lambda _: None):
            yield Fetched(partition.topic, partition.partition, records)


async def forgotten_posts(reader: TopicReader, ranges: OffsetRanges) -> dict[bytes, int]:
    """When `absa forget` deleted each key. The input still has those posts, and they must not come back.

    It writes a tombstone to every partition, and a worker only to the key's own. So two partitions show them
    all. Where the topic has only one, every post that ends deleted is taken for forgotten.
    """
    forgotten: dict[bytes, int] = {}
    async for _, partition, records in read_published(reader, dict(list(ranges.items())[:2])):
        if len(ranges) == 1:
            for record in records:
                if record.value is None:
                    forgotten[record.key] = record.timestamp
                else:
                    forgotten.pop(record.key, None)
        elif tombstones := [record for record in records if record.value is None and record.key]:
            homes = partitions_of([record.key for record in tombstones], len(ranges))
            for record, home in zip(tombstones, homes.tolist(), strict=True):
                if home != partition:
                    forgotten[record.key] = record.timestamp
    return forgotten
