"""The traps of each feed, its edits and deletes, field mappings and bad input."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import FORMATS, Feed
from worker.ingest.feeds.markup import from_html, from_loose_html, from_markdown
from worker.ingest.feeds.post import Deletion, Skip
from worker.ingest.feeds.times import read_time
from worker.sections import FORMAT_NAMES, WRAPPERS, InputSettings, LimitSettings


def read_all(message, format="json", key=None, **settings):
    value = message if message is None or isinstance(message, bytes) else json.dumps(message).encode()
    return Feed(InputSettings(topic="posts", format=format, **settings), LimitSettings()).read(value, key)


def read(*arguments, **settings):
    [item] = read_all(*arguments, **settings)
    return item


def bluesky(operation="create", **record):
    commit = {"operation": operation, "collection": "app.bsky.feed.post", "rkey": "k", "record": record}
    return {"did": "did:plc:a", "kind": "commit", "time_us": 1_700_000_000_000_000, "commit": commit}


@pytest.mark.parametrize(
    ("format", "message", "text"),
    [
        ("json", {"text": " a &amp; <b> "}, " a &amp; <b> "),
        ("json", {"text": ""}, ""),
        ("json", {"text": "cut \ud83d", "title": "not a field"}, "cut \ufffd"),
        ("json", {"text": "\\ud83d 😀 \ude00\0"}, "\\ud83d 😀 \ufffd\0"),
        ("json", b'\xef\xbb\xbf{"text": "a"}', "a"),
        ("x_v1", {"id": 1, "text": "&amp;lt; once, x?a=1&copy=2"}, "&lt; once, x?a=1&copy=2"),
        ("x_v2", {"data": {"id": "1", "text": "hi"}, "errors": [{}]}, "hi"),
        (
            "x_v2",
            {"data": {"text": "RT a…", "referenced_tweets": [{"type": "retweeted", "id": "1"}]}},
            "RT a…",
        ),
        ("mastodon", {"content": "<p>&lt;b&gt;bold&lt;/b&gt;</p>\n<p>two</p>"}, "<b>bold</b>\n\ntwo"),
        ("mastodon", {"content": "", "visibility": "unlisted"}, ""),
        ("mastodon", {"event": "update", "payload": json.dumps({"content": "<p>hi</p>"})}, "hi"),
        ("bluesky_jetstream", bluesky(text="a &amp; b"), "a &amp; b"),
        ("bluesky_jetstream", bluesky(text=""), ""),
        ("reddit", {"id": "a", "title": "A &amp; B", "selftext": ""}, "A & B"),
        ("reddit", {"id": "a", "body": "&gt; Acme is great\n\nIt is **not**."}, "It is not."),
        ("amazon_2018", {"asin": "B1", "summary": "Five Stars"}, "Five Stars"),
        ("amazon_2023", {"asin": "B1", "text": "price<value <3<br/>R&D"}, "price<value <3\nR&D"),
        ("google_play", {"comments": [{"userComment": {"text": "\tBad", "originalText": "\tMal"}}]}, "Mal"),
        (
            "google_play",
            {"comments": [{"developerComment": {"text": "Hi"}}, {"userComment": {"text": "a"}}]},
            "a",
        ),
        ("app_store_connect", {"data": {"type": "customerReviews", "attributes": {"body": "a"}}}, "a"),
        ("kafka_connect", {"schema": {"type": "string"}, "payload": '{"text": "a"}'}, "a"),
        ("kafka_connect", {"text": "no envelope", "schema": 1, "payload": 2}, "no envelope"),
        ("debezium", {"op": "r", "after": '{"text": "from MongoDB"}'}, "from MongoDB"),
        ("confluent_json_schema", {"text": "the id is in a header"}, "the id is in a header"),
    ],
)
def test_text_is_what_a_reader_would_see(format, message, text):
    assert read(message, format).text == text


@pytest.mark.parametrize(
    ("format", "message"),
    [
        *[("x_v1", {notice: {}}) for notice in ("scrub_geo", "status_withheld", "disconnect", "warning")],
        ("x_v1", b"\r\n"),
        ("x_v2", {"data": {"user_suspend": {}}}),
        ("mastodon", {"content": "<p>secret</p>", "visibility": "private"}),
        ("mastodon", {"content": "<p>secret</p>", "visibility": "direct"}),
        ("mastodon", {"content": "", "reblog": {"content": "<p>secret</p>", "visibility": "private"}}),
        ("mastodon", {"event": "notification", "payload": "{}"}),
        ("reddit", {"kind": "more", "data": {}}),
        ("amazon_2018", {"asin": "B1", "overall": 5}),
        ("app_store_connect", {"type": "customerReviews", "id": "1"}),
        ("kafka_connect", {"schema": None, "payload": None}),
        ("debezium", {"op": "t"}),
        ("debezium", {"op": "u", "after": {"id": 1, "text": "__debezium_unavailable_value"}}),
        ("json", None),
    ],
)
def test_what_is_not_a_public_post_is_skipped(format, message):
    assert isinstance(read(message, format, key=b"1"), Skip)


@pytest.mark.parametrize(
    ("format", "message", "settings"),
    [
        ("json", {"id": 7, "deleted": True}, {}),
        ("json", {"id": 7, "__deleted": "true"}, {"fields": {"deleted": "__deleted"}}),
        ("json", None, {"tombstones_delete": True, "key": b"7"}),
        ("x_v2", {"data": {"delete": {"tweet": {"id": "7"}}}}, {}),
        ("mastodon", {"event": "delete", "payload": "7"}, {}),
        ("reddit", {"name": "7", "title": "Acme", "selftext": "[deleted]"}, {}),
        ("google_business", {"reviewId": "7", "starRating": "ONE", "updateTime": "2025-01-01"}, {}),
        ("debezium", {"op": "d", "before": {"pk": 7, "text": None}}, {"fields": {"id": "pk"}}),
        ("yelp", {"op": "d", "before": {"review_id": "7", "business_id": ""}}, {"wrappers": ["debezium"]}),
    ],
)
def test_deletes_name_their_post(format, message, settings):
    assert read(message, format, **settings) == Deletion("7")


def test_an_edit_on_x_replaces_only_earlier_versions():
    tweet = {"id": "2", "text": "a", "edit_history_tweet_ids": ["1", "2", "3"]}
    assert read({"data": tweet}, "x_v2").replaces == ("1",)


def test_a_list_response_gives_each_of_its_posts():
    reviews = [{"type": "customerReviews", "id": str(n), "attributes": {"body": "ok"}} for n in range(3)]
    assert [post.id for post in read_all({"data": reviews}, "app_store_connect")] == ["0", "1", "2"]


def test_a_search_page_on_x_resolves_reposts_and_authors():
    repost = {
        "id": "2",
        "text": "RT…",
        "author_id": "9",
        "referenced_tweets": [{"type": "retweeted", "id": "1"}],
    }
    includes = {"tweets": [{"id": "1", "text": "whole"}], "users": [{"id": "9", "username": "al"}]}
    posts = read_all({"data": [repost, {"id": "3", "text": "own"}], "includes": includes}, "x_v2")
    assert [(post.text, post.author) for post in posts] == [("whole", "al"), ("own", None)]


def test_a_review_with_no_id_is_known_by_author_product_time_and_text():
    review = {"reviewerID": "A", "asin": "B", "unixReviewTime": 1509667200, "reviewText": "Good"}
    changes = [
        {},
        {"vote": "2"},
        {"reviewerID": "C"},
        {"asin": "C"},
        {"unixReviewTime": 1},
        {"reviewText": "C"},
    ]
    ids = [read(review | change, "amazon_2018").id for change in changes]
    assert ids[0] == ids[1]
    assert len(set(ids)) == 5


def test_a_bluesky_post_from_the_future_takes_the_streams_time():
    for claim in ("2999-01-01T00:00:00Z", "soon"):
        assert read(bluesky(text="a", createdAt=claim), "bluesky_jetstream").created_at.year == 2023


def test_a_connect_date_is_read_in_its_schemas_unit():
    schema = {"fields": [{"field": "created_at", "name": "io.debezium.time.Date"}]}
    post = read({"schema": schema, "payload": {"text": "", "created_at": 20000}}, "kafka_connect")
    assert post.created_at == datetime(2024, 10, 4, tzinfo=UTC)


def test_a_mapping_reads_any_json():
    fields = {
        "title": "review.head",
        "text": ["review.long", "review.body"],
        "entity": "items.0.brand",
        "author": r"user\.name",
        "domain": "",
    }
    review = {"head": "Hm", "long": "", "body": "a<br>b"}
    message = {
        "id": 5,
        "review": review,
        "items": [{"brand": "Acme"}],
        "user.name": "al",
        "domain": "a.example",
    }
    post = read(message, fields=fields, html=True)
    assert (post.id, post.text, post.entity, post.author, post.domain) == (
        "5",
        "Hm\n\na\nb",
        "Acme",
        "al",
        None,
    )


@pytest.mark.parametrize(("tag", "lang"), [("en-GB", "en"), ("pt_BR", "pt"), ("EN", "en"), ("und", None)])
def test_lang_is_the_primary_subtag(tag, lang):
    assert read({"text": "", "lang": tag}).lang == lang


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"{", "not valid JSON"),
        (b"NaN", "not valid JSON"),
        (b'{"text": "\xff"}', "not valid JSON"),
        (b"[" * 100_000, "depth limit"),
        (b" " * 3_000_000, "max_message_bytes"),
        ([], "must be a JSON object"),
        ({}, "has no text"),
        ({"text": 5}, "text must be a string, not a number"),
        ({"text": "a" * 100_001}, "max_text_length"),
        ({"text": "", "entity": "a" * 257}, "entity has 257 characters"),
        ({"text": "", "entity": ["a"]}, "entity must be"),
        ({"text": "", "id": True}, "id must be"),
        ({"text": "", "id": 10**30}, "id must be"),
        ({"text": "", "rating": "good"}, "rating must be"),
        ({"text": "", "repost": "maybe"}, "repost must be"),
        ({"text": "", "created_at": 1e300}, "not a time"),
        ({"text": "", "created_at": "0001-01-01T00:00:00+05:00"}, "not a time"),
        ({"text": "", "created_at": "March"}, "not a time"),
        ({"text": "", "created_at": "01/02/2024"}, "day or the month first"),
        ({"text": "", "created_at": "4 March 2025 10:00 CST"}, "ambiguous zone"),
        ({"deleted": True}, "does not give the post's id"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_with_its_cause(message, reason):
    with pytest.raises(InvalidMessage, match=reason):
        read(message)


@pytest.mark.parametrize(
    "written",
    [
        "2025-03-04T09:15:00Z",
        "2025-03-04 10:15:00+01:00",
        "2025-03-04 09:15:00 UTC",
        "2025/03/04 09:15",
        "Tue, 04 Mar 2025 09:15:00 GMT",
        "Tue Mar 04 2025 11:15:00 GMT+0200 (Eastern European Time)",
        "March 4th, 2025 at 4:15 am EST",
        "4.3.2025 09:15",
        "2025年3月4日 09:15",
        "20250304091500",
        "1741079700",
        "1741079700000",
        1741079700.9,
        1741079700_000,
        1741079700_000_000,
        1741079700_000_000_000,
    ],
)
def test_times_are_read_as_utc(written):
    assert read_time(written) == datetime(2025, 3, 4, 9, 15, tzinfo=UTC)


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%m/%d/%Y %H:%M:%S", "%b %d, %Y %I:%M:%S %p", "%I:%M:%S%p %d %B %Y"]),
    st.sampled_from([("", 0), (" PST", -8), (" +02:00", 2)]),
)
def test_any_time_of_day_is_read_back_as_it_was_spelled(time, spelling, zone):
    zone, hours = zone if spelling.startswith(("%m", "%b")) else ("", 0)
    expected = time.replace(microsecond=0, tzinfo=UTC) - timedelta(hours=hours)
    assert read_time(time.strftime(spelling) + zone, day_first=False) == expected


def test_milliseconds_before_2001_are_not_taken_for_seconds():
    assert read_time(915_148_800_000).year == 1999


@given(st.text("0123456789 /.-:+TZ,apmMarUC年e", max_size=30) | st.floats() | st.integers())
def test_any_time_is_utc_or_refused(written):
    try:
        time = read_time(written)
    except InvalidMessage:
        return
    assert time is None or time.tzinfo is UTC


@given(st.binary(max_size=40), st.sampled_from(["json", *FORMATS, *WRAPPERS]))
def test_any_bytes_are_skipped_or_refused(value, format):
    try:
        assert isinstance(read(value, format), Skip)
    except InvalidMessage as error:
        assert len(str(error)) < 200


def test_deeply_nested_html_is_not_cut_short():
    assert from_html("<span>" * 5000 + "deep" + "</span>" * 5000 + " end") == "deep end"


def test_html_with_more_tags_than_any_post_is_refused():
    with pytest.raises(InvalidMessage, match="HTML tags"):
        from_html("<b>" * 100_000 + "</i>" * 100_000)


def test_html_keeps_its_characters_whatever_it_declares():
    assert from_html('<meta charset="latin-1"><p>é😀</p><script>x</script></body></html>z') == "é😀\n\nz"


def test_markdown_leaves_ordinary_punctuation_alone():
    text = "5 * 3 * 2, f**k, snake_case_name, #1 fan, a > b, [sic] (really)"
    assert from_markdown(text) == from_loose_html(text) == text
    assert from_markdown(r"[Acme](https://a.example/x_(y)) is _so_ ~~good~~ \*") == "Acme is so good *"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"format": "twitter"}, "unknown format 'twitter'"),
        ({"wrappers": ["avro"]}, "unknown wrapper 'avro'"),
        ({"wrappers": ["debezium", "confluent_json_schema"]}, "outermost first"),
        ({"fields": {"body": "text"}}, "unknown field 'body'"),
    ],
)
def test_wrong_settings_name_the_choices(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        InputSettings(topic="posts", **settings)


def test_the_settings_offer_exactly_the_formats_that_can_be_read():
    assert tuple(FORMATS) == FORMAT_NAMES
