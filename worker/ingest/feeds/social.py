"""The social networks' formats. Each reader gives a post's fields, or says why there is no post."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Any

from worker.ingest.feeds.attributes import from_feed
from worker.ingest.feeds.documents import Document, as_document, dig, items
from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.markup import from_html, from_markdown, string, titled, unescape
from worker.ingest.feeds.post import Skip, Values, read_name, total
from worker.ingest.feeds.times import read_time

CONTROL = Skip("control message")
PRIVATE = Skip("private post")

_X_V1_NOTICES = frozenset(
    {"limit", "scrub_geo", "status_withheld", "user_withheld", "disconnect", "warning", "friends", "event"}
)
_X_V2_NOTICES = frozenset(
    {
        "withheld",
        "drop",
        "undrop",
        "tweet_edit",
        "post_edit",
        "scrub_geo",
        "user_delete",
        "user_undelete",
        "user_withheld",
    }
    | {"user_protect", "user_unprotect", "user_suspend", "user_unsuspend", "user_profile_modification"}
)
_MONTHS = {
    name: f"{number:02}"
    for number, name in enumerate(
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"], 1
    )
}
BLUESKY_POSTS = "app.bsky.feed.post"
# The last may go on to a reason, with a link: "[ Removed by Reddit in response to a copyright notice. ]"
REMOVED = re.compile(
    r"(?i)\s*\\?\[ ?(?:deleted(?: by user)?|removed|removed by (?:reddit|moderator).{0,300}?) ?\\?\]\s*"
)


def x_v1(tweet: Document) -> Values | Skip:
    if "delete" in tweet:
        status = dig(tweet, "delete", "status")
        return {"id": dig(status, "id_str") or dig(status, "id"), "deleted": True} if status else CONTROL
    # A retweet's own text is cut short, whatever `truncated` says.
    original = tweet.get("retweeted_status") or tweet
    text = dig(original, "extended_tweet", "full_text") or dig(original, "full_text") or dig(original, "text")
    if text is None and not _X_V1_NOTICES.isdisjoint(tweet):
        return CONTROL
    time = tweet.get("created_at")
    if type(time) is str and len(time) == 30 and time[4:7] in _MONTHS:  # Tue Mar 04 09:15:02 +0000 2025
        time = f"{time[26:]}-{_MONTHS[time[4:7]]}-{time[8:10]}T{time[11:19]}{time[20:25]}"
    user = tweet.get("user")
    return _x_post(
        tweet.get("id_str") or tweet.get("id"),
        text,
        items(tweet, "edit_history", "edit_tweet_ids"),
        created_at=time,
        lang=dig(original, "lang"),
        author=dig(user, "screen_name"),
        author_id=dig(user, "id_str"),
        repost=original is not tweet,
        attributes=from_feed(country=dig(tweet, "place", "country_code")),
        # A retweet carries the original's counts, which are not its own.
        reach=total(tweet.get("favorite_count"), tweet.get("retweet_count")) if original is tweet else None,
    )


def x_v2(message: Document) -> Values | Skip:
    """X now says "post" where it said "tweet", and sends either."""
    tweet = message.get("data")
    if not tweet and ("errors" in message or "meta" in message):
        return CONTROL
    if tweet is None and "author_id" in message:  # flattened by twarc: what was included is in its place
        tweet = message
    tweet = as_document("data", tweet)
    if "text" not in tweet:
        if (notice := tweet.get("delete")) is not None:
            return {"id": dig(notice, "tweet", "id") or dig(notice, "post", "id"), "deleted": True}
        if not _X_V2_NOTICES.isdisjoint(tweet):
            return CONTROL
    original = tweet
    if retweeted := _find(_x_references(tweet), "type", "retweeted"):
        included = _find(_x_included(message), "id", retweeted.get("id"))
        original = included or (retweeted if "text" in retweeted else tweet)
    author_id = tweet.get("author_id")
    user = _find(items(message, "includes", "users"), "id", author_id) or tweet.get("author")
    geo = tweet.get("geo")
    place = geo and (_find(items(message, "includes", "places"), "id", dig(geo, "place_id")) or geo)
    counts = None if retweeted else tweet.get("public_metrics")
    return _x_post(
        tweet.get("id"),
        dig(original.get("note_post") or original.get("note_tweet"), "text") or original.get("text"),
        items(tweet, "edit_history_post_ids") or items(tweet, "edit_history_tweet_ids"),
        created_at=tweet.get("created_at"),
        lang=original.get("lang") or tweet.get("lang"),
        author=dig(user, "username") or author_id,
        author_id=author_id,
        repost=retweeted is not None,
        entity_hints=[dig(rule, "tag") for rule in items(message, "matching_rules")],
        attributes=from_feed(country=dig(place, "country_code")) if place else None,
        reach=total(dig(counts, "like_count"), dig(counts, "repost_count") or dig(counts, "retweet_count")),
    )


def x_v2_page(message: Document) -> list[Any] | None:
    if type(tweets := message.get("data")) is not list:
        return None
    users, places, originals = (
        {read_name("id", dig(each, "id")): each for each in included}
        for included in (
            items(message, "includes", "users"),
            items(message, "includes", "places"),
            _x_included(message),
        )
    )
    return [
        {
            "data": tweet,
            "includes": {
                "users": [users.get(read_name("author_id", dig(tweet, "author_id")))],
                "places": [places.get(read_name("place_id", dig(tweet, "geo", "place_id")))],
                "posts": [originals.get(read_name("id", dig(each, "id"))) for each in _x_references(tweet)],
            },
        }
        for tweet in tweets
    ]


def _x_references(tweet: object) -> list[Any]:
    return items(tweet, "referenced_posts") or items(tweet, "referenced_tweets")


def _x_included(message: Document) -> list[Any]:
    return items(message, "includes", "posts") or items(message, "includes", "tweets")


def _x_post(post_id: object, text: object, history: list[Any], **values: Any) -> Values:
    values["id"] = post_id = read_name("id", post_id)
    values["text"] = None if text is None else unescape(string(text)).strip()
    values["url"] = post_id and f"https://x.com/i/status/{post_id}"
    values["edited"] = False  # an id's text never changes
    if len(history) > 1 and post_id in history:
        values["replaces"] = history[: history.index(post_id)]
    return values


def _find(documents: list[Any], key: str, value: object) -> Document | None:
    for document in documents:
        if type(document) is dict and document.get(key) == value:
            return document
    return None


def mastodon(status: Document) -> Values | Skip:
    if event := status.get("event"):  # the streaming API's envelope
        if event == "delete":
            return {"id": status.get("payload"), "deleted": True}
        if event not in ("update", "status.update"):
            return CONTROL
        status = as_document("payload", status.get("payload"))
    original = as_document("reblog", status.get("reblog") or status)
    if any(each.get("visibility") not in ("public", "unlisted", None) for each in (status, original)):
        return PRIVATE
    content = original.get("content")
    return {
        "id": status.get("id"),
        "text": None if content is None else titled(original.get("spoiler_text"), from_html(string(content))),
        "created_at": status.get("created_at"),
        "lang": original.get("language"),
        "author": dig(status, "account", "acct"),
        "url": status.get("url") or original.get("url") or original.get("uri"),
        "repost": original is not status,
        "updated_at": original.get("edited_at"),
        "edited": bool(original.get("edited_at")) or event == "status.update",
        "reach": total(status.get("favourites_count"), status.get("reblogs_count")),
    }


def bluesky_jetstream(event: Document) -> Values | Skip:
    if event.get("$type") == "error":
        return CONTROL
    if event.get("$type") == "message":
        event = as_document("payload", event.get("payload"))
    if type(kind := event.get("$type")) is str and kind.startswith("network.bsky.jetstream."):
        kind, commit, stream_time = kind.partition("#")[2], event, event.get("time")  # version 2 is flat
    elif "kind" in event and "did" in event:
        kind, commit, stream_time = event["kind"], event.get("commit") or {}, event.get("time_us")
    else:
        raise InvalidMessage("not a Jetstream event: it needs `$type` and `payload`, or `kind` and `did`")
    if kind != "commit" or dig(commit, "collection") != BLUESKY_POSTS:
        return CONTROL
    did, key = read_name("did", event.get("did")), read_name("commit.rkey", dig(commit, "rkey"))
    if not (did and key):
        raise InvalidMessage("the commit has no `did` or no `rkey`")
    post_id = f"at://{did}/{BLUESKY_POSTS}/{key}"
    operation = dig(commit, "operation")
    if operation == "delete":
        return {"id": post_id, "deleted": True}
    if operation not in ("create", "update"):
        return CONTROL
    record = dig(commit, "record")
    # The client may claim any time. Imported posts are truly old, but none is from the future.
    time = seen = read_time(stream_time) if stream_time else None
    with suppress(InvalidMessage):
        claimed = read_time(dig(record, "createdAt"))
        if claimed and not (seen and claimed - seen > timedelta(days=1)):
            time = claimed
    return {
        "id": post_id,
        "text": titled(None, dig(record, "text")),
        "created_at": time,
        "lang": dig(record, "langs", "0"),
        "author": did,
        "url": f"https://bsky.app/profile/{did}/post/{key}",
        "edited": operation == "update",
    }


def reddit(thing: Document) -> Values | Skip:
    if "kind" in thing and "data" in thing:  # the API wraps what archives hold bare
        if thing["kind"] not in ("t1", "t3"):
            return CONTROL
        thing = as_document("data", thing["data"])
    is_comment = "body" in thing
    title, body = (None, thing["body"]) if is_comment else (thing.get("title"), thing.get("selftext"))
    name = thing.get("name")
    if not name and (short_id := read_name("id", thing.get("id"))):  # some archives drop `name`
        name = f"{'t1' if is_comment else 't3'}_{short_id}"
    if _is_removed(body) or (_is_removed(title) and not body):
        return {"id": name, "deleted": True}
    title = None if _is_removed(title) else title
    author, link = thing.get("author"), read_name("permalink", thing.get("permalink"), 2048)
    return {
        "id": name,
        "text": titled(title and unescape(string(title)), body and from_markdown(unescape(string(body)))),
        "created_at": thing.get("created_utc"),
        "author": None if _is_removed(author) else author,
        "url": f"https://www.reddit.com{link}" if link and link.startswith("/") else None,
        "updated_at": thing.get("edited") or None,
        "edited": bool(thing.get("edited")),
        "attributes": from_feed(subreddit=thing.get("subreddit")),
        "reach": total(thing.get("score")),
    }


def _is_removed(value: object) -> bool:
    return type(value) is str and REMOVED.fullmatch(value) is not None


def reddit_page(listing: Document) -> list[Any] | None:
    return items(listing, "data", "children") if listing.get("kind") == "Listing" else None
