"""The error for one message that cannot be read."""

_KINDS = {
    str: "a string",
    int: "a number",
    float: "a number",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
}


class Refusal(Exception):
    """Its message reaches dead letters and logs, so it is short and never quotes a post's text."""


def wrong_type(field: str, value: object, expected: str) -> Refusal:
    return Refusal(f"{field} must be {expected}, not {_KINDS.get(type(value), 'null')}")
