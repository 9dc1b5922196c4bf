"""Attributes and reach, from messages to posts."""

import pytest
from pydantic import ValidationError

from tests.ingest.feeds.test_formats import read
from worker.ingest.feeds.errors import InvalidMessage
from worker.sections import InputSettings


def test_values_become_strings_and_names_become_usable_in_a_filter():
    given = {
        "v": 5.2,
        "n": 5.0,
        "vip": True,
        "tags": ["a", 1],
        "no": None,
        "x": " ",
        "topic": "a",
        "a:b": " c",
    }
    post = read({"text": "", "attributes": given, "reach": "31", "email": "a@example.com"})
    assert post.attributes == {"v": "5.2", "n": "5", "vip": "true", "tags": "a, 1", "topic_": "a", "a_b": "c"}
    assert post.reach == 31


def test_the_limits_are_reachable():
    given = {f"{number:064}": "é" * 200 for number in range(32)}
    assert read({"text": "", "attributes": given}).attributes == given


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({str(number): "a" for number in range(33)}, "33 attributes, over the limit of 32"),
        ({"note": "a" * 201}, "'note' has 201 characters, over the limit of 200"),
        ({"a" * 65: "a"}, "1 to 64"),
        ({"a:b": "1", "a_b": "2"}, "both named 'a_b'"),
        ({"a": {"b": 1}}, "'a' must be a string"),
        (["a"], "must be an object"),
    ],
)
def test_bad_attributes_are_refused_with_the_reason(attributes, reason):
    with pytest.raises(InvalidMessage, match=reason):
        read({"text": "", "attributes": attributes})


def test_an_input_adds_to_a_posts_attributes_and_removes_some():
    message = {"text": "", "account": {"plan": "pro"}, "attributes": {"a": "1", "b": "2"}}
    post = read(message, attributes={"plan": "account.plan", "a": "missing", "b": ""})
    assert post.attributes == {"a": "1", "plan": "pro"}
    with pytest.raises(ValidationError, match="over the limit of 32"):
        InputSettings(topic="t", attributes={str(number): "a" for number in range(33)})


def test_an_attributes_object_that_holds_the_post_is_not_kept():
    message = {"attributes": {"body": "long " * 99, "email": "a@example.com"}}
    assert read(message, fields={"text": "attributes.body"}).attributes is None


def test_built_in_formats_give_theirs_and_an_odd_one_costs_no_post():
    comment = {"text": "a", "appVersionName": "5.2", "device": "d" * 999, "thumbsUpCount": 3}
    post = read({"reviewId": "1", "comments": [{"userComment": comment}]}, "google_play")
    assert (post.attributes, post.reach) == ({"app_version": "5.2"}, 3)
    tweet = {"id": 1, "text": "a", "favorite_count": 2, "retweet_count": 5, "user": {"location": "Home"}}
    post = read(tweet | {"place": {"country_code": "DE", "name": "Bonn"}}, "x_v1")
    assert (post.attributes, post.reach) == ({"country": "DE"}, 7)
    assert read(tweet | {"retweeted_status": tweet}, "x_v1").reach is None
