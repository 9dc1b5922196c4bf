"""Reading the counts, summed over the shards."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from hashlib import blake2b
from typing import TypedDict, TypeVar

from absa_nn.results import Polarity
from worker.settings import Settings
from worker.store.generations import Store
from worker.store.layout import (
    LIFETIME,
    SIGNS,
    Bucket,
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

FIELDS_AT_ONCE, FIELDS_A_SCAN = 50_000, 5000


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


@dataclass(frozen=True)
class Health:
    problems: list[str]
    behind: int
    unreadable: int
    updated: int | None  # when a batch was last counted, in epoch seconds
    version: str  # differs once any count does


def read_report(settings: Settings) -> Report:
    """For a caller with no event loop."""

    async def read() -> Report:
        async with aclosing(Reader(settings)) as reader:
            return await reader.report()

    return asyncio.run(read())


class Reader:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings)
        self.redis = self.store.redis

    async def aclose(self) -> None:
        await self.store.aclose()

    async def report(self) -> Report:
        async def read(shard: Shard) -> tuple[tuple[Cells, Cells], dict[str, str]]:
            mentions, aspects = shard.keys.counts(LIFETIME)
            return (await self.scan(mentions), await self.scan(aspects)), await shard.state()

        parts = await self.from_each_shard(read)
        health = assess([state for _, state in parts])
        entities = tabulate(cells for cells, _ in parts)
        return Report(entities, health.problems, health.behind, health.unreadable)

    async def health(self) -> Health:
        return assess(await self.from_each_shard(Shard.state))

    async def aspect_cells(self, shard: Shard, entities: Iterable[str]) -> list[str]:
        """Every cell of these entities' aspects that counts something."""
        async with self.redis.client() as client:
            pipeline = client.pipeline(transaction=False)
            for entity in entities:
                stem = aspect_cell(entity, "", "").encode()
                # No UTF-8 holds the byte FF, so this is every cell that starts with the stem.
                pipeline.zrangebylex(shard.keys.cells, b"[" + stem, b"(" + stem + b"\xff")
            return [cell for cells in await pipeline.execute() for cell in cells]

    async def lifetime(self, entities: Sequence[str]) -> list[EntityCounts]:
        """The report's items for these entities alone."""

        async def read(shard: Shard) -> tuple[Cells, Cells]:
            mention_cells, aspect_cells = cells_of(entities), await self.aspect_cells(shard, entities)
            mentions, aspects = shard.keys.counts(LIFETIME)
            return (
                present(mention_cells, await self.redis.call("HMGET", mentions, *mention_cells or [""])),
                present(aspect_cells, await self.redis.call("HMGET", aspects, *aspect_cells or [""])),
            )

        return tabulate(await self.from_each_shard(read))

    async def series(
        self, entity: str, resolution: Resolution, start: float, end: float
    ) -> dict[int, EntityCounts]:
        """The entity's buckets that begin in [start, end) and count something, by their start, in order."""
        start = max(start, oldest_starts(self.store.settings, time.time())[resolution])
        mention_cells = cells_of([entity])

        async def read(shard: Shard) -> dict[int, tuple[Cells, Cells]]:
            aspect_cells = await self.aspect_cells(shard, [entity])
            async with self.redis.client() as client:
                known = map(Bucket.parse, await client.hkeys(shard.keys.buckets))
                buckets = [b for b in known if b.resolution == resolution and start <= b.start < end]
                pipeline = client.pipeline(transaction=False)
                for bucket in buckets:
                    mentions, aspects = shard.keys.counts(str(bucket))
                    pipeline.hmget(mentions, mention_cells).hmget(aspects, aspect_cells or [""])
                replies = await pipeline.execute()
            return {
                bucket.start: (present(mention_cells, mentions), present(aspect_cells, aspects))
                for bucket, mentions, aspects in zip(buckets, replies[::2], replies[1::2], strict=True)
            }

        parts = await self.from_each_shard(read)
        return {
            moment: counts
            for moment in sorted({moment for part in parts for moment in part})
            for counts in tabulate(part[moment] for part in parts if moment in part)
        }

    async def from_each_shard(self, read: Callable[[Shard], Awaitable[Part]]) -> list[Part]:
        parts = []
        for number in range(self.store.settings.shards):
            while shard := await self.store.find(number):
                part = await read(shard)
                # A rebuild may have swapped meanwhile, and deleted the keys under our hands.
                if (live := await self.store.find(number)) and live.keys == shard.keys:
                    parts.append(part)
                    break
        return parts

    async def scan(self, key: str) -> Cells:
        """A large hash a piece at a time, so that it holds no writer up. That costs Redis twice as much."""
        cells: Cells = {}
        cursor = None
        async with self.redis.client() as client:
            if await client.hlen(key) <= FIELDS_AT_ONCE:
                cells, cursor = await client.hgetall(key), 0
            while cursor != 0:
                cursor, piece = await client.hscan(key, cursor or 0, count=FIELDS_A_SCAN)
                cells |= piece
        return cells


def cells_of(entities: Iterable[str]) -> list[str]:
    """The cells of mentions: three an entity, in the order of SIGNS."""
    return [mention_cell(entity, sign) for entity in entities for sign in SIGNS.values()]


def assess(states: list[dict[str, str]]) -> Health:
    return Health(
        problems=list(dict.fromkeys(text for state in states for text in problems(state).values())),
        behind=sum(map(backlog, states)),
        unreadable=sum(int(state.get("unreadable", 0)) for state in states),
        updated=max((int(state["updated"]) for state in states if "updated" in state), default=None),
        version="-".join(map(version_of, states)),
    )


def version_of(state: dict[str, str]) -> str:
    """The state holds the offsets, and no count changes without them."""
    return blake2b(repr(sorted(state.items())).encode(), digest_size=8).hexdigest()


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
