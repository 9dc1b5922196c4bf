"""Mending Redis's counts from the archive, which remembers every version of every post.

Redis counts a version as a new post if the earlier one has left its window. Mending takes the earlier one
back. Where the window no longer shows what happened, or Redis has lost counts, it recounts them all.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any
from zlib import crc32

from absa_nn import AbsaError
from worker.store.archive import progress
from worker.store.archive.database import Archive
from worker.store.archive.history import as_post, in_order, rivals_in, versions_between, versions_by_key
from worker.store.archive.rows import Version
from worker.store.batch import CountBatch
from worker.store.generations import Store
from worker.store.layout import first_field, mended_field, offset_field, whole_field
from worker.store.offsets import BATCH_SIZE, BEYOND_TOPIC
from worker.store.recount import NumberedBatches
from worker.store.shard import Missed, Shard, Stale
from worker.store.state import EVICTED, PAST_WINDOW, PROBLEM
from worker.store.window import Offsets, Post
from worker.versions import FROM_FILE, OFFSETS, merge

RIVALS_A_STEP = 2000
TRIES = 20
VERSIONS_A_SLICE = 20_000
UNMATCHED = PROBLEM + "window"
RECOUNTED = (UNMATCHED, EVICTED, PROBLEM + "gap")
DOUBT = "posts came again while the archive was away, and their earlier versions had left the window"


async def mend(store: Store, archive: Archive) -> bool:
    """Says whether the counts need a recount, and the archive has every post for one."""
    state, needs_recount = await asyncio.to_thread(archive.state), False
    for shard in await store.live_shards():
        counts = await shard.state()
        if counts.get("topic_id") in progress.streams(state).values():
            with suppress(Stale):  # a worker or a replica was quicker, and the next round sees what is left
                await _mend_shard(shard, archive, state)
            if archive.behind() == 0 and not archive.problem:
                with suppress(AbsaError):  # until posts leave the window, it needs no right to write
                    await store.note_mended()
            needs_recount |= await _needs_recount(shard, state)
    return needs_recount


async def mend_once(store: Store, archive: Archive) -> bool:
    """For a command, which will not keep up as `absa serve` does. Says whether all that it has is mended."""
    state = await asyncio.to_thread(archive.state)
    shards = await store.live_shards()
    for shard in shards:
        if (await shard.state()).get("topic_id") not in progress.streams(state).values():
            return False
        for _ in range(TRIES):
            with suppress(Stale):  # a worker has counted one of the posts again meanwhile
                await _mend_shard(shard, archive, state)
                break
        else:
            return False
    if any([await _needs_recount(shard, state) for shard in shards]):
        await recount_here(store, archive)
    return True


async def _needs_recount(shard: Shard, state: Mapping[str, str]) -> bool:
    return "complete_since" not in state and any(name.startswith(RECOUNTED) for name in await shard.state())


async def _mend_shard(shard: Shard, archive: Archive, state: Mapping[str, str]) -> None:
    counts = await shard.state()
    while PAST_WINDOW in counts and await _mend_some(shard, archive, state, counts):
        counts = await shard.state()


async def _mend_some(
    shard: Shard, archive: Archive, state: Mapping[str, str], counts: Mapping[str, str]
) -> bool:
    """Among the records that both have read, the next of those that have an earlier version."""
    topic_id = counts["topic_id"]
    fields, ranges, archived_to = {}, {}, {}
    for partition, (stream, archived) in progress.positions(state, topic_id).items():
        field, counted = mended_field(topic_id, partition), counts.get(offset_field(topic_id, partition), 0)
        archived_to[partition] = archived % OFFSETS
        if offsets := range(int(counts.get(field, 0)), min(archived, int(counted))):
            fields[stream], ranges[stream] = field, offsets
    if not ranges:
        return False
    rivals = await asyncio.to_thread(rivals_in, archive, ranges, RIVALS_A_STEP)
    keys, found = {key for *_, key in rivals}, Counter(stream for stream, *_ in rivals)
    ends = {stream: offset + 1 for stream, offset, _ in rivals if found[stream] == RIVALS_A_STEP}
    expected = {"topic_id": topic_id} | {field: counts.get(field, "") for field in fields.values()}
    changes = {field: str(ends.get(stream, ranges[stream].stop)) for stream, field in fields.items()}
    histories = await asyncio.to_thread(versions_by_key, archive, [crc32(key.encode()) for key in keys])
    window, missed = await shard.window(list(keys)), {}
    for key in keys:
        if (entry := window.get(key)) and not entry.begins:
            continue
        begins, versions = entry.begins if entry else {}, in_order(histories[key])
        if earlier := [each for each in _before(versions, begins) if _is_counted(each, state, counts)]:
            # Those that were looked at have been mended into one. Of the others, nothing shows which met.
            is_one = len(earlier) == 1 or all(_was_mended(each, state, counts) for each in earlier)
            # Compaction may have removed them before Redis came to them.
            was_read = all(
                at >= int(counts.get(whole_field(topic_id, n), 0)) % OFFSETS for n, at in begins.items()
            )
            if not (is_one and was_read):
                changes[UNMATCHED] = DOUBT
            elif entry:
                missed[key] = _missed(as_post(earlier), versions, entry, archived_to)
    await shard.take_back(missed, expected, changes)
    return True


def _missed(earlier: Post, versions: Sequence[Version], entry: Post, archived_to: Offsets) -> Missed:
    """A file's row that would lose to `earlier` stands after all if a live version came between the two."""
    if entry.firsts is None or not entry.stamp.flags & FROM_FILE or merge(earlier, entry)[1]:
        return Missed(earlier, [], entry)
    partition, offset = entry.place
    if archived_to.get(partition, 0) <= offset:
        raise Stale  # until the archive has those too
    unmet = _before(versions, entry.begins)
    met = (as_post([each]) for each in versions if each not in unmet)
    replaced = takewhile(lambda each: each.place != entry.place, met)
    return Missed(earlier, [each for each in replaced if not each.stamp.flags & FROM_FILE], entry)


def _before(versions: Sequence[Version], begins: Offsets) -> list[Version]:
    """Those that the window's entry has not met."""
    places = [(each.stream % progress.PARTITIONS, each.offset % OFFSETS) for each in versions]
    starts = {place[0]: index for index, place in enumerate(places) if begins.get(place[0]) == place[1]}
    return [
        each
        for index, (each, (partition, offset)) in enumerate(zip(versions, places, strict=True))
        if (index < starts[partition] if partition in starts else offset < begins.get(partition, OFFSETS))
    ]


def _is_counted(version: Version, state: Mapping[str, str], counts: Mapping[str, str]) -> bool:
    if not version.stream:
        return True  # it came from Redis
    source = state[f"stream:{version.stream}"], version.stream % progress.PARTITIONS
    return (
        int(counts.get(first_field(*source), 0)) <= version.offset < int(counts.get(offset_field(*source), 0))
    )


def _was_mended(version: Version, state: Mapping[str, str], counts: Mapping[str, str]) -> bool:
    if (topic_id := state.get(f"stream:{version.stream}")) != counts["topic_id"]:
        return True
    return version.offset < int(counts.get(mended_field(topic_id, version.stream % progress.PARTITIONS), 0))


def plan_recount(archive: Archive) -> dict[str, Any]:
    """As JSON, since a command may have to ask `absa serve` for it."""
    state = archive.state()  # first, so that every version before these offsets is there
    [(total,)] = archive.query("SELECT count() FROM versions")
    store, remembered_from = archive.settings.store, 0
    if (share := 1 - store.window_posts * store.shards / max(total, 1)) > 0:
        [(remembered_from,)] = archive.query(f"SELECT toInt64(quantile({share})(timestamp)) FROM versions")
    return {"state": state, "slices": total // VERSIONS_A_SLICE + 1, "remembered_from": remembered_from}


async def recount(
    store: Store, plan: Mapping[str, Any], read_slice: Callable[[int, int], Sequence[Sequence[Any]]]
) -> None:
    """Count the archive beside the live keys, and swap the result in. Workers go on from its offsets.

    `read_slice` is the archive's `versions_between`.
    """
    state, numbers = plan["state"], range(store.settings.shards)
    ends = {stream: int(state.get(f"offset:{stream}", 0)) for stream in progress.streams(state)}
    if (topic := (await store.states()).get("topic", state["topic"])) != state["topic"]:
        raise AbsaError(f"the counts in Redis are of the topic {topic!r}, and the archive is of another")
    async with store.rebuilding() as shards:
        steps, has_left_out = [NumberedBatches(shard) for shard in shards], False
        batches = [CountBatch(store.settings, time.time()) for _ in numbers]

        async def apply(number: int, changes: Mapping[str, str]) -> None:
            await steps[number].apply(batches[number], changes)
            batches[number] = CountBatch(store.settings, time.time())

        for piece in range(plan["slices"]):
            rows = await asyncio.to_thread(
                read_slice, *(n * 2**32 // plan["slices"] for n in (piece, piece + 1))
            )
            by_key: dict[str, list[Version]] = {}
            for version in map(Version._make, rows):
                if version.offset < ends.get(version.stream, 0) or not version.stream:
                    by_key.setdefault(version.key, []).append(version)
            for key, unordered in by_key.items():
                post = as_post(versions := in_order(unordered))
                batch = batches[number := post.partition % len(numbers)]
                batch.size += 1 + post.labels.count(b"]")  # about its cells
                if versions[-1].timestamp >= plan["remembered_from"] or post.stale_homes:
                    post.firsts, batch.posts[key] = {}, post
                else:
                    batch.past_window.append(post)
                    has_left_out = True
                if batch.size >= BATCH_SIZE:
                    await apply(number, {})
        for number in numbers:
            changes = _state_of(state, number, len(numbers))
            unreadable = (await (await store.live(number)).state()).get("unreadable", "0")
            await apply(
                number, changes | {"unreadable": unreadable} | ({PAST_WINDOW: "1"} if has_left_out else {})
            )


async def recount_here(store: Store, archive: Archive) -> None:
    plan = await asyncio.to_thread(plan_recount, archive)
    await recount(store, plan, lambda start, end: versions_between(archive, start, end))


def _state_of(state: Mapping[str, str], shard: int, shards: int) -> dict[str, str]:
    """What a shard's state would be, had it read what the archive has."""
    if not (streams := progress.streams(state)):
        raise AbsaError("the archive has read no topic yet")
    topic_ids = list(dict.fromkeys(streams.values()))
    partitions = len(progress.positions(state, topic_ids[-1]))
    changes = {"topic": state["topic"], "topic_id": topic_ids[-1], "partitions": str(partitions)}
    for topic_id in topic_ids:
        for partition, (_, offset) in progress.positions(state, topic_id).items():
            if partition % shards == shard:
                changes[offset_field(topic_id, partition)] = changes[mended_field(topic_id, partition)] = str(
                    offset
                )
    return changes | ({BEYOND_TOPIC: "1"} if len(streams) > partitions else {})
