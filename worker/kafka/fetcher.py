"""Cuts what a consumer fetches into batches, and puts them in their partitions' queues."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Generic

from worker.kafka.errors import UNREADABLE, OffsetOutOfRangeError
from worker.kafka.group import FETCH_WAIT_MS
from worker.kafka.messages import Message, TopicPartition, split
from worker.kafka.queue import Batch, BatchQueue, PauseReason, Result
from worker.kafka.reader import TopicReader

log = logging.getLogger(__name__)

MAX_BATCH_BYTES = 3_200_000  # a fetch of plain messages stays under it
IDLE_S = 1


class Fetcher(Generic[Result]):
    def __init__(
        self,
        reader: TopicReader,
        queues: Mapping[TopicPartition, BatchQueue[Result]],
        batch_size: int,
        most: Callable[[], int],
    ) -> None:
        self._reader = reader
        self._queues = queues
        self._batch_size = batch_size
        self._most = most
        self._suspects: list[TopicPartition] = []  # one of them holds something unreadable
        self._idle_checked_at = 0.0

    async def fetch(self) -> tuple[list[Batch[Result]], int]:
        """The new batches, and how many messages came. Some may have joined earlier batches."""
        fetched, size = await self._get_messages(), self._batch_size
        if time.monotonic() - self._idle_checked_at >= IDLE_S:
            # Markers and aborted messages suspect move the position too, and would pass for lag.
            self._idle_checked_at = time.monotonic()
            fetched = {partition: [] for partition in self._queues} | fetched
        batches = []
        for partition, messages in fetched.items():
            if queue := self._open_queue(partition):
                position = await self._reader.position(partition)
                parts = list(split(messages, size, min(queue.sink.batch_bytes, MAX_BATCH_BYTES))) or [([], 0)]
                for run, run_bytes in parts[:-1]:
                    batches.append(queue.add(Batch(partition, run, run[-1].offset + 1, run_bytes), size))
                if position > queue.fetched_to[partition]:
                    run, run_bytes = parts[-1]
                    batches.append(queue.add(Batch(partition, run, position, run_bytes), size))
        return list(filter(None, batches)), sum(map(len, fetched.values()))

    def _open_queue(self, partition: TopicPartition) -> BatchQueue[Result] | None:
        queue = self._queues.get(partition)
        return queue if queue and queue.is_open else None

    async def _get_messages(self) -> dict[TopicPartition, list[Message]]:
        suspect = [self._suspects.pop()] if self._suspects else []
        wait_ms = 2 * FETCH_WAIT_MS if suspect else IDLE_S * 1000
        fetched = {}
        try:
            fetched = await self._reader.getmany(*suspect, timeout_ms=wait_ms, max_records=self._most())
        except OffsetOutOfRangeError as error:
            await self._on_lost_offset(*error.args[0].popitem())
        except UNREADABLE as error:
            # aiokafka names no partition, and has dropped all that it had read in this call.
            for partition in suspect or list(self._queues):
                if queue := self._open_queue(partition):
                    self._reader.seek(partition, queue.fetched_to[partition])
                    end = self._reader.last_stable_offset(partition) or 0
                    if suspect:
                        cause = f"the Kafka client cannot read it ({type(error).__name__})"
                        queue.pause(PauseReason(partition, cause, end))
                    elif end > queue.fetched_to[partition]:
                        self._suspects.append(partition)
        return fetched

    async def _on_lost_offset(self, partition: TopicPartition, offset: int) -> None:
        first = (await self._reader.beginning_offsets([partition]))[partition]
        if not (queue := self._open_queue(partition)):
            return
        if offset < first or not queue.sink.restarts_past_the_end:
            queue.drain()  # the sink sees what is missing when it is opened again
        else:
            log.error(
                "%s/%d now ends before offset %d: it was cut short, or made anew. Reading it from its start.",
                *partition,
                offset,
            )
            self._reader.seek(partition, first)
            queue.fetched_to[partition] = first
