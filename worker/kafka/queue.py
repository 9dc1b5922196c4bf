"""The batches between their fetch and their commit, and the sink that they are committed to."""

import asyncio
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Generic, NamedTuple, TypeVar

from worker.kafka.messages import Message, TopicPartition

Result = TypeVar("Result")  # what an agent makes of a batch

MAX_MERGED_BYTES = 2_000_000  # keeps the work on one batch short, however long its texts
BACKLOG_BYTES = 800_000  # a batch grows to this only while the worker is behind
COMMIT_BYTES = 6_000_000


@dataclass(eq=False, repr=False)  # Faust would log a batch's text
class Batch(Generic[Result]):
    """Consecutive messages of one partition. The agent sets `result`."""

    partition: TopicPartition
    messages: list[Message]
    next_offset: int
    size: int  # roughly, in bytes
    started: bool = False
    finished: bool = False
    cancelled: bool = False  # its messages will be fetched again
    result: Result = field(init=False)

    @property
    def is_backlog(self) -> bool:
        return self.size > BACKLOG_BYTES


class Pause(Exception):
    """Raised by an agent or a sink: these messages cannot be processed for now. Its text says why."""


class Retry(Exception):
    """Raised by a sink: drop all that is not committed, and open it again after a back-off."""


class Sink(ABC, Generic[Result]):
    """Stores the results of some partitions together with their offsets, atomically."""

    partitions: Sequence[TopicPartition]
    commit_interval_s: float = 0  # the least time between two commits
    backlog_interval_s: float = 0  # the same, while it is behind
    idle_commit_s: float | None = None  # after this long with no batch, it gets an empty commit
    may_hang = True  # or its commits have a timeout, and may wait long for their turn
    restarts_past_the_end = False  # if a partition ends before its offset: read it anew, or open again

    @property
    def commit_bytes(self) -> float:
        """The most that a commit should hold, by the batches' sizes."""
        return math.inf

    @property
    def batch_bytes(self) -> float:
        """And a batch, whose work must end in time for a handover or a stop."""
        return self.commit_bytes

    def interval_after(self, batches: Sequence[Batch[Result]]) -> float:
        if any(batch.is_backlog for batch in batches):
            return self.backlog_interval_s
        return self.commit_interval_s if batches else 0

    @abstractmethod
    async def open(self) -> dict[TopicPartition, int]:
        """Take the partitions over from their last owner, and return the offsets to go on from."""

    @abstractmethod
    async def commit(self, batches: Sequence[Batch[Result]]) -> None: ...

    async def close(self) -> None:
        """Called after each `open`, even one that failed."""


class PauseReason(NamedTuple):
    partition: TopicPartition
    cause: str
    until: int  # the offset after the messages in question


class BatchQueue(Generic[Result]):
    """A sink's batches. Only its head is committed, so no offset can pass a batch that was not processed."""

    def __init__(self, sink: Sink[Result], offsets: dict[TopicPartition, int]) -> None:
        self.sink = sink
        self.fetched_to = dict(offsets)
        self.batches: deque[Batch[Result]] = deque()
        self.is_open = True
        self.pause_reason: PauseReason | None = None
        self._changed = asyncio.Event()

    def add(self, batch: Batch[Result], batch_size: int) -> Batch[Result] | None:
        """Return it for the agent, or None if its messages fit in one that still waits for the agent.

        So a busy agent gets fuller batches, in place of a long queue of small ones.
        """
        self.fetched_to[batch.partition] = batch.next_offset
        last = self.batches[-1] if self.batches else None
        if (
            last
            and last.partition == batch.partition
            and not last.started
            and len(last.messages) + len(batch.messages) <= batch_size
            and last.size + batch.size <= min(MAX_MERGED_BYTES, self.sink.batch_bytes)
        ):
            last.messages += batch.messages
            last.next_offset = batch.next_offset
            last.size += batch.size
            return None
        self.batches.append(batch)
        return batch

    def first_waiting(self) -> Batch[Result] | None:
        return next((batch for batch in self.batches if not batch.started), None)

    def finish(self, batch: Batch[Result]) -> None:
        batch.finished, batch.messages = True, []
        self._changed.set()

    def fail(self, batch: Batch[Result], cause: str) -> None:
        batch.started = False
        self.pause(PauseReason(batch.partition, cause, batch.next_offset))

    def pause(self, reason: PauseReason) -> None:
        self.pause_reason = reason
        self.close()

    def drain(self) -> None:
        """Take no more, and commit all that is here."""
        self.is_open = False
        self._changed.set()

    def close(self) -> None:
        """Take no more. What the agent has started is still committed; the rest will be fetched again."""
        self.drain()
        while self.batches and not self.batches[-1].started:
            self.batches.pop().cancelled = True

    async def next_commit(self) -> list[Batch[Result]] | None:
        """Wait for finished batches at the head, and give all that fit, so that slow commits are few.

        They stay in the queue until `committed`. None means that it is closed and empty.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(self.sink.idle_commit_s):
                while not (ready := self._committable()):
                    if not (self.is_open or self.batches):
                        return None
                    self._changed.clear()
                    await self._changed.wait()
                return ready
        return []

    def committed(self, batches: Sequence[Batch[Result]]) -> None:
        for _ in batches:
            self.batches.popleft()

    def _committable(self) -> list[Batch[Result]]:
        """In a backlog the next batch is worth a wait, to share a commit."""
        ready = list(takewhile(lambda batch: batch.finished, self.batches))
        sizes, most = list(accumulate(batch.size for batch in ready)), self.sink.commit_bytes
        in_backlog = len(ready) < len(self.batches) and self.batches[len(ready)].is_backlog
        if ready and self.is_open and in_backlog and sizes[-1] < min(COMMIT_BYTES, most / 2):
            return []
        return ready[: max(bisect_right(sizes, most), 1)]
