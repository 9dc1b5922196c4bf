"""How the worker is doing, as its probes, metrics and log tell it."""

import logging
import time
from collections.abc import Collection
from typing import Any

from aiokafka import TopicPartition

from worker import metrics
from worker.stream.progress import Tally

log = logging.getLogger(__name__)


class Health:
    def __init__(self, topics: Collection[str]) -> None:
        self.last_beat = time.monotonic()
        self.analysing_since: float | None = None
        self.assigned: Collection[TopicPartition] | None = None  # None outside the group
        self.joined_at = 0.0
        self.paused: dict[TopicPartition, tuple[int, str]] = {}  # the offset, and what to tell
        self.tally = Tally()  # of this process
        self.offsets: dict[TopicPartition, int] = {}  # committed, in the assigned partitions
        for topic in topics:
            count_outcomes(topic, self.tally)  # a rate needs the series from before its first rise
            metrics.DELAY.labels(topic)
        metrics.STAGE_TIME.labels("commit")

    def beat(self) -> None:
        self.last_beat = time.monotonic()

    @property
    def last_progress(self) -> float:
        return min(self.last_beat, self.analysing_since or self.last_beat)

    def join(self, assigned: Collection[TopicPartition]) -> None:
        self.assigned, self.joined_at = assigned, time.monotonic()
        self.paused = {partition: pause for partition, pause in self.paused.items() if partition in assigned}
        self.offsets.clear()
        metrics.IN_GROUP.set(1)
        metrics.PAUSED.clear()
        for partition in assigned:
            metrics.PAUSED.labels(*partition).set(partition in self.paused)
        names = ", ".join(f"{topic}/{number}" for topic, number in sorted(assigned))
        log.info("Joined the group, with %s", names or "no partition: there are more workers than partitions")

    def leave(self) -> None:
        self.assigned = None
        metrics.IN_GROUP.set(0)

    def committed(self, partition: TopicPartition, offset: int, tally: Tally) -> None:
        self.tally += tally
        self.offsets[partition] = offset
        count_outcomes(partition.topic, tally)
        if partition in self.paused and self.paused[partition][0] != offset:
            del self.paused[partition]
            metrics.PAUSED.labels(*partition).set(0)
            log.info("%s/%d is moving again", *partition)

    def pause(self, partition: TopicPartition, offset: int, cause: str, until: int) -> None:
        topic, number = partition
        notice = (
            f"PAUSED {topic}/{number} at offset {offset}: {cause}. It is tried again every few seconds. "
            f"To dead-letter these messages instead: absa dead-letters skip {topic} {number} --to {until}"
        )
        if partition not in self.paused:
            log.error("%s", notice)
        self.paused[partition] = offset, notice
        metrics.PAUSED.labels(*partition).set(1)

    def summary(self) -> dict[str, Any]:
        return {
            "partitions": [f"{topic}/{number}" for topic, number in sorted(self.assigned or ())],
            "paused": [notice for _, notice in self.paused.values()],
            **vars(self.tally),
        }


def count_outcomes(topic: str, tally: Tally) -> None:
    metrics.POSTS.labels(topic, "published").inc(tally.published)
    metrics.POSTS.labels(topic, "dead_letter").inc(tally.dead_letters)
    metrics.POSTS.labels(topic, "skipped").inc(tally.skipped.total())
