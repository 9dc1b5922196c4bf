"""The worker's second agent: counts its share of the opinions topic into Redis, through any outage."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Iterable

from aiokafka import ConsumerRebalanceListener, TopicPartition, errors

from worker import metrics
from worker.aggregate.follower import BATCH_SIZE, RECORDS_A_FETCH, Follower, following
from worker.settings import Settings
from worker.store.batch import Message
from worker.store.connection import Unavailable
from worker.store.generations import Store
from worker.store.shard import Stale, problems
from worker.stream.clients import Unreachable
from worker.stream.lag import measure_lag

log = logging.getLogger(__name__)

APPLY_EVERY_S = 0.04  # at most, short of a full batch: the more posts are summed, the less Redis has to do
IDLE_CHECK_S = 1
TOPIC_CHECK_S = 3
SWEEP_EVERY_S = 60
FIRST_WAIT_S, LONGEST_WAIT_S = 0.1, 3
REMIND_EVERY_S = 60
FINISH_WITHIN_S = 1.5


class Aggregator:
    def __init__(self, settings: Settings) -> None:
        self.last_progress = time.monotonic()
        self._settings = settings
        self._store = Store(settings)
        self._outage = Outage()

    async def connect(self) -> None:
        """Raise AbsaError for what a user must mend, such as a wrong password; not for an outage."""
        with contextlib.suppress(Unavailable):
            await (await self._store.live(0)).check_server()
            metrics.REDIS_UP.set(1)

    async def run(self, stop: asyncio.Event) -> None:
        work, stopped = asyncio.create_task(self._work(stop)), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([work, stopped], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([work], timeout=FINISH_WITHIN_S)
        finally:
            # Safe at any point: a batch is in Redis with its offsets, or not at all.
            stopped.cancel()
            work.cancel()
            await asyncio.wait([work])
        if not work.cancelled():
            work.result()

    async def close(self) -> None:
        await self._store.aclose()

    async def _work(self, stop: asyncio.Event) -> None:
        session_ms = int(self._settings.worker.session_timeout_s * 1000)
        while not stop.is_set():
            try:
                async with following(
                    self._settings,
                    group_id=self._settings.aggregate_group,
                    session_timeout_ms=session_ms,
                    heartbeat_interval_ms=session_ms // 6,
                    metadata_max_age_ms=TOPIC_CHECK_S * 1000,  # finds partitions that were added
                    enable_auto_commit=True,  # only for tools that show lag: we never read these offsets
                ) as follower:
                    await follower.describe()  # subscribing could create the topic, with the wrong settings
                    await self._follow(Member(follower, self._store), stop)
            except Unreachable as error:
                await self._expire_posts()
                await self._wait_out(error)

    async def _expire_posts(self) -> None:
        """With Kafka away no worker has a share to sweep, and text must still go when its time is up."""
        with contextlib.suppress(Unavailable):
            for number in range(self._settings.store.shards):
                if shard := await self._store.find(number):
                    await shard.expire_posts(time.time())

    async def _follow(self, member: "Member", stop: asyncio.Event) -> None:
        lag = asyncio.create_task(measure_lag(member.consumer, member.counted, metrics.AGGREGATOR_LAG))
        try:
            while not stop.is_set():
                try:
                    await member.step()
                except Unavailable as error:
                    metrics.REDIS_UP.set(0)
                    await self._wait_out(error)  # nothing is fetched meanwhile: the backlog stays in Kafka
                else:
                    self.last_progress = time.monotonic()
                    if member.in_step:
                        metrics.REDIS_UP.set(1)
                        self._outage.end()
        finally:
            lag.cancel()

    async def _wait_out(self, error: Exception) -> None:
        self.last_progress = time.monotonic()
        await asyncio.sleep(self._outage.note(str(error)))


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the group. The group only shares out the work: Redis is what refuses a stale member."""

    def __init__(self, follower: Follower, store: Store) -> None:
        self.in_step = False  # the consumer stands where the follower thinks
        self.counted: dict[TopicPartition, int] = {}  # Redis's offsets, as last seen
        self.consumer = follower.consumer
        self._follower = follower
        self._store = store
        self._assignment: frozenset[TopicPartition] | None = None  # None during a rebalance
        self._applied_at = self._topic_checked_at = self._swept_at = -float("inf")
        self.consumer.subscribe([follower.topic.name], listener=self)

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.in_step, self._assignment = False, None

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self.in_step, self._assignment = False, frozenset(assigned)
        for lost in self.counted.keys() - self._assignment:
            del self.counted[lost]

    async def step(self) -> None:
        try:
            if not self.in_step and self._assignment is not None:
                await self._resume(self._assignment)
            if self.in_step:
                await self._fill()
            else:
                await self._fetch(APPLY_EVERY_S)  # a member that does not poll never rejoins
            if self.in_step:
                await self._follower.apply()
                self._applied_at = time.monotonic()
            if self.in_step:
                self.counted |= {self._follower.place(p): at for p, at in self._follower.offsets.items()}
            await self._keep_house()
        except Stale:
            log.warning(
                "Redis has changed (lost data, a rebuild or another worker): resuming from its offsets"
            )
            self.in_step = False
        except (errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError):
            self.in_step = False
        except Unavailable:
            self.in_step = False
            raise

    async def _resume(self, assignment: frozenset[TopicPartition]) -> None:
        partitions = [place.partition for place in assignment]
        shards = {}
        for number in self._shard_numbers(partitions):
            await self._store.sweep(number, time.time())  # first, since it may make room in a full Redis
            shards[number] = await self._store.live(number)
            await shards[number].check_server()
        await self._note_doubts(shards)  # before, since `resume` raises at a batch that was torn
        for doubt in await self._follower.resume(shards, partitions):
            metrics.COUNTS_IN_DOUBT.set(1)
            log.error("THE COUNTS IN REDIS MAY BE WRONG: %s. `absa report` says what to do", doubt)
        self.in_step = assignment is self._assignment  # a rebalance meanwhile has undone the seeks

    async def _fill(self) -> None:
        """Fetch until there is a batch worth applying, or it is time to check on Redis."""
        follower, consumer = self._follower, self.consumer
        while follower.size < BATCH_SIZE:
            due = self._applied_at + APPLY_EVERY_S if follower.size else time.monotonic() + IDLE_CHECK_S
            if (wait := due - time.monotonic()) <= 0:
                return
            fetched = await self._fetch(wait)
            if not self.in_step:
                return
            for place in consumer.assignment():
                follower.add(place.partition, fetched.get(place, ()), await consumer.position(place))
            if not fetched:
                return

    async def _fetch(self, wait: float) -> dict[TopicPartition, list[Message]]:
        fetched = {}
        with contextlib.suppress(TimeoutError):
            # getmany's own timeout does not cover a rebalance, which may last as long as an outage.
            async with asyncio.timeout(wait):
                fetched = await self.consumer.getmany(timeout_ms=wait * 1000, max_records=RECORDS_A_FETCH)
        return fetched

    async def _keep_house(self) -> None:
        now = time.monotonic()
        if now - self._topic_checked_at > TOPIC_CHECK_S:
            self._topic_checked_at = now
            if await self._follower.describe() != self._follower.topic:
                self.in_step = False
            await self._note_doubts(self._shard_numbers(self._follower.offsets))
        if now - self._swept_at > SWEEP_EVERY_S:
            self._swept_at = now
            for number in self._shard_numbers(self._follower.offsets):
                await self._store.sweep(number, time.time())
                await (await self._store.live(number)).check_server()

    async def _note_doubts(self, numbers: Iterable[int]) -> None:
        states = [await (await self._store.live(number)).state() for number in numbers]
        metrics.COUNTS_IN_DOUBT.set(any(map(problems, states)))

    def _shard_numbers(self, partitions: Iterable[int]) -> set[int]:
        return {partition % self._store.settings.shards for partition in partitions}


class Outage:
    """Says how long to wait, and logs an outage without flooding the log."""

    def __init__(self) -> None:
        self._wait = 0.0
        self._logged_at = 0.0

    def note(self, cause: str) -> float:
        if not self._wait or time.monotonic() - self._logged_at > REMIND_EVERY_S:
            log.error("not counting, and will keep trying: %s", cause)
            self._logged_at = time.monotonic()
        self._wait = min(max(2 * self._wait, FIRST_WAIT_S), LONGEST_WAIT_S)
        return self._wait * random.uniform(0.5, 1)

    def end(self) -> None:
        if self._wait:
            log.warning("counting again")
        self._wait = 0
