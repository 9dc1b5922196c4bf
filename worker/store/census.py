"""Every entity's mentions over stretches of time, from copies of the buckets that are kept in memory.

A late post, an edit or a deletion can change any bucket, however old. So each query asks Redis when its
buckets last changed, and reads again those whose copy is from another time. No answer is ever stale.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.store.layout import LIFETIME, SIGNS, parse_mention_cell
from worker.store.reader import Cells, Reader, cells_of, version_of
from worker.store.shard import Shard
from worker.store.sums import Stretch, Table

WIDTH = len(SIGNS)
BYTES_A_NAME = 500  # with its folded form, and its cells in the index
BYTES_A_COPY = 600  # besides its arrays
DENSE_FROM = 1 / 4  # of the cells: from there a plain array takes little more room, and adds far faster


class Names(dict[str, int]):
    """Gives each entity a row, and its cells their places. It only grows, so older copies stay right."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.folded: list[str] = []
        self._alphabetical = np.zeros(0, np.int64)

    def places(self, cells: Cells) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, cells), np.int32, len(cells))

    def __missing__(self, cell: str) -> int:
        entity, _ = parse_mention_cell(cell)
        for each in cells_of([entity]):
            self[each] = len(self)
        self.names.append(entity)
        self.folded.append(entity.casefold())
        return self[cell]

    def alphabetical(self) -> Table:
        """Each row's place in the order of the names."""
        if len(self._alphabetical) != len(self.names):
            self._alphabetical = np.argsort(sorted(range(len(self.names)), key=self.names.__getitem__))
        return self._alphabetical


class Copy(NamedTuple):
    stamp: str
    places: NDArray[np.int32] | slice
    counts: NDArray[np.signedinteger]

    @classmethod
    def of(cls, cells: Cells, stamp: str, names: Names) -> "Copy":
        places = names.places(cells)
        counts = np.fromstring(" ".join(cells.values()), np.int64, sep=" ")
        narrow = counts.astype(np.int32) if counts.max(initial=0) < 2**31 else counts
        size = WIDTH * len(names.names)
        if len(cells) < size * DENSE_FROM:
            return cls(stamp, places, narrow)
        dense = np.zeros(size, narrow.dtype)
        dense[places] = narrow
        return cls(stamp, slice(size), dense)

    @property
    def size(self) -> int:
        return BYTES_A_COPY + self.counts.nbytes + getattr(self.places, "nbytes", 0)


class Tally(NamedTuple):
    names: list[str]
    folded: list[str]  # for search
    alphabetical: Table
    mentions: Table  # (stretch, entity, polarity)


class Copies:
    """The copies that were used last, up to a size."""

    def __init__(self, reader: Reader, max_bytes: int) -> None:
        self.names = Names()
        self._reader, self._max_bytes = reader, max_bytes
        self._held: OrderedDict[str, Copy] = OrderedDict()
        self._bytes = 0
        self._reading = asyncio.Lock()

    async def get(self, key: str, stamp: str) -> Copy:
        """The stamp is read before the hash. If a write comes between, the next query reads it again."""
        if copy := self._find(key, stamp):
            return copy
        async with self._reading:  # viewers of one range wait for one read
            if copy := self._find(key, stamp):
                return copy
            copy = Copy.of(await self._reader.scan(key), stamp, self.names)
            if outdated := self._held.pop(key, None):
                self._bytes -= outdated.size
            self._held[key] = copy
            self._bytes += copy.size
            while self._bytes > self._max_bytes:
                self._bytes -= self._held.popitem(last=False)[1].size
            return copy

    def _find(self, key: str, stamp: str) -> Copy | None:
        if (copy := self._held.get(key)) and copy.stamp == stamp:
            self._held.move_to_end(key)
            return copy
        return None


class Census:
    def __init__(self, reader: Reader, max_bytes: int) -> None:
        self._reader, self._max_bytes = reader, max_bytes
        self._copies = Copies(reader, max_bytes)

    async def tally(self, stretches: Sequence[Stretch]) -> Tally:
        if len(self._copies.names.names) * BYTES_A_NAME > self._max_bytes:
            self._copies = Copies(self._reader, self._max_bytes)  # or names out of use would pile up
        copies, rows = self._copies, len(stretches)

        async def read(shard: Shard) -> Table:
            periods = [(row, str(bucket)) for row, stretch in enumerate(stretches) for bucket in stretch]
            wanted = [period for _, period in periods]
            stamps = await self._reader.redis.call("HMGET", shard.keys.buckets, *wanted) if wanted else []
            if LIFETIME in wanted:
                version = version_of(await shard.state())
                stamps = [version if each == LIFETIME else s for each, s in zip(wanted, stamps, strict=True)]
            sums = np.zeros((rows, 0), np.int64)
            for (row, period), stamp in zip(periods, stamps, strict=True):
                if stamp:
                    copy = await copies.get(shard.keys.counts(period)[0], stamp)
                    sums = widen(sums, copies.names)
                    sums[row, copy.places] += copy.counts
            return sums

        parts = await self._reader.from_each_shard(read)
        names = copies.names
        total = sum((widen(part, names) for part in parts), widen(np.zeros((rows, 0), np.int64), names))
        mentions = total.reshape(rows, len(names.names), WIDTH)
        return Tally(names.names.copy(), names.folded.copy(), names.alphabetical(), mentions)


def widen(sums: Table, names: Names) -> Table:
    """With room for the entities that have been seen since."""
    missing = WIDTH * len(names.names) - sums.shape[1]
    return np.pad(sums, ((0, 0), (0, missing))) if missing else sums
