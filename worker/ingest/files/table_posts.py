"""The posts of a table, be it CSV, a workbook's sheets or Parquet."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Protocol

from absa_nn import AbsaError
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.times import shows_day_first
from worker.ingest.files.columns import ColumnNames, column_key
from worker.ingest.files.header import no_column
from worker.ingest.files.keys import TableKeys
from worker.ingest.files.layout import Column, find_layout, is_id_of_subject
from worker.ingest.files.posts import PostMaker, attributes_of
from worker.ingest.files.reading import Message, Reading
from worker.ingest.files.values import BLANKS, encode_post

_UPDATED = frozenset(map(column_key, ("updated_at", "updated", "edited_at", "modified_at", "last_modified")))
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean", "count"})


class Grid(Protocol):
    name: str
    header: list[str]

    def rows(self) -> Iterator[tuple[int, list[str] | InvalidMessage]]: ...


def table_posts(
    reading: Reading, grids: Sequence[Grid], again: Callable[[], Iterator[Grid]]
) -> Iterator[Message]:
    """Of several sheets, it reads the likeliest, and those with the same header."""
    tables, faults = [], []
    if len(grids) > 1:
        reading.options.listener.on_sheets([grid.name for grid in grids])
    for grid in grids:
        try:
            tables += [_TablePosts(reading, grid, again)] if grid.header else []
        except _NoPosts as fault:
            faults.append(fault)
    if faults and not tables:
        raise faults[0]
    best = max(tables, key=lambda table: table.likelihood, default=None)
    chosen = [table for table in tables if best and table.text_key == best.text_key]
    if len(grids) > 1:
        read = [table.grid.name for table in chosen]
        left = ", ".join(repr(grid.name) for grid in grids if grid.name not in read) or "none"
        reading.tell(f"sheets read: {', '.join(map(repr, read))}; left out: {left} (--sheet picks one)")
    for table in chosen:
        yield from table.messages()


class _NoPosts(AbsaError):
    """Another sheet may have some."""


class _TablePosts:
    def __init__(self, reading: Reading, grid: Grid, again: Callable[[], Iterator[Grid]]) -> None:
        self._reading, self.grid, self._again = reading, grid, again
        self._date_order = cache(self._find_date_order)
        sample, self._rows = reading.sample(grid.rows())
        rows = [cells for _, cells in sample if cells and isinstance(cells, list) and not _is_summary(cells)]
        self._columns = [Column(name, [row[at] for row in rows]) for at, name in enumerate(grid.header)]

        options = reading.options
        options.listener.on_columns(self._columns, {})
        given = {field: self._column(name) if name else None for field, name in options.fields.items()}
        self._attributes = self._attribute_columns()
        self._usual = usual = ColumnNames(options.fields).locate(grid.header)
        if "id" in usual:
            given.setdefault("id", self._columns[usual["id"]])
        elif "text" in options.fields:  # such a file's rows have always been known by their keys
            given.setdefault("id", None)
        if reading.source.entity:  # only a plainly named column overrules the user
            given.setdefault("entity", self._columns[usual["entity"]] if "entity" in usual else None)
        self._layout = find_layout(self._columns, given, reading.name)
        if "text" not in self._layout:
            raise _NoPosts(str(no_column(reading.name, grid.header)))
        if "id" not in options.fields and is_id_of_subject(self._layout, self._columns):
            del self._layout["id"]
        text = self._layout["text"]
        self.text_key = column_key(text.name)
        self.likelihood = (bool(text.cells), len(self._layout), text.size)

    def _column(self, name: str) -> Column:
        named = [column for column in self._columns if column_key(column.name) == column_key(name)]
        if not named:
            raise _NoPosts(str(no_column(self._reading.name, self.grid.header, name)))
        return next((column for column in named if column.name == name), named[0])

    def _attribute_columns(self) -> dict[str, int]:
        """The input's are paths in its messages, which a table need not have."""
        keys = [column_key(name) for name in self.grid.header]
        found = {}
        for name, paths in self._reading.source.attributes.items():
            if column := self._reading.options.attributes.get(name):
                found[name] = self._columns.index(self._column(column))
            elif isinstance(paths, str) and paths and column_key(paths) in keys:
                found[name] = keys.index(column_key(paths))
        return found

    def messages(self) -> Iterator[Message]:
        reading, attributes = self._reading, self._attributes.items()
        columns = {field: self._columns.index(column) for field, column in self._layout.items()}
        reading.options.listener.on_columns(self._columns, self._layout)
        reading.tell_layout(self._layout)
        maker = PostMaker(self._layout, reading, lambda: self._date_order(columns["created_at"]))
        keys, fields, text = self._keys(columns), list(columns.items()), columns["text"]
        updated = next((at for at, name in enumerate(self.grid.header) if column_key(name) in _UPDATED), None)
        # As the only date it is read as `created_at`, which does not date a deletion.
        taken = [at for field, at in fields if field != "created_at" or "deleted" not in columns]
        if "id" in columns and updated not in (None, *taken):
            fields.append(("updated_at", updated or 0))
        is_usual = dict(fields) == keys.columns and not attributes and maker.keeps_plain_posts
        for number, cells in self._rows:
            try:
                if isinstance(cells, InvalidMessage):
                    raise cells
                if not cells or (not cells[text].strip() and _is_summary(cells)):
                    yield number, b"", b""
                    continue
                key, plain, value = keys.read(cells)
                if plain and is_usual and maker.would_keep(plain):  # most rows of most files
                    yield number, key, value
                    continue
                post = maker.post({field: cells[column] for field, column in fields}, number)
                if post and attributes:
                    post["attributes"] = attributes_of({name: cells[column] for name, column in attributes})
                yield number, key, encode_post(post) if post else b""
            except InvalidMessage as error:
                reading.report(number, error)
                yield number, b"", b""

    def _keys(self, columns: dict[str, int]) -> TableKeys:
        options, usual = self._reading.options, self._usual
        if "text" not in usual:  # as if it had been named with --field
            chosen = options.fields | {"text": self.grid.header[columns["text"]]}
            usual = ColumnNames(chosen).locate(self.grid.header) | {"text": columns["text"]}
        elif "id" in columns and "id" not in usual and options.file_type == "csv":
            self._reading.ids_replace_keys = True
        usual = {field: column for field, column in usual.items() if field != "reach"}
        date_order = partial(self._date_order, usual.get("created_at", 0))
        return TableKeys(self._reading.keys, usual, options.day_first, date_order)

    def _find_date_order(self, column: int) -> bool | None:
        def cells() -> Iterator[str]:
            yield from self._columns[column].cells
            for grid in self._again():
                if grid.header == self.grid.header:
                    yield from (row[column] for _, row in grid.rows() if row and isinstance(row, list))

        return next((order for cell in cells() if (order := shows_day_first(cell)) is not None), None)


def _is_summary(cells: list[str]) -> bool:
    """A row of units or of sums."""
    words = [cell.strip(" :").lower() for cell in cells]
    return words[0] in _TOTALS or BLANKS.issuperset(words)
