"""Finds jumps in the minute buckets. They go by a post's own date, so a backlog of old posts makes none."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from worker.alerts.counts import MENTIONS, Cell, Counts
from worker.alerts.rule import (
    BASELINE_WINDOWS,
    PAST_DAYS,
    WARM_UP_WINDOWS,
    Baseline,
    Numbers,
    daily_baseline,
    full_baseline,
    is_jump,
)
from worker.sections import AlertSettings
from worker.store.generations import Store
from worker.store.layout import DAY_S, SIGNS, WIDTHS_S, Bucket, Resolution, mention_cell

REMEMBERED_DAYS = 35  # an entity that was silent for longer is new again


class Jump(NamedTuple):
    entity: str
    aspect: str | None  # None for the entity's mentions
    negative: int
    expected: float


def window_start(now: float, rule: AlertSettings) -> int:
    """The window is the minute under way, and `window_minutes` whole ones before it."""
    return (int(now) // 60 - rule.window_minutes) * 60


def buckets_before(moment: int, resolution: Resolution, count: int) -> list[Bucket]:
    """The last whole ones, oldest first."""
    width = WIDTHS_S[resolution]
    return [Bucket(resolution, (moment // width - back) * width) for back in range(count, 0, -1)]


class Detector:
    def __init__(self, store: Store, rule: AlertSettings) -> None:
        self._counts = Counts(store)
        self._rule = rule
        self._start = 0
        self._floors: dict[Cell, float] = {}  # each baseline is at least this, while the window starts there

    async def find(self, now: float, ignored: Collection[str] = ()) -> list[Jump]:
        """Cheap reads come first: each can only raise a baseline, and so rules most cells out."""
        counts, rule, start = self._counts, self._rule, window_start(now, self._rule)
        if await counts.refresh() or start != self._start:
            self._start, self._floors = start, {}
        length = (now - start) / 60
        # The window before its baseline: amid a catch-up, the baseline is then at least as complete.
        window = buckets_before(int(now) + 60, "minute", rule.window_minutes + 1)
        negatives = await counts.negatives(window, rule.min_negative)

        def sift(cells: Sequence[Cell], usual: Baseline) -> list[Cell]:
            self._floors.update(zip(cells, usual.rate.tolist(), strict=True))
            jumped = is_jump(np.array([negatives[cell] for cell in cells]), length, usual, rule)
            return [cells[row] for row in np.flatnonzero(jumped).tolist()]

        cells = list(negatives)
        floors = np.array([self._floors.get(cell, 0) for cell in cells])
        cells = [cell for cell in sift(cells, Baseline(floors, np.ones(1))) if cell.entity not in ignored]
        if not cells:
            return []
        past = [Bucket("hour", int(now - back * DAY_S) // 3600 * 3600) for back in range(1, PAST_DAYS + 1)]
        hours = await counts.existing(past)  # a day before the first post is no evidence of calm
        cells = sift(cells, daily_baseline(await counts.table(cells, hours)))

        minutes = buckets_before(start, "minute", BASELINE_WINDOWS * rule.window_minutes)
        recent, same_hours = await counts.table(cells, minutes), await counts.table(cells, hours)
        rows = {cell: row for row, cell in enumerate(cells)}
        cells = sift(cells, full_baseline(recent, same_hours))

        jumps = []
        for cell, known in zip(cells, await self._minutes_known(cells, minutes), strict=True):
            if known < WARM_UP_WINDOWS * rule.window_minutes:
                self._floors[cell] = negatives[cell]  # so that it is left alone for the rest of the minute
                continue
            row = slice(rows[cell], rows[cell] + 1)
            if sift([cell], full_baseline(recent[row, -known:], same_hours[row])):
                jumps.append(Jump(cell.entity, cell.aspect, negatives[cell], self._floors[cell] * length))
        # A rebuild may have deleted the baseline under our hands.
        return [] if await counts.refresh() else jumps

    async def _minutes_known(self, cells: Sequence[Cell], minutes: list[Bucket]) -> Numbers:
        """For how many of these minutes each cell's entity had been heard of."""
        first = minutes[0].start
        earlier = buckets_before(first, "day", REMEMBERED_DAYS) + buckets_before(first, "hour", 24)
        buckets = earlier + minutes
        entities = {entity: row for row, entity in enumerate({cell.entity for cell in cells})}
        mentions = [
            Cell(MENTIONS, mention_cell(entity, sign)) for entity in entities for sign in SIGNS.values()
        ]
        heard = (
            (await self._counts.table(mentions, buckets)).reshape(-1, len(SIGNS), len(buckets)).any(axis=1)
        )
        known = np.logical_or.accumulate(heard, axis=1)[:, len(earlier) :].sum(axis=1)
        return np.array([known[entities[cell.entity]] for cell in cells])
