"""CSV as spreadsheets and export buttons write it: finds the header, then splits the rows into cells."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice

from absa_nn import AbsaError
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.files.columns import ColumnNames, column_key
from worker.ingest.files.text import Text

_SEPARATORS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 30
_MAX_HEADER_LENGTH = 32_768


class Table:
    def __init__(self, text: Text, names: ColumnNames) -> None:
        csv.field_size_limit(max(text.max_line_length + (1 << 17), csv.field_size_limit()))
        self._text = text
        self._lines = enumerate(text.lines(), 1)
        self._put_back: deque[tuple[int, str]] = deque()
        self._row_lines: list[tuple[int, str]] = []  # those of the row being read
        self.header: list[str] = []
        self.columns: dict[str, int] = {}  # each field's column index
        self._separator = ","
        self._find_header(names)

    def _find_header(self, names: ColumnNames) -> None:
        """The line and separator that give a text column and the most others. Above it are titles."""
        best = (False, 0)
        widest: list[str] = []
        for number, line in islice(self._lines, _MAX_LINES_ABOVE_HEADER):
            self._put_back.append((number, line))
            for separator in _SEPARATORS:
                cells = next(
                    csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True), []
                )
                filled = [cell for cell in cells if cell.strip()]
                widest = max(widest, filled, key=len)
                columns = names.locate(cells)
                # A lone "Reviews" may be a title or the only column, so any likelier header wins.
                score = ("text" in columns and len(filled) > 1, len(columns))
                if score > best and ("text" in columns or len(columns) > 1):
                    best, self.header, self.columns, self._separator = score, cells, columns, separator
                    self._put_back.clear()
            if best > (True, 1):
                break
        if not widest:
            return  # an empty file
        listed = ", ".join(f"{name!r:.40}" for name in (self.header or widest)[:30])
        for field, name in names.chosen.items():
            if field not in self.columns and (self.columns or field == "text"):
                raise AbsaError(f"{self._text.name} has no column {name!r}; it has {listed}")
        if "text" not in self.columns:
            raise AbsaError(
                f"{self._text.name}: no header names a text column, among {listed}; "
                "name it with --field text=COLUMN, or read each line as a post with --type text"
            )

    def index_of(self, name: str) -> int:
        keys = [column_key(each) for each in self.header]
        if self.header and column_key(name) not in keys:
            raise AbsaError(f"{self._text.name} has no column {name!r}")
        return keys.index(column_key(name)) if self.header else 0

    def rows(self) -> Iterator[tuple[int, list[str] | InvalidMessage]]:
        """Each row's first line number, and a cell for every column. A blank row has no cells."""
        retried_until = 0
        while self.columns:
            reader = csv.reader(
                self._read_lines(), delimiter=self._separator, skipinitialspace=True, strict=True
            )
            try:
                for cells in reader:
                    yield self._row_lines[0][0], self._fit(cells)
                    self._row_lines.clear()
                self._row_lines.clear()
                return
            except csv.Error:
                # A stray quote swallows the lines after it. They get another try, but only one.
                (number, line), *swallowed = self._row_lines
                self._row_lines.clear()
                if swallowed and number < retried_until:
                    yield (
                        number,
                        InvalidMessage(f"lines {number} to {swallowed[-1][0]} have unbalanced quotes"),
                    )
                    continue
                retried_until = max(retried_until, number + len(swallowed))
                self._put_back.extendleft(reversed(swallowed))
                yield number, self._unquoted(line)

    def _read_lines(self) -> Iterator[str]:
        length = 0
        while entry := self._put_back.popleft() if self._put_back else next(self._lines, None):
            length = length + len(entry[1]) + 1 if self._row_lines else 0
            self._row_lines.append(entry)
            if length > self._text.max_line_length:
                raise csv.Error
            yield entry[1] + "\n"

    def _unquoted(self, line: str) -> list[str] | InvalidMessage:
        """Some exports never quote, so a text may start with a quotation of its own."""
        cells = line.split(self._separator)
        if line.count('"') % 2 or (len(self.header) > 1 and len(cells) != len(self.header)):
            return InvalidMessage("a quote is not closed, or is not doubled inside a quoted cell")
        return self._fit(
            [cell.strip().removeprefix('"')[:-1] if _is_quoted(cell) else cell for cell in cells]
        )

    def _fit(self, cells: list[str]) -> list[str] | InvalidMessage:
        width = len(self.header)
        if cells == self.header or not "".join(cells).strip():
            return []
        if width == 1:
            return [self._row_lines[0][1] if len(cells) > 1 and self._row_lines else ",".join(cells)]
        if len(cells) <= self.columns["text"] or "".join(cells[width:]).strip() or len(cells) == 1:
            return InvalidMessage(f"the header has {width} cells and this row has {len(cells)}")
        return cells + [""] * (width - len(cells))  # some writers leave out a row's last empty cells


def _is_quoted(cell: str) -> bool:
    cell = cell.strip()
    return len(cell) > 1 and cell[0] == cell[-1] == '"'
