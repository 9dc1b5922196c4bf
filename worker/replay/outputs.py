"""Where a replay's records go: a file, a topic, or counts under another prefix."""

import asyncio
import contextlib
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import click
import msgspec

from absa_nn import AbsaError
from worker.analysis.pipeline import Outcome
from worker.kafka.producer import murmur2, open_producer
from worker.kafka.topics import ensure_topics
from worker.replay.options import under_prefix
from worker.replay.ranges import Fetched
from worker.settings import Settings
from worker.store.batch import CountBatch, Message
from worker.store.connection import Unavailable
from worker.store.generations import Store
from worker.store.layout import root_key
from worker.store.offsets import BATCH_SIZE
from worker.store.shard import Shard, Stale
from worker.versions import Headers

OUTAGE_S, RETRY_S = 60, 0.5  # a long replay should outlast a failover of Redis

Output = Callable[[Fetched, Outcome], Awaitable[None]]


@contextlib.asynccontextmanager
async def to_file(path: Path) -> AsyncIterator[Output]:
    """JSON Lines, as `absa analyze` writes them: a deletion has no line."""
    with click.open_file(path, "wb") as file:

        async def write(fetched: Fetched, outcome: Outcome) -> None:
            file.write(b"\n".join([*(value for _, _, value in outcome.records if value), b""]))

        yield write
        file.flush()


@contextlib.asynccontextmanager
async def to_topic(settings: Settings, topic: str) -> AsyncIterator[Output]:
    # Made like the live one, so that it is compacted and a second replay replaces the first one's records.
    await ensure_topics(settings.model_copy(update={"output_topic": topic}), [topic])
    async with open_producer(settings) as producer:

        async def write(fetched: Fetched, outcome: Outcome) -> None:
            await producer.publish(topic, outcome.as_messages())

        yield write


class _Message(msgspec.Struct, gc=False):
    key: bytes | None
    value: bytes | None
    timestamp: int
    offset: int
    headers: Headers


@contextlib.asynccontextmanager
async def to_prefix(settings: Settings, prefix: str) -> AsyncIterator[Output]:
    """Counted beside what an earlier replay left there, which it replaces only once it is complete."""
    numbers = range(settings.store.shards)
    batches = [CountBatch(settings.store, time.time()) for _ in numbers]
    applied = [0 for _ in numbers]
    applying: dict[int, asyncio.Task[None]] = {}  # Redis takes one batch a shard while we sum the next

    async def apply(number: int) -> None:
        batch, batches[number] = batches[number], CountBatch(settings.store, time.time())
        if number in applying:
            await applying[number]
        applying[number] = asyncio.create_task(_apply_once(shards[number], batch, applied[number]))
        applied[number] += 1

    async def write(fetched: Fetched, outcome: Outcome) -> None:
        if not outcome.records:
            return
        shares: defaultdict[int, list[Message]] = defaultdict(list)
        owners = murmur2([key for _, key, _ in outcome.records]) % len(numbers)  # a post's versions must meet
        for (index, _, _), (key, value, headers), number in zip(
            outcome.records, outcome.as_messages(), owners.tolist(), strict=True
        ):
            message = fetched.messages[index]
            shares[number].append(_Message(key, value, message.timestamp, message.offset, headers))
        for number, records in shares.items():
            batches[number].add(fetched.partition, records)
            if batches[number].size >= BATCH_SIZE:
                await apply(number)

    async with _replays_store(settings, prefix) as store, store.rebuilding() as shards:
        try:
            for shard in shards:
                shard.window_posts = math.inf  # no archive mends these counts
            yield write
            for number in numbers:
                await apply(number)
            await asyncio.gather(*applying.values())
        finally:
            for task in applying.values():
                task.cancel()
            await asyncio.gather(*applying.values(), return_exceptions=True)


async def _apply_once(shard: Shard, batch: CountBatch, earlier: int) -> None:
    """Batches are numbered as a worker's have offsets, so a retry doubles none and a loss shows."""
    expected, changes = {"batches": str(earlier or "")}, {"batches": str(earlier + 1)}
    deadline = time.monotonic() + OUTAGE_S
    while True:
        try:
            return await shard.apply(batch, expected, changes)
        except Stale:
            if not changes.items() <= (await shard.state()).items():
                raise
            return None  # only the answer to an earlier try was lost
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(RETRY_S)


async def drop_counts(settings: Settings, prefix: str) -> bool:
    """Delete what replays have left under it, and say whether there was anything."""
    async with _replays_store(settings, prefix) as store:
        used = [number for number in range(settings.store.shards) if await store.find(number)]
        for number in used:
            await store.promote(await store.begin(number))  # retires every generation that holds anything
            await store.sweep(number, time.time())
            await store.redis.call("UNLINK", root_key(prefix, number))
    return bool(used)


@contextlib.asynccontextmanager
async def _replays_store(settings: Settings, prefix: str) -> AsyncIterator[Store]:
    async with contextlib.aclosing(Store(under_prefix(settings, prefix))) as store:
        for number in range(settings.store.shards):
            # Only a worker follows a topic. These may be the live counts of other settings than ours.
            if (shard := await store.find(number)) and "topic_id" in await shard.state():
                raise AbsaError(f"a worker keeps its counts under {prefix}: choose another prefix")
        yield store
