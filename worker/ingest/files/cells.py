"""From a table's cells to a post of the `json` format."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

import orjson

from absa_nn import AbsaError
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.markup import titled
from worker.ingest.feeds.times import AmbiguousDate, read_time, shows_day_first

_BLANKS = frozenset({"", "-", "–", "—", "?", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "\\n"})
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "average", "mean", "count"})
# What a spreadsheet leaves of a long id, such as 5.70306E+17. Many posts would share it.
ROUNDED_ID = re.compile(r"\d(?:[.,]\d+)?[Ee]\+\d\d")
_RATING = re.compile(
    r"(?i)([+-]?\d{1,6}(?:\.\d+)?(?:e[+-]0\d)?) ?(?:(?:/|of|out of) ?[\d.]+)? ?(?:stars?|★)?"
)
_SERIAL_DAYS = re.compile(r"[2-6]\d{4}(?:\.\d+)?")  # a spreadsheet's count of days, from 1954 to 2091
_SERIAL_DAY_OF_1970 = 25569


def encode_post(post: Mapping[str, Any]) -> bytes:
    try:
        return orjson.dumps(post, option=orjson.OPT_UTC_Z)
    except orjson.JSONEncodeError:  # the lone surrogates that stand for bytes that did not decode
        raise InvalidMessage("it has bytes of another encoding: name the file's with --encoding") from None


class CellReader:
    def __init__(
        self, columns: Mapping[str, int], day_first: bool | None, find_date_order: Callable[[], bool | None]
    ) -> None:
        """`find_date_order` searches the whole table for a date that shows whether days come first."""
        self._columns = columns
        self._day_first = day_first
        self._find_date_order = find_date_order

    def post(self, cells: list[str], where: str) -> bytes:
        post: dict[str, Any] = {}
        for field, column in self._columns.items():
            cell = cells[column].strip()
            if field == "text" or cell.lower() not in _BLANKS:
                post[field] = cell
        if not post["text"] and _is_summary_row(cells):
            return b""  # a row of units or of sums
        if "title" in post:
            post["text"] = titled(post.pop("title"), post["text"])
        if "id" in post and ROUNDED_ID.fullmatch(post["id"]):
            del post["id"]
        if "rating" in post:
            post["rating"] = _rating(post["rating"])
        if "created_at" in post:
            post["created_at"] = self._time(post["created_at"], where)
        return encode_post(post)

    def attributes(self, cells: list[str], columns: Mapping[str, int]) -> dict[str, str]:
        return {name: cells[column].strip() for name, column in columns.items()}

    def _time(self, cell: str, where: str) -> datetime | None:
        if _SERIAL_DAYS.fullmatch(cell):
            return read_time(round((float(cell) - _SERIAL_DAY_OF_1970) * 86400))
        if self._day_first is None:
            self._day_first = shows_day_first(cell)
        try:
            return read_time(cell, self._day_first)
        except AmbiguousDate:
            self._day_first = self._find_date_order()
        if self._day_first is None:
            raise AbsaError(f"{where}: {cell!r} can be read two ways: add --day-first or --month-first")
        return read_time(cell, self._day_first)


@lru_cache(maxsize=128)
def _rating(cell: str) -> float:
    if set(cell) <= set("★☆⭐\ufe0f"):
        return cell.count("★") + cell.count("⭐")
    if not (match := _RATING.fullmatch(unicodedata.normalize("NFKC", cell).replace(",", "."))):
        raise InvalidMessage(f"the rating {cell!r:.40} is not a number; --field rating= leaves ratings out")
    rating = float(match[1])
    return int(rating) if rating.is_integer() else rating


def _is_summary_row(cells: list[str]) -> bool:
    words = [cell.strip(" :").lower() for cell in cells]
    return words[0] in _TOTALS or _BLANKS.issuperset(words)
