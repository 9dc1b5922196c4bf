"""A file's rows as batches of messages, with a progress bar and a report of each bad row."""

import io
import os
import select
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

from msgspec import Struct
from tqdm import tqdm

from absa_nn import AbsaError
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.files.header import PostColumnNames
from worker.ingest.files.json_posts import JsonPosts
from worker.ingest.files.json_rows import json_rows
from worker.ingest.files.options import FileOptions
from worker.ingest.files.reading import Message, Reading
from worker.ingest.files.sheets import Unpacked, parquet_sheet, unpacked, workbook_sheets
from worker.ingest.files.table import Table
from worker.ingest.files.table_posts import Grid, table_posts
from worker.ingest.files.text import DamagedGzip, Text, undecodable
from worker.ingest.files.values import encode_post
from worker.sections import InputSettings, LimitSettings
from worker.versions import Headers

BATCH_ROWS = 2000
BATCH_BYTES = 4 << 20


class Row(Struct, array_like=True, gc=False):
    """A file's row, with the fields of a Kafka message that the pipeline reads."""

    key: bytes | None
    value: bytes | None
    offset: int  # the line on which it starts
    timestamp: int | None = None
    headers: Headers = ()


class _NotifyingFile(io.FileIO):
    """A file or a pipe that calls back before a read that would block."""

    before_waiting: Callable[[], None] | None = None

    def readinto(self, buffer: Any) -> int | None:
        if self.before_waiting and not select.select([self], [], [], 0)[0]:
            self.before_waiting()
        return super().readinto(buffer)


class FileReader:
    def __init__(
        self,
        options: FileOptions,
        limits: LimitSettings,
        source: InputSettings | None = None,
        *,
        progress: bool = True,
    ) -> None:
        """`source` is the input whose settings apply. The rows are for `options.apply_to(source)` to read."""
        self._input = source or InputSettings(topic="file")
        merged = options.merged(self._input)
        self._names = PostColumnNames(options.fields)
        self.name = str(options.file or "stdin")
        self._options = options
        self._max_line_length = limits.max_message_bytes
        self._exits = ExitStack()
        self._source = (
            _NotifyingFile(self.name) if options.file else _NotifyingFile(sys.stdin.fileno(), closefd=False)
        )
        self._stream: io.BufferedReader = io.BufferedReader(self._source)
        self._exits.enter_context(self._stream)
        status = os.fstat(self._stream.fileno())
        self._is_pipe, self._size = not stat.S_ISREG(status.st_mode), status.st_size
        self.reading = Reading(options, merged, is_pipe=self._is_pipe)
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

    @property
    def bad_rows(self) -> int:
        return self.reading.bad_rows

    def report(self, line: int, reason: object) -> None:
        self.reading.report(line, reason)

    def batches(self, before_waiting: Callable[[], None] | None = None) -> Iterator[list[Row]]:
        """A pipe's rows are yielded as they come, and `before_waiting` is called before a read blocks."""
        self._source.before_waiting = before_waiting
        messages = self._messages()
        pipe = self.reading.text if self._is_pipe else None
        batch: list[Row] = []
        size = 0
        try:
            for line, key, value in messages:
                if value:
                    batch.append(Row(key, value, line))
                    size += len(value)
                if len(batch) >= BATCH_ROWS or size >= BATCH_BYTES or (pipe and pipe.is_drained and batch):
                    yield batch
                    self._bar.update(len(batch) if self._is_pipe else self._stream.tell() - self._bar.n)
                    batch, size = [], 0
                    if not self._is_pipe:
                        self._options.listener.on_progress(self._stream.tell() / max(self._size, 1))
        except AbsaError:
            yield batch  # what came before the damage is good
            raise
        yield batch
        self.reading.tell_unread()

    def _messages(self) -> Iterator[Message]:
        reading, kind = self.reading, self._options.file_type
        if kind in ("excel", "parquet"):
            if self._is_pipe:
                raise AbsaError(f"{self.name}: {kind} is read from a file, not from a pipe")
            return table_posts(reading, self._grids(self._stream), self._grids_again)
        self._check_encoding()
        reading.text = text = self._text(self._stream)
        if kind == "csv":
            return table_posts(reading, [Table(text, self._names)], self._grids_again)
        if kind == "text":
            return self._keyed(self._text_rows(text))
        if self._options.finds_fields(self._input):
            return JsonPosts(reading, self._json_again).messages(json_rows(text))
        return self._keyed(json_rows(text))

    def _check_encoding(self) -> None:
        """Before any post is sent. Confluent's headers are not text."""
        source, encoding = self.reading.source, self._options.encoding
        if encoding == "utf-8-sig" or "confluent_json_schema" in (source.format, *source.wrappers):
            return
        for stream in self._reopened():
            with suppress(DamagedGzip):
                for chunk in Text(stream, self.name, encoding, 0, "strict").chunks():
                    if "\0" in chunk and chunk.count("\0") * 3 > len(chunk) > 8:  # UTF-16 with no mark
                        raise undecodable(self.name, encoding)

    def _text(self, stream: io.BufferedReader) -> Text:
        return Text(stream, self.name, self._options.encoding, self._max_line_length)

    def _keyed(self, rows: Iterator[tuple[int, bytes]]) -> Iterator[Message]:
        next_key = self.reading.keys.next
        for line, value in rows:
            yield (line, next_key(value), value) if value and not value.isspace() else (line, b"", b"")

    def _text_rows(self, text: Text) -> Iterator[tuple[int, bytes]]:
        for number, line in enumerate(text.lines(), 1):
            try:
                if "\0" in line:
                    raise InvalidMessage("it holds NUL, as binary and UTF-16 files do: see --encoding")
                yield number, encode_post({"text": line.strip()}) if line.strip() else b""
            except InvalidMessage as error:
                self.report(number, error)
                yield number, b""

    def _grids(self, stream: io.BufferedReader) -> Sequence[Grid]:
        if self._options.file_type == "excel":
            return workbook_sheets(stream, self.name, self._names, self._options.sheet, self._workbook)
        if self._options.file_type == "parquet":
            return [parquet_sheet(stream, self.name)]
        return [Table(self._text(stream), self._names)]

    @cached_property
    def _workbook(self) -> Unpacked:
        return unpacked(self._stream, self.name, self._options.sheet, self._exits)

    def _reopened(self) -> Iterator[io.BufferedReader]:
        """The file, for a second pass, or nothing for a pipe."""
        if self._options.file and not self._is_pipe:
            with self._options.file.open("rb") as stream:
                yield stream

    def _grids_again(self) -> Iterator[Grid]:
        return (grid for stream in self._reopened() for grid in self._grids(stream))

    def _json_again(self) -> Iterator[tuple[int, bytes]]:
        return (row for stream in self._reopened() for row in json_rows(self._text(stream)))
