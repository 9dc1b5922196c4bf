"""What a replay needs from the live opinions topic, which it only reads."""

from collections.abc import AsyncIterator

from aiokafka import AIOKafkaConsumer

from worker.replay.stretch import Fetched, Stretches, offsets_from, read_stretch
from worker.stream.publish import partitions_of
from worker.stream.reading import extent

CLOCK_SKEW_MS = 3_600_000  # how far a producer's clock may be ahead of a worker's


async def published_since(reader: AIOKafkaConsumer, topic: str, timestamp_ms: int) -> Stretches:
    """Where the records of messages from that time on can be."""
    return await offsets_from(reader, await extent(reader, topic), max(0, timestamp_ms - CLOCK_SKEW_MS))


async def read_published(reader: AIOKafkaConsumer, stretches: Stretches) -> AsyncIterator[Fetched]:
    for place, offsets in stretches.items():
        async for records in read_stretch(reader, place, offsets, None, lambda _: None):
            yield Fetched(place.topic, place.partition, records)


async def forgotten_posts(reader: AIOKafkaConsumer, stretches: Stretches) -> dict[bytes, int]:
    """When `absa forget` deleted each key. The input still has those posts, and they must not come back.

    It writes a tombstone to every partition, and a worker only to the key's own. So two partitions show them
    all. Where the topic has only one, every post that ends deleted is taken for forgotten.
    """
    forgotten: dict[bytes, int] = {}
    async for _, partition, records in read_published(reader, dict(list(stretches.items())[:2])):
        if len(stretches) == 1:
            for record in records:
                if record.value is None:
                    forgotten[record.key] = record.timestamp
                else:
                    forgotten.pop(record.key, None)
        elif tombstones := [record for record in records if record.value is None and record.key]:
            homes = partitions_of([record.key for record in tombstones], len(stretches))
            for record, home in zip(tombstones, homes.tolist(), strict=True):
                if home != partition:
                    forgotten[record.key] = record.timestamp
    return forgotten
