"""The posts of a JSON file that names no format.

A row that is a good post of the `json` format passes unchanged. Any other is read as a table's row is.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import cache
from typing import Annotated, Any

import msgspec
import orjson

from worker.ingest.feeds.documents import Document, FieldMapping, parse
from worker.ingest.feeds.errors import InvalidMessage, wrong_type
from worker.ingest.feeds.post import make_post
from worker.ingest.feeds.times import shows_day_first
from worker.ingest.files.columns import ColumnNames, column_key
from worker.ingest.files.layout import Column, find_layout, is_id_of_subject
from worker.ingest.files.names import meaning_of, rank_of
from worker.ingest.files.posts import PostMaker, attributes_of
from worker.ingest.files.reading import Message, Reading
from worker.ingest.files.values import as_cell, encode_post
from worker.records import DECODE_ERRORS

Rows = Iterator[tuple[int, bytes]]

_MAX_DEPTH = 4
_MAX_PATHS = 1000
_MAX_LAYOUTS = 50  # a row with a new key may add a field
_LISTS = frozenset({"data", "items", "results", "records", "rows", "statuses"})
_OWN_FIELDS = (
    "lang",
    "entity",
    "author",
    "repost",
    "reach",
    "edited",
    "deleted",
)  # no other name beats these
_MENDED = ("created_at", "rating", "author", "reach")
_CARRIED = ("gold", "two_point", "undated")


class JsonPosts:
    def __init__(self, reading: Reading, again: Callable[[], Rows]) -> None:
        self._reading, self._again = reading, again
        self._date_order = cache(self._find_date_order)
        self._layout: dict[str, Column] = {}
        self._layouts = 0
        self._has_no_ids = False
        self._known_keys: set[str] = set()
        self._unseen = {name for name, path in reading.options.attributes.items() if path}

    def messages(self, rows: Rows) -> Iterator[Message]:
        reading = self._reading
        sample, rows = reading.sample(rows)
        self._learn([post for _, value in sample for post in _posts_in(_parsed(value))])
        next_key, spellings = reading.keys.next, reading.spellings
        for line, value in rows:
            if not value or value.isspace():
                yield line, b"", b""
                continue
            key = next_key(value)
            if self._decode_good:
                try:
                    good = self._decode_good(value)
                    entity = good.entity
                    if (type(entity) is not str or spellings[entity] == entity) and not good.text.isspace():
                        yield line, key, value
                        continue
                except DECODE_ERRORS:
                    pass
            if (document := _parsed(value)) is None:
                yield line, key, value  # the feed will say what is wrong with it
                continue
            for post in _posts_in(document):
                is_whole = post is document
                try:
                    read = self._read(post, line)
                    encoded = value if read is document else encode_post(read) if read else b""
                    yield line, key if is_whole else reading.keys.aside(orjson.dumps(post)), encoded
                except InvalidMessage as error:
                    reading.report(line, error)
                    yield line, b"", b""
        for name in sorted(self._unseen):
            reading.tell(f"no row has {reading.options.attributes[name]!r}, for the attribute {name!r}")

    def _learn(self, documents: list[Document]) -> None:
        """Finds the layout, or adds to it."""
        options = self._reading.options
        self._sample = documents = documents[-1000:]
        self._layouts += 1
        self._known_keys.update(key for document in documents for key in document)
        flat = [dict(_flattened(document)) for document in documents]
        paths = list(dict.fromkeys(path for cells in flat for path in cells))[:_MAX_PATHS]
        columns = {path: Column(path, [cells.get(path, "") for cells in flat]) for path in paths}
        options.listener.on_columns(list(columns.values()), {})

        given = {field: column.name for field, column in self._layout.items()} | options.fields
        own = [field for field in _OWN_FIELDS if field in columns]
        if "text" in columns or "text" in options.fields:
            own.append("id")  # and no other, or posts that were stored under their rows' keys would repeat
        elif "id" in (usual := ColumnNames({}).locate(paths)):
            given.setdefault("id", paths[usual["id"]])
        if "text" in columns and all(rank_of("text", path) != 0 for path in paths):
            own.append("text")
        if self._reading.source.entity:
            own.append("entity")
        given = {field: field for field in own} | given
        chosen = {
            field: columns.get(path, Column(path, [])) if path else None for field, path in given.items()
        }
        self._layout = layout = find_layout(list(columns.values()), chosen, self._reading.name)
        has_deletions = "text" in columns and "deleted" in columns  # which need their ids
        if self._layouts == 1 and "id" not in options.fields and not has_deletions:
            is_own = all(column.name == field for field, column in layout.items())
            self._has_no_ids = is_id_of_subject(layout, list(columns.values()), is_own)
        if self._has_no_ids:
            layout.pop("id", None)
        if "created_at" in columns and "created_at" not in layout and "created_at" not in given:
            layout["created_at"] = columns["created_at"]
        if "text" in layout:
            seen = {field: column for field, column in layout.items() if column.name in columns}
            options.listener.on_columns(list(columns.values()), seen)
            self._reading.tell_layout(seen)

        self._pick = FieldMapping({field: column.name for field, column in layout.items()})
        self._maker = PostMaker(layout, self._reading, lambda: self._date_order(layout["created_at"].name))
        spelled = {column_key(path): path for path in paths}
        self._attributes = FieldMapping(
            {
                name: (path, spelled.get(column_key(path), "")) if isinstance(path, str) and path else path
                for name, path in self._reading.source.attributes.items()
            }
        )
        # A row with none of these is a post of the `json` format.
        self._foreign_keys = {
            keys
            for field, column in layout.items()
            if column.name != field
            for keys in _top_keys(column.name)
        } | ({"domain"} if "domain" not in layout else set())
        if self._has_no_ids:
            self._foreign_keys.add("id")
        self._decode_good = None if options.fields or self._reading.source.attributes else self._decoder()

    def _decoder(self) -> Callable[[bytes], Any] | None:
        """Takes a row only if it needs no change, at a fraction of the cost of parsing it."""
        if "text" not in self._known_keys or sum(
            self._foreign_keys.isdisjoint(d) for d in self._sample
        ) * 2 < len(self._sample):
            return None
        times = self._layout["created_at"].cells if "created_at" in self._layout else []
        types: dict[str, Any] = {
            "created_at": (date if times and len(times[0]) == 10 else datetime) | int,
            "entity": str | int,
            "author": str | int,
            "rating": float,
            "reach": float,
        }
        others = sorted(self._known_keys - self._foreign_keys - {"text", *types})[:_MAX_PATHS]
        fields: list[Any] = [("text", Annotated[str, msgspec.Meta(min_length=1)])]
        fields += [
            (name, kind | None, None)
            for name, kind in types.items()
            if name not in self._foreign_keys or name == "entity"
        ]
        fields += [
            (f"other{number}", msgspec.Raw, msgspec.field(default=None, name=key))
            for number, key in enumerate(others)
            if key.isprintable() and not set(key) & set('\\"')
        ]
        row = msgspec.defstruct("Row", fields, forbid_unknown_fields=True, gc=False)
        return msgspec.json.Decoder(row).decode

    def _read(self, document: Document, line: int) -> Document | None:
        """The post, which is the document itself if that needs no change. None if it has no text."""
        if self._layouts < _MAX_LAYOUTS and not self._known_keys.issuperset(document):
            self._learn([*self._sample[:100], document])
        is_own = not self._reading.options.fields and self._foreign_keys.isdisjoint(document)
        post = (
            self._mended(document, line)
            if is_own or "text" not in self._layout
            else self._made(document, line)
        )
        if post and self._reading.source.attributes:
            found = attributes_of(self._attributes(document))
            self._unseen.difference_update(found)
            kept = own if type(own := post.get("attributes")) is dict else {}
            kept = {
                name: value for name, value in kept.items() if self._reading.source.attributes.get(name) != ""
            }
            post = post | {"attributes": kept | found}
        return post

    def _mended(self, post: Document, line: int) -> Document | None:
        if (
            post.get("rating") is not None
            and not as_cell(post.get("text")).strip()
            and not post.get("deleted")
        ):
            self._reading.skipped["rating without text"] += 1
            return None
        if type(entity := post.get("entity")) is str and self._reading.spellings[entity] != entity:
            post = post | {"entity": self._reading.spellings[entity]}
        if _is_refused({name: post.get(name) for name in _MENDED}):
            faulty = {name: as_cell(post[name]) for name in _MENDED if _is_refused({name: post.get(name)})}
            rest = {name: value for name, value in post.items() if name not in faulty}
            return self._maker.side_fields(faulty, rest, line)
        return post

    def _made(self, document: Document, line: int) -> Document | None:
        values = self._pick(document)
        if values["text"] is not None and type(values["text"]) is not str:
            raise wrong_type("text", values["text"], "a string")
        is_absent = self._layout["text"].name.partition(".")[0] not in document
        if is_absent and all(
            values.get(name) is None for name in ("text", "cut_text", "title", "rating", "deleted")
        ):
            raise InvalidMessage(f"the post has no {self._layout['text'].name!r}: see --field and --format")
        cells = {field: value if type(value) is str else as_cell(value) for field, value in values.items()}
        cells.pop("attributes", None)
        if post := self._maker.post(cells, line):
            post |= {name: document[name] for name in _CARRIED if name in document}
            own = None if self._pick.reads_within("attributes") else document.get("attributes")
            own = values.get("attributes") if "attributes" in self._reading.options.fields else own
            if type(own) is dict:
                post["attributes"] = own
        return post

    def _find_date_order(self, path: str) -> bool | None:
        pick = FieldMapping({"time": path})

        def documents() -> Iterator[Document]:
            yield from self._sample
            yield from (post for _, value in self._again() for post in _posts_in(_parsed(value)))

        orders = (shows_day_first(as_cell(pick(document)["time"])) for document in documents())
        return next((order for order in orders if order is not None), None)


def _parsed(value: bytes) -> Document | None:
    with suppress(InvalidMessage):
        if type(document := parse(value)) is dict:
            return document
    return None


def _is_refused(side_fields: Document) -> bool:
    try:
        make_post(side_fields | {"text": ""}, 0, 0)
    except InvalidMessage:
        return True
    return False


def _top_keys(path: str) -> tuple[str, str]:
    return path.replace("\\.", "."), path.partition(".")[0]


def _flattened(document: Document, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, str]]:
    for key, value in document.items():
        path = prefix + key.replace(".", "\\.")
        if type(value) is dict and not next(iter(value), "").startswith("$"):
            if depth < _MAX_DEPTH:
                yield from _flattened(value, f"{path}.", depth + 1)
        elif type(value) is not list:
            yield path, as_cell(value)


def _posts_in(document: Document | None) -> list[Document]:
    """The document, or the posts that it lists, as an API's page and pandas' `to_json` do."""
    if document is None:
        return []
    if type(document.get("text")) is str:
        return [document]
    lists = [
        key
        for key, value in document.items()
        if type(value) is list and (key in _LISTS or meaning_of(key) == {"post"})
    ]
    if lists and not any(
        type(value) is str and rank_of("text", key) in (0, 1, 2) for key, value in document.items()
    ):
        rows, names = document[lists[0]], document.get("columns")
        if type(names) is list and all(type(row) is list for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        if all(type(row) is dict for row in rows):
            about = {key: value for key, value in document.items() if rank_of("entity", key) is not None}
            return [about | row for row in rows]
    if document and all(
        type(column) is dict and next(iter(column), "").isdecimal() for column in document.values()
    ):
        labels = next(iter(document.values()))
        return [{name: column.get(label) for name, column in document.items()} for label in labels]
    return [document]
