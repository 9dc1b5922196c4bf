"""From a message's bytes to its posts: limits, wrappers, format, field mapping, checks."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from worker.ingest.feeds import reviews, social
from worker.ingest.feeds.documents import Document, FieldMapping, as_document, parse
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.markup import from_loose_html, string, titled
from worker.ingest.feeds.post import (
    Deletion,
    Post,
    Skip,
    Values,
    make_post,
    read_flag,
    read_name,
    read_update_time,
)
from worker.ingest.feeds.registry import SchemaRegistry
from worker.ingest.feeds.social import CONTROL
from worker.ingest.feeds.times import read_time_or_date
from worker.ingest.feeds.wrappers import (
    UNAVAILABLE,
    open_connect,
    open_debezium,
    read_without_schema,
    strip_confluent_header,
)
from worker.sections import InputSettings, LimitSettings

Item = Post | Deletion | Skip

TOMBSTONE = Skip("tombstone")
NO_TEXT = Skip("rating without text")
UNCHANGED = Skip("text unchanged")

MAX_PAGE_POSTS = 1000
MAX_LISTED_NAMES = 100  # rule tags, or earlier versions of a post


class Format(NamedTuple):
    read: Callable[[Document], Values | Skip]
    # The posts in an API's list response, or None for a message that is not one.
    page: Callable[[Document], list[Any] | None] | None = None


# By the names that the settings use.
FORMATS = {
    "x_v1": Format(social.x_v1),
    "x_v2": Format(social.x_v2, social.x_v2_page),
    "mastodon": Format(social.mastodon),
    "bluesky_jetstream": Format(social.bluesky_jetstream),
    "reddit": Format(social.reddit, social.reddit_page),
    "yelp": Format(reviews.yelp),
    "amazon_2018": Format(reviews.amazon_2018),
    "amazon_2023": Format(reviews.amazon_2023),
    "google_business": Format(reviews.google_business, reviews.google_page),
    "google_play": Format(reviews.google_play, reviews.google_page),
    "app_store_connect": Format(reviews.app_store_connect, reviews.app_store_page),
    "trustpilot": Format(reviews.trustpilot, reviews.trustpilot_page),
}


class Feed:
    """Reads the messages of one input."""

    def __init__(
        self, source: InputSettings, limits: LimitSettings, registry: SchemaRegistry | None = None
    ) -> None:
        wrappers = {*source.wrappers, source.format}
        self._needs_registry, self._registry = "schema_registry" in wrappers, registry
        self._confluent = "confluent_json_schema" in wrappers
        self._debezium = "debezium" in wrappers
        self._connect = self._debezium or "kafka_connect" in wrappers  # Debezium runs in Connect
        self._format = FORMATS.get(source.format)
        self._mapping = FieldMapping(source.fields) if source.fields else None
        self._attributes = FieldMapping(source.attributes) if source.attributes else None
        self._left_out = {name for name, path in source.attributes.items() if not path}
        # In JSON:API and the like, `attributes` is the whole post.
        self._has_own_attributes = "attributes" in source.fields or not (
            self._mapping and self._mapping.reads_within("attributes")
        )
        self._has_title = "title" in source.fields
        self._html = source.html
        self._has_time_settings = source.day_first is not None or source.tz is not None
        self._zone = ZoneInfo(source.tz) if source.tz else UTC
        self._id_keys = (self._mapping and self._mapping.last_keys("id")) or {"id"}
        self._plain = source.is_plain and not (source.html or source.attributes or self._has_time_settings)
        self._day_first = source.day_first
        self._tombstones_delete = source.tombstones_delete
        self._max_bytes = limits.max_message_bytes
        self._max_text = limits.max_text_length
        self._max_entity = limits.max_entity_length

    def read(self, value: bytes | None, key: bytes | None = None) -> list[Item]:
        """One item, or several for an API's list response. One bad post raises InvalidMessage for all."""
        if value is None:
            return [_deletion(key) if self._tombstones_delete else TOMBSTONE]
        if len(value) > self._max_bytes:
            raise InvalidMessage(f"the message is over limits.max_message_bytes ({self._max_bytes:,})")
        if not value or value.isspace():
            return [CONTROL]  # a keep-alive
        if self._needs_registry:
            if not self._registry:
                raise InvalidMessage("the schema_registry wrapper needs the setting schema_registry.url")
            value = self._registry.as_json(value)
        document = parse(strip_confluent_header(value) if self._confluent else value)
        if self._plain and type(document) is dict and "deleted" not in document:
            return [make_post(document, self._max_text, self._max_entity)]

        if document is not None:
            document = as_document("the message", document)
            if self._connect:
                document = open_connect(document, self._id_keys)
        if document is None:
            return self.read(None, key)
        operation = ""
        if self._debezium:
            operation, document = open_debezium(document)
            if document is None:
                return [CONTROL]
        page = self._format.page(document) if self._format and self._format.page else None
        if page is None:
            return [self._item(document, operation)]
        return self._page_items(page, operation) or [CONTROL]

    def _page_items(self, page: list[Any], operation: str) -> list[Item]:
        if len(page) > MAX_PAGE_POSTS:
            raise InvalidMessage(
                f"the message lists {len(page):,} posts, over the limit of {MAX_PAGE_POSTS:,}"
            )
        found = []
        length = 0  # reposts share their original's text, so a page's texts can exceed its size
        for document in page:
            found.append(item := self._item(as_document("a listed post", document), operation))
            length += len(item.text) if isinstance(item, Post) else 0
            if length > self._max_bytes:
                raise InvalidMessage(
                    f"the listed texts are over limits.max_message_bytes ({self._max_bytes:,})"
                )
        return found

    def _item(self, document: Document, operation: str) -> Item:
        values = self._format.read(document) if self._format else document
        if isinstance(values, Skip):
            return values
        if self._mapping:
            mapped = self._mapping(document)
            if self._format and values.get("deleted"):  # a notice has another shape than the posts
                mapped = {field: value for field, value in mapped.items() if value is not None}
            values = values | mapped
        if operation == "d" or ((flag := values.get("deleted")) is not None and read_flag("deleted", flag)):
            is_of_last_edit = self._format or operation == "d"  # so its time is not the deletion's
            return _deletion(values.get("id"), None if is_of_last_edit else read_update_time(values))
        if self._format and values.get("rating_only") and not values["text"]:
            # An edit that removes the text removes its opinions too.
            edited = values.get("id") and (values.get("edited") or operation == "u")
            return _deletion(values["id"]) if edited else NO_TEXT

        if self._connect or self._needs_registry:
            read_without_schema(values)
        if not self._format and not self._has_own_attributes:
            values["attributes"] = None
        if self._attributes:
            self._add_attributes(values, self._attributes(document))
        self._apply_settings(values)
        post = make_post(values, self._max_text, self._max_entity)
        if self._debezium:
            if UNAVAILABLE in post.text:
                return UNCHANGED
            post.edited = operation != "c"  # a snapshot may repeat rows that have changed since
        if self._format:
            post.author_id = read_name("author_id", values.get("author_id"))
            if hints := values.get("entity_hints"):
                post.entity_hints = _names("entity", hints)
            if earlier := values.get("replaces"):
                post.replaces = _names("an earlier id", earlier)
        return post

    def _add_attributes(self, values: Values, found: Values) -> None:
        own = as_document("attributes", values.get("attributes") or {})
        # A path that leads nowhere leaves the post's own attribute, and an empty path removes it.
        given = {name: value for name, value in found.items() if value is not None or name in self._left_out}
        values["attributes"] = own | given

    def _apply_settings(self, values: Values) -> None:
        if self._has_title:
            values["text"] = titled(values["title"], values.get("text"))
        if self._html and values.get("text"):
            values["text"] = from_loose_html(string(values["text"]))
        if self._has_time_settings and values.get("created_at") is not None:
            values["created_at"] = read_time_or_date(values["created_at"], self._day_first, self._zone)


def _deletion(post_id: object, updated_at: datetime | None = None) -> Deletion:
    if isinstance(post_id, bytes):
        try:
            post_id = post_id.decode()
        except UnicodeDecodeError:
            raise InvalidMessage("the id of the post to delete is not UTF-8") from None
    if (name := read_name("id", post_id)) is None:
        raise InvalidMessage("the deletion does not give the post's id")
    return Deletion(name, updated_at)


def _names(field: str, values: list[Any]) -> tuple[str, ...]:
    if len(values) > MAX_LISTED_NAMES:
        raise InvalidMessage(f"{field} is given {len(values):,} times, over the limit of {MAX_LISTED_NAMES}")
    return tuple([name for value in values if (name := read_name(field, value))])
