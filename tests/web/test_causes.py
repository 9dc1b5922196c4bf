"""What changed, over simulated reviews. `python -m tests.web.test_causes` prints the rates."""

import json
from collections import defaultdict
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.store.opinions import POLARITIES
from tests.web.scene import record, seconds, stamp
from worker.store.archive.counts import Voices
from worker.web.causes import Causes, contribution, topics_of
from worker.web.measures import SCORES, sentiment

DOMAINS = json.loads(files("absa_nn").joinpath("default/config.json").read_text())["domains"]
WHOLES = ("OVERALL#G", "RESTAURANT#G", "HOTEL#G", "LAPTOP#G")
counts = st.lists(st.integers(0, 500), min_size=3, max_size=3)


def reviews(draw, labels, posts, soured=0.0):
    """(post, label, polarity). A post has a mood that most of its opinions share, and repeats some.

    That share of the remarks on prices turns negative, and often brings a negative overall remark along.
    """
    weights = 1 / np.arange(2, len(labels) + 2)
    post = np.repeat(np.arange(posts), draw.geometric(0.4, posts))
    label = draw.choice(len(labels), len(post), p=weights / weights.sum())
    moods, own = (draw.choice(3, size, p=(0.65, 0.1, 0.25)) for size in (posts, len(post)))
    polarity = np.where(draw.random(len(post)) < 0.7, moods[post], own)
    turned = np.array(["PRICE" in each for each in labels])[label] & (draw.random(len(post)) < soured)
    polarity[turned] = 2
    table = np.zeros((posts, len(labels), 3), np.int64)
    np.add.at(table, (post, label, polarity), draw.geometric(0.8, len(post)))
    overall = next(n for n, each in enumerate(labels) if each.startswith(WHOLES))
    np.add.at(table, (post[turned], overall, 2), draw.random(turned.sum()) < 0.8)
    return table


def causes_of(labels, periods, with_posts=True):
    sums = np.stack([table.sum(axis=0) for table in periods], axis=1)
    by_label = {label: each for label, each in zip(labels, sums, strict=True) if each.any()}
    posts, topics = np.array([len(table) for table in periods]), defaultdict(list)
    for own, topic in topics_of(by_label).items():
        for table in periods:
            said = table[:, [labels.index(label) for label in own]].sum(axis=1)
            topics[topic].append(np.bincount(1 - np.sign(said[said.any(axis=1)] @ SCORES), minlength=3))
    voices = Voices(posts, {topic: np.array(rows) for topic, rows in topics.items()})
    return Causes(by_label, posts[:, None] * [1, 0, 0], voices if with_posts else None)


def named(domain, sizes, pairs, soured=0.0, with_posts=True):
    draw, labels = np.random.default_rng(1), DOMAINS[domain]["aspects"]
    for _ in range(pairs):
        periods = reviews(draw, labels, sizes[0], soured), reviews(draw, labels, sizes[1])
        cause = causes_of(labels, periods, with_posts).leading()
        yield cause.name if cause else ""


@pytest.mark.parametrize("with_posts", [True, False])
@pytest.mark.parametrize(
    ("domain", "sizes"), [("general", (500, 500)), ("restaurants", (15, 400)), ("hotels", (100, 100))]
)
def test_a_cause_is_seldom_named_when_nothing_changed(domain, sizes, with_posts):
    assert np.mean([name != "" for name in named(domain, sizes, 300, with_posts=with_posts)]) < 0.05


@pytest.mark.parametrize("domain", ["general", "restaurants", "hotels", "laptops"])
def test_prices_are_named_when_only_they_turn(domain):
    assert np.mean(["PRICE" in name for name in named(domain, (1000, 1000), 10, soured=1)]) >= 0.9


@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=8))
def test_contributions_add_up_to_the_change(aspects):
    tables = np.array(aspects)
    whole = tables.sum(axis=0)
    parts = [contribution(table, whole) for table in tables]
    if whole.sum(axis=1).all():
        assert sum(parts) == pytest.approx(sentiment(whole[0]).net - sentiment(whole[1]).net, abs=0.06)
    else:
        assert set(parts) == {None}


STEADY, TURNED = [[80, 0, 20], [80, 0, 20]], [[20, 0, 80], [80, 0, 20]]


@pytest.mark.parametrize(
    ("labels", "name", "is_overall"),
    [
        ({"A": [[800, 0, 200], [800, 0, 200]], "B": [[40, 0, 360], [5, 0, 45]]}, "B", False),
        ({"FOOD#QUALITY": STEADY, "FOOD#PRICES": TURNED}, "FOOD#PRICES", False),
        ({"FOOD#QUALITY": TURNED, "FOOD#PRICES": TURNED, "SERVICE#GENERAL": STEADY}, "FOOD", False),
        ({"FOOD#QUALITY": STEADY, "FOOD#PRICES": TURNED, "DRINKS#PRICES": TURNED}, "#PRICES", False),
        ({"HOTEL#GENERAL": np.multiply(TURNED, 3), "HOTEL#PRICES": TURNED}, "HOTEL#PRICES", False),
        ({"HOTEL#GENERAL": TURNED, "HOTEL#PRICES": STEADY}, "HOTEL#GENERAL", True),
        ({"HOTEL#PRICES": STEADY, "SERVICE#GENERAL": TURNED}, "SERVICE#GENERAL", False),
        ({"A": [[0, 0, 28], [28, 0, 0]]}, "A", False),
    ],
)
def test_the_cause_gets_the_narrowest_name_that_fits(labels, name, is_overall):
    tables = {label: np.array(table) for label, table in labels.items()}
    cause = Causes(tables, sum(tables.values()), None).leading()
    assert (cause.name, cause.is_overall) == (name, is_overall) and cause.contribution < 0


def test_the_api_takes_one_posts_many_opinions_as_one_voice(site):
    start, week = seconds("2001-06-11T00:00:00Z"), 7 * 86_400

    def post(number, entity, at, polarity, *labels):
        said = [{"entity": entity, "aspect": x, "polarity": polarity, "evidence": [0, 1]} for x in labels]
        return record(f"{entity}-{at}-{number}", entity, "", polarity, at, opinions=said)

    messages = [
        post(number, entity, at, POLARITIES[0], "FOOD#QUALITY", "SERVICE#GENERAL")
        for entity in ("Rant", "Crowd")
        for at in (start, start - week)
        for number in range(60)
    ]
    messages.append(post("x", "Rant", start, "negative", *["FOOD#PRICES"] * 30))
    messages += [
        post(
            f"x{n}",
            "Crowd",
            start,
            "negative",
            ("FOOD#PRICES", "DRINKS#PRICES")[n < 10],
            "RESTAURANT#GENERAL",
        )
        for n in range(30)
    ]
    site.send(messages)
    try:
        site.settle()
        dates = {"start": stamp(start), "end": stamp(start + week)}
        site.worker.wait_until(lambda: not site.get("summary", entity="Rant", **dates)["notes"])
        assert site.get("summary", entity="Rant", **dates)["cause"] is None
        cause = site.get("summary", entity="Crowd", **dates)["cause"]
        assert (cause["name"], cause["aspect"]) == ("#PRICES", "FOOD#PRICES")
    finally:
        site.send((key, None) for key, _ in messages)
        site.settle()


if __name__ == "__main__":
    print("domain, posts: a cause of 500 unchanged pairs; prices named of 100, if half or all of them turn")
    for domain in ("general", "restaurants", "hotels", "laptops"):
        for sizes in ((15, 400), (100, 100), (400, 400)):
            for with_posts in (True, False):
                rates = [np.mean([name != "" for name in named(domain, sizes, 500, 0, with_posts)])]
                for soured in (0.5, 1):
                    rates.append(
                        np.mean(["PRICE" in x for x in named(domain, sizes, 100, soured, with_posts)])
                    )
                print(domain, sizes, "" if with_posts else "(no archive)", *(f"{x:.1%}" for x in rates))
