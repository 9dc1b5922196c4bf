"""Fetching: it cuts what the consumer brings into batches for the lanes, and waits while they are full."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from worker.sections import WorkerSettings
from worker.stream.health import Health
from worker.stream.lane import Batch, Lane
from worker.stream.lean import Message
from worker.stream.reading import UNREADABLE

log = logging.getLogger(__name__)

MAX_BYTES_IN_HAND = 16_000_000  # fetched and not yet committed
MAX_FETCHED = 30_000  # messages at once, since a fetch that is small on the wire may be well compressed
FETCH_WAIT_MS = 100  # short, since a wait for idle partitions also holds up the busy ones' next fetch
TICK_S = 1


class Intake:
    def __init__(
        self,
        settings: WorkerSettings,
        health: Health,
        consumer: AIOKafkaConsumer,
        lanes: Mapping[TopicPartition, Lane],
    ) -> None:
        self.settings = settings
        self.health = health
        self.consumer = consumer
        self.lanes = lanes
        self.room_made = asyncio.Event()
        self.suspects: list[TopicPartition] = []  # one of them holds something unreadable

    async def run(self, analyse: Callable[[Batch], Awaitable[None]]) -> None:
        size = self.settings.batch_size
        next_tick = 0.0
        while True:
            self.health.beat()
            while self.bytes_in_hand() > MAX_BYTES_IN_HAND:
                self.room_made.clear()
                await self.room_made.wait()
            fetched = await self.fetch()
            fetched_at = time.monotonic()
            batches = [
                lane.add(part, part[-1].offset + 1, size)
                for partition, messages in fetched.items()
                if (lane := self.open_lane(partition))
                for part in (messages[start : start + size] for start in range(0, len(messages), size))
            ]
            if fetched_at >= next_tick:
                next_tick = fetched_at + TICK_S
                batches += await self.pass_markers()
            for batch in filter(None, batches):
                await analyse(batch)
            if sum(map(len, fetched.values())) < size:
                # Let the next batch fill. This way round, a message that comes after a lull does not wait.
                await asyncio.sleep(fetched_at + self.settings.batch_wait_ms / 1000 - time.monotonic())

    def open_lane(self, partition: TopicPartition) -> Lane | None:
        lane = self.lanes.get(partition)
        return lane if lane and lane.is_open else None

    def bytes_in_hand(self) -> int:
        return sum(batch.weight for lane in self.lanes.values() for batch in lane.batches)

    async def fetch(self) -> dict[TopicPartition, list[Message]]:
        alone = [self.suspects.pop()] if self.suspects else []
        wait_ms = 2 * FETCH_WAIT_MS if alone else TICK_S * 1000
        fetched = {}
        try:
            fetched = await self.consumer.getmany(*alone, timeout_ms=wait_ms, max_records=MAX_FETCHED)
        except errors.OffsetOutOfRangeError as error:
            await self.start_over(*error.args[0].popitem())
        except UNREADABLE as error:
            # aiokafka names no partition, and has dropped all that it had read in this call.
            lanes = [lane for partition in alone or self.lanes if (lane := self.open_lane(partition))]
            for lane in lanes:
                self.consumer.seek(lane.partition, lane.fetched_to)
                end = self.consumer.last_stable_offset(lane.partition) or 0
                if alone:
                    lane.stall(f"the Kafka client cannot read it ({type(error).__name__})", end)
                elif end > lane.fetched_to:
                    self.suspects.append(lane.partition)
        return fetched

    async def pass_markers(self) -> list[Batch | None]:
        """Commit past the markers and aborted messages at an input's end, which would pass for lag."""
        batches = []
        for lane in list(self.lanes.values()):
            if lane.is_open:
                position = await self.consumer.position(lane.partition)
                if lane.is_open and position > lane.fetched_to:
                    batches.append(lane.add([], position, self.settings.batch_size))
        return batches

    async def start_over(self, partition: TopicPartition, offset: int) -> None:
        lane = self.open_lane(partition)
        first = (await self.consumer.beginning_offsets([partition]))[partition]
        if lane and lane.is_open:
            log.error(
                "%s/%d no longer has offset %d: retention removed unread messages, or the topic was made "
                "anew. Going on from its first offset, %d.",
                *partition,
                offset,
                first,
            )
            self.consumer.seek(partition, first)
            lane.fetched_to = first
