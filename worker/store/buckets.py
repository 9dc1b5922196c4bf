"""Reading buckets and adding them up over ranges and shards. Every query and alert goes through here.

No read scans the keyspace: each shard lists its buckets, with the time that each last changed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from worker.store.connection import KEYS_A_CALL
from worker.store.generations import Store
from worker.store.hashes import Hashes
from worker.store.layout import LIFETIME, Bucket, Keys, Kind, aspect_cell
from worker.store.state import version_of

Table = NDArray[np.int64]
BucketRange = Sequence[Bucket | str]  # the buckets to add together, or LIFETIME

CELLS_A_CALL = 1000  # unpack() fails short of 8,000 values
LOOKUPS_A_CALL = 20_000  # a script holds the writers up while it runs

# Adds each key's counts to the row that is given for it. Rows count from 0, and the last is the highest.
SUM = """
local cells, rows, sums = cjson.decode(ARGV[1]), cjson.decode(ARGV[2]), {}
for i = 1, (rows[#rows] + 1) * #cells do sums[i] = 0 end
for k, key in ipairs(KEYS) do
    local counts, base = redis.call("HMGET", key, unpack(cells)), rows[k] * #cells
    for i = 1, #counts do
        if counts[i] then sums[base + i] = sums[base + i] + counts[i] end
    end
end
return sums
"""


class StoredHash(NamedTuple):
    row: int  # the index of the range that it is part of
    period: str
    key: str
    version: str  # differs once any of its counts does


@dataclass(frozen=True)
class Buckets(Hashes):
    """The buckets of one generation of each shard. Equal to another unless a rebuild came between."""

    shards: list[Keys]

    @classmethod
    async def live(cls, store: Store) -> Self:
        return cls(store.redis, await store.live_keys())

    async def sum(self, kind: Kind, cells: Sequence[str], ranges: Sequence[BucketRange]) -> Table:
        """(range, cell). Redis adds them up, so that little crosses the network."""
        sums = np.zeros((len(ranges), len(cells)), np.int64)
        for shard in self.shards if cells else ():
            hashes = await self.hashes(shard, kind, ranges)
            for left in range(0, len(cells), CELLS_A_CALL):
                some = cells[left : left + CELLS_A_CALL]
                step = min(LOOKUPS_A_CALL // len(some), KEYS_A_CALL)
                for first in range(0, len(hashes), step):
                    owners, _, keys, _ = zip(*hashes[first : first + step], strict=True)
                    rows, indexes = np.unique(owners, return_inverse=True)
                    reply = await self.redis.run(SUM, keys, *map(orjson.dumps, (some, indexes.tolist())))
                    sums[rows, left : left + len(some)] += np.reshape(reply, (len(rows), len(some)))
        return sums

    async def hashes(self, shard: Keys, kind: Kind, ranges: Sequence[BucketRange]) -> list[StoredHash]:
        """The hashes that make up the ranges, less those of buckets that nothing was written to."""
        rows = [row for row, buckets in enumerate(ranges) for _ in buckets]
        periods = [str(bucket) for buckets in ranges for bucket in buckets]
        versions = []
        for first in range(0, len(periods), KEYS_A_CALL):
            versions += await self.redis.call("HMGET", shard.buckets, *periods[first : first + KEYS_A_CALL])
        if LIFETIME in periods:
            latest = version_of(await self.redis.call("HGETALL", shard.state))
            versions = [latest if each == LIFETIME else v for each, v in zip(periods, versions, strict=True)]
        return [
            StoredHash(row, period, shard.hash(kind, period), version)
            for row, period, version in zip(rows, periods, versions, strict=True)
            if version
        ]

    async def existing(self, candidates: Sequence[Bucket] | None = None) -> list[Bucket]:
        """Those that were written to, in order. With no candidates: all."""
        found: set[Bucket] = set()
        for shard in self.shards:
            if candidates is None:
                found.update(map(Bucket.parse, await self.redis.call("HKEYS", shard.buckets)))
            else:
                hashes = await self.hashes(shard, "mentions", [[bucket] for bucket in candidates])
                found.update(candidates[each.row] for each in hashes)
        return sorted(found)

    async def aspect_cells(self, entities: Iterable[str]) -> list[str]:
        """Every cell of these entities' aspects that counts something."""
        stems = [aspect_cell(entity, "", "").encode() for entity in entities]
        async with self.redis.client() as client:
            pipeline = client.pipeline(transaction=False)
            for shard in self.shards:
                for stem in stems:
                    # No UTF-8 holds the byte FF, so this is every cell that starts with the stem.
                    pipeline.zrangebylex(shard.cells, b"[" + stem, b"(" + stem + b"\xff")
            return list(dict.fromkeys(cell for cells in await pipeline.execute() for cell in cells))
