"""The example messages of real feeds, and damaged copies of them."""

import base64
import copy
import json

import pytest

from worker.ingest.feeds.errors import InvalidMessage
from worker.ingest.feeds.feed import FORMATS, Feed
from worker.ingest.feeds.post import Deletion, Post
from worker.sections import InputSettings, LimitSettings

DELETED = {
    "x_v1_delete": "1900000000000000101",
    "bluesky_post_delete": "at://did:plc:exampleuser2222222222222/app.bsky.feed.post/3lexample222a",
    "reddit_removed_comment": "t1_zzex003",
    "debezium_delete": "2002",
}


@pytest.fixture(scope="module")
def cases(shared):
    return [json.loads(line) for line in (shared / "payloads/cases.jsonl").read_bytes().splitlines()]


def feed(format, **settings):
    return Feed(InputSettings(topic="posts", format=format, **settings), LimitSettings())


def message(case):
    if "value_base64" in case:
        return base64.b64decode(case["value_base64"])
    return None if case["value"] is None else json.dumps(case["value"]).encode()


def test_every_case_gives_what_it_expects(cases):
    assert len(cases) == 40
    for case in cases:
        [item] = feed(case["format"]).read(message(case))
        expected = case["expect"]
        if "skip" in expected:
            assert not isinstance(item, Post), case["name"]
            assert DELETED.get(case["name"]) == (item.id if isinstance(item, Deletion) else None)
        else:
            assert expected == {
                "id": expected["id"] and item.id,  # where the source has none, we derive one
                "text": item.text,
                "lang": item.lang,
                "created_at": item.created_at and item.created_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
            }, case["name"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("x_v1_retweet_truncated", {"author": "example_fan", "repost": True}),
        ("x_v1_quote", {"repost": False, "url": "https://x.com/i/status/1900000000000000108"}),
        ("x_v2_retweet", {"author": "example_fan", "repost": True, "entity_hints": ("acme",)}),
        ("mastodon_reblog", {"author": "example_fan", "repost": True}),
        ("bluesky_post_create", {"author": "did:plc:exampleuser2222222222222"}),
        ("reddit_comment", {"url": "https://www.reddit.com/r/example/comments/zzex001/acme/zzex002/"}),
        ("yelp_review", {"entity": "acmeDiner_000000000001", "rating": 3}),
        ("amazon_2018_review", {"entity": "B0EXAMPLE1", "rating": 4, "author": "AEXAMPLE000001"}),
        ("amazon_2023_review", {"entity": "B0EXAMPLE2", "rating": 2}),
        ("google_business_review", {"entity": "locations/2000000000000000002", "rating": 2}),
        ("google_play_title_and_reply", {"entity": None, "rating": 1, "author": "Example User"}),
        ("app_store_review", {"rating": 4, "author": "example_user"}),
        ("trustpilot_review", {"entity": "00000000000000000000b001", "rating": 2}),
    ],
)
def test_author_link_rating_and_product_are_read(cases, name, expected):
    [case] = [case for case in cases if case["name"] == name]
    [post] = feed(case["format"]).read(message(case))
    assert {field: getattr(post, field) for field in expected} == expected


def test_wrappers_go_around_any_format(cases):
    wrappers = ("confluent_json_schema", "kafka_connect", "debezium")
    for case in cases:
        if case["format"] in FORMATS and "skip" not in case["expect"]:
            event = {"schema": None, "payload": {"op": "c", "after": case["value"]}}
            [post] = feed(case["format"], wrappers=wrappers).read(b"\0\0\0\0{" + json.dumps(event).encode())
            assert post.text == case["expect"]["text"]


def test_a_plain_post_is_never_skipped_by_the_wrong_format():
    """A skip would hide a wrong setting, where invalid messages pause the input."""
    for name in FORMATS:
        with pytest.raises(InvalidMessage):
            feed(name).read(b'{"id": "1", "message": "Great pasta"}')


def paths(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths(child, (*path, key))


def test_any_value_of_the_wrong_type_is_read_or_refused_never_a_crash(cases):
    outcomes = set()
    for case in cases:
        reader = feed(case["format"])
        for *parents, key in paths(case.get("value")):
            damaged = holder = copy.deepcopy(case["value"])
            for parent in parents:
                holder = holder[parent]
            for junk in (
                None,
                True,
                0,
                -1,
                1e300,
                2**63,
                "",
                "\0\ud83d",
                "{",
                [],
                [[]],
                [1, {}],
                {},
                {"a": []},
            ):
                holder[key] = junk
                try:
                    [item] = reader.read(json.dumps(damaged).encode())
                except InvalidMessage as error:
                    item = error
                outcomes.add(type(item).__name__)
                assert not isinstance(item, Post) or isinstance(item.text, str)
    assert outcomes == {"Post", "Deletion", "Skip", "InvalidMessage"}
