"""A post's attributes: the user's own fields, by which counts are filtered and split."""

from typing import Any

from worker.attribute_names import usable_names
from worker.ingest.feeds.errors import InvalidMessage, wrong_type

MAX_VALUE_LENGTH = 200


def read_attributes(given: object) -> dict[str, str] | None:
    """Values become strings, and blank ones are left out."""
    if type(given) is not dict:
        raise wrong_type("attributes", given, "an object")
    found = {}
    for name, value in given.items():
        if not (text := value.strip() if type(value) is str else _as_string(name, value)):
            continue
        if len(text) > MAX_VALUE_LENGTH:
            raise InvalidMessage(
                f"the attribute {name!r:.70} has {len(text):,} characters, "
                f"over the limit of {MAX_VALUE_LENGTH}"
            )
        found[name] = text
    try:
        names = usable_names(tuple(found))
    except ValueError as error:
        raise InvalidMessage(str(error)) from None
    return (found if names == list(found) else dict(zip(names, found.values(), strict=True))) or None


def from_feed(**values: Any) -> dict[str, Any]:
    """A built-in format's attributes. Nobody asked for them, so an odd one must not cost the post."""
    return {
        name: value
        for name, value in values.items()
        if type(value) in (bool, int) or (type(value) is str and len(value) <= MAX_VALUE_LENGTH)
    }


def _as_string(name: str, value: object) -> str:
    if value is None:
        return ""
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # so that 5 and 5.0 are one value
    if isinstance(value, int | float | str):
        return str(value).strip()
    if type(value) is list and not any(isinstance(each, list | dict) for each in value):
        return ", ".join(filter(None, (_as_string(name, each) for each in value)))
    raise wrong_type(f"the attribute {name!r:.70}", value, "a string, a number or a boolean")
