"""A file's rows as batches of messages, with a progress bar and a report of each bad row."""

import io
import os
import select
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from hashlib import blake2b
from typing import Any

from msgspec import Struct
from tqdm import tqdm

from absa_nn import AbsaError
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.times import shows_day_first
from worker.ingest.files.cells import CellReader, encode_post
from worker.ingest.files.columns import ColumnNames
from worker.ingest.files.json_rows import json_rows
from worker.ingest.files.options import FileOptions
from worker.ingest.files.table import Table
from worker.ingest.files.text import Text
from worker.sections import LimitSettings

BATCH_ROWS = 2000
BATCH_BYTES = 4 << 20


class Row(Struct, array_like=True, gc=False):
    """A file's row, with the fields of a Kafka message that the pipeline reads."""

    key: bytes | None
    value: bytes | None
    offset: int  # the line on which it starts
    timestamp: int | None = None


class _NotifyingFile(io.FileIO):
    """A file or a pipe that calls back before a read that would block."""

    before_waiting: Callable[[], None] | None = None

    def readinto(self, buffer: Any) -> int | None:
        if self.before_waiting and not select.select([self], [], [], 0)[0]:
            self.before_waiting()
        return super().readinto(buffer)


class FileReader:
    def __init__(self, options: FileOptions, limits: LimitSettings, *, progress: bool = True) -> None:
        self.name = str(options.file or "stdin")
        self.bad_rows = 0
        self._options = options
        self._extra = b""  # the current row's attributes, which are no part of its key
        self._max_line_length = limits.max_message_bytes
        self._exits = ExitStack()
        self._source = (
            _NotifyingFile(self.name) if options.file else _NotifyingFile(sys.stdin.fileno(), closefd=False)
        )
        self._stream: io.BufferedReader = io.BufferedReader(self._source)
        self._exits.enter_context(self._stream)
        status = os.fstat(self._stream.fileno())
        self._is_pipe = not stat.S_ISREG(status.st_mode)
        self._bar = self._exits.enter_context(
            tqdm(
                total=None if self._is_pipe else status.st_size,
                unit=" rows" if self._is_pipe else "B",
                unit_scale=True,
                delay=1,
                leave=False,
                disable=not (progress and sys.stderr.isatty()),
            )
        )

    def __enter__(self) -> "FileReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def report(self, line: int, reason: object) -> None:
        self.bad_rows += 1
        tqdm.write(f"{self.name}: line {line}: {reason}", sys.stderr)

    def batches(self, before_waiting: Callable[[], None] | None = None) -> Iterator[list[Row]]:
        """A pipe's rows are yielded as they come, and `before_waiting` is called before a read blocks.

        A row's key is a hash of the rows up to it. So identical rows differ, the rows of different files
        differ, and a file that is read again, or has grown, gives the same keys.
        """
        self._source.before_waiting = before_waiting
        text = self._text(self._stream)
        running_hash = blake2b(digest_size=12)
        batch: list[Row] = []
        size = 0
        try:
            for line, value in self._messages(text):
                if value and not value.isspace():
                    running_hash.update(value)
                    value, self._extra = (value[:-1] + b"," + self._extra[1:] if self._extra else value), b""
                    batch.append(Row(b"row-" + running_hash.hexdigest().encode(), value, line))
                    size += len(value)
                waiting = self._is_pipe and text.is_drained
                if len(batch) >= BATCH_ROWS or size >= BATCH_BYTES or (waiting and batch):
                    yield batch
                    self._bar.update(len(batch) if self._is_pipe else self._stream.tell() - self._bar.n)
                    batch, size = [], 0
        except AbsaError:
            yield batch  # what came before the damage is good
            raise
        yield batch

    def _text(self, stream: io.BufferedReader) -> Text:
        return Text(stream, self.name, self._options.encoding, self._max_line_length)

    def _messages(self, text: Text) -> Iterator[tuple[int, bytes]]:
        """A blank or bad row is empty, so that a pipe's pending batch is still flushed."""
        readers = {"json": json_rows, "csv": self._table_rows, "text": self._text_rows}
        return readers[self._options.file_type](text)

    def _text_rows(self, text: Text) -> Iterator[tuple[int, bytes]]:
        for number, line in enumerate(text.lines(), 1):
            try:
                if "\0" in line:
                    raise InvalidMessage("it holds NUL, as binary and UTF-16 files do: see --encoding")
                yield number, encode_post({"text": line.strip()}) if line.strip() else b""
            except InvalidMessage as error:
                self.report(number, error)
                yield number, b""

    def _table_rows(self, text: Text) -> Iterator[tuple[int, bytes]]:
        names = ColumnNames(self._options.fields)
        table = Table(text, names)
        columns = {field: table.header[index] for field, index in table.columns.items()}
        if any(field != name and field not in names.chosen for field, name in columns.items()):
            chosen = ", ".join(f"{field}={name!r}" for field, name in columns.items())
            tqdm.write(f"{self.name}: reading {chosen} (--field changes that)", sys.stderr)
        reader = CellReader(table.columns, self._options.day_first, lambda: self._find_date_order(names))
        kept = {name: table.index_of(column) for name, column in self._options.attributes.items() if column}
        for number, cells in table.rows():
            try:
                if isinstance(cells, InvalidMessage):
                    raise cells
                if kept and cells:
                    self._extra = encode_post({"attributes": reader.attributes(cells, kept)})
                yield number, reader.post(cells, f"{self.name}: line {number}") if cells else b""
            except InvalidMessage as error:
                self.report(number, error)
                yield number, b""

    def _find_date_order(self, names: ColumnNames) -> bool | None:
        if self._is_pipe or not self._options.file:
            return None
        with self._options.file.open("rb") as stream:
            table = Table(self._text(stream), names)
            column = table.columns["created_at"]
            rows = (cells for _, cells in table.rows() if cells and isinstance(cells, list))
            return next((order for row in rows if (order := shows_day_first(row[column])) is not None), None)
