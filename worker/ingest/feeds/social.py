"""The social networks' formats. Each reader gives a post's fields, or says why there is no post."""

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
    {"withheld", "drop", "undrop", "tweet_edit", "scrub_geo", "user_delete", "user_undelete", "user_withheld"}
    | {"user_protect", "user_unprotect", "user_suspend", "user_unsuspend", "user_profile_modification"}
)
_MONTHS = {
    name: f"{number:02}"
    for number, name in enumerate(
        ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"], 1
    )
}
_BLUESKY_POSTS = "app.bsky.feed.post"
_REDDIT_PLACEHOLDERS = ("[deleted]", "[removed]", "[ Removed by Reddit ]")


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
    tweet = message.get("data")
    if not tweet and ("errors" in message or "meta" in message):
        return CONTROL
    tweet = as_document("data", tweet)
    if "text" not in tweet:
        if "delete" in tweet:
            return {"id": dig(tweet, "delete", "tweet", "id"), "deleted": True}
        if not _X_V2_NOTICES.isdisjoint(tweet):
            return CONTROL
    retweeted = _find(items(tweet, "referenced_tweets"), "type", "retweeted")
    original = (retweeted and _find(items(message, "includes", "tweets"), "id", retweeted.get("id"))) or tweet
    author_id = tweet.get("author_id")
    user = _find(items(message, "includes", "users"), "id", author_id)
    place_id = dig(tweet, "geo", "place_id")
    place = place_id and _find(items(message, "includes", "places"), "id", place_id)
    counts = None if retweeted else tweet.get("public_metrics")
    return _x_post(
        tweet.get("id"),
        dig(original, "note_tweet", "text") or original.get("text"),
        items(tweet, "edit_history_tweet_ids"),
        created_at=tweet.get("created_at"),
        lang=original.get("lang") or tweet.get("lang"),
        author=dig(user, "username") or author_id,
        author_id=author_id,
        repost=retweeted is not None,
        entity_hints=[dig(rule, "tag") for rule in items(message, "matching_rules")],
        attributes=from_feed(country=dig(place, "country_code")),
        reach=total(dig(counts, "like_count"), dig(counts, "retweet_count")),
    )


def x_v2_page(message: Document) -> list[Any] | None:
    if type(tweets := message.get("data")) is not list:
        return None
    users, originals = (
        {read_name("id", dig(each, "id")): each for each in items(message, "includes", kind)}
        for kind in ("users", "tweets")
    )
    return [
        {
            "data": tweet,
            "includes": {
                "users": [users.get(read_name("author_id", dig(tweet, "author_id")))],
                "places": items(message, "includes", "places"),
                "tweets": [
                    originals.get(read_name("id", dig(each, "id")))
                    for each in items(tweet, "referenced_tweets")
                ],
            },
        }
        for tweet in tweets
    ]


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
        "edited": bool(original.get("edited_at")) or event == "status.update",
        "reach": total(status.get("favourites_count"), status.get("reblogs_count")),
    }


def bluesky_jetstream(event: Document) -> Values | Skip:
    if "kind" not in event or "did" not in event:
        raise InvalidMessage("not a Jetstream event: it needs `kind` and `did`")
    commit = event.get("commit")
    if event["kind"] != "commit" or dig(commit, "collection") != _BLUESKY_POSTS:
        return CONTROL
    did, key = read_name("did", event["did"]), read_name("commit.rkey", dig(commit, "rkey"))
    if not (did and key):
        raise InvalidMessage("the commit has no `did` or no `rkey`")
    post_id = f"at://{did}/{_BLUESKY_POSTS}/{key}"
    operation = dig(commit, "operation")
    if operation == "delete":
        return {"id": post_id, "deleted": True}
    if operation not in ("create", "update"):
        return CONTROL
    record = dig(commit, "record")
    # The client may claim any time. Imported posts are truly old, but none is from the future.
    time = seen = read_time(event["time_us"]) if event.get("time_us") else None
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
    if body in _REDDIT_PLACEHOLDERS:
        return {"id": name, "deleted": True}
    author, link = thing.get("author"), read_name("permalink", thing.get("permalink"), 2048)
    return {
        "id": name,
        "text": titled(title and unescape(string(title)), body and from_markdown(unescape(string(body)))),
        "created_at": thing.get("created_utc"),
        "author": None if author in _REDDIT_PLACEHOLDERS else author,
        "url": f"https://www.reddit.com{link}" if link and link.startswith("/") else None,
        "edited": bool(thing.get("edited")),
        "attributes": from_feed(subreddit=thing.get("subreddit")),
        "reach": total(thing.get("score")),
    }


def reddit_page(listing: Document) -> list[Any] | None:
    return items(listing, "data", "children") if listing.get("kind") == "Listing" else None
