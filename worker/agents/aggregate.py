"""The aggregate agent: from the opinions topic to the counts in Redis, through any outage.

The group only shares out the partitions. The offsets are in Redis, which refuses a batch from a stale member.
"""

import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterable, Collection, Iterator, Sequence

from worker import metrics
from worker.kafka.admin import Admin
from worker.kafka.consumer import BatchConsumer
from worker.kafka.group import Session
from worker.kafka.messages import TopicPartition
from worker.kafka.queue import Batch, Retry, Sink
from worker.settings import Settings
from worker.store.batch import CountBatch
from worker.store.connection import Unavailable
from worker.store.generations import Store
from worker.store.offsets import BATCH_SIZE, ShardWriter
from worker.store.shard import Stale, problems

log = logging.getLogger(__name__)

TOPIC_CHECK_S = 3
SWEEP_EVERY_S = 60
REMIND_EVERY_S = 60

CPU_TIME = metrics.STAGE_CPU.labels("aggregate")


@contextlib.contextmanager
def timing_cpu() -> Iterator[None]:
    began = time.thread_time()
    yield
    CPU_TIME.inc(time.thread_time() - began)


class AggregateConsumer(BatchConsumer[CountBatch]):
    batch_size = 2000  # bounds how long the agent holds the event loop
    batch_wait_s = 0.01
    lag_gauge = metrics.AGGREGATOR_LAG
    reports_offsets = True

    def __init__(self, settings: Settings, store: Store) -> None:
        super().__init__(settings)
        self.group = settings.aggregate_group
        self.topics = [settings.output_topic]
        self.store = store
        self._shards_down: set[int] = set()
        self._shards_in_doubt: set[int] = set()
        self._logged_at: float | None = None  # during an outage

    async def aggregate(self, batches: AsyncIterable[Batch[CountBatch]]) -> None:
        """The agent."""
        async for batch in batches:
            if not batch.cancelled:
                with self.processing(batch), timing_cpu():
                    batch.result = CountBatch(self.settings.store, time.time())
                    batch.result.add(batch.partition.partition, batch.messages)

    async def check_redis(self) -> None:
        """Raise AbsaError for what a user must mend, such as a wrong password; not for an outage."""
        with contextlib.suppress(Unavailable):
            await (await self.store.live(0)).check_server()
            metrics.REDIS_UP.set(1)

    async def prepare(self, admin: Admin) -> None:
        await admin.topic(self.settings.output_topic)

    def sinks(self, session: Session, assigned: Collection[TopicPartition]) -> list[Sink[CountBatch]]:
        by_shard = defaultdict(list)
        for partition in sorted(assigned):
            by_shard[partition.partition % self.settings.store.shards].append(partition)
        self._shards_down &= by_shard.keys()
        self._shards_in_doubt &= by_shard.keys()
        if not assigned:  # no sink will set them
            metrics.REDIS_UP.set(1)
            metrics.COUNTS_IN_DOUBT.set(0)
        return [RedisSink(self, session, number, partitions) for number, partitions in by_shard.items()]

    async def on_outage(self, error: Exception, delay_s: float) -> None:
        self._log_outage(error)

    def on_shard_down(self, number: int, error: Unavailable) -> None:
        self._shards_down.add(number)
        metrics.REDIS_UP.set(0)
        self._log_outage(error)

    def on_shard_up(self, number: int) -> None:
        self._shards_down.discard(number)
        if not self._shards_down:
            metrics.REDIS_UP.set(1)
            if self._logged_at is not None:
                log.warning("counting again")
            self._logged_at = None

    def set_doubt(self, number: int, in_doubt: bool) -> None:
        (self._shards_in_doubt.add if in_doubt else self._shards_in_doubt.discard)(number)
        metrics.COUNTS_IN_DOUBT.set(bool(self._shards_in_doubt))

    def _log_outage(self, error: Exception) -> None:
        if self._logged_at is None or time.monotonic() - self._logged_at > REMIND_EVERY_S:
            log.error("not counting, and will keep trying: %s", error)
            self._logged_at = time.monotonic()


class RedisSink(Sink[CountBatch]):
    """Commits the partitions of one shard."""

    commit_interval_s = 0.04  # the more posts are summed at once, the less Redis has to do
    idle_commit_s = 1  # an empty commit notices that Redis has lost data

    def __init__(
        self, consumer: AggregateConsumer, session: Session, number: int, partitions: list[TopicPartition]
    ) -> None:
        self.partitions = partitions
        self._consumer, self._store = consumer, consumer.store
        self._session = session
        self._number = number
        self._topic_checked_at = self._swept_at = -math.inf

    async def open(self) -> dict[TopicPartition, int]:
        with self._retrying(), self._consumer.status.busy():
            await self._sweep()  # first, since it may make room in a full Redis
            shard = await self._store.live(self._number)
            # Redis first: were it read last, another worker could have taken it past the ends that we saw.
            state = await shard.state()
            self._consumer.set_doubt(self._number, bool(problems(state)))
            topic = await self._session.admin.topic(self.partitions[0].topic)
            bounds = await self._session.reader.bounds(self.partitions)
            self._writer = ShardWriter(self._store.settings, shard, topic)
            for problem in await self._writer.resume(
                state, {each.partition: bounds[each] for each in bounds}
            ):
                self._consumer.set_doubt(self._number, True)
                log.error("THE COUNTS IN REDIS MAY BE WRONG: %s. `absa report` says what to do", problem)
        return {each: self._writer.offsets[each.partition] for each in self.partitions}

    async def commit(self, batches: Sequence[Batch[CountBatch]]) -> None:
        with self._retrying():
            for batch in batches:
                if self._writer.counts.size >= BATCH_SIZE:
                    await self._writer.apply()
                with timing_cpu():
                    self._writer.counts.extend(batch.result)
                self._writer.offsets[batch.partition.partition] = batch.next_offset
            await self._writer.apply()
            self._consumer.on_shard_up(self._number)
            if time.monotonic() - self._topic_checked_at > TOPIC_CHECK_S:
                await self._check_topic()
            if time.monotonic() - self._swept_at > SWEEP_EVERY_S:
                await self._sweep()

    async def _check_topic(self) -> None:
        self._topic_checked_at = time.monotonic()
        self._consumer.set_doubt(self._number, bool(problems(await self._writer.shard.state())))
        if await self._session.admin.topic(self._writer.topic.name) != self._writer.topic:
            raise Retry  # it was created anew, or given more partitions

    async def _sweep(self) -> None:
        await self._store.sweep(self._number, time.time())
        await (await self._store.live(self._number)).check_server()
        self._swept_at = time.monotonic()

    @contextlib.contextmanager
    def _retrying(self) -> Iterator[None]:
        try:
            yield
        except Stale:
            log.warning(
                "Redis has changed (lost data, a rebuild or another worker): resuming from its offsets"
            )
            raise Retry from None
        except Unavailable as error:
            self._consumer.on_shard_down(self._number, error)
            raise Retry from None  # nothing is fetched meanwhile: the backlog stays in Kafka
