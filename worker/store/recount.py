"""Counting a whole history into a new generation, in bounded memory, both ours and Redis's."""

import asyncio
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter

import msgspec

from absa_nn import AbsaError
from worker.sections import StoreSettings
from worker.store.batch import CountBatch, Message
from worker.store.connection import Unavailable
from worker.store.names import Labels
from worker.store.offsets import BATCH_SIZE
from worker.store.shard import Shard, Stale
from worker.store.window import Post
from worker.versions import Stamp

RETRY_S = 0.5

# Posts in the order of their last versions: a batch then has few buckets, and the window keeps the newest.
BY_POST = "SELECT key, version FROM versions ORDER BY max(rowid) OVER (PARTITION BY key), rowid"

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[Stamp, int, int, int, Labels, bool]).decode


class History:
    """Every version that is read, on disk, so that those of a post meet however far apart they came."""

    def __init__(self, settings: StoreSettings, sqlite: sqlite3.Connection) -> None:
        self.unreadable = 0
        self._settings, self._sqlite = settings, sqlite
        sqlite.executescript("PRAGMA journal_mode = OFF; CREATE TABLE versions (key TEXT, version BLOB)")

    def add(self, partition: int, records: Sequence[Message]) -> None:
        batch = CountBatch(self._settings, time.time())
        batch.add(partition, records)
        later = ((key, post) for key, posts in batch.later.items() for post in posts)
        rows = [
            (key, _encode((post.stamp, partition, post.offset, post.date, post.labels, post.is_in_buckets)))
            for key, post in (*batch.posts.items(), *later)
        ]
        self._sqlite.executemany("INSERT INTO versions VALUES (?, ?)", rows)
        self.unreadable += batch.unreadable

    def batches(self, *, to_remember: bool) -> Iterator[CountBatch]:
        """Each post is in one of them, as the version that stands."""
        batch = CountBatch(self._settings, time.time())
        batch.unreadable = self.unreadable
        for key, rows in groupby(self._sqlite.execute(BY_POST), itemgetter(0)):
            first, *later = (Post(*_decode(version)) for _, version in rows)
            post = first.followed_by(later)
            if to_remember:
                batch.posts[key] = post
            else:
                batch.past_window.append(post)
            batch.size += 1 + post.labels.count(b"]")  # about its cells
            if batch.size >= BATCH_SIZE:
                yield batch
                batch = CountBatch(self._settings, time.time())
        yield batch


@contextmanager
def open_history(settings: StoreSettings) -> Iterator[History]:
    sqlite = sqlite3.connect("")  # with no name, a file in TMPDIR that is unlinked at once
    try:
        yield History(settings, sqlite)
    except sqlite3.OperationalError as error:
        raise AbsaError(f"cannot keep the posts in a temporary file: {error}; check TMPDIR") from None
    finally:
        sqlite.close()


class NumberedBatches:
    """Batches are numbered as a worker's have offsets, so a retry doubles none and a loss in Redis shows."""

    def __init__(self, shard: Shard, outage_s: float = 0) -> None:
        self._shard, self._outage_s = shard, outage_s
        self._applied = 0

    async def apply(self, batch: CountBatch, changes: Mapping[str, str] | None = None) -> None:
        expected, number = {"batches": str(self._applied or "")}, {"batches": str(self._applied + 1)}
        deadline = time.monotonic() + self._outage_s
        while True:
            try:
                await self._shard.apply(batch, expected, {**number, **(changes or {})})
                break
            except Stale:
                if not number.items() <= (await self._shard.state()).items():
                    raise
                break  # only the answer to an earlier try was lost
            except Unavailable:
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(RETRY_S)
        self._applied += 1
