"""Recounts the opinions topic beside the live keys, and swaps the result in."""

import contextlib
import heapq
import time
from collections.abc import Mapping, Sequence
from typing import Never

from aiokafka import errors
from tqdm import tqdm

from absa_nn import AbsaError
from worker.aggregate.follower import BATCH_SIZE, RECORDS_A_FETCH, Follower, following
from worker.aggregate.reconcile import history_at_stake
from worker.settings import Settings
from worker.store.batch import Message
from worker.store.generations import Store
from worker.store.shard import Shard, Stale

FETCH_WAIT_MS = 20  # a fetch from partitions that are at their end holds the others up for this long
PATIENCE_MS = 200
# Posts go on arriving, so the topic is read to its end again until little is left for the workers to add.
MOST_PASSES = 10
SHORT_PASS_S = 1

REFUSAL = """\
not rebuilding, since history would be lost: {reason}.
The counts in Redis are untouched. You can:
  leave them, if `absa report` shows no warning: they hold more than the topic does;
  restore a backup of Redis, and the workers catch up from there;
  run `absa rebuild --keep` to accept them as they are;
  run `absa rebuild --force` to replace them with a count of what the topic still holds."""


async def rebuild(settings: Settings, *, force: bool) -> None:
    """Raises AbsaError, with the live counts untouched, unless the new ones are complete."""
    async with (
        contextlib.aclosing(Store(settings)) as store,
        following(settings, fetch_max_wait_ms=FETCH_WAIT_MS) as follower,
    ):
        numbers = range(settings.store.shards)
        states = [await (await store.live(number)).state() for number in numbers]
        topic = await follower.describe()
        partitions = range(topic.partitions)
        follower.consumer.assign([follower.place(partition) for partition in partitions])
        bounds = await follower.bounds(partitions)
        if not force and (reason := history_at_stake(states, topic, bounds)):
            raise AbsaError(REFUSAL.format(reason=reason))

        shards: dict[int, Shard] = {}
        try:
            for number in numbers:
                shards[number] = await store.begin(number)
                await store.sweep(number, time.time())  # what a killed rebuild left
                await shards[number].check_server()
            if (doubts := await follower.resume(shards, partitions)) and not force:
                raise AbsaError(REFUSAL.format(reason=doubts[0]))
            await catch_up(follower, partitions)
            if await follower.describe() != topic:
                raise AbsaError("the topic was re-created or given more partitions meanwhile: run it again")
            for shard in shards.values():
                await shard.clear_problems()  # the gaps that --force accepts
                if not await store.promote(shard):
                    raise Stale
        except Stale:
            raise AbsaError("Redis lost data meanwhile, or another rebuild took over") from None
        except errors.OffsetOutOfRangeError:
            raise AbsaError("records left the topic before they were read: run it again") from None
        finally:
            with contextlib.suppress(AbsaError):  # the workers' sweep will do it
                for number, shard in shards.items():
                    await store.abandon(shard)
                    await store.sweep(number, time.time())


async def accept(settings: Settings) -> list[str]:
    """Take the counts as they are, and return the warnings that this clears."""
    async with contextlib.aclosing(Store(settings)) as store:
        shards = [await store.find(number) for number in range(settings.store.shards)]
        return [text for shard in shards if shard for text in await shard.clear_problems()]


async def catch_up(follower: Follower, partitions: Sequence[int]) -> None:
    with tqdm(total=0, desc="Recounting", unit=" records", unit_scale=True, disable=None) as progress:
        for _ in range(MOST_PASSES):
            started = time.monotonic()
            ends = {partition: end for partition, (_, end) in (await follower.bounds(partitions)).items()}
            progress.total = progress.n + sum(ends.values()) - sum(follower.offsets.values())
            await read_to(follower, ends, progress)
            if time.monotonic() - started < SHORT_PASS_S:
                return


async def read_to(follower: Follower, ends: Mapping[int, int], progress: "tqdm[Never]") -> None:
    """Always from the partition that is furthest back in time.

    After partitions were added, a post's versions may lie in two of them. Read like this, they come as
    close together as they first did, and so meet in the window.
    """
    waiting: list[tuple[int, int, Sequence[Message], int]] = []  # the next piece of each partition

    async def queue_next(partition: int) -> None:
        if follower.offsets[partition] < ends[partition]:
            records, position = await next_piece(follower, partition)
            heapq.heappush(waiting, (records[0].timestamp if records else 0, partition, records, position))

    for partition in ends:
        await queue_next(partition)
    while waiting:
        _, partition, records, position = heapq.heappop(waiting)
        progress.update(position - follower.offsets[partition])
        follower.add(partition, records, position)
        if follower.size >= BATCH_SIZE:
            await follower.apply()
        await queue_next(partition)
    await follower.apply()


async def next_piece(follower: Follower, partition: int) -> tuple[Sequence[Message], int]:
    place = follower.place(partition)
    fetched = await follower.consumer.getmany(place, timeout_ms=PATIENCE_MS, max_records=RECORDS_A_FETCH)
    if not fetched:
        await follower.describe()  # raises if Kafka has gone, where the consumer would wait for ever
    return fetched.get(place, ()), await follower.consumer.position(place)
