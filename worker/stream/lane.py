"""One input partition's way through the worker: fetched, analysed, committed, always in order."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, takewhile

from aiokafka import TopicPartition

from worker import metrics
from worker.stream.lean import Message
from worker.stream.transaction import Output, Transactions

MESSAGE_OVERHEAD_BYTES = 500  # Python's objects around a message, and its record
MAX_MERGED_BYTES = 2_000_000  # keeps one batch's analysis short, however long its texts
BACKLOG_BYTES = 1_000_000  # a batch grows to this only while the worker is behind
TRANSACTION_BYTES = 6_000_000


@dataclass(eq=False, repr=False)  # Faust would log a batch's text
class Batch:
    lane: "Lane"
    messages: list[Message]
    next_offset: int
    weight: int  # roughly its bytes
    started: bool = False
    output: Output | None = None


class Lane:
    """It commits only from the head of its queue, so no offset can pass a batch that was not analysed."""

    def __init__(self, partition: TopicPartition, offset: int, message_limit: int) -> None:
        self.partition = partition
        self.message_limit = message_limit
        self.fetched_to = offset
        self.committed_to = offset
        self.is_open = True
        self.stuck: tuple[str, int] | None = None  # the cause, and the offset after the messages in question
        self.batches: deque[Batch] = deque()
        self.changed = asyncio.Event()

    def add(self, messages: list[Message], next_offset: int, batch_size: int) -> Batch | None:
        """Return a new batch for the agent, or None if the messages fit in one that still waits for it.

        So a busy agent gets fuller batches, in place of a long queue of small ones.
        """
        size = sum([len(message.value or b"") + len(message.key or b"") for message in messages])
        weight = size + MESSAGE_OVERHEAD_BYTES * len(messages)
        self.fetched_to = next_offset
        last = self.batches[-1] if self.batches else None
        if (
            last
            and not last.started
            and len(last.messages) + len(messages) <= batch_size
            and last.weight + weight <= MAX_MERGED_BYTES
        ):
            last.messages += messages
            last.next_offset = next_offset
            last.weight += weight
            return None
        self.batches.append(Batch(self, messages, next_offset, weight))
        return self.batches[-1]

    def finish(self, batch: Batch, output: Output) -> None:
        batch.output, batch.messages = output, []
        self.changed.set()

    def fail(self, batch: Batch, cause: str) -> None:
        batch.started = False
        self.stall(cause, batch.next_offset)

    def stall(self, cause: str, until: int) -> None:
        self.stuck = cause, until
        self.close()

    def close(self) -> None:
        """Take no more. What is analysed or in hand is still committed; the rest will be fetched again."""
        self.is_open = False
        while self.batches and not self.batches[-1].started:
            self.batches.pop()
        self.changed.set()

    async def run(self, transactions: Transactions, on_commit: Callable[[Output], None]) -> None:
        """Commit until closed. All that is ready shares a transaction, so slow commits are few."""
        while self.is_open or self.batches:
            self.changed.clear()
            if count := self.count_due():
                on_commit(await self.commit(transactions, count))
            else:
                await self.changed.wait()

    def count_due(self) -> int:
        """How many batches to commit now. In a backlog the next is worth a wait, to share a transaction."""
        ready = list(takewhile(lambda batch: batch.output, self.batches))
        in_backlog = len(ready) < len(self.batches) and self.batches[len(ready)].weight > BACKLOG_BYTES
        if self.is_open and in_backlog and sum(batch.weight for batch in ready) < TRANSACTION_BYTES:
            return 0
        return len(ready)

    async def commit(self, transactions: Transactions, count: int) -> Output:
        output = Output(self.committed_to)
        for batch in islice(self.batches, count):
            assert batch.output
            output.extend(batch.output)
        with metrics.STAGE_TIME.labels("commit").time():
            await transactions.commit(output)
        if output.sent_at is not None:
            metrics.DELAY.labels(self.partition.topic).observe(max(0, time.time() - output.sent_at))
        self.committed_to = output.next_offset
        for _ in range(count):
            self.batches.popleft()
        return output
