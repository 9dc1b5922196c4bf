"""The formats and wrappers, by the names that the settings use."""

from collections.abc import Callable
from typing import Any, NamedTuple

from worker.feeds import reviews, social
from worker.feeds.documents import Document
from worker.feeds.post import Skip, Values


class Format(NamedTuple):
    read: Callable[[Document], Values | Skip]
    # The posts in an API's list response, or None for a message that is not one.
    page: Callable[[Document], list[Any] | None] | None = None


FORMATS = {
    "x_v1": Format(social.x_v1),
    "x_v2": Format(social.x_v2, social.x_v2_page),
    "mastodon": Format(social.mastodon),
    "bluesky_jetstream": Format(social.bluesky_jetstream),
    "reddit": Format(social.reddit, social.reddit_page),
    "yelp": Format(reviews.yelp),
    "amazon_2018": Format(reviews.amazon_2018),
    "amazon_2023": Format(reviews.amazon_2023),
    "google_business": Format(reviews.google_business, reviews.reviews_page),
    "google_play": Format(reviews.google_play, reviews.reviews_page),
    "app_store_connect": Format(reviews.app_store_connect, reviews.app_store_page),
    "trustpilot": Format(reviews.trustpilot, reviews.reviews_page),
}
WRAPPERS = ("confluent_json_schema", "kafka_connect", "debezium")  # in the only order in which they can nest

# What a field mapping may name: the fields of the `json` format, and a title to put before the text.
FIELDS = (
    "id", "title", "text", "created_at", "lang", "entity", "domain", "author", "url", "rating", "repost",
    "edited", "deleted",
)  # fmt: skip
