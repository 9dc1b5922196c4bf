"""Workbooks and Parquet files, as tables of strings."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any

from absa_nn import AbsaError
from worker.ingest.files import workbook
from worker.ingest.files.columns import ColumnNames
from worker.ingest.files.header import EVIDENT, MAX_ROWS_ABOVE, NO_HEADER, by_shape, score_of
from worker.ingest.files.values import as_cell

_PARQUET_BATCH_ROWS = 1000

Unpacked = tuple[IO[bytes], dict[str, list[int]]]  # a temporary file, and each sheet's blocks in it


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
        raise _damaged(name, kind, error) from None


def _damaged(name: str, kind: str, error: Exception) -> AbsaError:
    return AbsaError(f"{name} is damaged, locked with a password or not {kind}: {error}")


def workbook_sheets(
    stream: BufferedReader, name: str, names: ColumnNames, chosen: str | None, contents: Unpacked
) -> list[Sheet]:
    """The one that is `chosen`, or else all that are neither hidden nor empty."""
    spool, sheets = contents
    if chosen is not None and chosen not in sheets:
        raise AbsaError(f"{name} has no sheet {chosen!r}; it has {', '.join(map(repr, sheets))}")
    found = []
    for title, blocks in sheets.items():
        rows = (row for row in enumerate(_cells(spool, blocks, stream), 1) if row[1])
        if first := list(islice(rows, MAX_ROWS_ABOVE)):
            scores = [min(score_of(cells, names), EVIDENT) for _, cells in first]
            index = scores.index(max(scores))
            header, start = first[index][1], index + 1
            is_title = not max(scores)[0] and any(sum(map(bool, cells)) > len(header) for _, cells in first)
            if max(scores) == NO_HEADER or is_title:
                header, start = by_shape([cells for _, cells in first])
            found.append(Sheet(title, header, chain(first[start:], rows)))
    return found


def unpacked(stream: BufferedReader, name: str, chosen: str | None, on_exit: ExitStack) -> Unpacked:
    try:
        spool = on_exit.enter_context(TemporaryFile())  # noqa: SIM115
        return spool, workbook.unpack(stream, chosen, spool)
    except workbook.TooLarge:
        raise AbsaError(
            f"{name} takes over {workbook.MAX_BYTES >> 20:,} MiB to unpack: save it as CSV, "
            "or delete any stray cell far beside or below its table"
        ) from None
    except (workbook.DiskFull, OSError):
        raise AbsaError(f"cannot unpack {name} into a temporary file: check TMPDIR") from None
    except ValueError as error:
        raise _damaged(name, "a workbook", error) from None


def _cells(spool: IO[bytes], blocks: list[int], stream: BufferedReader) -> Iterator[list[str]]:
    size, spooled = (os.fstat(each.fileno()).st_size for each in (stream, spool))
    for position in blocks:
        stream.seek(size * position // spooled)  # which is how the reader tells its progress
        for row in workbook.read_block(spool, position):
            yield [value if type(value) is str else as_cell(value) for value in row]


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
