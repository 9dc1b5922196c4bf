"""Reads the buckets for alerts. They go by a post's own date, and an entity is all its spellings.

Shapes: S series, W windows, B buckets.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from worker.alerts.rule import PAST_HOURS, History, Numbers, Window, past_minutes
from worker.sections import AlertSettings
from worker.store.buckets import Buckets
from worker.store.cache import BucketCache
from worker.store.generations import Store
from worker.store.layout import (
    LIFETIME,
    SIGNS,
    Bucket,
    Kind,
    aspect_cell,
    mention_cells,
    parse_aspect_cell,
)
from worker.store.spellings import name_key

CACHE_BYTES = 64 * 2**20
CACHED_BUCKETS = 48 + 61  # those of the windows
KINDS: tuple[Kind, ...] = ("mentions", "aspects")
NEGATIVE = list(SIGNS).index("negative")


class Tally(NamedTuple):
    aspects: list[str | None]  # (S) None for the entity's mentions, which come first
    counts: Numbers  # (S, W)


def buckets_back(now: float, width: int, first: int, last: int = 0) -> list[Bucket]:
    """The latest first."""
    backs = range(max(last, 0), first + 1)
    return [Bucket("minute" if width == 60 else "hour", (int(now) // width - back) * width) for back in backs]


class NegativeCounts:
    """Entities go by their `name_key`."""

    def __init__(self, store: Store, rule: AlertSettings) -> None:
        self._store, self._rule = store, rule
        copies = CACHED_BUCKETS * store.settings.shards
        self._caches = {kind: BucketCache(kind, CACHE_BYTES, copies, only="negative") for kind in KINDS}
        self._digests: list[str | None] = []
        self._keys: dict[str, str] = {}  # by spelling
        self.spellings: dict[str, list[str]] = {}  # of each entity that has buckets
        self.volumes: dict[str, int] = {}  # its complaints of today and yesterday, at the last tally

    async def learn_spellings(self, buckets: Buckets) -> None:
        digests = [await buckets.redis.call("HGET", shard.window, "digest") for shard in buckets.shards]
        if digests != self._digests:
            tables = [(await shard.names()).table.entities for shard in await self._store.live_shards()]
            self._keys = {name: self._keys.get(name) or name_key(name) for name in chain(*tables)}
            self._digests, self.spellings = digests, {}
            for name, key in self._keys.items():
                self.spellings.setdefault(key, []).append(name)

    async def name(self, buckets: Buckets, entity: str) -> str:
        """Its commonest spelling, as the dashboard shows it."""
        names = sorted(self.spellings[entity])
        counts = await buckets.sum("mentions", mention_cells(names), [[LIFETIME]])
        return names[int(counts.reshape(len(names), -1).sum(1).argmax())]

    async def tallies(self, buckets: Buckets, now: float, windows: Sequence[Window]) -> dict[str, Tally]:
        """The series that reach `min_negative` in some window. Only buckets that changed are read again."""
        ranges = [buckets_back(now, *window[:3]) for window in windows]
        found: defaultdict[str, dict[str | None, Numbers]] = defaultdict(dict)
        for kind, cache in self._caches.items():
            index, counts = await cache.sum(buckets, ranges)
            negative = counts[:, :, NEGATIVE].T
            for row in np.flatnonzero(negative.any(1)).tolist():
                cell = index.names[row]
                name, aspect = (cell, None) if kind == "mentions" else parse_aspect_cell(cell + "-")[:2]
                if entity := self._keys.get(name):
                    found[entity][aspect] = found[entity].get(aspect, 0) + negative[row]
        tallies, self.volumes = {}, {}
        for entity, series in found.items():
            self.volumes[entity] = int(sum(series.values())[-2:].sum())  # type: ignore[index]
            if high := [a for a, counts in series.items() if max(counts.tolist()) >= self._rule.min_negative]:
                aspects = [None, *sorted(filter(None, high))]
                nothing = np.zeros(len(windows), np.int64)
                tallies[entity] = Tally(aspects, np.array([series.get(each, nothing) for each in aspects]))
        return tallies

    async def histories(
        self, buckets: Buckets, now: float, wanted: Mapping[str, Sequence[str | None]]
    ) -> dict[str, History]:
        """Of these entities, with these series."""
        minutes = buckets_back(now, 60, past_minutes(self._rule) - 1)
        hours = buckets_back(now, 3600, PAST_HOURS - 1)
        steps = [[bucket] for bucket in (*minutes, *hours)]
        names = [name for entity in wanted for name in self.spellings[entity]]
        cells = [
            aspect_cell(name, aspect, SIGNS["negative"])
            for entity, aspects in wanted.items()
            for name in self.spellings[entity]
            for aspect in filter(None, aspects)
        ]
        mentions = iter((await buckets.sum("mentions", mention_cells(names), steps)).T)
        opinions = iter((await buckets.sum("aspects", cells, steps)).T)
        found = {}
        for entity, aspects in wanted.items():
            heard, counts = np.zeros(len(steps)), np.zeros((len(aspects), len(steps)))  # (B), (S, B)
            for _ in self.spellings[entity]:
                by_sign = [next(mentions) for _ in SIGNS]
                heard += sum(by_sign)
                counts += [by_sign[NEGATIVE], *(next(opinions) for _ in aspects[1:])]
            by_minute, by_hour = np.split(heard, [len(minutes)])
            since = minutes[np.flatnonzero(by_minute).max(initial=0)].start
            if by_hour.sum() > by_minute.sum():  # it was heard of before these minutes
                since = min(minutes[-1].start, hours[np.flatnonzero(by_hour).max()].start + 3600)
            rest, cut = heard - counts[:1], len(minutes)  # (1, B)
            others = History(now, since, rest[:, :cut], rest[:, cut:])
            found[entity] = History(now, since, counts[:, :cut], counts[:, cut:], others)
        return found
