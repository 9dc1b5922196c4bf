"""From a row's cells to a post of the `json` format, for tables and JSON alike."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from absa_nn import AbsaError
from worker.ingest.feeds.markup import titled
from worker.ingest.feeds.post import FLAGS, MAX_DETAIL_LENGTH
from worker.ingest.feeds.social import REMOVED
from worker.ingest.feeds.times import AmbiguousDate, shows_day_first
from worker.ingest.files import values
from worker.ingest.files.layout import Column
from worker.ingest.files.names import meaning_of
from worker.ingest.files.reading import Reading
from worker.ingest.files.values import BLANKS, ROUNDED_ID

_FORMULA_ERRORS = ("#NAME?", "#REF!", "#VALUE!", "#ERROR!", "#DIV/0!")
_ODD_STARTS = "b[#\ufeff"
_LONGEST_BLANK = max(map(len, BLANKS))
_BLANK_ATTRIBUTES = frozenset({"", "nan", "null", "n/a", "#n/a", "\\n"})  # "NA" and "None" can be values


class PostMaker:
    """A side field that cannot be read is left out, and never costs the post."""

    def __init__(
        self, layout: Mapping[str, Column], reading: Reading, find_date_order: Callable[[], bool | None]
    ) -> None:
        """`find_date_order` searches the whole file for a date that shows whether days come first."""
        self._reading, self._find_date_order = reading, find_date_order
        source = reading.source
        self._day_first = source.day_first
        self._zone = ZoneInfo(source.tz) if source.tz else UTC
        self._strips_markup = not source.html  # the feed does, and twice would be once too often
        self._quoted = {field for field in ("text", "title") if field in layout and layout[field].is_quoted}
        self._has_dates = "created_at" in layout and bool(layout["created_at"].cells)
        self._has_days = self._has_dates and layout["created_at"].is_of_days
        self._readers: dict[str, Callable[[str], Any]] = {
            "created_at": self._time,
            "updated_at": self._update_time,
            "rating": values.read_rating,
            "reach": values.read_count,
            "lang": values.read_language,
            "repost": lambda cell: FLAGS.get(cell.lower()),
            "author": lambda cell: _short(values.read_author(cell)),
            "url": _short,
        }
        if "entity" not in layout or "id" not in meaning_of(layout["entity"].name):  # an id's case matters
            self._readers["entity"] = reading.spellings.__getitem__
        # Whether `would_keep` can tell, for this file.
        self.keeps_plain_posts = not (
            source.tz
            or source.day_first != reading.options.day_first
            or self._quoted
            or {"title", "repost", "deleted"} & set(layout)
        )

    def would_keep(self, post: Mapping[str, Any]) -> bool:
        """Whether a post that was read by the plainest spellings is surely the right one too."""
        text, time = post["text"], post.get("created_at")
        return (
            len(text) > _LONGEST_BLANK
            and text[0] not in _ODD_STARTS
            and not ("&" in text or "<" in text or "\\" in text or "_x" in text)
            and (time.hour != 0 if time else not self._has_dates)
            and ((entity := post.get("entity")) is None or self._reading.spellings[entity] == entity)
            and ((lang := post.get("lang")) is None or values.read_language(lang) == lang)
            and ((author := post.get("author")) is None or _short(values.read_author(author)) == author)
            and len(post.get("url", "")) <= MAX_DETAIL_LENGTH
        )

    def post(self, cells: dict[str, str], line: int) -> dict[str, Any] | None:
        """`cells` are by field, and are used up. None for a row with no text, which is no mention."""
        text = self._text("text", cells.pop("text"))
        if "cut_text" in cells:
            cut = cells.pop("cut_text")
            text = text or self._text("text", cut)
        if "title" in cells:
            text = titled(self._text("title", cells.pop("title")), text) or ""
        if not text and not FLAGS.get(cells.get("deleted", "").strip().lower()):
            has_rating = cells.get("rating", "").strip().lower() not in BLANKS
            self._reading.skipped["rating without text" if has_rating else "no text"] += 1
            return None
        post = self.side_fields(cells, {"text": text}, line)
        if self._has_dates and "created_at" not in post:
            post["undated"] = True
        return post

    def side_fields(self, cells: dict[str, str], post: dict[str, Any], line: int) -> dict[str, Any]:
        self._line = line
        if "clock" in cells and (clock := cells.pop("clock").strip()) and ":" in clock:
            cells["created_at"] = cells["created_at"].strip() and f"{cells['created_at'].strip()} {clock}"
        readers = self._readers
        for field, cell in cells.items():
            cell = cell.strip()
            if len(cell) <= _LONGEST_BLANK and cell.lower() in BLANKS:
                continue
            if field not in readers:
                if not (field == "id" and "+" in cell and ROUNDED_ID.fullmatch(cell)):
                    post[field] = cell
            elif (value := readers[field](cell)) is not None:
                post[field] = value
            else:
                self._reading.add_unread(field, cell, line)
                if field == "created_at":
                    post["undated"] = True
        return post

    def _text(self, field: str, text: str) -> str:
        text = text.strip().removeprefix("\ufeff")
        if self._quoted and field in self._quoted and len(text) > 1 and text[0] == text[-1] == '"':
            text = text[1:-1].strip()
        if "\\" in text or "<U+" in text or "_x000D_" in text or text.startswith(("b'", 'b"')):
            text = "" if text == "\\N" else values.without_escapes(text).strip()
        if ("&" in text or "<" in text) and self._strips_markup:
            text = values.without_markup(text).strip()
        if len(text) <= _LONGEST_BLANK:
            return "" if text.lower() in BLANKS and text != "?" else text
        return "" if text[0] in "[#" and (REMOVED.fullmatch(text) or text in _FORMULA_ERRORS) else text

    def _update_time(self, cell: str) -> datetime | date | None:
        with suppress(AmbiguousDate):
            return values.read_date(cell, self._day_first, self._zone)
        return None

    def _time(self, cell: str) -> datetime | date | None:
        if self._day_first is None and cell[4:5] != "-":
            self._day_first = shows_day_first(cell)
        try:
            time = values.read_date(cell, self._day_first, self._zone)
        except AmbiguousDate:
            self._day_first = self._find_date_order()
            if self._day_first is None:
                raise AbsaError(
                    f"{self._reading.name}: line {self._line}: {cell!r} can be read two ways: "
                    "add --day-first or --month-first"
                ) from None
            time = values.read_date(cell, self._day_first, self._zone)
        if self._has_days and isinstance(time, datetime) and not (time.hour or time.minute or time.second):
            return time.date()
        return time


def attributes_of(cells: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: cell
        for name, cell in cells.items()
        if cell is not None and not (type(cell) is str and cell.strip().lower() in _BLANK_ATTRIBUTES)
    }


def _short(detail: str | None) -> str | None:
    return detail if detail and len(detail) <= MAX_DETAIL_LENGTH else None
