"""The one consumer loop: poll, process, commit. Every agent is fed by a subclass of BatchConsumer.

    poll ─▶ the sink's queue ─▶ Faust channel ─▶ the agent, under `processing` ─▶ commit to the sink

The three steps overlap. A sink stores results and offsets together, so after any failure it is enough to
drop what is not committed, open the sink again, and go on from the offsets that it gives.
"""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from typing import Generic

from prometheus_client import Gauge

from worker.kafka.admin import Admin
from worker.kafka.errors import KAFKA_FAULTS, Unreachable
from worker.kafka.fetcher import Fetcher
from worker.kafka.group import LONGEST_RETRY_S, Backoff, Session, open_session
from worker.kafka.messages import TopicPartition
from worker.kafka.queue import MAX_MERGED_BYTES, Batch, BatchQueue, Pause, PauseReason, Result, Retry, Sink
from worker.kafka.reader import FETCH_BYTES, MAX_FETCHED, TopicReader
from worker.kafka.status import ConsumerStatus
from worker.logs import describe
from worker.settings import Settings

MAX_UNCOMMITTED_BYTES = 4 * FETCH_BYTES
HANDOVER_S = 3  # to commit what is started; within the group's rebalance timeout, and the deadline of a stop
REJOIN_S, REOPEN_S = 0.5, 0.1  # the first delay of each back-off
RETRY_PAUSED_S = 5
WATCH_S = 3
REPORT_TIMEOUT_S = 0.5

Put = Callable[[list[Batch[Result]]], Awaitable[None]]  # hands one poll's batches to the agent


class BatchConsumer(ABC, Generic[Result]):
    group: str | None  # with none, it reads every partition
    topics: Collection[str]
    batch_size: int  # messages of one partition
    poll_size = MAX_FETCHED  # messages that are decoded before the agent gets a turn
    batch_wait_s: float  # how long a batch that is not full waits for more
    lag_gauge: Gauge
    outages: tuple[type[Exception], ...] = (Unreachable, OSError)  # waited out, and not raised

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.status = ConsumerStatus()
        self._queues: dict[TopicPartition, BatchQueue[Result]] = {}
        self._committers: dict[Sink[Result], asyncio.Task[None]] = {}
        self._bytes_freed = asyncio.Event()

    # What a subclass decides.

    @abstractmethod
    async def prepare(self, admin: Admin) -> None:
        """Make sure that the topics exist. To subscribe could create them, with the wrong settings."""

    @abstractmethod
    def sinks(self, session: Session, assigned: Collection[TopicPartition]) -> Sequence[Sink[Result]]:
        """For a new assignment. Each partition belongs to one of them."""

    @abstractmethod
    async def on_outage(self, error: Exception, delay_s: float) -> None:
        """We are out of the group, and will try again after that delay."""

    def advice(self, reason: PauseReason) -> str:
        """What an operator can do about a paused partition."""
        return ""

    def offsets_to_report(self) -> dict[TopicPartition, tuple[int, str]]:
        """Copies of the sinks' offsets for the group, each with its metadata."""
        return {}

    # The loop.

    async def run(self, put: Put[Result], stop: asyncio.Event) -> None:
        """Stay in the group until `stop`, through outages. What cannot pass by itself is raised."""
        backoff = Backoff(REJOIN_S)
        while not stop.is_set():
            began = time.monotonic()
            try:
                async with open_session(self.settings, self.group) as session:
                    await self.prepare(session.admin)
                    session.subscribe(self.topics, self._on_assigned, self._on_revoked)
                    lag = self.status.measure_lag(session.reader, self.lag_gauge)
                    await session.run(stop, self._poll(session.reader, put), self._watch(session), lag)
            except self.outages as error:
                if self.status.joined_at > began and time.monotonic() - began > LONGEST_RETRY_S:
                    backoff.reset()
                self.status.beat()  # waiting out an outage is not being stuck: a restart would not help
                await self.on_outage(error, delay := backoff.next_delay())
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), delay)

    async def _poll(self, reader: TopicReader, put: Put[Result]) -> None:
        """1. Hand new batches to the agent, unless too much waits for its commit."""
        fetcher = Fetcher(reader, self._queues, self.batch_size, lambda: self.poll_size)
        while True:
            self.status.beat()
            while self._uncommitted_bytes() > MAX_UNCOMMITTED_BYTES:
                self._bytes_freed.clear()
                await self._bytes_freed.wait()
            batches, messages = await fetcher.fetch()
            if messages:
                # Let the next batch fill. This way round, a message that comes after a lull does not wait.
                reader.fetch_after(
                    self.batch_wait_s if messages < min(self.batch_size, self.poll_size) else 0
                )
            if batches:
                await put(batches)
            await asyncio.sleep(0)

    def waiting_beside(self, first: Batch[Result]) -> list[Batch[Result]]:
        """The next batches of its topic's other partitions, as many as would fit in one with it."""
        room = self.batch_size - len(first.messages)
        room_bytes = min(MAX_MERGED_BYTES, self._queues[first.partition].sink.batch_bytes) - first.size
        found = []
        for partition, queue in self._queues.items():
            batch = queue.first_waiting()
            is_other = partition.topic == first.partition.topic and partition != first.partition
            if (
                batch
                and is_other
                and batch.partition == partition
                and len(batch.messages) <= room
                and batch.size <= room_bytes
            ):
                room, room_bytes = room - len(batch.messages), room_bytes - batch.size
                found.append(batch)
        return found

    def processing(self, batch: Batch[Result]) -> contextlib.AbstractContextManager[None]:
        """2. Starts a batch that is not cancelled. If the agent raises in the block, the partition pauses."""
        batch.started = True
        return self._finishing(self._queues[batch.partition], batch)

    @contextlib.contextmanager
    def _finishing(self, queue: BatchQueue[Result], batch: Batch[Result]) -> Iterator[None]:
        try:
            with self.status.busy():
                yield
        except Pause as pause:
            queue.fail(batch, str(pause))
        except Exception as fault:
            queue.fail(batch, f"its batch failed, with {describe(fault)}")
        else:
            queue.finish(batch)

    async def _commit(self, reader: TopicReader, sink: Sink[Result]) -> None:
        """3. Commit a sink's finished batches, in order, for as long as its partitions are ours.

        Any other failure ends the session. Above all when fenced: to open the sink again without rejoining
        the group would fence the rightful owner.
        """
        backoff = Backoff(REOPEN_S)
        while self.status.assigned is not None:
            delay = 0.0
            try:
                async with self._open_queue(reader, sink) as queue:
                    while (batches := await queue.next_commit()) is not None:
                        with self.status.busy() if sink.may_hang else contextlib.nullcontext():
                            await sink.commit(batches)
                        queue.committed(batches)
                        self.status.advance({batch.partition: batch.next_offset for batch in batches})
                        self._bytes_freed.set()
                        backoff.reset()
                        await asyncio.sleep(sink.interval_after(batches))
                if reason := queue.pause_reason:
                    self.status.pause(reason.partition, reason.cause, self.advice(reason))
                    delay = RETRY_PAUSED_S
            except Retry:
                delay = backoff.next_delay()
            if self.status.assigned is not None:
                await asyncio.sleep(delay)

    @contextlib.asynccontextmanager
    async def _open_queue(self, reader: TopicReader, sink: Sink[Result]) -> AsyncIterator[BatchQueue[Result]]:
        try:
            offsets = await sink.open()
            # No await comes between the seeks and the new queue, so it gets no message fetched before.
            queue = BatchQueue(sink, offsets)
            for partition, offset in offsets.items():
                reader.seek(partition, offset)
                self._queues[partition] = queue
            reader.resume(*offsets)
            self.status.advance(offsets)
            try:
                yield queue
            except Pause as pause:
                partition = queue.batches[0].partition
                queue.pause(PauseReason(partition, str(pause), queue.fetched_to[partition]))
            finally:
                queue.close()
                for partition in offsets:
                    del self._queues[partition]
                self._bytes_freed.set()
                reader.pause(*offsets)
        finally:
            await sink.close()

    def _uncommitted_bytes(self) -> int:
        return sum(batch.size for queue in set(self._queues.values()) for batch in queue.batches)

    # The group.

    def _on_assigned(self, session: Session, assigned: Collection[TopicPartition]) -> None:
        self.status.join(assigned)
        sinks = self.sinks(session, assigned)
        self._committers = {sink: session.spawn(self._commit(session.reader, sink)) for sink in sinks}

    async def _on_revoked(self, session: Session) -> None:
        """Commit what the agent has started, if that takes no longer than HANDOVER_S."""
        self.status.assigned, committers = None, self._committers
        for sink, committer in committers.items():
            if queue := self._queues.get(sink.partitions[0]):
                queue.close()
            else:
                committer.cancel()
        if committers:
            _, late = await asyncio.wait(committers.values(), timeout=HANDOVER_S)
            for committer in late:
                committer.cancel()
            await asyncio.wait(committers.values())
            await self._report_offsets(session)

    async def _watch(self, session: Session) -> None:
        while True:
            await asyncio.sleep(WATCH_S)
            if not self._queues:
                self.status.beat()  # the poll waits for the group
            await session.ping()
            await self._report_offsets(session)

    async def _report_offsets(self, session: Session) -> None:
        if offsets := self.offsets_to_report():
            with contextlib.suppress(*KAFKA_FAULTS):
                await asyncio.wait_for(session.reader.commit(offsets), REPORT_TIMEOUT_S)
