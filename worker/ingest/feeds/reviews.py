"""The review sites' formats: a field mapping each, and code for what a mapping cannot express."""

from datetime import date, timedelta
from hashlib import blake2b
from typing import Any

from worker.ingest.feeds.attributes import from_feed
from worker.ingest.feeds.documents import Document, FieldMapping, dig, items
from worker.ingest.feeds.markup import from_loose_html, string, titled
from worker.ingest.feeds.post import Values, read_name, total

_YELP = FieldMapping(
    {
        "id": "review_id",
        "text": "text",
        "created_at": "date",
        "entity": "business_id",
        "author": "user_id",
        "rating": "stars",
    }
)
_AMAZON_2018 = FieldMapping(
    {
        "title": "summary",
        "text": "reviewText",
        "created_at": "unixReviewTime",
        "entity": "asin",
        "author": "reviewerID",
        "rating": "overall",
    }
)
_AMAZON_2023 = FieldMapping(
    {
        "title": "title",
        "text": "text",
        "created_at": ("timestamp", "sort_timestamp"),
        "entity": ("parent_asin", "asin"),
        "author": "user_id",
        "rating": "rating",
    }
)
_GOOGLE_BUSINESS = FieldMapping(
    {"id": "reviewId", "created_at": "createTime", "author": "reviewer.displayName"}
)
_GOOGLE_PLAY_COMMENT = FieldMapping(
    {"created_at": "lastModified.seconds", "lang": "reviewerLanguage", "rating": "starRating"}
)
_APP_STORE = FieldMapping(
    {
        "id": "id",
        "title": "attributes.title",
        "text": "attributes.body",
        "created_at": "attributes.createdDate",
        "author": "attributes.reviewerNickname",
        "rating": "attributes.rating",
    }
)
_TRUSTPILOT = FieldMapping(
    {
        "id": "id",
        "title": "title",
        "text": "text",
        "created_at": ("createdAt", "dates.publishedDate"),  # the API's, then the web page's
        "lang": "language",
        "entity": "businessUnit.id",
        "author": "consumer.displayName",
        "rating": ("stars", "rating"),
    }
)
_GOOGLE_PAGE_KEYS = {"averageRating", "totalReviewCount", "nextPageToken", "pageInfo", "tokenPagination"}
_STARS = {"ONE": 1, "TWO": 2, "THREE": 3, "FOUR": 4, "FIVE": 5}
_TRANSLATED, _ORIGINAL = "(Translated by Google)", "(Original)"


def yelp(review: Document) -> Values:
    values = _YELP(review)
    values["reach"] = total(review.get("useful"), review.get("compliment_count"))
    return _finish(values, recognised="business_id" in review)


def amazon_2018(review: Document) -> Values:
    votes = review.get("vote")
    if type(votes) is str and len(votes) < 16 and votes.replace(",", "").isdecimal():  # such as "1,024"
        votes = int(votes.replace(",", ""))
    values = _amazon(_AMAZON_2018(review), review, review.get("verified"), votes)
    if type(time := values["created_at"]) is int and 0 < time < 2**32 and time % 86400 == 0:
        values["created_at"] = date(1970, 1, 1) + timedelta(seconds=time)  # it records only the day
    return values


def amazon_2023(review: Document) -> Values:
    votes = review.get("helpful_vote", review.get("helpful_votes"))
    return _amazon(_AMAZON_2023(review), review, review.get("verified_purchase"), votes)


def _amazon(values: Values, review: Document, verified: object, votes: object) -> Values:
    values.update(attributes=from_feed(verified=verified), reach=total(votes))
    for field in ("title", "text"):
        values[field] = values[field] and from_loose_html(string(values[field]))
    values["entity_hints"] = [review.get("asin")]  # the variant, where the entity is its parent
    return _finish(values, recognised=values["entity"] is not None)


def google_business(review: Document) -> Values:
    values = _GOOGLE_BUSINESS(review)
    before, translated, after = string(review.get("comment")).partition(_TRANSLATED)
    if translated and not before.strip():
        translation, _, original = after.partition(_ORIGINAL)
        before = original or translation
    values["text"] = before or None
    values["rating"] = _STARS.get(read_name("starRating", review.get("starRating")) or "")
    values["updated_at"] = review.get("updateTime")
    values["edited"] = values["updated_at"] not in (None, values["created_at"])
    name = read_name("name", review.get("name")) or ""
    if location := name.partition("locations/")[2].partition("/")[0]:
        values["entity"], values["entity_hints"] = f"locations/{location}", [location]
    return _finish(values, recognised="starRating" in review)


def google_play(review: Document) -> Values:
    comment = next(filter(None, (dig(each, "userComment") for each in items(review, "comments"))), None)
    comment = comment if type(comment) is dict else {}
    values = _GOOGLE_PLAY_COMMENT(comment)
    original = string(comment.get("originalText"))
    title, _, body = (original if original.strip() else string(comment.get("text"))).partition("\t")
    values.update(id=review.get("reviewId"), author=review.get("authorName"), title=title or None)
    values["text"] = body or None
    values["attributes"] = from_feed(
        app_version=comment.get("appVersionName"),
        device=dig(comment, "deviceMetadata", "productName") or comment.get("device"),
        android_sdk=comment.get("androidOsVersion"),
    )
    values["reach"] = total(comment.get("thumbsUpCount"))
    return _finish(values, recognised="comments" in review and "reviewId" in review)


def app_store_connect(message: Document) -> Values:
    review = message.get("data", message)
    values = _APP_STORE(review)
    values["attributes"] = from_feed(country=dig(review, "attributes", "territory"))
    return _finish(values, recognised=dig(review, "type") == "customerReviews")


def app_store_page(message: Document) -> list[Any] | None:
    return reviews if type(reviews := message.get("data")) is list else None


def trustpilot(review: Document) -> Values:
    values = _TRUSTPILOT(review)
    values["updated_at"] = review.get("updatedAt") or dig(review, "dates", "updatedDate")
    values["edited"] = bool(values["updated_at"])
    values["attributes"] = from_feed(
        country=review.get("countryCode") or dig(review, "consumer", "countryCode"),
        verified=review.get("isVerified", dig(review, "labels", "verification", "isVerified")),
    )
    values["reach"] = total(review.get("numberOfLikes"), review.get("likes"))
    business = review.get("businessUnit")
    values["entity_hints"] = [dig(business, "identifyingName"), dig(business, "displayName")]
    if review_id := read_name("id", values["id"]):
        values["url"] = f"https://www.trustpilot.com/reviews/{review_id}"
    return _finish(values, recognised="stars" in review or "dates" in review)


def trustpilot_page(message: Document) -> list[Any] | None:
    """The API's list, or the JSON of a web page, which names the business once."""
    page = dig(message, "props", "pageProps") or message.get("pageProps") or message
    if type(reviews := dig(page, "reviews")) is not list:
        return None
    business = {"businessUnit": dig(page, "businessUnit")}
    return [business | review if type(review) is dict else review for review in reviews]


def google_page(message: Document) -> list[Any] | None:
    if message.keys() <= _GOOGLE_PAGE_KEYS:  # Google leaves out a list that is empty
        return []
    return reviews if type(reviews := message.get("reviews")) is list else None


def _finish(values: Values, *, recognised: bool) -> Values:
    """With no text, a `recognised` review is skipped. Any other message is refused as another format."""
    values["text"] = text = titled(values.pop("title", None), values["text"])
    values["rating_only"] = recognised and not text
    if values.get("id") is None and type(values["author"]) is str and type(values.get("entity")) is str:
        # With no id of its own, a review is identified by its author, product, time and text.
        time = read_name("created_at", values["created_at"])
        identity = repr((values["author"], values["entity"], time, text))
        values["id"] = blake2b(identity.encode(), digest_size=12).hexdigest()
    return values
