"""One stay in the consumer group: it keeps a lane for each assigned partition."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from worker import metrics
from worker.settings import Settings
from worker.stream.clients import CONNECT_TIMEOUT_S, KAFKA_FAULTS, REQUEST_TIMEOUT_MS, check_broker, connected
from worker.stream.health import Health
from worker.stream.intake import FETCH_WAIT_MS, MAX_BYTES_IN_HAND, Intake
from worker.stream.lag import measure_lag
from worker.stream.lane import Batch, Lane
from worker.stream.lean import LeanConsumer
from worker.stream.progress import Tally
from worker.stream.topics import message_limit
from worker.stream.transaction import Output, Transactions

HANDOVER_S = 3  # to commit what is in hand; within the group's patience, and SIGTERM's
RETRY_PAUSED_S = 5
WATCH_S = 3

# The broker refuses these very records, so that joining the group anew would not help.
REFUSALS = (
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.CorruptRecordException,
)


async def take_part(
    settings: Settings, health: Health, analyse: Callable[[Batch], Awaitable[None]], stop: asyncio.Event
) -> None:
    """Join the group and work until `stop` or a failure, which is raised. Leave the group either way."""
    session_ms = int(settings.worker.session_timeout_s * 1000)
    async with (
        connected(AIOKafkaAdminClient, settings) as admin,
        connected(
            LeanConsumer,
            settings,
            group_id=settings.group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # a jump in the input must not be silent
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 3, 1000),
            request_timeout_ms=session_ms + REQUEST_TIMEOUT_MS,  # a join may take a whole session
            metadata_max_age_ms=5000,  # to notice added partitions
            fetch_max_bytes=MAX_BYTES_IN_HAND // 4,
            max_partition_fetch_bytes=MAX_BYTES_IN_HAND // 8,
            fetch_max_wait_ms=FETCH_WAIT_MS,
        ) as consumer,
    ):
        await Member(settings, health, analyse, consumer, admin).run(stop)


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        settings: Settings,
        health: Health,
        analyse: Callable[[Batch], Awaitable[None]],
        consumer: AIOKafkaConsumer,
        admin: AIOKafkaAdminClient,
    ) -> None:
        self.settings = settings
        self.health = health
        self.analyse = analyse
        self.consumer = consumer
        self.admin = admin
        self.keepers: dict[TopicPartition, asyncio.Task[None]] = {}
        self.lanes: dict[TopicPartition, Lane] = {}
        self.handing_over = False
        self.intake = Intake(settings.worker, health, consumer, self.lanes)
        self.ended: asyncio.Future[BaseException | None] = asyncio.get_running_loop().create_future()

    async def run(self, stop: asyncio.Event) -> None:
        self.consumer.subscribe([source.topic for source in self.settings.inputs], listener=self)
        lag = measure_lag(self.consumer, self.health.offsets, metrics.INPUT_LAG)
        jobs = self.intake.run(self.analyse), self.watch(), lag, stop.wait()
        tasks = [asyncio.create_task(job) for job in jobs]
        for task in tasks:
            task.add_done_callback(self.end)
        try:
            failure = await asyncio.shield(self.ended)
        finally:
            for task in tasks:
                task.cancel()
            await self.hand_over()
        if failure:
            raise failure

    def end(self, task: asyncio.Task[object]) -> None:
        failure = None if task.cancelled() else task.exception()
        if not self.ended.done():
            self.ended.set_result(failure)

    def end_on_failure(self, keeper: asyncio.Task[None]) -> None:
        # Above all when fenced: to open the lane again without rejoining would fence the rightful owner.
        if not keeper.cancelled() and keeper.exception():
            self.end(keeper)

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        if self.ended.done():
            return
        self.handing_over = False
        for partition in assigned:
            self.consumer.pause(partition)
            self.consumer.seek(partition, 0)  # only so that aiokafka looks up no offset of its own
            self.keepers[partition] = asyncio.create_task(self.keep(partition))
            self.keepers[partition].add_done_callback(self.end_on_failure)
        self.health.join(assigned)

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        await self.hand_over()

    async def hand_over(self) -> None:
        self.handing_over = True
        self.health.leave()
        keepers = dict(self.keepers)
        for partition, keeper in keepers.items():
            if partition in self.lanes:
                self.lanes[partition].close()
            else:
                keeper.cancel()
        if keepers:
            _, late = await asyncio.wait(keepers.values(), timeout=HANDOVER_S)
            for keeper in late:
                keeper.cancel()
            await asyncio.wait(keepers.values())
        self.keepers.clear()

    async def keep(self, partition: TopicPartition) -> None:
        """Run a partition's lane. While it is stuck, try again now and then from the committed offset."""
        while not self.handing_over:
            lane = await self.run_lane(partition)
            if lane.stuck and not self.handing_over:
                self.health.pause(partition, lane.committed_to, *lane.stuck)
                await asyncio.sleep(RETRY_PAUSED_S)

    async def run_lane(self, partition: TopicPartition) -> Lane:
        settings = self.settings
        limit = await message_limit(settings, [settings.output_topic, settings.dead_letter_topic], self.admin)
        transactions = Transactions(settings, self.consumer, partition, limit)

        def on_commit(output: Output) -> None:
            self.health.committed(partition, output.next_offset, output.tally)
            self.intake.room_made.set()

        async with contextlib.AsyncExitStack() as on_exit:
            on_exit.push_async_callback(transactions.close)
            # No await comes between open's seek and the new lane, so it gets no message fetched before.
            lane = self.lanes[partition] = Lane(partition, await transactions.open(self.admin), limit)
            on_exit.callback(self.drop, lane)
            self.consumer.resume(partition)
            self.health.committed(partition, lane.committed_to, Tally())
            try:
                await lane.run(transactions, on_commit)
            except REFUSALS as refusal:
                cause = (
                    f"the broker refuses its output ({type(refusal).__name__}); see kafka.max_message_bytes"
                )
                lane.stall(cause, lane.fetched_to)
        return lane

    def drop(self, lane: Lane) -> None:
        lane.close()
        del self.lanes[lane.partition]
        self.intake.room_made.set()
        self.consumer.pause(lane.partition)

    async def watch(self) -> None:
        """Raise once Kafka is gone or shuts us out. By itself, aiokafka would retry in silence for ever."""
        while True:
            await asyncio.sleep(WATCH_S)
            if not self.lanes:
                self.health.beat()  # the intake waits for the group
            try:
                async with asyncio.timeout(CONNECT_TIMEOUT_S):
                    await self.admin.describe_topics([])
            except KAFKA_FAULTS:
                await check_broker(self.settings)  # perhaps only that one broker is down
