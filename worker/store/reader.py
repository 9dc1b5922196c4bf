"""Reading the counts, summed over the shards."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypedDict, TypeVar

from worker.settings import Settings
from worker.store.generations import Store
from worker.store.layout import (
    LIFETIME,
    SIGNS,
    Bucket,
    Polarity,
    Resolution,
    aspect_cell,
    goal_field,
    mention_cell,
    offset_field,
    oldest_starts,
    parse_aspect_cell,
    parse_mention_cell,
)
from worker.store.shard import Shard, problems

Part = TypeVar("Part")
Counts = dict[Polarity, int]
Cells = dict[str, str]  # as Redis holds them

FIELDS_A_SCAN = 5000


class EntityCounts(TypedDict):
    entity: str
    mentions: Counts
    aspects: dict[str, Counts]


@dataclass(frozen=True)
class Report:
    entities: list[EntityCounts]  # lifetime totals, the most mentioned first: `absa report --json`
    problems: list[str]  # why the totals cannot be trusted; empty when they can
    behind: int  # offsets that the workers have yet to catch up on, since a restart or a loss of data
    unreadable: int  # records on the topic that are not opinion records


def read_report(settings: Settings) -> Report:
    """For a caller with no event loop."""

    async def read() -> Report:
        async with aclosing(Reader(settings)) as reader:
            return await reader.report()

    return asyncio.run(read())


class Reader:
    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)

    async def aclose(self) -> None:
        await self._store.aclose()

    async def report(self) -> Report:
        async def read(shard: Shard) -> tuple[tuple[Cells, Cells], dict[str, str]]:
            mentions, aspects = shard.keys.counts(LIFETIME)
            return (await self._scan(mentions), await self._scan(aspects)), await shard.state()

        parts = await self._from_each_shard(read)
        return Report(
            entities=tabulate(cells for cells, _ in parts),
            problems=list(dict.fromkeys(text for _, state in parts for text in problems(state).values())),
            behind=sum(backlog(state) for _, state in parts),
            unreadable=sum(int(state.get("unreadable", 0)) for _, state in parts),
        )

    async def series(
        self, entity: str, resolution: Resolution, start: float, end: float
    ) -> dict[int, EntityCounts]:
        """The entity's buckets that begin in [start, end) and count something, by their start, in order."""
        start = max(start, oldest_starts(self._store.settings, time.time())[resolution])
        mention_cells = [mention_cell(entity, sign) for sign in SIGNS.values()]
        stem = aspect_cell(entity, "", "").encode()

        async def read(shard: Shard) -> dict[int, tuple[Cells, Cells]]:
            async with self._store.redis.client() as client:
                known = map(Bucket.parse, await client.hkeys(shard.keys.buckets))
                buckets = [b for b in known if b.resolution == resolution and start <= b.start < end]
                # No UTF-8 holds the byte FF, so this is every cell that starts with the stem.
                aspect_cells = await client.zrangebylex(shard.keys.cells, b"[" + stem, b"(" + stem + b"\xff")
                pipeline = client.pipeline(transaction=False)
                for bucket in buckets:
                    mentions, aspects = shard.keys.counts(str(bucket))
                    pipeline.hmget(mentions, mention_cells).hmget(aspects, aspect_cells or [""])
                replies = await pipeline.execute()
            return {
                bucket.start: (present(mention_cells, mentions), present(aspect_cells, aspects))
                for bucket, mentions, aspects in zip(buckets, replies[::2], replies[1::2], strict=True)
            }

        parts = await self._from_each_shard(read)
        return {
            moment: counts
            for moment in sorted({moment for part in parts for moment in part})
            for counts in tabulate(part[moment] for part in parts if moment in part)
        }

    async def _from_each_shard(self, read: Callable[[Shard], Awaitable[Part]]) -> list[Part]:
        parts = []
        for number in range(self._store.settings.shards):
            while shard := await self._store.find(number):
                part = await read(shard)
                # A rebuild may have swapped meanwhile, and deleted the keys under our hands.
                if (live := await self._store.find(number)) and live.keys == shard.keys:
                    parts.append(part)
                    break
        return parts

    async def _scan(self, key: str) -> Cells:
        """A piece at a time, so that a large hash holds no writer up."""
        cells: Cells = {}
        cursor = None
        async with self._store.redis.client() as client:
            while cursor != 0:
                cursor, piece = await client.hscan(key, cursor or 0, count=FIELDS_A_SCAN)
                cells |= piece
        return cells


def backlog(state: dict[str, str]) -> int:
    def left(partition: int) -> int:
        place = state["topic_id"], partition
        return int(state.get(goal_field(*place), 0)) - int(state.get(offset_field(*place), 0))

    return sum(max(left(partition), 0) for partition in range(int(state.get("partitions", 0))))


def present(cells: list[str], counts: list[str | None]) -> Cells:
    return {cell: count for cell, count in zip(cells, counts, strict=False) if count}


def tabulate(parts: Iterable[tuple[Cells, Cells]]) -> list[EntityCounts]:
    def zeros() -> Counts:
        return {"positive": 0, "neutral": 0, "negative": 0}

    mentions: defaultdict[str, Counts] = defaultdict(zeros)
    aspects: defaultdict[str, defaultdict[str, Counts]] = defaultdict(lambda: defaultdict(zeros))
    for mention_cells, aspect_cells in parts:
        for cell, count in mention_cells.items():
            entity, polarity = parse_mention_cell(cell)
            mentions[entity][polarity] += int(count)
        for cell, count in aspect_cells.items():
            entity, aspect, polarity = parse_aspect_cell(cell)
            aspects[entity][aspect][polarity] += int(count)
    entities = sorted(mentions.keys() | aspects.keys(), key=lambda e: (-sum(mentions[e].values()), e))
    return [
        {"entity": entity, "mentions": mentions[entity], "aspects": dict(sorted(aspects[entity].items()))}
        for entity in entities
    ]
