"""Keeps a consumer and the counts in Redis in step. The worker and `absa rebuild` both count through it."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition

from worker import metrics
from worker.aggregate.reconcile import reconcile
from worker.aggregate.topic import Topic, describe
from worker.settings import Settings
from worker.store.batch import CountBatch, Message
from worker.store.layout import offset_field
from worker.store.shard import Shard, problems
from worker.stream.clients import client_options, connected
from worker.stream.lean import LeanConsumer

log = logging.getLogger(__name__)

BATCH_SIZE = 20_000  # posts and cells. It bounds our memory, and how long a script holds Redis
RECORDS_A_FETCH = 2000  # bounds how long the event loop is held

CPU_TIME, APPLY_TIME = metrics.STAGE_CPU.labels("aggregate"), metrics.STAGE_TIME.labels("redis")


@dataclass
class Lane:
    """The partitions that we count into one shard."""

    shard: Shard
    batch: CountBatch
    stored: dict[int, int] = field(default_factory=dict)  # the offsets in Redis
    fetched: dict[int, int] = field(default_factory=dict)  # the offsets once the batch is applied


@contextlib.asynccontextmanager
async def following(settings: Settings, **options: Any) -> AsyncIterator["Follower"]:
    async with connected(LeanConsumer, settings, auto_offset_reset="none", **options) as consumer:
        # A connection of its own: on the consumer's, a question waits behind the long poll.
        client = AIOKafkaClient(**client_options(settings))
        try:
            await client.bootstrap()
            yield Follower(settings, consumer, client)
        finally:
            await client.close()


class Follower:
    """The offsets in Redis are the only ones that count. After any doubt, `resume` from them."""

    def __init__(self, settings: Settings, consumer: AIOKafkaConsumer, client: AIOKafkaClient) -> None:
        self.consumer = consumer
        self.topic = Topic(settings.output_topic, "", 0)
        self._settings = settings.store
        self._client = client
        self._lanes: dict[int, Lane] = {}

    @property
    def size(self) -> int:
        return sum(lane.batch.size for lane in self._lanes.values())

    @property
    def offsets(self) -> dict[int, int]:
        return {p: offset for lane in self._lanes.values() for p, offset in lane.fetched.items()}

    async def describe(self) -> Topic:
        return await describe(self._client, self.topic.name)

    async def bounds(self, partitions: Sequence[int]) -> dict[int, tuple[int, int]]:
        """Each partition's first offset, and the end of its committed records."""
        places = [self.place(partition) for partition in partitions]
        firsts = await self.consumer.beginning_offsets(places)
        ends = await self.consumer.end_offsets(places)
        return {place.partition: (firsts[place], ends[place]) for place in places}

    def place(self, partition: int) -> TopicPartition:
        return TopicPartition(self.topic.name, partition)

    async def resume(self, shards: Mapping[int, Shard], partitions: Sequence[int]) -> list[str]:
        """Drop what was fetched, and go on from Redis's offsets. Returns why the counts are in doubt."""
        self._lanes = {}
        # Redis first: were it read last, another worker could have taken it past the ends that we saw.
        states = {number: await shard.state() for number, shard in shards.items()}
        self.topic = await self.describe()
        bounds = await self.bounds(partitions)
        doubts: dict[str, str] = {}
        for number, state in states.items():
            own = {p: bounds[p] for p in partitions if p % self._settings.shards == number}
            offsets, changes = reconcile(state, self.topic, own, self._settings.shards)
            lane = Lane(shards[number], self._empty(), offsets, dict(offsets))
            if changes:
                fields = ["topic_id", *(offset_field(self.topic.id, partition) for partition in own)]
                await lane.shard.apply(lane.batch, {name: state.get(name, "") for name in fields}, changes)
            doubts |= problems(state | changes)
            self._lanes[number] = lane
        assigned = self.consumer.assignment()  # it may have changed while we waited
        for partition, offset in self.offsets.items():
            if self.place(partition) in assigned:
                self.consumer.seek(self.place(partition), offset)
        return list(doubts.values())

    def add(self, partition: int, records: Sequence[Message], position: int) -> None:
        """`position` is the consumer's, which also passes transactions' markers and aborted records."""
        lane = self._lanes[partition % self._settings.shards]
        began = time.thread_time()
        lane.batch.add(partition, records)
        CPU_TIME.inc(time.thread_time() - began)
        lane.fetched[partition] = position

    async def apply(self) -> None:
        """Apply what was added. With nothing added, it still raises Stale if Redis has lost data."""
        for lane in self._lanes.values():
            stored, fetched = (
                {offset_field(self.topic.id, partition): str(offset) for partition, offset in offsets.items()}
                for offsets in (lane.stored, lane.fetched)
            )
            changes = {} if fetched == stored else fetched
            began = time.perf_counter()
            await lane.shard.apply(lane.batch, {"topic_id": self.topic.id} | stored, changes)
            if lane.batch.posts:
                APPLY_TIME.observe(time.perf_counter() - began)
                metrics.AGGREGATED.inc(len(lane.batch.posts))
            if lane.batch.unreadable:
                log.warning(
                    "skipped %d records of %r that are not opinion records, before the offsets %s",
                    lane.batch.unreadable,
                    self.topic.name,
                    lane.fetched,
                )
            lane.stored, lane.batch = dict(lane.fetched), self._empty()

    def _empty(self) -> CountBatch:
        return CountBatch(self._settings, time.time())
