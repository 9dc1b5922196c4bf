"""Packed copies of the buckets of mentions, which read far faster than their hashes.

apply.lua deletes a bucket's snapshot as it changes the bucket, so one that exists is exact. Any may be
missing. This is a stored format: see worker/store/README.md.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from worker.store.connection import Connection
from worker.store.hashes import Hashes, parse_counts
from worker.store.layout import Keys
from worker.store.names import digest_of
from worker.store.state import PACKED

FORMAT = "1"
QUIET_S = 300  # a bucket that late posts keep changing is not read again and again
CELLS_A_WRITE, BUCKETS_A_WRITE, BUCKETS_A_READ = 500_000, 500, 32

# Until the window is packed, a worker of 0.2.0 may change a bucket and leave its snapshot.
WRITE = """
local snapshots, buckets, state = unpack(KEYS)
local format, layout, digest, new_digest, cells = unpack(ARGV, 1, 5)
if redis.call("HGET", state, "window") ~= layout then return 0 end
redis.call("HSETNX", snapshots, "format", format)
local held = redis.call("HMGET", snapshots, "format", "digest")
if held[1] ~= format or (held[2] or "") ~= digest then return 0 end
if new_digest ~= digest then redis.call("HSET", snapshots, "digest", new_digest, "cells", cells) end
for i = 6, #ARGV, 3 do
    local name, changed_at, packed = unpack(ARGV, i, i + 2)
    if redis.call("HGET", buckets, name) == changed_at then redis.call("HSET", snapshots, name, packed) end
end
return 1
"""

Integers = NDArray[np.integer[Any]]


class Snapshot(NamedTuple):
    places: Integers  # in the list of cells
    counts: Integers

    def encode(self) -> bytes:
        widths = [np.min_scalar_type(each.max(initial=0)).itemsize for each in self]
        arrays = (each.astype(f"<u{width}").tobytes() for each, width in zip(self, widths, strict=True))
        return b"".join([bytes(widths), *arrays])

    @classmethod
    def decode(cls, packed: bytes) -> Self:
        size = (len(packed) - 2) // (packed[0] + packed[1])
        places = np.frombuffer(packed, f"<u{packed[0]}", size, 2)
        return cls(places, np.frombuffer(packed, f"<u{packed[1]}", size, 2 + places.nbytes))


class Found(NamedTuple):
    digest: str  # of the list of cells
    cells: list[str] | None  # None if the caller has that list
    snapshots: dict[str, Snapshot]


class Snapshots:
    """Of one generation of one shard."""

    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._keys = redis, keys

    async def read(self, buckets: Sequence[str], digest: str | None) -> Found:
        """Those that there are. `digest` is of the list of cells that the caller has."""
        held, cells, packed = await self._fetch(buckets, with_cells=digest is None)
        if digest not in (None, held):
            return await self.read(buckets, None)
        found = {name: Snapshot.decode(each) for name, each in zip(buckets, packed, strict=False) if each}
        return Found(held, msgspec.json.decode(cells or b"[]") if digest is None else None, found)

    async def take(self, quiet_s: float = QUIET_S) -> None:
        """Of each bucket that has none, and has not changed for so long. Callers need not take turns."""
        keys, hashes, latest = self._keys, Hashes(self._redis), (time.time() - quiet_s) * 1e6
        # The times are read before the counts. If a write comes between, the script leaves that bucket out.
        changed_at = await self._redis.call("HGETALL", keys.buckets)
        lacking = changed_at.keys() - set(await self._redis.call("HKEYS", keys.snapshots))
        wanted = {keys.hash("mentions", name): name for name in lacking if int(changed_at[name]) <= latest}
        if not wanted:
            return
        digest, cells, _ = await self.read([], None)
        if not await self._write(digest, None, {}, {}):  # before any work that Redis would refuse
            return
        places = defaultdict(None, {cell: place for place, cell in enumerate(cells or ())})
        places.default_factory = places.__len__
        groups, taken, size = await hashes.in_groups(list(wanted), BUCKETS_A_WRITE), {}, 0
        for group in groups:
            for key, counts in zip(group, await hashes.read(group), strict=True):
                own = np.fromiter(map(places.__getitem__, counts), np.int64, len(counts))
                taken[wanted[key]] = Snapshot(own, parse_counts(counts)).encode()
                size += len(counts)
            if size >= CELLS_A_WRITE or len(taken) >= BUCKETS_A_WRITE or group is groups[-1]:
                listed = msgspec.json.encode(list(places))
                if not await self._write(digest, listed, taken, changed_at):
                    return
                digest, taken, size = digest_of(listed), {}, 0

    async def _fetch(self, buckets: Sequence[str], with_cells: bool) -> tuple[str, bytes | None, list[bytes]]:
        fields = ["format", "digest", *buckets, *["cells"] * with_cells]
        async with self._redis.client() as client:
            held, digest, *packed = await client.execute_command(
                "HMGET", self._keys.snapshots, *fields, NEVER_DECODE=True
            )
        if held != FORMAT.encode():
            return "", None, []
        return (digest or b"").decode(), packed.pop() if with_cells else None, packed

    async def _write(
        self, digest: str, cells: bytes | None, taken: Mapping[str, bytes], times: Mapping[str, str]
    ) -> bool:
        """False if another has added to the list of cells, or the generation takes no snapshots."""
        keys, new_digest = self._keys, digest_of(cells) or digest
        items: list[Any] = [each for name in taken for each in (name, times[name], taken[name])]
        start = FORMAT, PACKED, digest, new_digest, cells if cells and new_digest != digest else b""
        return bool(await self._redis.run(WRITE, [keys.snapshots, keys.buckets, keys.state], *start, *items))
