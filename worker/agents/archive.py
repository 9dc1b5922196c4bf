"""The archive agent: from the opinions topic to the archive, through any outage. `absa serve` runs it.

It is in no group, since each archive needs every partition. Its offsets are in the archive.
"""

import asyncio
import contextlib
import logging
import shutil
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from functools import partial

from absa_nn import AbsaError
from worker import metrics
from worker.agents.runtime import BatchApp
from worker.kafka.admin import Admin
from worker.kafka.consumer import MAX_UNCOMMITTED_BYTES, BatchConsumer
from worker.kafka.errors import on_stray_error
from worker.kafka.group import Session
from worker.kafka.messages import TopicPartition
from worker.kafka.queue import Batch, Retry, Sink
from worker.logs import describe
from worker.store.archive import folder, mending, progress
from worker.store.archive.batch import PostBatch
from worker.store.archive.database import Archive
from worker.store.archive.erasure import erase
from worker.store.archive.migration import migrate
from worker.store.archive.writer import Writer
from worker.store.connection import Unavailable
from worker.store.generations import Store

log = logging.getLogger(__name__)

TIDY_EVERY_S = (20, 6 * 3600)  # at least, and at most
MEND_EVERY_S = 1  # a correction of a post past Redis's window waits for this
RECOUNT_SHARE = 0.25  # of the time, at most
TIDY_SHARE = 0.005  # of the time, since erasing one post rewrites its month

GiveWay = Callable[[], Awaitable[None]]  # awaited after each batch, to let requests in
NEXT_TURN: GiveWay = partial(asyncio.sleep, 0)


class ArchiveConsumer(BatchConsumer[PostBatch]):
    group = None
    batch_size, poll_size = 500, 2000  # each holds the event loop for about 3 ms
    batch_wait_s = 0.1
    lag_gauge = metrics.ARCHIVE_LAG
    outages = (AbsaError, OSError)  # even a wrong password must not stop the dashboard

    def __init__(self, archive: Archive, store: Store, give_way: GiveWay = NEXT_TURN) -> None:
        super().__init__(archive.settings)
        self._give_way = give_way
        self.topics = [self.settings.output_topic]
        self.archive, self.store, self.writer = archive, store, Writer(archive)
        self.streams: dict[TopicPartition, int] = {}
        self._tidy_at = self._recount_at = 0.0
        self._cannot_mend = False
        self._has_migrated = False

    async def archive_posts(self, batches: AsyncIterable[Batch[PostBatch]]) -> None:
        """The agent."""
        async for batch in batches:
            if not batch.cancelled:
                with self.processing(batch):
                    messages = [
                        (each.key, each.value, each.offset, each.timestamp, *each.headers)
                        for each in batch.messages
                    ]
                    batch.result = self.writer.new_batch()
                    batch.result.add(self.streams[batch.partition], messages)
                await self._give_way()

    async def tidy(self) -> None:
        """The timer. None of this needs Kafka."""
        if time.monotonic() >= self._tidy_at:
            began, (least, most) = time.monotonic(), TIDY_EVERY_S
            await self.migrate()
            await self.erase()
            self._tidy_at = time.monotonic() + min(max((time.monotonic() - began) / TIDY_SHARE, least), most)

    async def mend(self) -> None:
        """The timer that corrects Redis for what its window has missed, or it has lost."""
        try:
            needs_recount = await mending.mend(self.store, self.archive)
            is_current = self.status.backlog() == 0 and not self.archive.problem
            if needs_recount and is_current and (began := time.monotonic()) >= self._recount_at:
                log.warning("The counts in Redis may be wrong: counting the archive in their place")
                try:
                    await mending.recount_here(self.store, self.archive)
                finally:
                    self._recount_at = began + (time.monotonic() - began) / RECOUNT_SHARE
                log.warning("Recounted")
            self._cannot_mend = False
        except AbsaError as error:
            if not (self._cannot_mend or isinstance(error, Unavailable)):  # others report an outage
                log.error("Cannot mend the counts in Redis from the archive: %s", error)
            self._cannot_mend = True

    async def migrate(self) -> None:
        with contextlib.suppress(AbsaError):  # reported by others, and tried again
            if not self._has_migrated and (moved := await migrate(self.store, self.writer)):
                log.info("Moved %d posts from Redis to %s", moved, self.archive)
                self._has_migrated = True

    async def erase(self) -> None:
        try:
            await asyncio.to_thread(erase, self.archive)
            metrics.ARCHIVE_ERASED_AT.set_to_current_time()
        except AbsaError as error:
            if not self.archive.problem:
                log.warning("Deleted and expired text is not yet off the disk: %s", error)
        if self.archive.folder:
            with contextlib.suppress(OSError):  # it could not be made
                disk = shutil.disk_usage(self.archive.folder)
                metrics.ARCHIVE_DISK_FREE.set(disk.free / disk.total)

    async def prepare(self, admin: Admin) -> None:
        await admin.topic(self.settings.output_topic)

    def sinks(self, session: Session, assigned: Collection[TopicPartition]) -> list[Sink[PostBatch]]:
        return [ArchiveSink(self, session, sorted(assigned))]

    async def on_outage(self, error: Exception, delay_s: float) -> None:
        self.report(str(error))

    def report(self, problem: str | None) -> None:
        if problem and not self.archive.problem:
            log.error("Not archiving, and will keep trying: %s", problem)
        elif self.archive.problem and not problem:
            log.warning("Archiving again")
        self.archive.problem = problem
        metrics.ARCHIVE_UP.set(not problem)


class ArchiveSink(Sink[PostBatch]):
    """Posts first, and then their offsets. After a crash between the two, writing again changes nothing."""

    idle_commit_s = 1  # an empty commit notices a re-created topic

    def __init__(self, consumer: ArchiveConsumer, session: Session, partitions: list[TopicPartition]) -> None:
        self.partitions = partitions
        self._consumer, self._archive, self._session = consumer, consumer.archive, session

    def interval_after(self, batches: Sequence[Batch[PostBatch]]) -> float:
        """A commit costs as much as 2,000 posts, and makes parts to merge. So a busy agent gathers more."""
        share = sum(batch.size for batch in batches) / MAX_UNCOMMITTED_BYTES
        if share > 0.75:  # it is behind, and has no room to wait longer
            return 0.15
        return 0.8 if share > 0.125 else 0.5 if batches else 0

    async def open(self) -> dict[TopicPartition, int]:
        admin, reader = self._session.admin, self._session.reader
        with self._retrying():
            # The archive first: were it read last, a replica could have taken it past the ends that we saw.
            state = await asyncio.to_thread(self._archive.state)
            self._topic = topic = await admin.topic(self.partitions[0].topic)
            changes: dict[str, str | int] = {}
            is_new = topic.id not in progress.streams(state).values()
            counts = await self._consumer.store.states() if is_new else {}  # likewise before the ends
            bounds = {each.partition: held for each, held in (await reader.bounds(self.partitions)).items()}
            positions, gaps = progress.resume(state, topic, bounds)
            if is_new:
                cluster = await admin.cluster_id()
                progress.check_deployment(state, topic, cluster, counts)
                changes |= {"topic": topic.name, "cluster": cluster}
                if progress.missed_records(state, topic, bounds, counts):
                    gaps = list(bounds)
            if gaps:
                firsts = await reader.offsets_for_times({self.partitions[number]: 0 for number in gaps})
                times = [first.timestamp // 1000 + 1 for first in firsts.values() if first]
                changes["complete_since"] = max(times, default=int(time.time()))
            for stream, offset in positions.values():
                changes |= {f"stream:{stream}": topic.id, f"offset:{stream}": offset}
            if any(state.get(name) != str(value) for name, value in changes.items()):
                await asyncio.to_thread(self._archive.set_state, changes)
        if self._archive.folder:
            folder.note_topic(self._archive.folder, topic.id)
        self._stored = {f"offset:{stream}": offset for stream, offset in positions.values()}
        self._consumer.streams = {each: positions[each.partition].stream for each in self.partitions}
        self._consumer.status.start({each: bounds[each.partition].stop for each in self.partitions})
        return {each: positions[each.partition].offset for each in self.partitions}

    async def commit(self, batches: Sequence[Batch[PostBatch]]) -> None:
        with self._retrying():
            if (await self._session.admin.topic(self._topic.name)).id != self._topic.id:
                raise Retry  # these records may be the new topic's
            posts, offsets = self._consumer.writer.new_batch(), {}
            for batch in batches:
                posts.extend(batch.result)
                offsets[f"offset:{self._consumer.streams[batch.partition]}"] = batch.next_offset
            await asyncio.to_thread(self._write, posts, offsets)
        self._stored |= offsets
        self._consumer.report(None)
        metrics.ARCHIVED.inc(len(posts))
        if posts.unreadable:
            log.warning("Skipped %d messages that are not opinion records", posts.unreadable)

    def _write(self, posts: PostBatch, offsets: dict[str, int]) -> None:
        if not self._archive.folder:
            state = self._archive.state()
            if any(int(state.get(name, -1)) < offset for name, offset in self._stored.items()):
                raise Retry  # the server has lost data, or was restored
            if all(int(state[name]) >= offset for name, offset in offsets.items()):
                return  # a replica was quicker
        self._consumer.writer.write(posts)
        self._archive.set_state(offsets)

    @contextlib.contextmanager
    def _retrying(self) -> Iterator[None]:
        try:
            yield
        except progress.Foreign as error:
            self._archive.refusal = f"{self._archive} {error}"
            self._consumer.report(self._archive.refusal)
            raise Retry from None
        except AbsaError as error:
            self._consumer.report(str(error))
            raise Retry from None  # nothing is fetched meanwhile: the backlog stays in Kafka


@contextlib.asynccontextmanager
async def archiving(
    archive: Archive, *, mends: bool = True, give_way: GiveWay = NEXT_TURN
) -> AsyncIterator[ArchiveConsumer]:
    """Keep the archive up to date while the block runs."""
    async with contextlib.aclosing(Store(archive.settings)) as store:
        stop = asyncio.Event()
        consumer, app = ArchiveConsumer(archive, store, give_way), BatchApp(stop)
        app.batch_agent(consumer, consumer.archive_posts)
        app.every(1, consumer.tidy)
        if mends:
            app.timer(MEND_EVERY_S)(consumer.mend)
        archive.behind = consumer.status.backlog

        async def run() -> None:
            try:
                await app.run()
            except Exception as fault:  # what is archived can still be served
                consumer.report(f"its agent stopped, with {describe(fault)}: restart `absa serve`")

        running = asyncio.create_task(run())
        try:
            yield consumer
        finally:
            stop.set()
            await running


async def catch_up_once(archive: Archive) -> str | None:
    """For a command, when no `absa serve` runs. Returns why it could not."""
    asyncio.get_running_loop().set_exception_handler(on_stray_error)
    log.setLevel(logging.CRITICAL)  # the command tells of it
    async with archiving(archive, mends=False) as consumer:
        await consumer.migrate()
        status, ends = consumer.status, None
        while not archive.problem:
            if status.backlog() is not None:
                ends = ends or status.ends  # those of the start, or traffic could keep us here
                if all(status.offsets.get(partition, end) >= end for partition, end in ends.items()):
                    break
            await asyncio.sleep(0.05)
    archive.behind = lambda: 0
    return archive.problem
