"""How a consumer is doing, for the probes, the metrics and the log."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Collection, Iterator

from prometheus_client import Gauge

from worker import metrics
from worker.kafka.errors import KAFKA_FAULTS
from worker.kafka.messages import TopicPartition
from worker.kafka.reader import TopicReader

log = logging.getLogger(__name__)

LAG_EVERY_S = 2
LARGE_LAG = 50_000


class ConsumerStatus:
    def __init__(self) -> None:
        self.assigned: Collection[TopicPartition] | None = None  # None outside the group
        self.joined_at = 0.0
        self.offsets: dict[TopicPartition, int] = {}  # committed, in the assigned partitions
        self.ends: dict[TopicPartition, int] = {}  # as last measured
        self._earlier_ends = self.ends
        self.paused: dict[TopicPartition, tuple[int, str]] = {}  # the offset, and what to tell
        self._reported: set[TopicPartition] = set()  # in the metric of paused partitions
        self._beat_at = time.monotonic()
        self._busy_since: list[float] = []

    @property
    def last_progress(self) -> float:
        return min([self._beat_at, *self._busy_since])

    def start(self, ends: dict[TopicPartition, int]) -> None:
        self.ends = self._earlier_ends = ends

    def backlog(self) -> int | None:
        """The lag, if known. It counts as 0 while all that was there a measurement ago is committed."""
        if self.assigned is None or not self.ends or self.ends.keys() - self.offsets.keys():
            return None
        lag = sum(max(0, end - self.offsets[partition]) for partition, end in self.ends.items())
        is_late = any(self.offsets.get(partition, end) < end for partition, end in self._earlier_ends.items())
        return lag if is_late or lag > LARGE_LAG else 0

    def beat(self) -> None:
        self._beat_at = time.monotonic()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Around work that may hang while the polling goes on."""
        self._busy_since.append(began := time.monotonic())
        try:
            yield
        finally:
            self._busy_since.remove(began)

    def join(self, assigned: Collection[TopicPartition]) -> None:
        self.assigned, self.joined_at = assigned, time.monotonic()
        for partition in self._reported - set(assigned):
            metrics.PAUSED.remove(*partition)
        self._reported = set(assigned)
        for partition in assigned:
            metrics.PAUSED.labels(*partition).set(partition in self.paused)
        self.paused = {partition: pause for partition, pause in self.paused.items() if partition in assigned}
        self.offsets = {partition: at for partition, at in self.offsets.items() if partition in assigned}

    def advance(self, offsets: dict[TopicPartition, int]) -> None:
        self.offsets |= offsets
        for partition in offsets.keys() & self.paused.keys():
            if self.paused[partition][0] != offsets[partition]:
                del self.paused[partition]
                metrics.PAUSED.labels(*partition).set(0)
                log.info("%s/%d is moving again", *partition)

    def pause(self, partition: TopicPartition, cause: str, advice: str) -> None:
        (topic, number), offset = partition, self.offsets[partition]
        notice = f"PAUSED {topic}/{number} at offset {offset}: {cause}. It is tried again every few seconds."
        notice = f"{notice} {advice}".rstrip()
        if partition not in self.paused:
            log.error("%s", notice)
        self.paused[partition] = offset, notice
        metrics.PAUSED.labels(*partition).set(1)

    async def measure_lag(self, reader: TopicReader, gauge: Gauge) -> None:
        """Until cancelled. It asks the broker: what a consumer knows of an end goes stale while it waits."""
        try:
            while True:
                await asyncio.sleep(LAG_EVERY_S)
                ends = {}
                with contextlib.suppress(*KAFKA_FAULTS):  # others report an outage; the lag is then unknown
                    ends = await reader.end_offsets(list(self.offsets))
                    self._earlier_ends, self.ends = self.ends, ends
                gauge.clear()
                for partition in ends.keys() & self.offsets.keys():
                    gauge.labels(*partition).set(max(0, ends[partition] - self.offsets[partition]))
        finally:
            gauge.clear()
