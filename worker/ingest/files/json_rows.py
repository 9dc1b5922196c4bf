"""Splits a JSON file into its messages without parsing them, so that a bad one spoils no other."""

import re
from collections.abc import Iterator
from itertools import islice, repeat

from absa_nn import AbsaError
from worker.ingest.feeds.wrappers import CONFLUENT_HEADER_BYTES
from worker.ingest.files.text import CHUNK_BYTES, Text

# An array of objects, or objects spread over lines. Anything else is JSON Lines, perhaps with a bad start.
_MULTILINE = re.compile(r'\[\s*+(\{|\]?\s*$)|\{([^\n]*[\[{,])?[ \t]*\n\s*("|\{[ \t]*\n)')
# No string spans lines, so a missing quote does not spoil the rest of the file.
_STRING = r'"(?:[^"\\\n]++|\\.)*+["\n]'
_TO_NEXT_BRACKET = re.compile(rf'(?:[^\[\]{{}}"]++|{_STRING})*+([\[\]{{}}])?')
_SCALAR = re.compile(rf'(?:{_STRING}|[^\s,\[\]{{}}"]++)(?=[\s\S])')
_ASSIGNMENT = re.compile(r"(?:window|Grailbird)\.[\w.]+ ?= ?")  # before the JSON in X's archive
_GAP = re.compile(r"[\s,]*")


def json_rows(text: Text) -> Iterator[tuple[int, bytes]]:
    text.skip(_ASSIGNMENT)
    return _values(text) if _MULTILINE.match(text.start()) else _lines(text)


def _lines(text: Text) -> Iterator[tuple[int, bytes]]:
    """Each line's number and bytes."""
    lines = map(str.encode, text.lines(), repeat("utf-8"), repeat("surrogateescape"))
    for number, line in enumerate(lines, 1):
        # A schema's id may hold a newline.
        while len(line) < CONFLUENT_HEADER_BYTES and line.startswith(b"\0"):
            line += b"\n" + next(lines, b"")
        yield number, line


def _values(text: Text) -> Iterator[tuple[int, bytes]]:
    """The items of top-level arrays, and top-level objects, each with the line on which it starts."""
    pending, line, in_array = "", 1, False
    chunks = text.chunks()
    for chunk in chunks:
        # An open value is scanned again from its start, so a long one waits until it has doubled.
        pending += chunk + "".join(islice(chunks, len(pending) // CHUNK_BYTES))
        rows = []
        position = 0
        while (start := _end_of(_GAP, pending, position)) < len(pending):
            if pending[start] == ("]" if in_array else "["):
                in_array, end = not in_array, start + 1
            elif end := _end_of_value(pending, start):
                row = pending[start:end].encode(errors="surrogateescape")
                rows.append((line + pending.count("\n", position, start), row))
            else:
                break
            line += pending.count("\n", position, end)
            position = end
        line += pending.count("\n", position, start)
        pending = pending[start:]
        for count, numbered_row in enumerate(rows, 1):
            text.is_drained = count == len(rows)
            yield numbered_row
        if len(pending) > 8 * text.max_line_length:  # one that is only somewhat over is a bad row
            raise AbsaError(
                f"{text.name}: line {line}: this value is far over limits.max_message_bytes or never closes, "
                "so the rest of the file cannot be read"
            )
    if pending or in_array:
        raise AbsaError(
            f"{text.name}: line {line}: the JSON that starts here is not closed when the file ends"
        )


def _end_of_value(text: str, start: int) -> int:
    """0 if it has not all arrived."""
    if text[start] in "]}":
        return start + 1
    if text[start] not in "[{":
        return _end_of(_SCALAR, text, start)
    depth = 0
    for match in _TO_NEXT_BRACKET.finditer(text, start):
        if not match[1]:
            break
        depth += 1 if match[1] in "[{" else -1
        if depth == 0:
            return match.end()
    return 0


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else 0
