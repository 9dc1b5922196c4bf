"""Reading posts' remarks from the archive. A version of a post never changes, so its remarks are cached."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from absa_nn.ragged import where
from worker.analysis.themes.remarks import Remarks, read_remarks
from worker.analysis.themes.themes import POST, Posts
from worker.store.archive.reading import ArchiveReader
from worker.store.archive.rows import read_record
from worker.store.archive.selection import Filter, Scope, Selection
from worker.store.archive.verdicts import NUMBER
from worker.store.counts import Interval

CACHED = 500_000  # posts and remarks together, at about 350 bytes each
ROWS_A_BLOCK = 5000
SLOTS = 1000  # of time, by which the posts that are not cached are asked for

Numbers = NDArray[np.uint64]


class RemarkReader:
    """Its methods block, and any thread may call them. A post is read once for each of its entities."""

    def __init__(self, reader: ArchiveReader) -> None:
        self._reader, self.watched = reader, reader.archive.settings.entities
        self._cached: tuple[Numbers, Remarks] | None = None  # replaced whole, so it needs no lock

    def count(self, scope: Scope, interval: Interval, wanted: Filter) -> int:
        selection = self._reader.select(scope, [interval], wanted)
        sql = f"SELECT count() {self.rows(selection)}"
        return int(self._reader.array(sql, selection, np.dtype("<u8"))[0])

    def posts(
        self,
        scope: Scope,
        interval: Interval,
        wanted: Filter,
        one_in: int,
        most: int = 0,
        latest: bool = False,
    ) -> Posts:
        selection = self._reader.select(scope, [interval], wanted)
        rating = f"toFloat64OrNull(substringIndex({selection.tags('rating', 'arrayFirst')}, ':', -1))"
        sql = f"""SELECT {NUMBER}, copy, toInt64(created_at), toInt8({selection.polarity}),
                ifNull({rating}, nan), false
            {self.rows(selection, f"intHash64(copy) % {one_in} = 0")}
            {"ORDER BY created_at DESC, version DESC" if latest else ""} {f"LIMIT {most}" if most else ""}"""
        return self._reader.array(sql, selection, POST).copy()

    def rows(self, selection: Selection, *conditions: str) -> str:
        """FROM and WHERE, of the posts that still have their text."""
        has_text = f"analysed_at >= {selection.time(self._reader.archive.text_since())}"
        return selection.all_rows(has_text, *conditions, every_entity=True)

    def read(self, scope: Scope, posts: Posts) -> Remarks:
        """Those of the posts, which are then cached."""
        numbers, parts = zip(*self.blocks(scope, posts), strict=True)
        remarks = Remarks.joined(parts) if parts[1:] else parts[0]
        if parts[1:]:
            known, cached = self._cached or (numbers[0], parts[0])
            if len(known) + len(cached) + sum(map(len, numbers[1:] + parts[1:])) > CACHED:
                known, cached = numbers[0], parts[0]
            new = [part[where(~_among(part.posts, known))] for part in parts[1:]]  # unless another read them
            added = [each[~_among(each, known)] for each in numbers]
            self._cached = (
                np.sort(np.concatenate([known, *added]), kind="stable"),
                Remarks.joined([cached, *new]),
            )
        return remarks

    def blocks(self, scope: Scope, posts: Posts) -> Iterator[tuple[Numbers, Remarks]]:
        """Some of the posts, with their remarks: first those that are cached, in order."""
        known, cached = self._cached or (np.zeros(0, np.uint64), read_remarks([], {}))
        is_known = _among(posts["number"], known)
        numbers = np.sort(posts["number"][is_known])
        yield numbers, cached[where(_among(cached.posts, numbers))]
        if len(missing := posts[~is_known]):
            yield from self._fetch(scope, np.sort(missing["number"]), missing["time"])

    def _fetch(
        self, scope: Scope, wanted: Numbers, times: NDArray[np.int64]
    ) -> Iterator[tuple[Numbers, Remarks]]:
        selection = self._reader.select(scope, [(int(times.min()), int(times.max()) + 1)], Filter())
        # Too many to list, so the archive is told roughly which.
        width, prime = int(np.ptp(times)) // SLOTS + 1, 4099
        slots, rests = (
            selection.bind(np.unique(each).tolist(), "Array(UInt32)")
            for each in (times // width, wanted % prime)
        )
        rows = self.rows(
            selection, f"intDiv(toUInt32(created_at), {width}) IN {slots}", f"{NUMBER} % {prime} IN {rests}"
        )
        sql = f"SELECT {NUMBER}, key, text, labels, entity {rows}"
        for block in self._reader.stream(sql, selection, ROWS_A_BLOCK):
            numbers = np.fromiter((row[0] for row in block), np.uint64, len(block))
            chosen = where(_among(numbers, wanted))
            posts = (
                (number, key, text, read_record(labels), entity)
                for number, key, text, labels, entity in map(block.__getitem__, chosen.tolist())
            )
            yield numbers[chosen], read_remarks(posts, self.watched)


def _among(numbers: Numbers, ordered: Numbers) -> NDArray[np.bool_]:
    if not len(ordered):
        return np.zeros(len(numbers), np.bool_)
    found: NDArray[np.bool_] = ordered.take(ordered.searchsorted(numbers), mode="clip") == numbers
    return found
