"""A user's own labels, as CSV or JSON: a row for each opinion, or for each post."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from absa_nn import AbsaError
from absa_nn.results import Polarity
from training.documents import AspectLabel, Document, Passage
from training.readers import JSON
from training.readers.labels import aspect_named, locate, polarity_named
from training.readers.posts import document_of
from worker.ingest.files.columns import ColumnNames, column_key
from worker.ingest.files.json_rows import json_rows
from worker.ingest.files.table import Table
from worker.ingest.files.text import Text
from worker.ingest.files.values import ROUNDED_ID

TABLES = (".csv", ".tsv")
LONGEST_ROW = 1 << 20  # characters
_COLUMNS = {
    "aspect": ("aspect", "aspectcategory", "category"),
    "polarity": ("polarity", "sentiment", "label"),
    "target": ("target", "aspectterm", "term"),
}
_GUARDED = re.compile(
    r"^'(?=[=+\-@＝＋－＠\t\r])"
)  # what keeps a spreadsheet from taking a text for a formula
_UNDECODED = re.compile("[\udc80-\udcff]")
Row = dict[str, Any]


@dataclass
class _Text:
    """What the rows say of one text."""

    labels: list[AspectLabel] | None = None
    polarity: Polarity | None = None
    is_faulty: bool = False  # with one label lost, the rest would teach that its aspect is absent


@dataclass
class _Post:
    id: str | None
    texts: dict[str, _Text] = field(default_factory=dict)


def labelled_posts(path: Path, domain: str, notices: list[str]) -> list[tuple[str | None, Document]]:
    """Each post's id and labels. Rows with one id are one post. Each faulty row adds to `notices`."""
    return posts_of(rows_of(path, notices), domain, notices)


def posts_of(
    rows: Iterable[tuple[int, Row]], domain: str, notices: list[str]
) -> list[tuple[str | None, Document]]:
    found: list[tuple[str | None, Document]] = []
    posts: dict[tuple[str | None, str], _Post] = {}
    spellings: dict[str, str] = {}
    for line, row in rows:
        name = str(row["id"]) if row.get("id") not in (None, "") else None
        name = None if name and ROUNDED_ID.fullmatch(name) else name
        entry = _Text()
        try:
            if "gold" in row:
                found.append((name, document_of(row, domain)))
                continue
            text = _cell(row, "text")
            if not text:
                raise AbsaError("it has no text")
            text = spellings.setdefault(" ".join(text.split()), text)  # whatever its white space
            post = posts.setdefault((name, "" if name else text), _Post(name))
            entry = post.texts.setdefault(text, entry)
            _add(entry, text, row)
        except AbsaError as fault:
            entry.is_faulty = True
            notices.append(f"line {line}: {fault}; skipped its text")
    for post in posts.values():
        if kept := {text: entry for text, entry in post.texts.items() if not entry.is_faulty}:
            passages = (Passage(t, {} if s.labels is None else {domain: s.labels}) for t, s in kept.items())
            polarities = {entry.polarity for entry in kept.values()}
            found.append(
                (post.id, Document(tuple(passages), polarities.pop() if len(polarities) == 1 else None))
            )
    return found


def _add(entry: _Text, text: str, row: Row) -> None:
    if "aspect" not in row:  # the label is the whole text's
        entry.polarity = polarity_named(_cell(row, "polarity")) if "opinions" not in row else None
    opinions = row.get("opinions", [row] if "aspect" in row else None)
    if opinions is None:
        return
    if not isinstance(opinions, list) or not all(isinstance(opinion, dict) for opinion in opinions):
        raise AbsaError("its opinions are not a list of objects")
    entry.labels = entry.labels or []
    for opinion in opinions:
        aspect, polarity, words = (_cell(opinion, name) for name in _COLUMNS)
        if not aspect and (not polarity or polarity_named(polarity) == "neutral"):
            continue
        if aspect.count("#") > 1:
            raise AbsaError(f"{aspect[:60]!r} is several aspects: give each a row")
        spaced = re.search(r"\s+".join(map(re.escape, words.split())), text, re.IGNORECASE)
        target = locate(text, spaced[0] if spaced and words != "NULL" else words)
        if words and words != "NULL" and not target:
            raise AbsaError(f"the target {words[:40]!r} is not in the text")
        entry.labels.append(AspectLabel(aspect_named(aspect), polarity_named(polarity), target))


def _cell(row: Row, name: str) -> str:
    value = row.get(name)
    cell = "" if value is None else str(value)
    if _UNDECODED.search(cell):
        raise AbsaError("it is not UTF-8: save the file as UTF-8")
    return _GUARDED.sub("", cell.strip())


def rows_of(path: Path, notices: list[str], *, by_id: bool = False) -> Iterator[tuple[int, Row]]:
    """Each with its line number. A table of labels `by_id` may leave out the texts."""
    with path.open("rb") as stream:
        text = Text(stream, str(path), None, LONGEST_ROW)
        for line, row in _json_rows(text) if path.suffix.lower() in JSON else _table_rows(text, by_id):
            if isinstance(row, dict):
                yield line, row
            else:
                notices.append(f"line {line}: {row}; skipped it")


def _json_rows(text: Text) -> Iterator[tuple[int, Row | str]]:
    for line, encoded in json_rows(text):
        if encoded.strip():
            try:
                row = orjson.loads(encoded)
            except orjson.JSONDecodeError as error:
                yield line, f"it is not JSON ({error.msg})"
                continue
            if not isinstance(row, dict):
                yield line, "it is not a JSON object"
                continue
            values = list(row.values())
            yield line, row | {name: values[at] for name, at in _LabelColumns().locate(list(row)).items()}


def _table_rows(text: Text, by_id: bool) -> Iterator[tuple[int, Row | str]]:
    try:
        table = Table(text, _LabelColumns(by_id))
    except AbsaError as error:  # less its advice, which names options that only `analyze` and `send` have
        raise AbsaError(str(error).partition(";")[0].partition(": name ")[0]) from None
    if table.columns and "polarity" not in table.columns:
        raise AbsaError(f"{text.name} has no column named polarity")
    columns = {
        name: at for name, at in table.columns.items() if name == "id" or at != table.columns.get("id")
    }
    for line, cells in table.rows():
        if not isinstance(cells, list):
            yield line, str(cells)
        elif cells:
            yield (
                line,
                {
                    name: _GUARDED.sub("", cells[at]) if name == "id" else cells[at]
                    for name, at in columns.items()
                },
            )


class _LabelColumns(ColumnNames):
    def __init__(self, by_id: bool = False) -> None:
        super().__init__({})
        self._by_id = by_id

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        usual, keys = super().locate(header), [column_key(name[:100]) for name in header]
        columns: dict[str, int] = {name: usual[name] for name in ("id", "text", "domain") if name in usual}
        for name, spellings in (_COLUMNS | {"text": ("sentence",)}).items():
            if found := [keys.index(spelling) for spelling in spellings if spelling in keys]:
                columns.setdefault(name, found[0])
        if self._by_id and "id" in columns:
            columns.setdefault("text", columns["id"])  # a Table knows its header by a text column
        return columns
