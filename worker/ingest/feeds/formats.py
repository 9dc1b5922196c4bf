"""The formats, by the names that the settings use."""

from collections.abc import Callable
from typing import Any, NamedTuple

from worker.ingest.feeds import reviews, social
from worker.ingest.feeds.documents import Document
from worker.ingest.feeds.post import Skip, Values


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
