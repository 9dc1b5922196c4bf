"""A message's contents (post, deletion or skip), and the checks that every post passes, whatever its feed."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple, final

from msgspec import Struct

from worker.ingest.feeds.attributes import read_attributes
from worker.ingest.feeds.errors import InvalidMessage, wrong_type
from worker.ingest.feeds.times import is_date_only, read_time

Values = dict[str, Any]  # a post's fields as a message gives them, under the names of the `json` format

MAX_ID_LENGTH = 512
MAX_DETAIL_LENGTH = 4096  # of an author or a link

# "Undetermined", "no words", and X's codes for posts made only of links, handles, tags or media.
_NO_LANGUAGE = frozenset({"", "und", "zxx", "qam", "qct", "qht", "qme", "qst"})
_ROW_KEY = re.compile(rb"row-[0-9a-f]{24}")
FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None}


@final
class Post(Struct, gc=False):
    id: str | None
    text: str
    created_at: datetime | None
    lang: str | None
    entity: str | None
    domain: str | None
    author: str | None
    url: str | None
    rating: float | None
    repost: bool | None
    edited: bool | None  # None where the feed does not tell an edit from a new post
    attributes: dict[str, str] | None = None
    reach: float | None = None
    date_only: bool = False  # `created_at` is a calendar day, as its midnight in UTC
    undated: bool = False  # its time is unknown, and is not that of its message
    updated_at: datetime | None = None
    is_dateless: bool = False  # the message gives no `created_at`
    # Only a built-in format sets the rest.
    author_id: str | None = None
    entity_hints: tuple[str, ...] = ()  # names that count as the post's entity only if they are watched
    replaces: tuple[str, ...] = ()  # the ids of earlier versions, where an edit gets a new one


@final
class Deletion(NamedTuple):
    id: str
    updated_at: datetime | None = None


@final
class Skip(NamedTuple):
    reason: str  # from a small fixed set: it labels a counter


def make_post(values: Values, max_text_length: int, max_entity_length: int) -> Post:
    text = values.get("text")
    if type(text) is not str:
        if text is None:
            raise InvalidMessage("the post has no text: check the format and the field mapping")
        raise wrong_type("text", text, "a string")
    if len(text) > max_text_length:
        raise InvalidMessage(
            f"the text has {len(text):,} characters, over limits.max_text_length ({max_text_length:,})"
        )
    # Most fields are absent, and a call for each would cost more than parsing the message.
    get = values.get
    post = Post(
        None if (value := get("id")) is None else read_name("id", value, MAX_ID_LENGTH),
        text,
        None if (value := get("created_at")) is None else read_time(value),
        None if (value := get("lang")) is None else _language(read_name("lang", value, 64)),
        None if (value := get("entity")) is None else read_name("entity", value, max_entity_length),
        None if (value := get("domain")) is None else read_name("domain", value, 64),
        None if (value := get("author")) is None else read_name("author", value, MAX_DETAIL_LENGTH),
        None if (value := get("url")) is None else read_name("url", value, MAX_DETAIL_LENGTH),
        None if (value := get("rating")) is None else _number("rating", value),
        None if (value := get("repost")) is None else read_flag("repost", value),
        None if (value := get("edited")) is None else read_flag("edited", value),
    )
    if post.entity:
        post.entity = post.entity.strip()
    if post.created_at is None:
        post.is_dateless, post.undated = True, "undated" in values and values["undated"] is True
    elif not post.created_at.hour:
        post.date_only = is_date_only(values["created_at"])
    if "updated_at" in values and values["updated_at"] is not None:
        post.updated_at = read_update_time(values)
    if "attributes" in values and (value := values["attributes"]) is not None:
        post.attributes = read_attributes(value)
    if "reach" in values and (value := values["reach"]) is not None:
        post.reach = _number("reach", value)
    return post


def read_update_time(values: Values) -> datetime | None:
    with suppress(InvalidMessage):  # it only orders versions, which is not worth losing the post for
        return read_time(values.get("updated_at"))
    return None


def total(*counts: object) -> int | None:
    """A built-in format's reach: the sum of the counts that the message has."""
    found = None
    for count in counts:
        if type(count) is int:
            found = (found or 0) + count
    return found if found is None or 0 <= found <= 2**53 else min(max(found, 0), 2**53)


def id_of_row(key: bytes | None, index_in_message: int) -> str | None:
    """A file's row with no id is known by its key, so that `analyze` and `send` give it the same one."""
    if key and _ROW_KEY.fullmatch(key):
        return key.decode() + (f"-{index_in_message}" if index_in_message else "")
    return None


def read_name(field: str, value: object, max_length: int = MAX_ID_LENGTH) -> str | None:
    """A string as written or a whole number's digits. A blank string is None."""
    if type(value) is str:
        if len(value) > max_length:
            raise InvalidMessage(f"{field} has {len(value):,} characters, over the limit of {max_length:,}")
        return value if value.strip() else None
    if value is None:
        return None
    # A larger float has lost digits, so two ids may have become one.
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53):
        return str(int(value))
    raise wrong_type(field, value, "a string or a whole number")


def read_flag(field: str, value: object) -> bool | None:
    """Databases and spreadsheets spell flags as numbers and words."""
    if type(value) is bool:
        return value
    if isinstance(value, int | str) and (word := str(value).strip().lower()) in FLAGS:
        return FLAGS[word]
    raise wrong_type(field, value, "true or false")


def _number(field: str, value: object) -> float | None:
    if type(value) is int or type(value) is float:
        return value
    if type(value) is str:
        if not value.strip():
            return None
        if len(value) < 16 and value.strip().replace(".", "", 1).isdecimal():
            return float(value) if "." in value else int(value)
    raise wrong_type(field, value, "a number")


@lru_cache(maxsize=1024)
def _language(tag: str | None) -> str | None:
    primary = (tag or "").strip().replace("_", "-").partition("-")[0].lower()
    return None if primary in _NO_LANGUAGE else primary
