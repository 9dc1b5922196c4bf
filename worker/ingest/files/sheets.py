"""Workbooks and Parquet files, as tables of strings."""

import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import chain, islice
from typing import Any

from absa_nn import AbsaError
from worker.ingest.files.columns import ColumnNames
from worker.ingest.files.header import EVIDENT, MAX_ROWS_ABOVE, NO_HEADER, by_shape, score_of
from worker.ingest.files.values import as_cell

MAX_SHARED_STRING_BYTES = 1 << 30  # a workbook keeps its texts in one list, which must be read whole
_PARQUET_BATCH_ROWS = 1000


class Sheet:
    def __init__(self, name: str, header: list[str], rows: Iterable[tuple[int, list[str]]]) -> None:
        self.name, self.header, self._rows = name, header, rows

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's number, and a cell for every column."""
        width = len(self.header)
        for number, cells in self._rows:
            if any(cells) and cells != self.header:
                yield number, cells + [""] * (width - len(cells))


@contextmanager
def _explained(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except AbsaError:
        raise
    except Exception as error:  # each layer of a damaged file raises its own kind
        raise AbsaError(f"{name} is damaged, locked with a password or not {kind}: {error}") from None


def workbook_sheets(stream: BufferedReader, name: str, names: ColumnNames, chosen: str | None) -> list[Sheet]:
    """The one that is `chosen`, or else all that are neither hidden nor empty."""
    with _explained(name, "a workbook"):
        sheets = dict(_open_workbook(stream, name, with_hidden=chosen is not None))
    if chosen is not None and chosen not in sheets:
        raise AbsaError(f"{name} has no sheet {chosen!r}; it has {', '.join(map(repr, sheets))}")
    found = []
    for title, values in sheets.items():
        if chosen not in (None, title):
            continue
        rows = (row for row in enumerate(_cells(values, name), 1) if any(row[1]))
        if first := list(islice(rows, MAX_ROWS_ABOVE)):
            scores = [min(score_of(cells, names), EVIDENT) for _, cells in first]
            index = scores.index(max(scores))
            header, start = first[index][1], index + 1
            is_title = not max(scores)[0] and any(sum(map(bool, cells)) > len(header) for _, cells in first)
            if max(scores) == NO_HEADER or is_title:
                header, start = by_shape([cells for _, cells in first])
            found.append(Sheet(title, header, chain(first[start:], rows)))
    return found


def _open_workbook(
    stream: BufferedReader, name: str, *, with_hidden: bool
) -> Iterator[tuple[str, Iterable[Any]]]:
    if name.lower().endswith((".xls", ".xlsb", ".ods")):
        from python_calamine import CalamineWorkbook, SheetVisibleEnum

        older = CalamineWorkbook.from_filelike(stream)
        for each in older.sheets_metadata:
            if with_hidden or each.visible == SheetVisibleEnum.Visible:
                yield (
                    each.name,
                    older.get_sheet_by_name(each.name, load_merged_cells=False).to_python(
                        skip_empty_area=False
                    ),
                )
        return

    from openpyxl import load_workbook

    parts = zipfile.ZipFile(stream).infolist()
    if any(part.file_size > MAX_SHARED_STRING_BYTES for part in parts if "/worksheets/" not in part.filename):
        raise AbsaError(f"{name} holds over {MAX_SHARED_STRING_BYTES >> 30} GB of text: save it as CSV")
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not read
    for sheet in load_workbook(stream, read_only=True, data_only=True, keep_links=False).worksheets:
        if with_hidden or sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some writers state "A1", which would cut the sheet short
            yield sheet.title, sheet.iter_rows(values_only=True)


def _cells(rows: Iterable[Any], name: str) -> Iterator[list[str]]:
    with _explained(name, "a workbook"):
        for row in rows:
            cells = [value if type(value) is str else as_cell(value) for value in row]
            while cells and not cells[-1]:
                cells.pop()
            yield cells


def parquet_sheet(stream: BufferedReader, name: str) -> Sheet:
    """A nested field is a column with a dotted name. Rows are numbered from 1."""
    import pyarrow as pa
    from pyarrow import parquet

    def flat(table: Any) -> Any:
        return flat(table.flatten()) if any(map(pa.types.is_struct, table.schema.types)) else table

    def strings(column: Any) -> list[str]:
        kind = column.type
        if pa.types.is_nested(kind) or pa.types.is_floating(kind):
            return [as_cell(value) for value in column.to_pylist()]
        try:
            return list(column.cast(pa.large_string()).fill_null("").to_pylist())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # such as a picture's bytes
            return [""] * len(column)

    def rows() -> Iterator[list[str]]:
        with _explained(name, "Parquet"):
            for batch in file.iter_batches(_PARQUET_BATCH_ROWS, use_threads=False):
                yield from map(list, zip(*map(strings, flat(pa.table(batch)).columns), strict=True))

    with _explained(name, "Parquet"):
        file = parquet.ParquetFile(stream, buffer_size=1 << 18, pre_buffer=False)
        return Sheet(name, flat(file.schema_arrow.empty_table()).column_names, enumerate(rows(), 1))
