"""Undoing the writes that a full disk cuts short.

The embedded engine ignores a failed write, and takes the short part for whole. After a merge, that part is
the only copy of a month once its sources go. So each new part is measured while they are still there.
"""

import contextlib
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator

from clickhouse_connect.driver import Client

from worker.store.archive.schema import OLD_PARTS_S
from worker.store.connection import Unavailable

log = logging.getLogger(__name__)
# To plan a WHERE would take as long again. The engine has no other database.
PARTS = "SELECT table, path, bytes_on_disk FROM system.parts"
# A part's `bytes_on_disk` leaves these out. Each is small, so a full disk leaves it empty.
UNCOUNTED = {
    "checksums.txt", "columns.txt", "columns_substreams.txt", "default_compression_codec.txt",
    "metadata_version.txt",
}  # fmt: skip


class PartGuard:
    """Any thread may call it."""

    def __init__(self, client: Client) -> None:
        """`client` is for the guard alone."""
        self._client = client
        self._whole: set[str] = set()
        self._detached: set[str] = set()
        self._undone = 0
        self._checking = threading.Lock()

    @contextlib.contextmanager
    def watching(self, explained: Callable[[], contextlib.AbstractContextManager[None]]) -> Iterator[None]:
        """For the merges that the engine starts by itself."""
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(OLD_PARTS_S / 8):
                with contextlib.suppress(Unavailable), explained():  # the next write reports it
                    self._check()

        thread = threading.Thread(target=watch, name="archive-parts", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Raise OSError unless all that the block wrote is whole."""
        undone = self._undone
        yield
        self._check()
        if self._undone != undone:  # perhaps by another thread
            raise OSError(0, "the disk is full")

    def _check(self) -> None:
        with self._checking:
            self._attach()
            parts = self._client.query(PARTS).result_rows
            new = [(table, path, size) for table, path, size in parts if path not in self._whole]
            short = {path: table for table, path, size in new if _is_short(path, size)}
            self._whole = {path for _, path, _ in parts} - short.keys()
            if not short:
                return
            self._undone += 1
            log.warning("Undoing %d writes to the archive that the disk cut short", len(short))
            for path, table in short.items():
                if table not in self._detached:
                    self._client.command(f"DETACH TABLE {table} SYNC")
                    self._detached.add(table)
                shutil.rmtree(path)
            self._attach()  # which brings back the sources of a merge

    def _attach(self) -> None:
        for table in list(self._detached):
            self._client.command(f"ATTACH TABLE {table}")
            self._detached.remove(table)


def _is_short(part: str, size: int) -> bool:
    try:
        files = {file.name: file.stat().st_size for file in os.scandir(part)}
    except FileNotFoundError:  # merged since, so it could be read
        return False
    counted = sum(length for name, length in files.items() if name not in UNCOUNTED)
    return counted < size or 0 in map(files.get, UNCOUNTED)
