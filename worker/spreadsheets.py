"""CSV that is safe to open in a spreadsheet, though its texts come from strangers."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

FORMULA = re.compile(r"^(?:\s*[-=+@＝＋－＠]|[\t\r])")  # the dashboard's page runs it too, as JavaScript


def to_csv(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> bytes:
    """With no header, a later piece of the file."""
    text = io.StringIO()
    # Quoted, or a spreadsheet that splits at semicolons would start a cell in the middle of a post.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    if header is not None:
        text.write("\ufeff")  # without the byte order mark, Excel misreads UTF-8
        writer.writerow(map(_cell, header))
    writer.writerows(zip(*map(_column, zip(*rows, strict=True)), strict=True))
    return text.getvalue().encode()


def _column(values: Sequence[Any]) -> Iterable[Any]:
    """Most columns have a few values over and over, and none to change."""
    if datetime in set(map(type, values)):  # two times may be equal, and yet have other offsets
        return map(_cell, values)
    changed = {value: cell for value in set(values) if (cell := _cell(value)) is not value}
    return map(changed.get, values, values) if changed else values


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "Z")
    if isinstance(value, str) and FORMULA.match(value):
        return "'" + value
    return value
