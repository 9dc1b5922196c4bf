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
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "Z")
    if isinstance(value, str) and FORMULA.match(value):
        return "'" + value
    return value
