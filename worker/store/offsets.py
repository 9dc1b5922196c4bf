"""Keeps a shard's counts in step with the opinions topic. The worker and `absa rebuild` both count this way.

The offsets in Redis are the only ones that count. After any failure, resume from them with a new writer.
"""

import logging
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Protocol

from absa_nn import AbsaError
from worker import metrics
from worker.sections import StoreSettings
from worker.store.batch import CountBatch
from worker.store.connection import Unavailable
from worker.store.layout import first_field, goal_field, offset_field, whole_field
from worker.store.shard import Shard
from worker.store.state import HALF_APPLIED, PROBLEM, problems

log = logging.getLogger(__name__)

BATCH_SIZE = 30_000  # posts and cells. It bounds our memory, and how long a script holds Redis
UNCOMPACTED_S = 3600  # compaction waits for a segment to close, so newer records are all there
APPLY_TIME = metrics.STAGE_TIME.labels("redis")
BEYOND_TOPIC = "beyond_topic"  # in the state: the counts hold posts that Kafka has lost


class Topic(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def id(self) -> str: ...
    @property
    def partitions(self) -> int: ...


class ShardWriter:
    """Counts some partitions into one shard."""

    def __init__(self, settings: StoreSettings, shard: Shard, topic: Topic) -> None:
        self.shard = shard
        self.topic = topic
        self.counts = CountBatch(settings, time.time())  # for the caller to add to
        self.offsets: dict[int, int] = {}  # for the caller to move past what it adds
        self._stored: dict[int, int] = {}  # the offsets in Redis
        self._settings = settings

    async def resume(self, state: Mapping[str, str], bounds: Mapping[int, range]) -> list[str]:
        """Set `offsets` for the partitions in `bounds`, and return why the counts are in doubt.

        Read the shard's state before the bounds, or another worker could have taken it past them.
        """
        self.offsets, changes = reconcile(state, self.topic, bounds, self._settings.shards)
        self._stored = dict(self.offsets)
        if changes:
            fields = ["topic_id", *(offset_field(self.topic.id, partition) for partition in bounds)]
            await self.shard.apply(self.counts, {name: state.get(name, "") for name in fields}, changes)
        return list(problems({**state, **changes}).values())

    async def apply(self) -> None:
        """Apply what was added. With nothing added, it still raises Stale if Redis has lost data."""
        stored, added = (
            {offset_field(self.topic.id, partition): str(offset) for partition, offset in offsets.items()}
            for offsets in (self._stored, self.offsets)
        )
        counts, began = self.counts, time.perf_counter()
        await self.shard.apply(counts, {"topic_id": self.topic.id} | stored, {} if added == stored else added)
        if counts.posts:
            APPLY_TIME.observe(time.perf_counter() - began)
            metrics.AGGREGATED.inc(len(counts.posts))
        if counts.unreadable:
            log.warning(
                "skipped %d records of %r that are not opinion records, before the offsets %s",
                counts.unreadable,
                self.topic.name,
                self.offsets,
            )
        self._stored, self.counts = dict(self.offsets), CountBatch(self._settings, time.time())


def reconcile(
    state: Mapping[str, str], topic: Topic, bounds: Mapping[int, range], shards: int
) -> tuple[dict[int, int], dict[str, str]]:
    """Where to go on in each partition, and what to write in the shard's state before that."""
    if state.get("topic", topic.name) != topic.name:
        raise AbsaError(
            f"the counts in Redis are of the topic {state['topic']!r}, not {topic.name!r}: "
            "give each output_topic its own store.prefix"
        )
    if HALF_APPLIED in state:
        raise Unavailable(f"counting has stopped, since {state[HALF_APPLIED]}: run `absa rebuild`")
    changes: dict[str, str] = {}

    def note(kind: str, text: str) -> None:
        changes[PROBLEM + kind] = f"{text} (seen {datetime.now(UTC):%Y-%m-%d %H:%M} UTC)"

    if state.get("topic_id") != topic.id:
        changes |= {"topic": topic.name, "topic_id": topic.id}
        if holds_counts(state):
            changes[BEYOND_TOPIC] = "1"
            note(
                "recreated", f"the topic {topic.name!r} was re-created, and its old records cannot be checked"
            )
    if state.get("partitions") != str(topic.partitions):
        changes["partitions"] = str(topic.partitions)
        # A key's hash modulo the shards is its shard only while the shards divide the partitions.
        before = int(state.get("partitions", topic.partitions))
        if before != topic.partitions and (before % shards or topic.partitions % shards):
            note(
                "partitions",
                f"the topic went from {before} to {topic.partitions} partitions, and store.shards = {shards} "
                "does not divide both, so an edit of an earlier post may count twice",
            )
    offsets = {}
    for partition, held in bounds.items():
        first, end = held.start, held.stop
        name, where = offset_field(topic.id, partition), f"partition {partition} of {topic.name!r}"
        stored = int(state.get(name, 0))
        if stored < end and not (stored and time.time() - int(state.get("updated", 0)) < UNCOMPACTED_S):
            changes[whole_field(topic.id, partition)] = str(end)
        if stored < first:
            changes[first_field(topic.id, partition)] = str(first)
            note(
                f"gap:{partition}",
                f"{where} no longer reaches back far enough: offsets {stored}-{first - 1} are not counted",
            )
        elif stored > end:
            changes[BEYOND_TOPIC] = "1"
            note(f"truncated:{partition}", f"{where} ends at offset {end}, but was counted up to {stored}")
        offsets[partition] = min(max(stored, first), end)
        if state.get(name) != str(offsets[partition]):
            changes[name] = str(offsets[partition])
        if stored != end:
            changes[goal_field(topic.id, partition)] = str(end)
    return offsets, changes


def history_at_stake(
    states: Iterable[Mapping[str, str]], topic: Topic, bounds: Mapping[int, range]
) -> str | None:
    """Why a recount of the topic would lack posts, if it would."""
    for partition, held in bounds.items():
        if held.start > 0:
            return (
                f"partition {partition} of {topic.name!r} has dropped its records before offset {held.start}"
            )
    for state in filter(holds_counts, states):
        if (
            state["topic_id"] != topic.id
            or BEYOND_TOPIC in state
            or any(
                int(state.get(offset_field(topic.id, partition), 0)) > held.stop
                for partition, held in bounds.items()
            )
        ):
            return f"the counts hold posts that {topic.name!r} has lost, as when a topic is re-created"
    return None


def holds_counts(state: Mapping[str, str]) -> bool:
    return any(name.startswith("offset:") and value != "0" for name, value in state.items())
