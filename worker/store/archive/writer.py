"""Writing posts, so that the archive equals a recount after any repeat, crash, edit or deletion.

A version's rows are only ever added, or deleted for good, and which version wins depends only on the set of
those read. So any batch may be written again, late, or by several replicas at once.
"""

import threading
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from worker.records import Record, encode, record_key
from worker.store.archive.batch import PostBatch, as_versions
from worker.store.archive.columns import numbers
from worker.store.archive.database import Archive
from worker.store.archive.history import latest, versions_by_key
from worker.store.archive.rows import Version
from worker.store.archive.schema import RIVAL_COLUMNS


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
        if len(batch):
            with self._writing:
                self._write(batch)

    def _write(self, batch: PostBatch) -> None:
        versions, hashes = batch.versions(), batch.key_hashes()
        suspects = self._maybe_seen(hashes)
        # 1. Note where the rows will be, so that there is never a row that a later version cannot find.
        self.archive.insert("versions", versions)
        # 2. Only now look, so that of two replicas with rival versions, at least one sees both.
        indexes = np.flatnonzero(np.isin(hashes, suspects)).tolist()
        left_out, losers = self._losers(batch, indexes, versions) if indexes else ([], [])
        # 3. Write the winners, and delete the rest. After a crash before this, the batch is read again.
        self.archive.insert("posts", batch.rows(left_out, losers))

    def _maybe_seen(self, hashes: np.ndarray) -> np.ndarray:
        distinct, counts = np.unique(hashes, return_counts=True)
        if self.archive.folder:  # on a server, other replicas write too
            self._filter = known = self._filter or self._load_filter()
            distinct = distinct[known.may_hold(distinct) | (counts > 1)]
            known.add(hashes)
        return distinct

    def _load_filter(self) -> KeyFilter:
        known = KeyFilter()
        for first in range(0, 2**32, 2**29):  # in slices, to bound the memory
            sql = f"SELECT key_hash FROM versions WHERE key_hash BETWEEN {first} AND {first + 2**29 - 1}"
            with self.archive.explained(), self.archive.client() as client:
                known.add(np.frombuffer(client.raw_query(sql, fmt="RowBinary"), "<u4"))
        return known

    def _losers(
        self, batch: PostBatch, suspects: list[int], versions: pa.Table
    ) -> tuple[list[int], list[Version]]:
        """Those in the batch, by index, and all. A winner that keeps an earlier date is moved."""
        suspected = versions.take(numbers(suspects))
        known = versions_by_key(self.archive, suspected["key_hash"].unique().to_pylist())
        contested = {key: each for key, each in known.items() if len(each) > 1}
        ours = {
            index: each
            for index, each in zip(suspects, as_versions(suspected), strict=True)
            if each.key in contested
        }
        indexes = {each[1:4]: index for index, each in ours.items()}  # by key, stream and offset
        losers: dict[tuple[Any, ...], Version] = {}  # by those, timestamp and date
        moved: list[int] = []
        for key in {key for key, _, _ in indexes}:
            winner, date = latest(contested[key])
            is_ours = (index := indexes.get(winner[1:4])) is not None
            if index is not None and winner.entities and date != winner.own_date:
                batch.move(index, date)
                ours[index] = ours[index]._replace(created_at=date)
                moved.append(index)
            for each in contested[key]:
                if each[1:4] != winner[1:4] or (is_ours and each.entities and each.created_at != date):
                    losers[each[1:6]] = each
        if moved:
            self.archive.insert("versions", batch.versions().take(numbers(moved)))
        if ours:
            self.archive.insert("rivals", versions.select(list(RIVAL_COLUMNS)).take(numbers(list(ours))))
        return [index for index, each in ours.items() if each[1:6] in losers], list(losers.values())


def write(archive: Archive, records: Iterable[Record], topic: str = "reviews") -> None:
    """Archive records that came by no topic, as analysed now. Each replaces any earlier one with its id."""
    writer, now = Writer(archive), time.time_ns()
    batch = writer.new_batch()
    keyed = ((record_key(each.origin.topic if each.origin else topic, each.id), each) for each in records)
    batch.add(0, ((key, encode(each), now + n, now // 10**6) for n, (key, each) in enumerate(keyed)))
    writer.write(batch)
