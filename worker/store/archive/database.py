"""Opening the archive: a folder that this process alone may use, or a ClickHouse server."""

import contextlib
import logging
import queue
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Self

import msgspec
import pyarrow as pa
from clickhouse_connect import get_client
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import format_str
from clickhouse_connect.driver.exceptions import ClickHouseError

from absa_nn import AbsaError
from worker.cpus import lower_thread_priority
from worker.settings import Settings
from worker.store.archive.folder import INCOMING, InUse, candidates, keep_reserve, locked
from worker.store.archive.parts import PartGuard
from worker.store.archive.schema import FORMAT, STATE_TABLE, TABLES
from worker.store.connection import Unavailable
from worker.store.layout import DAY_S

log = logging.getLogger(__name__)
for name in ("clickhouse_connect", "urllib3"):  # we report their failures ourselves, once
    logging.getLogger(name).setLevel(logging.CRITICAL)

SESSION = {
    "do_not_merge_across_partitions_select_final": 1,  # a row and its deletion share their month
    "max_partitions_per_insert_block": 0,  # an export of old reviews spans any number of months
    "async_insert": 0,
    "optimize_on_insert": 0,  # no insert holds both a row and its deletion, and to look would copy it
    "mutations_sync": 2,
    "optimize_throw_if_noop": 1,
}
# The embedded engine would let each of these grow to gigabytes.
CACHES = (
    "mark", "index_mark", "primary_index", "statistics", "query_condition", "text_index_tokens",
    "text_index_header", "text_index_postings",
)  # fmt: skip
NICE = 10
ENGINE = {f"{name}_cache_size": 32 * 2**20 for name in CACHES} | {
    "columns_cache_size": 0,
    "os_threads_nice_value_merge_mutate": NICE,  # the engine heeds it only with CAP_SYS_NICE
}
BULK_BYTES = 2**20  # a larger insert gives way to requests, and to a worker on the same machine
CONNECT_TIMEOUT_S = 4
NEVER = 2**32 - 1


class Archive:
    """Its methods block, and any thread may call them. A process can have one folder open at a time.

    It opens on first use, or in `with`. If that fails, the next use tries again.
    """

    def __init__(self, settings: Settings, folder: Path | None = None, address: str = "") -> None:
        """`address` is where other processes can ask this one, while it has the folder."""
        self.settings = settings
        self.folder = None if settings.archive.url else folder or settings.archive_path
        self.is_spare = self.folder not in (None, settings.archive_path)
        # What this process's archive agent knows.
        self.behind: Callable[[], int | None] = lambda: 0  # records, if known
        self.problem: str | None = None  # why it is not writing
        self.refusal: str | None = None  # why nothing may be read either
        self._address = address
        self._idle: queue.SimpleQueue[Client] = queue.SimpleQueue()
        self._bulk = ThreadPoolExecutor(1, "archive-bulk", partial(lower_thread_priority, NICE))
        self._on_close = contextlib.ExitStack()
        self._opening = threading.RLock()
        self._is_open = self._is_closed = False
        self._state: dict[str, str] | None = None  # of a folder, as of the last write to it
        self._checked: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext

    @classmethod
    def for_serving(cls, settings: Settings, address: str, find_folder: Callable[[Settings], None]) -> Self:
        """In the first folder that can be had. What may pass is left for readers to be told."""
        first_fault: AbsaError | None = None
        try:
            find_folder(settings)
        except AbsaError as fault:  # a new folder might leave the old one behind for good
            first_fault = fault
        for folder in [None] if settings.archive.url else list(candidates(settings))[bool(first_fault) :]:
            archive = cls(settings, folder, address)
            try:
                archive.open()
            except Unavailable as fault:
                if isinstance(fault, InUse) and not fault.address:
                    break  # a command will soon be done with it
                if isinstance(fault, InUse) and settings.archive.path:
                    raise
                first_fault = first_fault or fault
            else:
                if first_fault:
                    log.warning("Using %s, which is deleted on exit, since %s", archive, first_fault)
                return archive
        return cls(settings, None, address)

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return f"the archive in {self.folder}" if self.folder else "the archive at archive.url"

    @property
    def lasting_folder(self) -> Path | None:
        """If this process has one that outlasts it."""
        return self.folder if self._is_open and not self.is_spare else None

    def open(self) -> None:
        with self._opening, contextlib.ExitStack() as on_failure, self.explained():
            if self._is_closed:
                raise Unavailable(f"{self} is closed")
            if self._is_open:
                return
            on_failure.callback(self._release)
            if self.folder:
                self._on_close.enter_context(locked(self.folder, self._address, self.is_spare))
                guard = PartGuard(self._connect())
                self._on_close.enter_context(guard.watching(self.explained))
                self._checked = guard.writing
            self._is_open = True  # for the calls below; other threads wait for the lock
            self._check_format()
            if self.folder:
                keep_reserve(self.folder)
            on_failure.pop_all()

    def close(self) -> None:
        with self._opening:
            self._is_closed = True
            self._release()

    def text_since(self) -> int:
        """A row with an earlier `analysed_at` has no text to show or search, even before it is erased."""
        days = self.settings.text_days
        return max(int(time.time() - days * DAY_S), 0) if days else NEVER

    @contextlib.contextmanager
    def client(self) -> Iterator[Client]:
        """A client for this thread alone. ClickHouse's errors pass through."""
        if self.refusal:
            raise Unavailable(self.refusal)
        with self._opening, self.explained():
            self.open()
            client = self._connect() if self._idle.empty() else self._idle.get()
        try:
            yield client
        finally:
            self._idle.put(client)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, OSError) as error:
            # Only the error's name, since its text may quote a post or the URL's password.
            names = re.findall(r"\(([A-Z][A-Z_]{5,})\)", str(error))
            reason = getattr(error, "strerror", None) or (names[-1] if names else "it does not answer")
            if reason == "NOT_ENOUGH_SPACE" or "No space left" in str(error):
                reason = "the disk is full"
            raise Unavailable(f"cannot use {self}: {reason}") from error

    def query(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        with self.explained(), self.client() as client:
            return client.query(sql, parameters).result_rows

    def command(self, sql: str, **parameters: Any) -> None:
        try:
            with self._writing() as client:
                client.command(sql, parameters)
        finally:
            with self._opening:  # after any `_load_state` that began before
                self._state = None

    def insert(self, table: str, rows: pa.Table) -> None:
        if len(rows):
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as stream:
                stream.write_table(rows)
            self.insert_raw(table, rows.column_names, sink.getvalue(), "ArrowStream")

    def insert_raw(self, table: str, columns: Sequence[str], data: bytes, form: str) -> None:
        try:
            with self._writing() as client:
                if not self.folder:
                    client.raw_insert(table, columns, bytes(data), fmt=form)
                elif len(data) < BULK_BYTES:
                    _insert_by_file(client, self.folder, table, columns, data, form)
                else:
                    self._bulk.submit(
                        _insert_by_file, client, self.folder, table, columns, data, form
                    ).result()
        finally:
            if table == "state" and self.folder:  # here, so that no request has to wait for it
                with contextlib.suppress(AbsaError):
                    self._load_state()

    def state(self) -> dict[str, str]:
        """Each request of the API needs it. In a folder, only our own writes can change it."""
        is_ours = self.folder and self._is_open and not self.refusal
        return dict(self._state or self._load_state()) if is_ours else self._query_state()

    def set_state(self, changes: Mapping[str, str | int]) -> None:
        """In one atomic step. A number only ever rises, whichever replica writes last. "" removes a name."""
        rows = [
            (name, str(value), value if isinstance(value, int) else time.time_ns())
            for name, value in changes.items()
        ]
        if rows:
            lines = msgspec.json.Encoder().encode_lines(rows)
            self.insert_raw("state", ("name", "value", "rank"), lines, "JSONCompactEachRow")

    def _load_state(self) -> dict[str, str]:
        with self._opening:  # or an earlier answer could replace a later one
            loaded = None
            try:
                return (loaded := self._query_state())
            finally:
                self._state = loaded

    def _query_state(self) -> dict[str, str]:
        return {name: value for name, value in self.query("SELECT name, value FROM state FINAL") if value}

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Client]:
        with self.explained(), self.client() as client, self._checked():
            yield client

    def _connect(self) -> Client:
        connect = partial(get_client, settings=dict(SESSION), tz_mode="aware")
        if url := self.settings.archive.url:
            dsn = url.get_secret_value()
            client = connect(dsn=dsn, connect_timeout=CONNECT_TIMEOUT_S, autogenerate_session_id=False)
            self._on_close.callback(client.close)
        else:
            client = connect(interface="chdb", path=str(self.folder), chdb_options=ENGINE)
            self._on_close.callback(client.close)
            client.command("CREATE DATABASE IF NOT EXISTS absa")
            client.database = "absa"
        return client

    def _release(self) -> None:
        self._is_open, self._idle = False, queue.SimpleQueue()
        self._on_close.close()

    def _check_format(self) -> None:
        self.command(STATE_TABLE)
        state = self.state()
        if "format" not in state:
            for statement in TABLES.values():
                self.command(statement)
            self.set_state({"format": FORMAT})
        elif state["format"] != str(FORMAT):
            raise AbsaError(f"{self} has format {state['format']}, and this absa reads only format {FORMAT}")
        if (topic := state.get("topic", self.settings.output_topic)) != self.settings.output_topic:
            raise AbsaError(
                f"{self} holds the topic {topic!r}, not {self.settings.output_topic!r}: "
                "give each deployment its own archive.path or archive.url"
            )
        if "restoring" in state:
            raise AbsaError(f"a restore into {self} did not finish: delete it, and restore again")


def _insert_by_file(
    client: Client, folder: Path, table: str, columns: Sequence[str], data: bytes, form: str
) -> None:
    """The client would pass the text through /tmp, where a crash would leave it for good.

    With one thread, the engine does the work on the caller's.
    """
    with tempfile.NamedTemporaryFile(dir=folder / INCOMING) as file:
        Path(file.name).write_bytes(data)
        target, source = f"{table} ({', '.join(columns)})", format_str(file.name)
        client.command(f"INSERT INTO {target} FROM INFILE {source} SETTINGS max_threads = 1 FORMAT {form}")
