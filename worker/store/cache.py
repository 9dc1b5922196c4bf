"""Sums of every entity at once, from copies of the buckets that are kept in memory.

A late post, an edit or a deletion can change any bucket, however old. So each sum asks Redis when its
buckets last changed, and reads again those whose copy is from another time. No sum is ever stale.
"""

import asyncio
import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from absa_nn.results import Polarity
from worker.store.buckets import BucketRange, Buckets, StoredHash, Table
from worker.store.hashes import parse_counts
from worker.store.layout import LIFETIME, SIGNS, Keys, Kind
from worker.store.snapshots import BUCKETS_A_READ, Integers, Snapshots
from worker.store.words import fold_name

WIDTH, ENDINGS = len(SIGNS), tuple(SIGNS.values())
BYTES_A_NAME = 500  # with its folded form, and its cells in the index
BYTES_A_COPY = 600  # besides its arrays
DENSE_FROM = 1 / 4  # of the cells: from there a plain array takes little more room, and adds far faster
SLOTS = 2**19
READERS = 3  # so that Redis writes one reply while we parse another


class CellIndex(dict[str, int]):
    """Gives each cell a column: three to a name. It only grows, so older copies and totals stay right."""

    def __init__(self) -> None:
        self.names: list[str] = []  # cells without their signs: for mentions, the entities
        self._folded: list[str] = []
        self._alphabetical = np.zeros(0, np.int64)

    def __missing__(self, cell: str) -> int:
        name, column = cell[:-1], len(self)
        for ending in ENDINGS:
            self[name + ending] = column
            column += 1
        self.names.append(name)
        return self[cell]

    @cached_property
    def _slots(self) -> tuple[Table, NDArray[np.int32]]:
        """Each remembers one cell's 64-bit hash and its column. They are far quicker than the dict."""
        return np.zeros(SLOTS, np.int64), np.zeros(SLOTS, np.int32)

    def columns(self, cells: Sequence[str]) -> NDArray[np.int32]:
        known_hashes, known_columns = self._slots
        hashes = np.fromiter(map(hash, cells), np.int64, len(cells))
        slots = hashes % SLOTS
        columns, missed = known_columns[slots], np.flatnonzero(known_hashes[slots] != hashes)
        columns[missed] = [self[cells[at]] for at in missed.tolist()]
        missed = missed[np.unique(slots[missed], return_index=True)[1]]
        known_hashes[slots[missed]], known_columns[slots[missed]] = hashes[missed], columns[missed]
        return columns

    def folded(self) -> list[str]:
        """The names, for search."""
        self._folded += map(fold_name, self.names[len(self._folded) :])
        return self._folded

    def rows(self, names: Sequence[str]) -> list[int]:
        return [self[name + SIGNS["positive"]] // WIDTH for name in names]

    def alphabetical(self) -> Table:
        """Each name's rank."""
        if len(self._alphabetical) != len(self.names):
            self._alphabetical = np.argsort(sorted(range(len(self.names)), key=self.names.__getitem__))
        return self._alphabetical


class Copy(NamedTuple):
    version: str
    columns: NDArray[np.int32] | slice
    counts: NDArray[np.signedinteger]

    @classmethod
    def of(cls, version: str, columns: NDArray[np.int32], counts: Integers, width: int) -> Self:
        narrow: Any = counts.astype(np.int32 if counts.max(initial=0) < 2**31 else np.int64)
        if len(columns) < width * DENSE_FROM:
            return cls(version, columns, narrow)
        dense = np.zeros(width, narrow.dtype)
        dense[columns] = narrow
        return cls(version, slice(width), dense)

    @property
    def size(self) -> int:
        return BYTES_A_COPY + self.counts.nbytes + getattr(self.columns, "nbytes", 0)


class Totals(NamedTuple):
    cells: CellIndex  # it may have gained names since
    counts: Table  # (range, name, polarity)


class Copies:
    """The copies that were used last, and the index that their columns refer to."""

    def __init__(self, max_bytes: int, max_copies: float) -> None:
        self.index = CellIndex()
        # By shard: the digest of its snapshots' list of cells, and the column of each of those.
        self.listed: dict[int, tuple[str, NDArray[np.int32]]] = {}
        self._max_bytes, self._max_copies = max_bytes, max_copies
        self._held: OrderedDict[str, Copy] = OrderedDict()
        self._bytes = 0

    def get(self, stored: StoredHash) -> Copy | None:
        if (copy := self._held.get(stored.key)) and copy.version == stored.version:
            self._held.move_to_end(stored.key)
            return copy
        return None

    def put(self, stored: StoredHash, columns: NDArray[np.int32], counts: Integers) -> Copy:
        if outdated := self._held.pop(stored.key, None):
            self._bytes -= outdated.size
        copy = self._held[stored.key] = Copy.of(stored.version, columns, counts, len(self.index))
        self._bytes += copy.size
        while self._bytes > self._max_bytes or len(self._held) > self._max_copies:
            self._bytes -= self._held.popitem(last=False)[1].size
        return copy


class BucketCache:
    """With `only`, the cells of the other polarities are not read, and sum to 0."""

    def __init__(
        self, kind: Kind, max_bytes: int, max_copies: float = math.inf, only: Polarity | None = None
    ) -> None:
        self._kind = kind
        self._max_bytes, self._max_copies = max_bytes, max_copies
        self._match = "*" + SIGNS[only] if only else None
        self._copies = Copies(max_bytes, max_copies)
        self._reading = asyncio.Lock()

    async def sum(self, buckets: Buckets, ranges: Sequence[BucketRange]) -> Totals:
        if len(self._copies.index.names) * BYTES_A_NAME > self._max_bytes:
            self._copies = Copies(self._max_bytes, self._max_copies)  # or names out of use would pile up
        copies, sums = self._copies, np.zeros((len(ranges), 0), np.int64)

        def add(stored: StoredHash, copy: Copy) -> None:
            nonlocal sums
            if missing := len(copies.index) - sums.shape[1]:
                sums = np.pad(sums, ((0, 0), (0, missing)))
            sums[stored.row, copy.columns] += copy.counts

        def add_copies(hashes: list[StoredHash]) -> list[StoredHash]:
            """Gives those that have none."""
            lacking = []
            for stored in hashes:
                if copy := copies.get(stored):
                    add(stored, copy)
                else:
                    lacking.append(stored)
            return lacking

        def keep(uses: list[StoredHash], columns: NDArray[np.int32], counts: Integers) -> None:
            # The version was read before the counts. If a write came between, the next sum reads them again.
            copy = copies.put(uses[0], columns, counts)
            for stored in uses:
                add(stored, copy)

        async def read_snapshots(shard: Keys, uses: dict[str, list[StoredHash]]) -> None:
            """Takes those that it finds out of `uses`."""
            keys = {each.period: key for key, [each, *_] in uses.items() if each.period != LIFETIME}
            snapshots, names = Snapshots(buckets.redis, shard), list(keys)
            for first in range(0, len(names), BUCKETS_A_READ):
                known, _ = copies.listed.get(shard.shard, (None, None))
                digest, cells, found = await snapshots.read(names[first : first + BUCKETS_A_READ], known)
                if cells is not None:
                    copies.listed[shard.shard] = digest, copies.index.columns(cells)
                for name, (places, counts) in found.items():
                    keep(uses.pop(keys[name]), copies.listed[shard.shard][1].take(places), counts)

        async def read(groups: Iterator[list[str]], uses: Mapping[str, list[StoredHash]]) -> None:
            for keys in groups:
                for key, cells in zip(keys, await buckets.read(keys, self._match), strict=True):
                    keep(uses[key], copies.index.columns(list(cells)), parse_counts(cells))

        for shard in buckets.shards:
            if lacking := add_copies(await buckets.hashes(shard, self._kind, ranges)):
                async with self._reading:  # viewers of one range wait for one read
                    uses = defaultdict(list)
                    for stored in add_copies(lacking):
                        uses[stored.key].append(stored)
                    if self._kind == "mentions" and not self._match:
                        await read_snapshots(shard, uses)
                    groups = iter(await buckets.in_groups(list(uses)))
                    await asyncio.gather(*(read(groups, uses) for _ in range(READERS)))
        return Totals(copies.index, sums.reshape(len(ranges), sums.shape[1] // WIDTH, WIDTH))
