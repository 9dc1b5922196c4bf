"""The comparison with published opinions, the HTML report in real Chromium, and the posts to label."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.replay.test_scores import BLAME, FOOD, PRAISE, labelled
from tests.web.conftest import browser, open_page  # noqa: F401 (fixtures)
from worker.ingest.files.label_tables import labelled_posts
from worker.replay.top import Top

ODD = "</script><img src=x onerror=alert(1)><a href='//example.invalid'>[/bold]\x1b[2J"
HIGH_PRAISE = "The food was absolutely delicious, really wonderful."  # enough to outweigh that


@pytest.fixture
def disputed(site):
    """Of 21 praising posts, the published opinions lack one, and take the 10 on ODD for complaints."""
    site.post(
        (
            labelled(
                n,
                f"{HIGH_PRAISE} {ODD}" if n == 1 else PRAISE,
                FOOD,
                "positive",
                entity=ODD if n % 2 else "b",
            )
            for n in range(21)
        ),
        partition=0,
    )
    *records, last = site.replayed()
    last["origin"]["offset"] += 1  # another version of that post
    for record in [*records, last]:
        value = json.dumps(record | {"model": "old@1"})
        value = value.replace('"positive"', '"negative"') if record["entities"][0]["name"] == ODD else value
        key = f"{site.input}/{record['id']}".encode()
        site.send([value.encode()], site.settings.output_topic, key=key)
    return site


def test_published_opinions_are_paired_with_their_own_messages(disputed):
    summary = disputed.replay("--against", "published", "--examples", "0")
    assert PRAISE not in json.dumps(summary)
    found = summary["comparison"]
    assert (found["posts"], found["only_model"], found["identical_posts"]) == (20, 1, 50)
    shifts = {
        each["entity"]: (each["shift"]["value"], each["shift"]["significant"]) for each in summary["entities"]
    }
    assert shifts == {ODD: (200, True), "b": (0, False)}
    [food] = (each for each in found["aspects"] if each["aspect"] == FOOD)
    assert (food["model"]["positive"], food["baseline"]["positive"]) == (20, 10)
    gain = summary["scores_of_records"]["gain"]["polarity_accuracy"]
    assert (gain["value"], gain["significant"], summary["published_by"]) == (50, True, {"old@1": 20})


@pytest.mark.parametrize("file_name", ["to-label.csv", "to-label.jsonl"])
def test_least_sure_posts_are_exported_as_train_reads_them(site, tmp_path, file_name):
    texts = [f"=1+1 was the bill, so so. We came at nine. {BLAME}", PRAISE, PRAISE, "A deleted post."]
    posts = [{"id": f"-{at}", "text": text, "domain": "restaurants"} for at, text in enumerate(texts)]
    others = [
        {"id": "-3", "deleted": True},
        labelled(9, BLAME, FOOD, "negative"),
        {"text": "Of another domain."},
    ]
    site.post(posts + others, partition=0)
    summary = site.replay("--unsure", file := tmp_path / file_name)
    assert summary["unsure"] == {"posts": 2, "domain": "restaurants", "other_domains": ["general"]}

    notices = []
    (first_id, mixed), (_, clear) = labelled_posts(file, "restaurants", notices)
    assert (first_id, notices) == ("-0", [])
    assert [passage.text for passage in mixed.passages] == [
        "=1+1 was the bill, so so.",
        "We came at nine.",
        BLAME,
    ]
    assert (FOOD, "positive") in [label[:2] for label in clear.passages[0].aspects["restaurants"]]
    if file.suffix == ".csv":
        cells = [cell for row in csv.reader(file.read_text("utf-8-sig").splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert "may hold your corrections" in site.run("replay", "--unsure", file, status=1).stderr


@given(st.lists(st.integers(0, 30)), st.integers(0, 5))
def test_top_holds_the_highest_distinct_texts(ranks, size):
    top = Top(size)
    for at, rank in enumerate(ranks):
        top.offer(f"RT @user{at}: {rank} https://t.co/{at}", rank, rank)
    assert top.items() == sorted(set(ranks), reverse=True)[:size]


def test_report_draws_its_plots_from_one_file_and_shows_posts_as_text(disputed, request, tmp_path):
    report = tmp_path / "report.html"
    done = disputed.run(
        "replay", "--against", "published", "--report", report, "--fail-under", "agreement=99", status=1
    )
    assert "\x1b" not in done.stdout
    assert "[/bold]" in done.stdout

    # Only now, and in the last test: Playwright's event loop leaves no room for another.
    page = request.getfixturevalue("open_page")(report.as_uri())  # fails on an error, a dialog or a request
    plots = page.locator("[data-figure]")
    assert plots.count() >= 5
    assert page.locator("[data-figure] > .plot-container").count() == plots.count()
    assert plots.first.evaluate("plot => plot.data.at(-1).x") == [100, 100]
    assert "</script><img" in plots.first.text_content()
    assert (
        ODD in page.locator("article").all_text_contents()[1] + page.locator("article").first.text_content()
    )
    assert page.locator("img, a").count() == 0
    assert "The gate failed: agreement is 50.00" in page.locator(".notice").inner_text()
