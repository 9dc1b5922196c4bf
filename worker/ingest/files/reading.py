"""The state of one pass over a file, and what it tells the user."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import TypeVar

from absa_nn import AbsaError
from worker.ingest.files.keys import RowKeys
from worker.ingest.files.layout import Column
from worker.ingest.files.options import FileOptions
from worker.ingest.files.text import Text
from worker.sections import InputSettings

# A row's line, key and value. A blank or bad row has an empty value, so that a pipe's batch is still flushed.
Message = tuple[int, bytes, bytes]
Item = TypeVar("Item")

SAMPLE_ROWS = 1000
_SAMPLE_CHUNKS = 64
_MAX_SPELLINGS = 200_000
_NOUNS = {
    "updated_at": "times of edits",
    "created_at": "dates",
    "reach": "counts",
    "lang": "languages",
    "repost": "repost flags",
}


class Spellings(dict[str, str]):
    """Gives an entity's first spelling in a file, whatever its case and spaces."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __missing__(self, name: str) -> str:
        spaced = " ".join(name.split())
        if len(self) >= _MAX_SPELLINGS or len(name) > 1024:
            return self._first.get(spaced.casefold(), spaced)
        first = self[name] = self._first.setdefault(spaced.casefold(), spaced)
        return first


class Reading:
    def __init__(self, options: FileOptions, source: InputSettings, *, is_pipe: bool) -> None:
        """`source` is the input's settings, with the options in them."""
        self.name = str(options.file or "stdin")
        self.options, self.source, self.is_pipe = options, source, is_pipe
        self.text: Text | None = None  # unless the file is binary
        self.keys = RowKeys()
        self.spellings = Spellings()
        self.bad_rows = 0
        self.skipped: Counter[str] = Counter()
        # Whether the posts' ids are from a column that keys take no account of, so that a post may be stored
        # under its row's key.
        self.ids_replace_keys = False
        self._unread: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._layout_told = ""

    def sample(self, rows: Iterator[Item]) -> tuple[list[Item], Iterator[Item]]:
        """The first rows, or those that a pipe has given so far, and then all the rows."""
        first: list[Item] = []
        fault, text = None, self.text
        try:
            for row in rows:
                first.append(row)
                is_enough = text and (text.chunks_read > _SAMPLE_CHUNKS or (self.is_pipe and text.is_drained))
                if is_enough or len(first) == SAMPLE_ROWS:
                    break
        except AbsaError as error:
            if not first:
                raise
            fault = error  # what came before the damage is good

        def again() -> Iterator[Item]:
            was_drained = bool(text and text.is_drained)
            for count, row in enumerate(first, 1):
                if text:
                    text.is_drained = was_drained and count == len(first)
                yield row
            if fault:
                raise fault

        return first, chain(again(), rows)

    def tell(self, notice: str) -> None:
        self.options.listener.on_notice(self.name, notice)

    def report(self, line: int, reason: object) -> None:
        self.bad_rows += 1
        self.options.listener.on_bad_row(self.name, line, reason)

    def tell_layout(self, layout: Mapping[str, Column]) -> None:
        names = {field: column.name for field, column in layout.items() if field != "cut_text"}
        listed = ", ".join(f"{field}={name!r:.80}" for field, name in names.items())
        is_guess = any(field != name and field not in self.options.fields for field, name in names.items())
        if is_guess and listed != self._layout_told:
            self.tell(f"reading {listed} (--field changes that)")
        self._layout_told = listed
        if (ids := layout.get("id")) and len(ids.distinct) < 0.8 * len(ids.cells) - 1:
            self.tell(
                f"rows with one {ids.name!r} are versions of one post; if they are not, add --field id="
            )

    def add_unread(self, field: str, cell: str, line: int) -> None:
        self._unread[field] += 1
        self._examples.setdefault(field, f"{cell!r:.60} on line {line}")

    def tell_unread(self) -> None:
        for field, count in self._unread.items():
            kept = "undated" if field == "created_at" else "without one"
            self.tell(
                f"{_NOUNS.get(field, field + 's')} that cannot be read, such as {self._examples[field]}: "
                f"{count:,}; those posts are kept {kept}"
            )
