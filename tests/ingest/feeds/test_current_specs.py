"""Feeds as their sources spell them today, and dates that have no time."""

from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from tests.ingest.feeds.test_formats import bluesky, read, read_all
from worker.ingest.feeds.post import Deletion, Skip
from worker.records import counted_second

MAY_20 = datetime(2024, 5, 20, tzinfo=UTC)


def test_x_v2_in_its_post_spelling():
    long = {"id": "2", "text": "cut…", "note_post": {"text": "whole"}, "edit_history_post_ids": ["1", "2"]}
    long["public_metrics"] = {"like_count": 1, "repost_count": 2}
    repost = {"id": "3", "text": "RT…", "referenced_posts": [{"type": "retweeted", "id": "2"}]}
    first, second = read_all({"data": [long, repost], "includes": {"posts": [long]}}, "x_v2")
    assert (first.text, first.replaces, first.reach) == ("whole", ("1",), 3)
    assert (second.text, second.repost) == ("whole", True)


def test_x_v2_flattened_by_twarc():
    original = {"type": "retweeted", "id": "1", "text": "whole"}
    flat = {"id": "2", "text": "RT…", "author_id": "9", "author": {"username": "al"}}
    post = read(flat | {"referenced_tweets": [original]}, "x_v2")
    assert (post.text, post.author) == ("whole", "al")


def test_jetstream_2_gives_what_version_1_gives():
    def frame(kind, **fields):
        return {
            "$type": "message",
            "payload": {"$type": f"network.bsky.jetstream.subscribeEvents#{kind}"} | fields,
        }

    for operation in ("create", "update", "delete"):
        old = bluesky(operation, text="a", langs=["en"])
        new = frame("commit", did=old["did"], time="2023-11-14T22:13:20.000000Z", **old["commit"])
        assert read(new, "bluesky_jetstream") == read(old, "bluesky_jetstream")
    for other in (frame("info", name="OutdatedCursor"), frame("sync"), {"$type": "error", "error": "A"}):
        assert isinstance(read(other, "bluesky_jetstream"), Skip)


def test_debezium_decimals_and_dates_with_and_without_a_schema():
    row = {
        "id": "AQ==",
        "text": "a",
        "rating": "LQ==",
        "created_at": 19863,
        "reach": {"scale": 0, "value": "AQA="},
    }
    event = {"op": "c", "after": row}
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}
    columns = [decimal | {"field": "id"}, decimal | {"field": "rating"}]
    schema = {"fields": [{"field": "after", "fields": columns}]}
    for message, rating in (({"schema": schema, "payload": event}, 4.5), (event, None)):
        post = read(message, "debezium")
        assert (post.id, post.rating, post.reach) == ("AQ==", rating, 256)
        assert (post.created_at, post.date_only) == (MAY_20, True)


@pytest.mark.parametrize("format", ["google_business", "google_play"])
def test_googles_empty_page_is_no_fault(format):
    assert isinstance(read({}, format), Skip)
    assert isinstance(read({"totalReviewCount": 0}, format), Skip)


def test_what_reddit_removed_is_deleted():
    notice = "[ Removed by Reddit on account of violating the [content policy](/help/contentpolicy). ]"
    for thing in ({"body": notice}, {"title": "[ Removed by Reddit ]", "selftext": ""}):
        assert read(thing | {"name": "t3_a"}, "reddit") == Deletion("t3_a")
    assert read({"body": "[removed] is all I see"}, "reddit").text == "[removed] is all I see"


def test_trustpilots_page():
    review = {
        "id": "a",
        "text": "Slow",
        "rating": 1,
        "likes": 2,
        "dates": {"publishedDate": "2024-05-20T00:00Z"},
    }
    post = read({"props": {"pageProps": {"businessUnit": {"id": "b"}, "reviews": [review]}}}, "trustpilot")
    assert (post.rating, post.reach, post.entity) == (1, 2, "b")
    assert (post.created_at, post.date_only) == (MAY_20, False)


@pytest.mark.parametrize("written", ["2024-05-20", "May 20, 2024", "20240520", 20240520, "20/05/2024"])
@pytest.mark.parametrize("settings", [{}, {"tz": "Asia/Tokyo"}])
def test_a_date_with_no_time_is_a_calendar_day(written, settings):
    post = read({"text": "", "created_at": written}, **settings)
    assert (post.created_at, post.date_only) == (MAY_20, True)


@pytest.mark.parametrize(
    "written", ["2024-05-20 09:00", "May 20, 2024 9 am", "2024-05-20T00:00Z", 1716163200]
)
def test_tz_is_for_times_that_name_no_zone(written):
    post = read({"text": "", "created_at": written}, tz="Asia/Tokyo")
    assert (post.created_at, post.date_only) == (MAY_20, False)


def test_a_calendar_day_counts_on_that_day_and_never_in_the_future():
    midnight = MAY_20.timestamp()
    record = SimpleNamespace(created_at=MAY_20, date_only=True)
    second = counted_second(record, 2 * 10**12)
    for zone in ("Pacific/Honolulu", "America/New_York", "Asia/Kolkata", "Pacific/Auckland"):
        assert datetime.fromtimestamp(second, ZoneInfo(zone)).day == 20
    assert counted_second(record, int(midnight + 60) * 1000) == midnight + 60
