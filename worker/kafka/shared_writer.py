"""Commits the partitions of one input together, since a transaction costs as much as a hundred posts."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple

from worker import metrics
from worker.kafka.errors import NoSuchTopic
from worker.kafka.group import Session
from worker.kafka.messages import TopicPartition
from worker.kafka.queue import Pause, Retry
from worker.kafka.topics import message_limit
from worker.kafka.transactions import BROKER_REJECTIONS, CommitPace, Output, TransactionalWriter
from worker.settings import Settings

log = logging.getLogger(__name__)

COMMIT_INTERVAL_S = 0.03  # from start to start: with no pause, their six requests would take a whole core
GATHER_S = 0.001  # for the sinks that wake at the same moment
CHECK_EVERY_S = 3  # an idle input's id, and the broker's limit
SHARED_ID_S = 1  # idle partitions share an answer, since it describes every partition


class Commit(NamedTuple):
    partition: TopicPartition
    output: Output
    next_offset: int
    size: int
    done: asyncio.Future[None]


class SharedWriter:
    """A TransactionalWriter, until its first failure or its last user leaves. Then all calls raise Retry."""

    writer: TransactionalWriter
    message_limit: int  # the broker's, when it was opened

    def __init__(
        self,
        settings: Settings,
        session: Session,
        partitions: Sequence[TopicPartition],
        pace: CommitPace,
        suspects: set[TopicPartition],
    ) -> None:
        """`suspects` outlasts it. The broker refused their last transaction, so each commits alone."""
        self.is_over = False
        self.next_commit_at = 0.0
        self._settings, self._session, self._pace, self._suspects = settings, session, pace, suspects
        self._partitions, self._topic = partitions, partitions[0].topic
        self._member = session.member
        self._users: set[TopicPartition] = set()
        self._former_users: set[TopicPartition] = set()
        self._waiting: list[Commit] = []
        self._has_work, self._opened = asyncio.Event(), asyncio.Event()
        self._topic_checked_at = self._limit_checked_at = time.monotonic()
        self._task = session.spawn(self._run())

    async def join(self, partition: TopicPartition) -> int:
        """The offset to go on from. Call `leave` afterwards, even if this fails."""
        self._users.add(partition)
        await self._opened.wait()
        if partition in self._former_users and not self.is_over:
            await self._check(with_limit=True)
            if not await self.writer.is_current(self._session.admin, partition):
                self._end()
        if self.is_over:
            raise Retry
        return self.writer.progress[partition].offset or 0

    async def leave(self, partition: TopicPartition) -> None:
        self._users.discard(partition)
        self._former_users.add(partition)
        if not self._users:
            self._end()
            await asyncio.wait([self._task])

    async def commit(self, partition: TopicPartition, output: Output, next_offset: int, size: int) -> None:
        if self.is_over:
            raise Retry
        done = asyncio.get_running_loop().create_future()
        self._waiting.append(Commit(partition, output, next_offset, size, done))
        self._has_work.set()
        await done

    async def idle(self) -> None:
        if not self.is_over and time.monotonic() - self._topic_checked_at > SHARED_ID_S:
            await self._check(with_limit=False)
        if self.is_over:
            raise Retry

    async def _run(self) -> None:
        settings, session = self._settings, self._session
        async with AsyncExitStack() as on_exit:
            try:
                self.message_limit = await self._message_limit()
                self.writer = TransactionalWriter(
                    settings, session.reader, self._partitions, self.message_limit, self._member
                )
                on_exit.push_async_callback(self.writer.close)
                await self.writer.open(session.admin)
                self._opened.set()
                while True:
                    await self._has_work.wait()
                    await asyncio.sleep(max(self.next_commit_at - time.monotonic(), 0) + GATHER_S)
                    await self._commit(self._next_commits())
            except (
                Retry,
                NoSuchTopic,
            ):  # to rejoin would create the topic, perhaps just before its owner does
                pass
            except Exception as failure:
                session.end(failure)  # before any sink opens another, which could fence the rightful owner
            finally:
                self._end()

    def _next_commits(self) -> list[Commit]:
        """The oldest, and all after it that may share its transaction."""
        first, *rest = self._waiting
        chosen, room = [first], self._pace.most_bytes - first.size
        for each in () if first.partition in self._suspects else rest:
            if each.size <= room and each.partition not in self._suspects:
                chosen.append(each)
                room -= each.size
        return chosen

    async def _commit(self, commits: list[Commit]) -> None:
        partitions = {each.partition for each in commits}
        self.next_commit_at = time.monotonic() + COMMIT_INTERVAL_S
        is_due = time.monotonic() - self._limit_checked_at > CHECK_EVERY_S
        await self._check(with_limit=is_due or any(each.output.has_oversize for each in commits))
        size = sum(each.size for each in commits)
        try:
            with metrics.STAGE_TIME.labels("commit").time(), self._pace.timing(size):
                await self.writer.commit(
                    {each.partition: (each.output, each.next_offset) for each in commits}
                )
        except BROKER_REJECTIONS as rejection:
            self._suspects |= partitions
            if len(commits) == 1 and not commits[0].done.done():
                cause = f"the broker refuses its output ({type(rejection).__name__})"
                commits[0].done.set_exception(Pause(f"{cause}; see kafka.max_message_bytes"))
            raise Retry from None
        self._suspects -= partitions
        self._waiting = [each for each in self._waiting if each.partition not in partitions]
        if not self._waiting:
            self._has_work.clear()
        for each in commits:
            if not each.done.done():  # a handover has not given up on it
                each.done.set_result(None)

    async def _check(self, *, with_limit: bool) -> None:
        """That the input is the same topic still, since a fetch goes by the name alone."""
        self._topic_checked_at, topic_id = time.monotonic(), None
        with suppress(NoSuchTopic):
            topic_id = (await self._session.admin.topic(self._topic)).id
        if topic_id not in (None, self.writer.topic_id):
            log.warning("%s was deleted and made anew: reading it from its start", self._topic)
        if topic_id != self.writer.topic_id or (
            with_limit and await self._message_limit() != self.message_limit
        ):
            self._end()
            raise Retry

    async def _message_limit(self) -> int:
        self._limit_checked_at = time.monotonic()
        outputs = [self._settings.output_topic, self._settings.dead_letter_topic]
        return await message_limit(self._settings, outputs, self._session.admin)

    def _end(self) -> None:
        """A transaction that is under way is settled when the next writer opens."""
        if self.is_over:
            return
        self.is_over = True
        self._opened.set()
        for each in self._waiting:
            if not each.done.done():
                each.done.set_exception(Retry())
        if self._task is not asyncio.current_task():
            self._task.cancel()
