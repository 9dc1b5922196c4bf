"""CSV that is safe to open in a spreadsheet, though its texts come from strangers."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from datetime import datetime
from types import NoneType
from typing import Any

FORMULA = re.compile(r"^(?:\s*[-=+@＝＋－＠]|[\t\r])")  # the dashboard's page runs it too, as JavaScript


def to_csv(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> bytes:
    """With no header, a later piece of the file."""
    # Without the byte order mark, Excel misreads UTF-8.
    lines = [] if header is None else [BOM_UTF8 + b",".join(map(_text, header))]
    # By column, since `csv.writer` would go through every character of every repeated value.
    lines += map(b",".join, zip(*map(_column, zip(*rows, strict=True)), strict=True))
    return b"\r\n".join([*lines, b""])


def _column(values: Sequence[Any]) -> Iterable[bytes]:
    """Most columns have a few values over and over."""
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {float}:
        return [b'""' if value is None else b"%r" % value for value in values]
    if len(kinds) > 1 or datetime in kinds:  # 1 equals 1.0, and a time equals itself in another zone
        return map(_cell, values)
    write = _text if kinds == {str} else _cell
    cells = {value: write(value) for value in set(values) - {None}} | {None: b'""'}
    return map(cells.__getitem__, values)


def _cell(value: Any) -> bytes:
    if isinstance(value, datetime):
        return b'"%b"' % value.isoformat("T", "seconds").replace("+00:00", "Z").encode()
    if isinstance(value, (int, float)):
        return str(value).encode()
    return _text("" if value is None else str(value))


def _text(text: str) -> bytes:
    """Quoted, or a spreadsheet that splits at semicolons would start a cell in the middle of a post."""
    return (b'"\'%b"' if FORMULA.match(text) else b'"%b"') % text.encode().replace(b'"', b'""')
