"""The error for one message that cannot be read."""

_KINDS = {
    str: "a string",
    int: "a number",
    float: "a number",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
}


class InvalidMessage(Exception):
    """Its message reaches dead letters and logs, so it is short and never quotes a post's text."""


def wrong_type(field: str, value: object, expected: str) -> InvalidMessage:
    return InvalidMessage(f"{field} must be {expected}, not {_KINDS.get(type(value), 'null')}")
