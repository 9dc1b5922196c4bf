"""Counts over time of the entities that Redis keeps out of its buckets."""

import asyncio
from collections.abc import Collection, Sequence

import numpy as np

from worker.store.archive.selection import join_up
from worker.store.buckets import Table
from worker.store.cache import Totals
from worker.store.counts import Aspects, Counts, Parts
from worker.store.layout import WIDTHS_S, Bucket


class Overflow:
    """For all but the `whole` entities, the archive stands in for each bucket of time."""

    def __init__(self, both: Counts, whole: Collection[str]) -> None:
        self._both, self._whole = both, whole

    async def totals(self, ranges: Sequence[Parts]) -> Totals:
        if (archived := as_archived(ranges)) == list(ranges):
            return await self._both.totals(ranges)
        (cells, counts), bucketed = await asyncio.gather(
            self._both.totals(archived), self._both.totals(ranges)
        )
        known = bucketed.cells.names[: bucketed.counts.shape[1]]
        theirs = [row for row, name in enumerate(known) if name in self._whole]
        rows = cells.rows([known[row] for row in theirs])
        counts = np.pad(counts, ((0, 0), (0, len(cells.names) - counts.shape[1]), (0, 0)))
        counts[:, rows] = bucketed.counts[:, theirs]
        return Totals(cells, counts)

    async def mentions(self, entities: Sequence[str], ranges: Sequence[Parts]) -> Table:
        counts = await self._both.mentions(entities, ranges)
        if others := [row for row, entity in enumerate(entities) if entity not in self._whole]:
            counts[:, others] = await self._both.mentions(
                [entities[row] for row in others], as_archived(ranges)
            )
        return counts

    async def aspects(self, entities: Sequence[str], ranges: Sequence[Parts], under: str | None) -> Aspects:
        found = await self._both.aspects([each for each in entities if each in self._whole], ranges, under)
        others = [entity for entity in entities if entity not in self._whole]
        return found | await self._both.aspects(others, as_archived(ranges), under)


def as_archived(ranges: Sequence[Parts]) -> list[Parts]:
    """With intervals in place of their buckets of time."""
    moved = []
    for parts in ranges:
        timed = [each for each in parts.buckets if isinstance(each, Bucket)]
        intervals = [(each.start, each.start + WIDTHS_S[each.resolution]) for each in timed]
        rest = [each for each in parts.buckets if not isinstance(each, Bucket)]
        moved.append(Parts(rest, join_up([*parts.intervals, *intervals])) if timed else parts)
    return moved
