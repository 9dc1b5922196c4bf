"""A row's key, which is its post's id unless it has one of its own.

This is a stored format: if it changed, a file that is sent again would count twice. So a table's row is
hashed as read by the usual column names and the plainest spellings alone, however well its post is read.
"""

from binascii import hexlify
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any

from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.markup import titled
from worker.ingest.feeds.times import AmbiguousDate, read_time, shows_day_first
from worker.ingest.files.values import (
    BLANKS,
    ROUNDED_ID,
    SERIAL_DAY_OF_1970,
    SERIAL_DAYS,
    cached_time,
    encode_post,
    plain_rating,
)


class RowKeys:
    """A key is a hash of the rows up to its own.

    So identical rows differ, the rows of different files differ, and a file that is read again, or has
    grown, gives the same keys.
    """

    def __init__(self) -> None:
        self._hash = blake2b(digest_size=12)
        self._asides = blake2b(digest_size=12)

    def next(self, content: bytes) -> bytes:
        self._hash.update(content)
        return b"row-" + hexlify(self._hash.digest())

    def aside(self, content: bytes) -> bytes:
        """The key of a row that has no bearing on those of `next`."""
        self._asides.update(self._hash.digest() + content)
        return b"row-" + hexlify(self._asides.digest())


class TableKeys:
    def __init__(
        self,
        keys: RowKeys,
        columns: Mapping[str, int],
        day_first: bool | None,
        find_date_order: Callable[[], bool | None],
    ) -> None:
        self._keys, self.columns = keys, columns
        self._day_first, self._find_date_order = day_first, find_date_order

    def read(self, cells: list[str]) -> tuple[bytes, dict[str, Any] | None, bytes]:
        """The row's key, and the post that was hashed, if any, with its JSON."""
        post: dict[str, Any] = {}
        for field, column in self.columns.items():
            cell = cells[column].strip()
            if len(cell) > 4 or field == "text" or cell.lower() not in BLANKS:
                post[field] = cell
        if "title" in post:
            post["text"] = titled(post.pop("title"), post["text"])
        if "+" in post.get("id", "") and ROUNDED_ID.fullmatch(post["id"]):
            del post["id"]
        try:
            if "rating" in post:
                post["rating"] = plain_rating(post["rating"])
            if post.get("rating", 0) is not None:
                if "created_at" in post:
                    post["created_at"] = self._time(post["created_at"])
                value = encode_post(post)
                return self._keys.next(value), post, value
        except InvalidMessage:
            pass
        return self._keys.aside("\0".join(cells).encode(errors="surrogatepass")), None, b""

    def _time(self, cell: str) -> datetime | None:
        if cell[4:5] == "-" and cell[7:8] == "-":  # ISO 8601, which is quicker to read than to look up
            return read_time(cell, self._day_first)
        if SERIAL_DAYS.fullmatch(cell):
            return read_time(round((float(cell) - SERIAL_DAY_OF_1970) * 86400))
        if self._day_first is None:
            self._day_first = shows_day_first(cell)
        try:
            return cached_time(cell, self._day_first, UTC)
        except AmbiguousDate:
            self._day_first = self._find_date_order()
        return cached_time(cell, self._day_first, UTC)
