"""Reading a topic by offsets."""

import time
from bisect import bisect_left
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.protocol.metadata import MetadataRequest

from absa_nn import AbsaError
from worker.kafka.clients import REQUEST_TIMEOUT_MS, connected
from worker.kafka.internals import client_of, fetch_messages, stop_fetching
from worker.kafka.messages import Message, OffsetRanges, TopicPartition
from worker.settings import Settings

MAX_FETCHED = 30_000  # messages at once, however small they are
FETCH_BYTES = 4_000_000  # of all partitions together

Fetched = tuple[list[Message], int]  # and the position after them


class TopicReader(AIOKafkaConsumer):  # type: ignore[misc]
    async def start(self) -> None:
        await super().start()
        fetch_messages(self)

    async def stop(self) -> None:
        await stop_fetching(self)
        await super().stop()

    def fetch_after(self, seconds: float) -> None:
        """aiokafka would fetch again at once, and what came later would wait for the fetch after that."""
        client_of(self).fetch_from = time.monotonic() + seconds

    async def bounds(self, partitions: Iterable[TopicPartition]) -> OffsetRanges:
        """The offsets that each of these partitions holds now."""
        wanted = list(partitions)
        starts, ends = await self.beginning_offsets(wanted), await self.end_offsets(wanted)
        return {partition: range(starts[partition], ends[partition]) for partition in wanted}

    async def has_topic(self, topic: str) -> bool:
        """That we may see. `topics` would have every partition of the cluster described."""
        client = client_of(self)
        response = await client.send(client.get_random_node(), MetadataRequest([topic]))
        return not any(error for error, *_ in response.topics)

    async def topic_bounds(self, topic: str) -> OffsetRanges:
        """Of all its partitions, in order. It replaces the assignment."""
        if not await self.has_topic(topic):
            raise AbsaError(f"there is no topic {topic!r}; a worker creates its topics when it starts")
        self.assign([TopicPartition(topic, 0)])
        await self.beginning_offsets(self.assignment())  # waits for the topic's metadata
        numbers = sorted(self.partitions_for_topic(topic))
        return await self.bounds(TopicPartition(topic, number) for number in numbers)

    async def from_time(self, bounds: OffsetRanges, timestamp_ms: int) -> OffsetRanges:
        """Of each range, what lies from the partition's first message of this time or later."""
        found = await self.offsets_for_times(dict.fromkeys(bounds, timestamp_ms))
        return {
            partition: range(min(first.offset, held.stop) if first else held.stop, held.stop)
            for partition, held in bounds.items()
            for first in [found[partition]]
        }

    async def read(
        self, wanted: Mapping[TopicPartition, Collection[int]], batch_size: int | None = None
    ) -> AsyncGenerator[list[Message], None]:
        """The messages at these ranges or sets of offsets, in batches of one partition. They take turns."""
        unread = {
            at: each if isinstance(each, range) else sorted(each) for at, each in wanted.items() if each
        }
        if unread:
            self.start_at({partition: offsets[0] for partition, offsets in unread.items()})
        while unread:
            for partition, (fetched, position) in (await self.read_any(unread, batch_size)).items():
                offsets = wanted[partition]
                if (following := bisect_left(ordered := unread[partition], position)) == len(ordered):
                    del unread[partition]
                    self.pause(partition)
                    self.seek(
                        partition, position
                    )  # drops what is fetched ahead, which would hold up the rest
                elif ordered[following] > position:
                    self.seek(partition, ordered[following])
                if messages := [message for message in fetched if message.offset in offsets]:
                    yield messages

    async def read_on(self, partition: TopicPartition, batch_size: int | None = None) -> Fetched:
        return (await self.read_any([partition], batch_size))[partition]

    async def read_any(
        self, partitions: Collection[TopicPartition], batch_size: int | None = None
    ) -> dict[TopicPartition, Fetched]:
        """The next messages of some of these assigned partitions, which have more.

        Transactions leave gaps, so there may be none, and only the position can tell that an end is reached.
        """
        starts = {partition: await self.position(partition) for partition in partitions}
        deadline = time.monotonic() + REQUEST_TIMEOUT_MS / 1000
        while time.monotonic() < deadline:  # with Kafka gone, aiokafka would wait for ever
            fetched = await self.getmany(*starts, timeout_ms=100, max_records=batch_size or MAX_FETCHED)
            if moved := {
                partition: (fetched.get(partition, []), position)
                for partition, start in starts.items()
                if (position := await self.position(partition)) != start
            }:
                return moved
        raise TimeoutError

    def start_at(self, offsets: dict[TopicPartition, int]) -> None:
        """Read these partitions, from these offsets."""
        self.assign(list(offsets))
        for partition, offset in offsets.items():
            self.seek(partition, offset)


def open_reader(settings: Settings, **options: Any) -> AbstractAsyncContextManager[TopicReader]:
    """Of committed messages, in no group. With `auto_offset_reset="none"`, it raises if they have expired."""
    # A short wait, since a fetch from a partition that is at its end holds up the next request.
    defaults = {"isolation_level": "read_committed", "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
    return connected(TopicReader, settings, fetch_max_bytes=FETCH_BYTES, **defaults | options)
