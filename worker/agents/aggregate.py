"""The aggregate agent: from the opinions topic to the counts in Redis, through any outage.

The group only shares out the partitions. The offsets are in Redis, which refuses a batch from a stale member.
"""

import contextlib
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Collection, Iterator, Sequence

from absa_nn import AbsaError
from worker import metrics
from worker.agents.settle import Settler
from worker.alerts.index import ComplaintIndex
from worker.kafka.admin import Admin
from worker.kafka.consumer import MAX_UNCOMMITTED_BYTES, BatchConsumer
from worker.kafka.errors import Unreachable
from worker.kafka.group import Session
from worker.kafka.messages import TopicPartition
from worker.kafka.queue import Batch, Retry, Sink
from worker.kafka.sharing import counts_elsewhere
from worker.settings import Settings
from worker.store.batch import CountBatch
from worker.store.connection import Unavailable
from worker.store.generations import Store
from worker.store.layout import offset_field
from worker.store.offsets import BATCH_SIZE, ShardWriter, history_at_stake
from worker.store.shard import Shard, Stale
from worker.store.state import EVICTED, EVICTION, PROBLEM, problems
from worker.versions import read_stamp

log = logging.getLogger(__name__)

TOPIC_CHECK_S = 3
SWEEP_EVERY_S = 60
REMIND_EVERY_S = 60
WATCH_SHARING_EVERY_S = 20
LIVE_S = 0.25  # from a post's send
SHARED = (
    "other workers of this `group` count into another Redis or store.prefix, so each would get only some "
    "posts: use theirs, stop them, or give this deployment its own `group` and `output_topic`"
)

CPU_TIME = metrics.STAGE_CPU.labels("aggregate")


@contextlib.contextmanager
def timing_cpu() -> Iterator[None]:
    began = time.thread_time()
    yield
    CPU_TIME.inc(time.thread_time() - began)


class AggregateConsumer(BatchConsumer[CountBatch]):
    batch_size = poll_size = 1000  # they stay in the CPU's cache, and do not hold the event loop for long
    batch_wait_s = 0.01
    lag_gauge = metrics.AGGREGATOR_LAG

    def __init__(self, settings: Settings, store: Store) -> None:
        super().__init__(settings)
        self.group = settings.aggregate_group
        self.topics = [settings.output_topic]
        self.store = store
        self.complaints = ComplaintIndex(store)
        self.confirmed_at: dict[int, str] = {}  # by shard: when Redis last took a commit
        self.is_live = True  # whether the last post that it read was sent just now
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
                    for last in batch.messages[-1:]:
                        self.is_live = (
                            time.time() - read_stamp(last.headers, last.timestamp).sent / 1000 < LIVE_S
                        )

    async def check_redis(self) -> None:
        """Raise AbsaError for what a user must mend, such as a wrong password; not for an outage."""
        with contextlib.suppress(Unavailable):
            await (await self.store.live(0)).upkeep.check_server()
            metrics.REDIS_UP.set(1)
            if await self._is_shared():
                raise AbsaError(SHARED)

    async def watch_sharing(self) -> None:
        """The timer, for a deployment that no start could see: both began at once, or Redis was away."""
        with contextlib.suppress(AbsaError):
            is_shared, state = await self._is_shared(), (await self.store.live(0)).keys.state
            if is_shared:
                log.error("THE COUNTS IN REDIS MAY BE WRONG: %s", SHARED)
                await self.store.redis.call("HSET", state, PROBLEM + "shared", SHARED)
            else:
                await self.store.redis.call("HDEL", state, PROBLEM + "shared")

    async def _is_shared(self) -> bool:
        async def stored(topic_id: str, partition: int) -> int:
            shard = await self.store.find(partition % self.settings.store.shards)
            return int((await shard.state() if shard else {}).get(offset_field(topic_id, partition), -1))

        with contextlib.suppress(Unreachable):  # the session reports it
            return await counts_elsewhere(self.settings, stored)
        return False

    def offsets_to_report(self) -> dict[TopicPartition, tuple[int, str]]:
        """For tools that show lag, and for `counts_elsewhere`."""
        shards, offsets = self.settings.store.shards, self.status.offsets
        return {each: (offsets[each], self.confirmed_at.get(each.partition % shards, "")) for each in offsets}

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
        self.confirmed_at[number] = f"{time.time():.3f}"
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

    # The more posts are summed at once, the less Redis has to do.
    commit_interval_s, backlog_interval_s = 0.025, 0.3
    idle_commit_s = 1  # an empty commit notices that Redis has lost data

    def __init__(
        self, consumer: AggregateConsumer, session: Session, number: int, partitions: list[TopicPartition]
    ) -> None:
        self.partitions = partitions
        self._consumer, self._store = consumer, consumer.store
        self._session = session
        self._number = number
        self._topic_checked_at = self._swept_at = -math.inf

    def interval_after(self, batches: Sequence[Batch[CountBatch]]) -> float:
        """A burst of live posts fills a batch too, and must not wait as a backlog does."""
        interval = super().interval_after(batches)
        if sum(batch.size for batch in batches) > 0.75 * MAX_UNCOMMITTED_BYTES:
            interval /= 3  # fetching stops at that bound, so a longer wait would only cap the rate
        return min(interval, self.commit_interval_s) if self._consumer.is_live else interval

    async def open(self) -> dict[TopicPartition, int]:
        async with self._retrying():
            with self._consumer.status.busy():
                await self._open()
        return {each: self._writer.offsets[each.partition] for each in self.partitions}

    async def _open(self) -> None:
        await self._sweep()  # first, since it may make room in a full Redis
        shard = await self._store.live(self._number)
        # Redis first: were it read last, another worker could have taken it past the ends that we saw.
        state = await shard.state()
        self._consumer.set_doubt(self._number, bool(problems(state)))
        topic = await self._session.admin.topic(self.partitions[0].topic)
        bounds = await self._session.reader.bounds(self.partitions)
        await shard.names()
        self._writer = ShardWriter(self._store.settings, shard, topic)
        for problem in await self._writer.resume(state, {each.partition: bounds[each] for each in bounds}):
            self._consumer.set_doubt(self._number, True)
            log.error("THE COUNTS IN REDIS MAY BE WRONG: %s. `absa report` says what to do", problem)
        self._settler = Settler(self._consumer.settings, shard, list(self._writer.offsets))
        self._ends = {each.partition: held.stop for each, held in bounds.items()}
        self._may_be_full = True

    async def commit(self, batches: Sequence[Batch[CountBatch]]) -> None:
        async with self._retrying():
            for batch in batches:
                if self._writer.counts.size >= BATCH_SIZE:
                    await self._apply()
                with timing_cpu():
                    self._writer.counts.extend(batch.result)
                self._writer.offsets[batch.partition.partition] = batch.next_offset
            await self._apply()
            if self._may_be_full and (batches or self._writer.offsets == self._ends):
                await self._store.note_full(self._number, False)
                self._may_be_full = False
            self._consumer.on_shard_up(self._number)
            if time.monotonic() >= self._settler.due_at and self._consumer.status.backlog() == 0:
                await self._settle()
            if time.monotonic() - self._topic_checked_at > TOPIC_CHECK_S:
                await self._check_topic()
            if time.monotonic() - self._swept_at > SWEEP_EVERY_S:
                await self._sweep()

    async def _apply(self) -> None:
        if self._consumer.settings.alerts.enabled:
            await self._consumer.complaints.add(self._writer.counts, self._writer.shard.may_have_buckets)
        await self._writer.apply()

    async def _check_topic(self) -> None:
        self._topic_checked_at = time.monotonic()
        found = problems(await self._writer.shard.state())
        self._consumer.set_doubt(self._number, bool(found) or await self._store.lacks_mending())
        if EVICTED in found or await self._writer.shard.upkeep.has_lost_keys(in_buckets=False):
            await self._check_keys(self._writer.shard)
        if await self._session.admin.topic(self._writer.topic.name) != self._writer.topic:
            raise Retry  # it was created anew, or given more partitions

    async def _sweep(self) -> None:
        await self._store.sweep(self._number, time.time())
        shard = await self._store.live(self._number)
        await shard.upkeep.check_server()
        await self._check_keys(shard)
        self._swept_at = time.monotonic()

    async def _check_keys(self, shard: Shard) -> None:
        """If Redis has evicted some, count the topic again, unless what is left is worth more."""
        state = await shard.state()
        if EVICTED not in state and not await shard.upkeep.has_lost_keys():
            return
        if (await self._store.live(self._number)).keys != shard.keys:
            raise Stale  # a rebuild has ended, and deleted them
        topic = await self._session.admin.topic(self.partitions[0].topic)
        numbers = range(self._number, topic.partitions, self._store.settings.shards)
        bounds = await self._session.reader.bounds(TopicPartition(topic.name, number) for number in numbers)
        if "topic_id" in state and history_at_stake([state], topic, {p.partition: bounds[p] for p in bounds}):
            if EVICTED not in state:
                await self._store.redis.call("HSET", shard.keys.state, EVICTED, EVICTION)
            return
        log.error("%s. Counting the topic again", EVICTION)
        await self._store.restart(shard)
        raise Retry

    async def _settle(self) -> None:
        try:
            await self._settler.settle()
        except Unavailable:
            raise
        except AbsaError as error:  # they stay listed
            log.warning("Cannot publish the latest version of some posts again: %s", error)

    @contextlib.asynccontextmanager
    async def _retrying(self) -> AsyncIterator[None]:
        try:
            yield
        except Stale:
            log.warning(
                "Redis has changed (lost data, a rebuild or another worker): resuming from its offsets"
            )
            raise Retry from None
        except Unavailable as error:
            self._consumer.on_shard_down(self._number, error)
            if "maxmemory" in str(error):
                with contextlib.suppress(Unavailable):
                    await self._store.note_full(self._number, True)
            raise Retry from None  # nothing is fetched meanwhile: the backlog stays in Kafka
