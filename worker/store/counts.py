"""One interface for counts over time, with Redis and the archive behind it."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from worker.store.buckets import BucketRange, Buckets, Table
from worker.store.cache import BucketCache, Totals
from worker.store.reader import Reader

Interval = tuple[int, int]  # [start, end) in epoch seconds
Aspects = dict[str, dict[str, Table]]  # by entity and label: (range, polarity)


class Parts(NamedTuple):
    """A range of time, as what Redis counts of it and what the archive does."""

    buckets: BucketRange = ()
    intervals: Sequence[Interval] = ()


class Counts(Protocol):
    """A table's polarities are in the order of SIGNS."""

    async def totals(self, ranges: Sequence[Parts]) -> Totals:
        """The mentions of every entity."""

    async def mentions(self, entities: Sequence[str], ranges: Sequence[Parts]) -> Table:
        """(range, entity, polarity)"""

    async def aspects(self, entities: Sequence[str], ranges: Sequence[Parts], under: str | None) -> Aspects:
        """The opinions on each label, or on those that fall under one aspect."""


class RedisCounts:
    def __init__(self, reader: Reader, cache_bytes: int) -> None:
        self._reader, self._cache = reader, BucketCache("mentions", cache_bytes)

    async def totals(self, ranges: Sequence[Parts]) -> Totals:
        return await self._reader.read(lambda live: self._cache.sum(live, [each.buckets for each in ranges]))

    async def mentions(self, entities: Sequence[str], ranges: Sequence[Parts]) -> Table:
        return await self._reader.sum_mentions(entities, [each.buckets for each in ranges])

    async def aspects(self, entities: Sequence[str], ranges: Sequence[Parts], under: str | None) -> Aspects:
        buckets = [each.buckets for each in ranges]
        return await self._reader.sum_aspects(entities, buckets, lambda label: falls_under(under, label))

    async def days(self, entities: Sequence[str]) -> list[int]:
        """The start of each UTC day on which one of them was mentioned."""
        days = [each for each in await self._reader.read(Buckets.existing) if each.resolution == "day"]
        counts = await self._reader.sum_mentions(entities, [[day] for day in days])
        return [day.start for day, some in zip(days, counts, strict=True) if some.any()]


class Sum:
    """Each of the two counts its own part of every range."""

    def __init__(self, first: Counts, second: Counts) -> None:
        self._both = first, second

    async def totals(self, ranges: Sequence[Parts]) -> Totals:
        (cells, counts), more = await asyncio.gather(*(each.totals(ranges) for each in self._both))
        rows = cells.rows(more.cells.names)
        counts = np.pad(counts, ((0, 0), (0, len(cells.names) - counts.shape[1]), (0, 0)))
        counts[:, rows] += more.counts
        return Totals(cells, counts)

    async def mentions(self, entities: Sequence[str], ranges: Sequence[Parts]) -> Table:
        first, second = await asyncio.gather(*(each.mentions(entities, ranges) for each in self._both))
        return first + second

    async def aspects(self, entities: Sequence[str], ranges: Sequence[Parts], under: str | None) -> Aspects:
        first, second = await asyncio.gather(*(each.aspects(entities, ranges, under) for each in self._both))
        for entity, labels in second.items():
            for label, counts in labels.items():
                first[entity][label] = first[entity].get(label, 0) + counts
        return first


def group_of(label: str) -> str:
    return label.partition("#")[0] or label


def falls_under(aspect: str | None, label: str) -> bool:
    return aspect in (None, label, group_of(label))
