import json
from datetime import UTC, datetime
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.json import decode
from scipy import sparse

from absa_nn.meanings import unit
from worker.analysis.pipeline import Pipeline
from worker.analysis.themes.remarks import read_remarks
from worker.analysis.themes.rises import find_rises
from worker.analysis.themes.themes import themes_of
from worker.cli import main
from worker.ingest.files.reader import Row
from worker.records import Entity, Record
from worker.settings import Settings

TOPICS = {
    "bag": ("Acme lost my luggage", "my bag is still missing", "you lost my bag", "my luggage never came"),
    "fee": ("the fees are too high", "such high fees", "your fee is too expensive", "the fee went up"),
    "password": ("my password is refused", "I cannot reset my password", "the password does not work"),
    "empty": ("thank you", "very good", "I love Acme"),
}
ENDINGS = ("", "!", " today", " again", ", really", " now")


def posts_of(topic, day, stars):
    return [
        {
            "id": f"{topic}-{day}-{n}",
            "text": text + ending,
            "created_at": day,
            "entity": "Acme",
            "rating": stars,
        }
        for n, (text, ending) in enumerate(product(TOPICS[topic], ENDINGS))
    ]


POSTS = [
    *(post for day in ("2026-01-05", "2026-02-05", "2026-03-05") for post in posts_of("fee", day, 2)),
    *(post for day in ("2026-01-05", "2026-02-05", "2026-03-05") for post in posts_of("empty", day, 5)),
    *posts_of("bag", "2026-01-05", 1),
    *posts_of("password", "2026-03-05", 1),
]


@pytest.fixture(scope="module")
def analyse(analyzer):
    pipeline = Pipeline(settings := Settings(), analyzer)

    def analyse(posts):
        rows = [Row(None, json.dumps(post).encode(), 0) for post in posts]
        return [
            decode(value, type=Record)
            for *_, value in pipeline.process(settings.inputs[0], None, rows).records
        ]

    return analyse


def topics_in(ids):
    return {each.partition("-")[0] for each in ids}


def topics_of(theme, records):
    return topics_in(records[row].id for row in theme.rows)


def test_wordings_of_a_point_make_a_theme_and_bare_verdicts_none(analyse):
    themes = themes_of(records := analyse(POSTS))
    assert all(len(topics_of(theme, records)) == 1 for theme in themes)
    assert set().union(*(topics_of(theme, records) for theme in themes)) == {"bag", "fee", "password"}
    first = themes[0]
    assert "fee" in first.name and len(first.quotes) == 3 and first.net_effect < 0 > first.rating_effect
    assert not any("acme" in theme.name.lower() for theme in themes)
    backwards = themes_of(records[::-1])
    assert [(each.name, each.posts) for each in themes] == [(each.name, each.posts) for each in backwards]


def test_copies_count_once(analyse):
    text = "The lift at the north entrance has been broken for a week"
    copies = [
        {"id": f"copy-{n}", "text": f"RT @user{n}: {text}", "created_at": "2026-03-06"} for n in range(40)
    ]
    risen = themes_of(records := analyse(POSTS + copies), since=datetime(2026, 3, 1, tzinfo=UTC))
    assert [(topics_of(theme, records), theme.posts_before) for theme in risen] == [({"password"}, 0)]


@pytest.mark.parametrize("texts", [[], [""], ["👍"], ["the fee is too high"], ["배송이 너무 느려요"] * 5])
def test_too_little_gives_no_theme(analyse, texts):
    records = analyse([{"id": str(n), "text": text} for n, text in enumerate(texts)])
    assert themes_of(records) == themes_of(records, since=datetime(2026, 1, 1, tzinfo=UTC)) == []


def test_periods_that_differ_by_chance_seldom_show_a_rise():
    shown = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        vectors = rng.normal(size=(12, 16))[rng.integers(12, size=150)] + rng.normal(size=(150, 16)) / 2
        tokens = sparse.csr_array(rng.random((150, 20)) < 0.05)
        shown += bool(
            find_rises(unit(vectors.astype(np.float32)), tokens, np.arange(150), np.arange(150) < 40)
        )
    assert shown <= 3


def test_the_command_lists_what_rose_and_explains_a_range_with_nothing_before_it(tmp_path, monkeypatch):
    monkeypatch.setattr("worker.memory.tune_for_batches", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    file = tmp_path / "posts.jsonl"
    file.write_text("".join(json.dumps(post) + "\n" for post in POSTS))
    found = CliRunner().invoke(main, ["themes", str(file), "--json", "--since", "2026-03-01"])
    assert [topics_in(theme["posts"]) for theme in json.loads(found.stdout)] == [{"password"}]
    table = CliRunner().invoke(main, ["themes", str(file), "--until", "2026-02-01", "--polarity", "Negative"])
    assert "fee" in table.stdout and "password" not in table.stdout
    refused = CliRunner().invoke(main, ["themes", str(file), "--since", "2025-01-01"])
    assert refused.exit_code == 1 and "the first is of 2026-01-05" in refused.stderr


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("ACME air lost it, #acme @acme HTTPS://a.co/acme", ", lost it, , , ,"),
        ("Acmes and xacme are not Acme's", "Acmes and xacme are not ,'s"),
        ("ÉCLAIR bags: 用3M胶带", ", bags: 用,胶带"),
    ],
)
def test_names_handles_and_links_are_no_part_of_a_remark(text, plain):
    entities = [Entity(name, "negative") for name in ("acme", "Acme Air", "éclair", "3m", "")]
    record = Record(1, "1", None, "en", "general", text, "negative", entities, [], "", None)
    assert list(read_remarks([(0, "t/1", text, record, "")], {}).plain) == [plain]
