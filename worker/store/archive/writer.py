"""Writing posts, so that the archive equals a recount after any repeat, crash, edit or deletion.

A version's rows are only ever added, or deleted for good, and which version wins depends only on the set of
those read. So any batch may be written again, late, or by several replicas at once.
"""

import heapq
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

import numpy as np

from worker.records import Record, encode, is_later_version, record_key
from worker.store.archive.database import Archive
from worker.store.archive.rows import PostBatch, Version
from worker.store.archive.schema import POST_COLUMNS, VERSION_COLUMNS

HASHES_A_QUERY = 15_000  # within ClickHouse's limits on the size of a query


class KeyFilter:
    """A Bloom filter of keys' hashes, which spares the look-up of nearly every new post."""

    BYTES = 2**25

    def __init__(self) -> None:
        self._bits = np.zeros(self.BYTES, np.uint8)

    def add(self, hashes: np.ndarray) -> None:
        np.bitwise_or.at(self._bits, *self._place(hashes))

    def may_hold(self, hashes: np.ndarray) -> np.ndarray:
        index, bits = self._place(hashes)
        held: np.ndarray = self._bits[index] & bits == bits
        return held

    def _place(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two bits of one byte."""
        return hashes >> 7, (1 << (hashes & 7) | 1 << (hashes >> 3 & 7)).astype(np.uint8)


class Writer:
    """An embedded archive must have no other at the same time."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._filter: KeyFilter | None = None
        self._writing = threading.Lock()

    def new_batch(self) -> PostBatch:
        return PostBatch(self.archive.settings.archive.mask, self.archive.text_since())

    def write(self, batch: PostBatch) -> None:
        if batch.versions:
            with self._writing:
                self._write(batch)

    def _write(self, batch: PostBatch) -> None:
        versions = batch.versions
        hashes = np.fromiter((version.key_hash for version in versions), np.uint32, len(versions))
        suspects = self._maybe_seen(hashes)
        # 1. Note where the rows will be, so that there is never a row that a later version cannot find.
        self.archive.insert("versions", list(VERSION_COLUMNS), list(chain.from_iterable(versions)))
        # 2. Only now look, so that of two replicas with rival versions, at least one sees both.
        losers = self._losers(suspects)
        # 3. Write the winners, and delete the rest. After a crash before this, the batch is read again.
        values: list[Any] = []
        for version, rows in zip(versions, batch.rows, strict=True):
            if not losers or version[1:4] not in losers:
                values += rows
        keys = {version.key for version in versions} if losers else ()
        for loser in losers.values():
            if loser.key in keys:
                values += loser.deletions()
        self.archive.insert("posts", list(POST_COLUMNS), values)

    def _maybe_seen(self, hashes: np.ndarray) -> list[int]:
        distinct, counts = np.unique(hashes, return_counts=True)
        if self.archive.folder:  # on a server, other replicas write too
            self._filter = known = self._filter or self._load_filter()
            distinct = distinct[known.may_hold(distinct) | (counts > 1)]
            known.add(hashes)
        return list(distinct.tolist())

    def _load_filter(self) -> KeyFilter:
        known = KeyFilter()
        for first in range(0, 2**32, 2**29):  # in slices, to bound the memory
            sql = f"SELECT key_hash FROM versions WHERE key_hash BETWEEN {first} AND {first + 2**29 - 1}"
            with self.archive.explained(), self.archive.client() as client:
                known.add(np.frombuffer(client.raw_query(sql, fmt="RowBinary"), "<u4"))
        return known

    def _losers(self, hashes: Sequence[int]) -> dict[tuple[Any, ...], Version]:
        """By key, stream and offset."""
        losers: dict[tuple[Any, ...], Version] = {}
        for versions in versions_by_key(self.archive, hashes).values():
            if len(versions) > 1:
                losers |= {version[1:4]: version for version in versions}
                del losers[latest(versions)[1:4]]
        return losers


def versions_by_key(archive: Archive, hashes: Sequence[int]) -> dict[str, list[Version]]:
    by_key = defaultdict(list)
    for first in range(0, len(hashes), HASHES_A_QUERY):
        wanted = ",".join(map(str, hashes[first : first + HASHES_A_QUERY]))
        for row in archive.query(
            f"SELECT {', '.join(VERSION_COLUMNS)} FROM versions WHERE key_hash IN ({wanted})"
        ):
            by_key[row[1]].append(Version(*row))
    return by_key


def latest(versions: Iterable[Version]) -> Version:
    """The winner, were the streams read side by side, each in its own order."""
    streams = [list(group) for _, group in groupby(sorted(versions), attrgetter("stream"))]
    winner, *rest = heapq.merge(*streams, key=attrgetter("timestamp"))
    for version in rest:
        if is_later_version(version.timestamp, version.stream, winner.timestamp, winner.stream):
            winner = version
    return winner


def write(archive: Archive, records: Iterable[Record], topic: str = "reviews") -> None:
    """Archive records that came by no topic, as analysed now. Each replaces any earlier one with its id."""
    writer, now = Writer(archive), time.time_ns()
    batch = writer.new_batch()
    keyed = ((record_key(each.origin.topic if each.origin else topic, each.id), each) for each in records)
    batch.add(0, ((key, encode(each), now + n, now // 10**6) for n, (key, each) in enumerate(keyed)))
    writer.write(batch)
