"""Opening the archive: a folder that this process alone may use, or a ClickHouse server."""

import contextlib
import fcntl
import os
import queue
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
from clickhouse_connect import get_client
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import format_str
from clickhouse_connect.driver.exceptions import ClickHouseError

from absa_nn import AbsaError
from worker.settings import Settings
from worker.store.archive.schema import FORMAT, STATE_TABLE, TABLES
from worker.store.connection import Unavailable
from worker.store.layout import DAY_S

SESSION = {
    "do_not_merge_across_partitions_select_final": 1,  # a row and its deletion share their month
    "max_partitions_per_insert_block": 0,  # an export of old reviews spans any number of months
    "async_insert": 0,
}


class InUse(AbsaError):
    """Another process has the folder open."""


class Archive:
    """Its methods block, and any thread may call them. A process can have one folder open at a time."""

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        self.settings = settings
        self.folder = None if settings.archive.url else folder or settings.archive_path
        self._idle: queue.SimpleQueue[Client] = queue.SimpleQueue()
        self._on_close = contextlib.ExitStack()
        self._database: str | None = None
        try:
            if self.folder:
                self._on_close.enter_context(locked(self.folder))
                with self.client() as client:
                    client.command("CREATE DATABASE IF NOT EXISTS absa")
                    client.database = self._database = "absa"
            self._create_tables()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._on_close.close()

    def __str__(self) -> str:
        return f"the archive in {self.folder}" if self.folder else "the archive at archive.url"

    def text_since(self) -> int:
        """A row whose `analysed_at` is earlier has no text to show or search, even if it is not yet erased."""
        days = self.settings.text_days
        return max(int(time.time() - days * DAY_S), 0) if days else 2**32 - 1

    @contextlib.contextmanager
    def client(self) -> Iterator[Client]:
        """A client for this thread alone. ClickHouse's errors pass through."""
        try:
            client = self._idle.get_nowait()
        except queue.Empty:
            client = self._connect()
        try:
            yield client
        finally:
            self._idle.put(client)

    def query(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        with self.explained(), self.client() as client:
            return client.query(sql, parameters).result_rows

    def command(self, sql: str, **parameters: Any) -> None:
        with self.explained(), self.client() as client:
            client.command(sql, parameters)

    def insert(self, table: str, columns: Sequence[str], values: list[Any]) -> None:
        """`values` are those of one row after another."""
        if not values:
            return
        packed = msgspec.msgpack.encode(values)
        data = packed[{0xDC: 3, 0xDD: 5}.get(packed[0], 1) :]  # without the array's header
        with self.explained(), self.client() as client:
            if not self.folder:
                client.raw_insert(table, columns, data, fmt="MsgPack")
                return
            # The client would pass the text through a file in /tmp, where a crash would leave it for good.
            with tempfile.NamedTemporaryFile(dir=self.folder / "incoming", buffering=0) as file:
                Path(file.name).write_bytes(data)
                source = format_str(file.name)
                client.command(
                    f"INSERT INTO {table} ({', '.join(columns)}) FROM INFILE {source} FORMAT MsgPack"
                )

    def state(self) -> dict[str, str]:
        return {name: value for name, value in self.query("SELECT name, value FROM state FINAL") if value}

    def set_state(self, changes: Mapping[str, str]) -> None:
        """In one atomic step. An empty value removes its name."""
        now = time.time_ns()
        values = [value for change in changes.items() for value in (*change, now)]
        self.insert("state", ("name", "value", "written"), values)

    def _connect(self) -> Client:
        if url := self.settings.archive.url:
            client = get_client(dsn=url.get_secret_value(), settings=SESSION, tz_mode="aware")
        else:
            path = str(self.folder)
            client = get_client(
                interface="chdb", path=path, database=self._database, settings=SESSION, tz_mode="aware"
            )
        self._on_close.callback(client.close)
        return client

    def _create_tables(self) -> None:
        self.command(STATE_TABLE)
        found = self.state().get("format")
        if found is None:
            for statement in TABLES.values():
                self.command(statement)
            self.set_state({"format": str(FORMAT)})
        elif found != str(FORMAT):
            raise AbsaError(f"{self} has format {found}, and this absa reads {FORMAT}: upgrade absa")

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, OSError) as error:
            raise Unavailable(f"cannot use {self}: {str(error).splitlines()[0][:300]}") from None


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, for its owner alone, and keep other processes out until this one leaves or dies."""
    with contextlib.ExitStack() as on_exit:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.chmod(0o700)
            descriptor = os.open(folder, os.O_RDONLY)
            on_exit.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder / "incoming", ignore_errors=True)
            (folder / "incoming").mkdir()
        except BlockingIOError:
            raise InUse(
                f"another process has the archive in {folder} open: give each `absa serve` its own "
                "archive.path, or let them share a server with archive.url"
            ) from None
        except OSError as error:
            raise AbsaError(
                f"cannot keep the archive in {folder}: {error.strerror}: set archive.path"
            ) from None
        yield
