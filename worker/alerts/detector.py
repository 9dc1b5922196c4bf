"""Finds jumps in the minute buckets. They go by a post's own date, so a backlog of old posts makes none."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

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
from worker.store.buckets import Buckets
from worker.store.cache import BucketCache
from worker.store.generations import Store
from worker.store.layout import (
    DAY_S,
    SIGNS,
    WIDTHS_S,
    Bucket,
    Kind,
    Resolution,
    mention_cells,
    parse_aspect_cell,
)

REMEMBERED_DAYS = 35  # an entity that was silent for longer is new again
CACHE_BYTES = 64 * 2**20
KINDS: tuple[Kind, ...] = ("mentions", "aspects")
NEGATIVE = list(SIGNS).index("negative")


class Cell(NamedTuple):
    """A count of negative mentions of an entity, or of negative opinions on one of its aspects."""

    kind: Kind
    field: str

    @property
    def entity(self) -> str:
        return parse_aspect_cell(self.field)[0] if self.kind == "aspects" else self.field[:-1]

    @property
    def aspect(self) -> str | None:
        return parse_aspect_cell(self.field)[1] if self.kind == "aspects" else None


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
        self._store, self._rule = store, rule
        copies = (rule.window_minutes + 1) * store.settings.shards  # the window alone
        self._caches = {kind: BucketCache(kind, CACHE_BYTES, copies, only="negative") for kind in KINDS}
        self._buckets: Buckets | None = None
        self._start = 0
        self._floors: dict[Cell, float] = {}  # each baseline is at least this, while the window starts there

    async def find(self, now: float, ignored: Collection[str] = ()) -> list[Jump]:
        """Cheap reads come first: each can only raise a baseline, and so rules most cells out."""
        buckets, rule, start = await Buckets.live(self._store), self._rule, window_start(now, self._rule)
        if buckets != self._buckets or start != self._start:
            self._buckets, self._start, self._floors = buckets, start, {}
        length = (now - start) / 60
        # The window before its baseline: amid a catch-up, the baseline is then at least as complete.
        window = buckets_before(int(now) + 60, "minute", rule.window_minutes + 1)
        negatives = await self._negatives(buckets, window)

        def jumping(cells: Sequence[Cell], usual: Baseline) -> list[Cell]:
            self._floors.update(zip(cells, usual.rate.tolist(), strict=True))
            jumped = is_jump(np.array([negatives[cell] for cell in cells]), length, usual, rule)
            return [cells[row] for row in np.flatnonzero(jumped).tolist()]

        cells = list(negatives)
        floors = np.array([self._floors.get(cell, 0) for cell in cells])
        cells = [cell for cell in jumping(cells, Baseline(floors, np.ones(1))) if cell.entity not in ignored]
        if not cells:
            return []
        past = [Bucket("hour", int(now - back * DAY_S) // 3600 * 3600) for back in range(1, PAST_DAYS + 1)]
        hours = await buckets.existing(past)  # a day before the first post is no evidence of calm
        cells = jumping(cells, daily_baseline(await by_bucket(buckets, cells, hours)))

        minutes = buckets_before(start, "minute", BASELINE_WINDOWS * rule.window_minutes)
        recent = await by_bucket(buckets, cells, minutes)
        same_hours = await by_bucket(buckets, cells, hours)
        rows = {cell: row for row, cell in enumerate(cells)}
        cells = jumping(cells, full_baseline(recent, same_hours))

        jumps = []
        for cell, known in zip(cells, await minutes_known(buckets, cells, minutes), strict=True):
            if known < WARM_UP_WINDOWS * rule.window_minutes:
                self._floors[cell] = negatives[cell]  # so that it is left alone for the rest of the minute
                continue
            row = slice(rows[cell], rows[cell] + 1)
            if jumping([cell], full_baseline(recent[row, -known:], same_hours[row])):
                jumps.append(Jump(cell.entity, cell.aspect, negatives[cell], self._floors[cell] * length))
        # A rebuild may have deleted the baseline meanwhile.
        return jumps if await Buckets.live(self._store) == buckets else []

    async def _negatives(self, buckets: Buckets, window: Sequence[Bucket]) -> dict[Cell, int]:
        """The cells that reach `min_negative`. Only buckets that have changed are read again."""
        found = {}
        for kind, cache in self._caches.items():
            index, counts = await cache.sum(buckets, [window])
            negative = counts[0, :, NEGATIVE]
            for row in np.flatnonzero(negative >= self._rule.min_negative).tolist():
                found[Cell(kind, index.names[row] + SIGNS["negative"])] = int(negative[row])
        return found


async def by_bucket(buckets: Buckets, cells: Sequence[Cell], steps: Sequence[Bucket]) -> Numbers:
    """(cell, step)"""
    table, ranges = np.zeros((len(cells), len(steps))), [[step] for step in steps]
    for kind in KINDS:
        rows = [row for row, cell in enumerate(cells) if cell.kind == kind]
        table[rows] = (await buckets.sum(kind, [cells[row].field for row in rows], ranges)).T
    return table


async def minutes_known(buckets: Buckets, cells: Sequence[Cell], minutes: list[Bucket]) -> list[int]:
    """For how many of these minutes each cell's entity had been mentioned before."""
    first = minutes[0].start
    earlier = buckets_before(first, "day", REMEMBERED_DAYS) + buckets_before(first, "hour", 24)
    ranges, entities = [earlier, *([minute] for minute in minutes)], list({cell.entity for cell in cells})
    counts = await buckets.sum("mentions", mention_cells(entities), ranges)
    mentioned = counts.reshape(len(ranges), len(entities), len(SIGNS)).any(axis=2)  # (range, entity)
    known = dict(zip(entities, np.logical_or.accumulate(mentioned)[1:].sum(axis=0).tolist(), strict=True))
    return [known[cell.entity] for cell in cells]
