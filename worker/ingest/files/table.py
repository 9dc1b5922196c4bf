"""CSV as spreadsheets and export buttons write it: finds the header, then splits the rows into cells."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.files.columns import ColumnNames
from worker.ingest.files.header import EVIDENT, MAX_ROWS_ABOVE, NO_HEADER, by_shape, no_column, score_of
from worker.ingest.files.text import Text

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_MAX_HEADER_LENGTH = 32_768


class Table:
    def __init__(self, text: Text, names: ColumnNames) -> None:
        csv.field_size_limit(max(text.max_line_length + (1 << 17), csv.field_size_limit()))
        self.name, self._text = text.name, text
        self._lines = enumerate(text.lines(), 1)
        self._put_back: deque[tuple[int, str]] = deque()
        self._row_lines: list[tuple[int, str]] = []  # those of the row being read
        self.header: list[str] = []
        self.columns: dict[str, int] = {}  # each field's column index
        self._separator = ","
        self._find_header(names)

    def _find_header(self, names: ColumnNames) -> None:
        """The line and separator that give a text column and the most others."""
        best, start = NO_HEADER, 0
        widest: list[str] = []
        lines: list[tuple[int, str]] = []
        for number, line in islice(self._lines, MAX_ROWS_ABOVE):
            lines.append((number, line))
            for separator in _SEPARATORS:
                cells = next(_split([line[:_MAX_HEADER_LENGTH]], separator), [])
                widest = max(widest, [cell for cell in cells if cell.strip()], key=len)
                if (score := score_of(cells, names)) > best:
                    best, start, self.header, self._separator = score, len(lines), cells, separator
            if best >= EVIDENT:
                break
        if not widest:
            return  # an empty file
        is_title = best == (False, 1) and not ColumnNames(names.chosen).locate(self.header)
        if (best == NO_HEADER or is_title) and not names.needs_text and (found := _even_rows(lines)):
            self._separator, rows = found
            self.header, index = by_shape([cells for _, cells in rows])
            start = rows[index - 1][0] if index else 0
        self._put_back.extend(lines[start:])
        self.columns = names.locate(self.header)
        for field, name in names.chosen.items():
            if field not in self.columns and (self.header or field == "text"):
                raise no_column(self.name, self.header or widest, name)
        if "text" not in self.columns and (names.needs_text or not self.header):
            raise no_column(self.name, self.header or widest)

    def rows(self) -> Iterator[tuple[int, list[str] | InvalidMessage]]:
        """Each row's first line number, and a cell for every column. A blank row has no cells."""
        retried_until, width, row_lines = 0, len(self.header), self._row_lines
        while self.header:
            reader = csv.reader(
                self._read_lines(), delimiter=self._separator, skipinitialspace=True, strict=True
            )
            try:
                for cells in reader:
                    is_whole = len(cells) == width > 1 and cells[0].strip() and cells != self.header
                    yield row_lines[0][0], cells if is_whole else self._fit(cells)
                    row_lines.clear()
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
        length, row_lines, put_back = 0, self._row_lines, self._put_back
        for entry in chain((put_back.popleft() for _ in range(len(put_back))), self._lines):
            length = length + len(entry[1]) + 1 if row_lines else 0
            row_lines.append(entry)
            if length and length > self._text.max_line_length:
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
        if len(cells) <= self.columns.get("text", 0) or "".join(cells[width:]).strip() or len(cells) == 1:
            return InvalidMessage(f"the header has {width} cells and this row has {len(cells)}")
        return cells + [""] * (width - len(cells))  # some writers leave out a row's last empty cells


def _is_quoted(cell: str) -> bool:
    cell = cell.strip()
    return len(cell) > 1 and cell[0] == cell[-1] == '"'


def _split(lines: Iterable[str], separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _even_rows(lines: list[tuple[int, str]]) -> tuple[str, list[tuple[int, list[str]]]] | None:
    """The separator that gives most rows one width, and each row with the count of lines up to its end."""
    texts = [f"{line[:_MAX_HEADER_LENGTH]}\n" for _, line in lines]
    for separator in "\t;|,":  # texts hold the last ones most
        reader = _split(texts, separator)
        rows = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
        width, count = max(
            Counter(len(cells) for _, cells in rows).items(), key=lambda pair: pair[::-1], default=(0, 0)
        )
        is_prose = separator in ",;" and all(
            line.count(separator) == line.count(f"{separator} ") for line in texts
        )
        if width > 1 and count > 1 and count >= 0.6 * len(rows) and not is_prose:
            return separator, [(end, cells[:width]) for end, cells in rows]
    return None
