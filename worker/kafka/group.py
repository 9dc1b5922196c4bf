"""Being a member of a consumer group: one session from joining to leaving, and the back-off between two.

A session with no group has all the partitions.
"""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from typing import Any

from aiokafka import ConsumerRebalanceListener

from worker.kafka.admin import Admin, open_admin
from worker.kafka.clients import REQUEST_TIMEOUT_MS, check_broker
from worker.kafka.errors import KAFKA_FAULTS, Unreachable
from worker.kafka.internals import CONNECT_TIMEOUT_S, member_of
from worker.kafka.messages import TopicPartition
from worker.kafka.protocol import NO_MEMBER
from worker.kafka.reader import FETCH_BYTES, TopicReader, open_reader
from worker.settings import Settings

FETCH_WAIT_MS = 100  # short, since a wait for idle partitions also holds up the busy ones' next fetch
METADATA_MAX_AGE_MS = 3000  # to notice added partitions
ASSIGN_EVERY_S = 1
LONGEST_RETRY_S = 4.0


class Backoff:
    def __init__(self, first_delay_s: float) -> None:
        self._first = self._delay = first_delay_s

    def reset(self) -> None:
        self._delay = self._first

    def next_delay(self) -> float:
        delay, self._delay = self._delay, min(2 * self._delay, LONGEST_RETRY_S)
        return delay * random.uniform(0.8, 1.2)


class Session(ConsumerRebalanceListener):  # type: ignore[misc]
    """It ends with the first of its tasks to fail."""

    def __init__(self, settings: Settings, reader: TopicReader, admin: Admin, group: str | None) -> None:
        self._group = group
        self.reader = reader
        self.admin = admin
        self.member = NO_MEMBER  # as of its latest assignment
        self._settings = settings
        self._has_left = False
        self._ended: asyncio.Future[BaseException | None] = asyncio.get_running_loop().create_future()

    def subscribe(
        self,
        topics: Collection[str],
        on_assigned: Callable[["Session", Collection[TopicPartition]], None],
        on_revoked: Callable[["Session"], Awaitable[None]],
    ) -> None:
        self._on_assigned, self._on_revoked = on_assigned, on_revoked
        if self._group:
            self.reader.subscribe(list(topics), listener=self)
        else:
            self._assigner = self.spawn(self._assign_all(topics))

    async def _assign_all(self, names: Collection[str]) -> None:
        """What a group would do, were we its only member."""
        known = None
        while not self._ended.done():
            if (topics := [await self.admin.topic(name) for name in names]) != known:
                await self.on_partitions_revoked(())
                assigned = [TopicPartition(each.name, n) for each in topics for n in range(each.partitions)]
                self.reader.assign(assigned)
                await self.on_partitions_assigned(assigned)
                known = topics
            await asyncio.wait([self._ended], timeout=ASSIGN_EVERY_S)

    async def run(self, stop: asyncio.Event, *jobs: Coroutine[Any, Any, None]) -> None:
        """Until `stop`, or a failure, which is raised. The partitions are revoked either way."""
        stopped: asyncio.Future[Any] = asyncio.create_task(stop.wait())
        tasks = [stopped, *map(self.spawn, jobs)]
        try:
            await asyncio.wait([stopped, self._ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.end(None)
            for task in tasks:
                task.cancel()
            await self._on_revoked(self)
            self._has_left = True
        if failure := self._ended.result():
            raise failure

    def spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def end_on_failure(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and task.exception():
                self.end(task.exception())

        task = asyncio.create_task(job)
        task.add_done_callback(end_on_failure)
        return task

    def end(self, failure: BaseException | None) -> None:
        if not self._ended.done():
            self._ended.set_result(failure)

    async def ping(self) -> None:
        """Raise if Kafka is gone or shuts us out. By itself, aiokafka would retry in silence for ever."""
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await self.admin.describe_topics([])
        except KAFKA_FAULTS:
            await check_broker(self._settings)  # perhaps only that one broker is down

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        if self._group:
            self.member = member_of(self.reader)
            if self.member.generation < 0:  # with which the broker would take any commit of ours
                self.end(Unreachable("the group went on without us while we joined"))
        if not self._ended.done():
            for partition in assigned:
                self.reader.pause(partition)  # until its sink has given an offset
                self.reader.seek(partition, 0)  # only so that aiokafka looks up no offset of its own
            self._on_assigned(self, assigned)

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        if not self._has_left:  # its client may still be stopping when the next session begins
            await self._on_revoked(self)


@contextlib.asynccontextmanager
async def open_session(settings: Settings, group: str | None) -> AsyncIterator[Session]:
    session_ms = int(settings.worker.session_timeout_s * 1000)
    async with (
        open_admin(settings) as admin,
        open_reader(
            settings,
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="none",  # a jump in the offsets must not be silent
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 3, 1000),
            request_timeout_ms=session_ms + REQUEST_TIMEOUT_MS,  # a join may take a whole session
            metadata_max_age_ms=METADATA_MAX_AGE_MS,
            max_partition_fetch_bytes=FETCH_BYTES // 2,
            fetch_max_wait_ms=FETCH_WAIT_MS,
        ) as reader,
    ):
        yield Session(settings, reader, admin, group)
