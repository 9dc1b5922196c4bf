"""Compares what a shard has counted with what the topic holds. Nothing here talks to a service."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from absa_nn import AbsaError
from worker.aggregate.topic import Topic
from worker.store.connection import Unavailable
from worker.store.layout import goal_field, offset_field
from worker.store.shard import HALF_APPLIED, PROBLEM

BEYOND_TOPIC = "beyond_topic"  # in the state: the counts hold posts that Kafka has lost


def reconcile(
    state: Mapping[str, str], topic: Topic, bounds: Mapping[int, tuple[int, int]], shards: int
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
    for partition, (first, end) in bounds.items():
        name, where = offset_field(topic.id, partition), f"partition {partition} of {topic.name!r}"
        stored = int(state.get(name, 0))
        if stored < first:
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
    states: Iterable[Mapping[str, str]], topic: Topic, bounds: Mapping[int, tuple[int, int]]
) -> str | None:
    """Why a recount of the topic would lack posts, if it would."""
    for partition, (first, _) in bounds.items():
        if first > 0:
            return f"partition {partition} of {topic.name!r} has dropped its records before offset {first}"
    for state in filter(holds_counts, states):
        if (
            state["topic_id"] != topic.id
            or BEYOND_TOPIC in state
            or any(
                int(state.get(offset_field(topic.id, partition), 0)) > end
                for partition, (_, end) in bounds.items()
            )
        ):
            return f"the counts hold posts that {topic.name!r} has lost, as when a topic is re-created"
    return None


def holds_counts(state: Mapping[str, str]) -> bool:
    return any(name.startswith("offset:") and value != "0" for name, value in state.items())
