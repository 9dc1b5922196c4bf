"""The reads of the counts that finding a jump needs. None grows with history, or scans the keyspace."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worker.alerts.rule import Numbers
from worker.store.generations import Store
from worker.store.layout import SIGNS, Bucket, Keys, parse_aspect_cell, parse_mention_cell
from worker.store.reader import FIELDS_A_SCAN

MENTIONS, ASPECTS = 0, 1  # a period's two hashes
FIELDS_A_READ = 50_000  # bounds how long the event loop is held


class Cell(NamedTuple):
    kind: int
    field: str

    @property
    def entity(self) -> str:
        return (parse_aspect_cell if self.kind == ASPECTS else parse_mention_cell)(self.field)[0]

    @property
    def aspect(self) -> str | None:
        return parse_aspect_cell(self.field)[1] if self.kind == ASPECTS else None


class Counts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._shards: list[Keys] = []
        self._scanned: dict[tuple[str, str], dict[str, int]] = {}  # by a hash and its last change

    async def refresh(self) -> bool:
        """Follow the live generations. Says whether they have changed, as in a rebuild."""
        numbers, before = range(self._store.settings.shards), self._shards
        self._shards = [shard.keys for number in numbers if (shard := await self._store.find(number))]
        return self._shards != before

    async def negatives(self, buckets: Sequence[Bucket], least: int) -> dict[Cell, int]:
        """Each negative cell that sums to that much. Only buckets that have changed are read anew."""
        scanned, sums = {}, (Counter[str](), Counter[str]())
        for keys in self._shards:
            for bucket, changed in (await self._existing(keys, buckets)).items():
                for kind, key in enumerate(keys.counts(str(bucket))):
                    known = self._scanned.get((key, changed))
                    scanned[key, changed] = await self._scan(key) if known is None else known
                    sums[kind].update(scanned[key, changed])
        self._scanned = scanned
        return {
            Cell(kind, field): count
            for kind, counts in enumerate(sums)
            for field, count in counts.items()
            if count >= least
        }

    async def existing(self, buckets: Sequence[Bucket]) -> list[Bucket]:
        return sorted({bucket for keys in self._shards for bucket in await self._existing(keys, buckets)})

    async def table(self, cells: Sequence[Cell], buckets: Sequence[Bucket]) -> Numbers:
        """A row for each cell, and a column for each bucket."""
        table = np.zeros((len(cells), len(buckets)))
        columns = {bucket: column for column, bucket in enumerate(buckets)}
        for keys in self._shards if table.size else ():
            existing = await self._existing(keys, buckets)
            for kind in (MENTIONS, ASPECTS) if existing else ():
                own = [row for row, cell in enumerate(cells) if cell.kind == kind]
                step = FIELDS_A_READ // len(existing)
                for first in range(0, len(own), step):
                    rows = own[first : first + step]
                    fields = [cells[row].field for row in rows]
                    async with self._store.redis.client() as client:
                        pipeline = client.pipeline(transaction=False)
                        for bucket in existing:
                            pipeline.hmget(keys.counts(str(bucket))[kind], fields)
                        for bucket, counts in zip(existing, await pipeline.execute(), strict=True):
                            table[rows, columns[bucket]] += [int(count or 0) for count in counts]
        return table

    async def _existing(self, keys: Keys, buckets: Sequence[Bucket]) -> dict[Bucket, str]:
        changes = await self._store.redis.call("HMGET", keys.buckets, *map(str, buckets))
        return {bucket: changed for bucket, changed in zip(buckets, changes, strict=True) if changed}

    async def _scan(self, key: str) -> dict[str, int]:
        async with self._store.redis.client() as client:
            found = client.hscan_iter(key, match="*" + SIGNS["negative"], count=FIELDS_A_SCAN)
            return {field: int(count) async for field, count in found}
