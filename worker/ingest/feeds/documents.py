"""JSON documents: parsing them, and finding values in them."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import orjson

from worker.ingest.feeds.errors import InvalidMessage, wrong_type

Document = dict[str, Any]

# The first two branches skip an escaped backslash and a whole pair, so the third is a lone surrogate.
_SURROGATE = re.compile(rb"(?i)\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(\\ud[89a-f][\da-f]{2})")
# Python writes these for a missing number. The first branch skips a string.
_NOT_A_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)')
_DOT = re.compile(r"(?<!\\)\.")


def parse(data: bytes) -> Any:
    """orjson refuses nesting deeper than 1,024 levels."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # Clients that cut a text in UTF-16 leave half an emoji behind. The post is still good.
        data = _SURROGATE.sub(lambda match: rb"\ufffd" if match[1] else match[0], data.removeprefix(BOM_UTF8))
        if b"{" in data and (b"NaN" in data or b"Infinity" in data):  # a bare null is a tombstone
            data = _NOT_A_NUMBER.sub(lambda match: b"null" if match[1] else match[0], data)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if data.lstrip(b"[ \t\n").startswith(b"{") and data.lstrip(b"[{ \t\n").startswith(b"'"):
            raise InvalidMessage("not valid JSON, but Python's output: write it with json.dump") from None
        raise InvalidMessage(f"not valid JSON: {error.msg}, at character {error.pos + 1}") from None


def as_document(field: str, value: object) -> Document:
    """An object, which envelopes may hold as a string of JSON."""
    if type(value) is str and value.lstrip().startswith("{"):
        value = parse(value.encode())
    if type(value) is not dict:
        raise wrong_type(field, value, "a JSON object")
    return value


def dig(value: Any, *keys: str) -> Any:
    """The value at a path of keys and array indexes, or None."""
    for key in keys:
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def items(value: Any, *keys: str) -> list[Any]:
    """The array at a path, or an empty one."""
    found = dig(value, *keys)
    return found if type(found) is list else []


class FieldMapping:
    """Picks fields out of a document, each from the first of its dotted paths that has a value."""

    def __init__(self, paths: Mapping[str, str | Sequence[str]]) -> None:
        self._blank: dict[str, Any] = dict.fromkeys(paths)
        self._paths = [
            (field, keys[0], tuple(keys[1:]))
            for field, choices in paths.items()
            for keys in map(_keys, filter(None, [choices] if isinstance(choices, str) else choices))
        ]

    def last_keys(self, field: str) -> set[str]:
        return {(first, *rest)[-1] for name, first, rest in self._paths if name == field}

    def reads_within(self, key: str) -> bool:
        return any(first == key and rest for _, first, rest in self._paths)

    def __call__(self, document: object) -> dict[str, Any]:
        values = self._blank.copy()
        get = document.get if type(document) is dict else partial(dig, document)
        for field, first, rest in self._paths:
            if values[field] in (None, ""):
                value = dig(get(first), *rest) if rest else get(first)
                if value is not None:
                    values[field] = value
        return values


def _keys(path: str) -> list[str]:
    return [key.replace("\\.", ".") for key in _DOT.split(path)]
