"""The loop: review on the page, teach, promote, and go back. The posts' first labels depend on no model."""

import itertools
import json
import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.services import call_absa
from tests.web.page import axe_faults, tile
from tests.web.scene import Site, fetch, record, run
from training.teaching.reserve import is_reserved
from worker.kafka.topics import ensure_topics
from worker.local.stack.launch import running_dashboard
from worker.settings import load_settings

PAGE = Path(__file__).parents[2] / "docs" / "your-own-model.md"
THINGS = {"BRAKES": ("brakes", "pads", "discs"), "SADDLE": ("saddle", "seat", "cushion")}
VERDICTS = {"positive": ("Great", "Superb", "Lovely", "Good"), "negative": ("Awful", "Bad", "Poor", "Nasty")}
TRUTH = {
    f"{verdict} {thing} <i>{number}</i>": (aspect, polarity)
    for aspect, polarity, number in itertools.product(THINGS, VERDICTS, range(5))
    for verdict, thing in itertools.product(VERDICTS[polarity], THINGS[aspect])
}


@pytest.fixture
def shop(make_config):
    """A server whose archive has each text twice, as neutral on the price."""
    settings = load_settings(config := make_config(kafka={"partitions": 1}))
    run(ensure_topics(settings, [settings.output_topic]))
    with running_dashboard(config) as (server, url):
        site, fields = Site(config, settings, server, url), {"domain": "general", "model": "old@0"}
        site.send(
            record(
                number, "Acme", "PRICE#GENERAL", "neutral", time.time() - 99, "", text, text=text, **fields
            )
            for number, text in enumerate([*TRUTH, *TRUTH])
        )
        server.wait_until(lambda: site.request("review").status == 200 and site.get("review")["items"])
        yield site
        assert "Traceback" not in server.log.read_text()


def review_by_keyboard(site, page):
    text, row = page.locator(".judged .text"), page.get_by_role("group", name="Opinion")

    def press(*keys):
        """The text that they were for, once the next one shows."""
        expect(row).to_be_focused()
        before = text.inner_text()
        for key in keys:
            page.keyboard.press(key) if key in ("End", "Enter") else page.keyboard.type(key)
        expect(text).not_to_have_text(before)
        return before

    def mend():
        aspect, polarity = TRUTH[text.inner_text()]
        return press("3" if polarity == "positive" else "1", "e", "End", aspect, "Enter")

    expect(tile(page, "Polarity right")).to_have_text("–")
    first = mend()
    expect(row.locator("option", has_text=TRUTH[first][0])).to_have_count(1)  # the new aspect is offered
    second = press("b")
    expect(text).to_have_text(first)
    expect(row.get_by_role("radio", name=TRUTH[first][1])).to_be_checked()
    assert [press("Enter"), mend()] == [first, second]
    expect(tile(page, "To teach from")).to_have_text("2 posts")
    assert is_reserved(sampled := mend())
    expect(tile(page, "Random sample")).to_have_text("1 post")
    found = site.get("review/accuracy")["polarity"]
    expect(page.locator(".tile").first).to_contain_text(f"{found['low']:.0f}% to {found['high']:.0f}%")
    assert axe_faults(page) == []
    assert page.locator("main i").count() == 0

    listed = {each["text"]: each for each in site.get("corrections")["items"]}
    assert {key: each["source"] for key, each in listed.items()} == {
        first: "queue", second: "queue", sampled: "sample"
    }  # fmt: skip
    assert all(TRUTH[key] == (o["aspect"], o["polarity"]) for key in listed for o in listed[key]["opinions"])
    later = [press("s") for _ in range(12)]  # past the posts that were loaded at first
    assert len({*listed, *later}) == 15


def review_by_api(site, **query):
    for post in site.get("review", **query)["items"]:
        aspect, polarity = TRUTH[post["text"]]
        labels = {"entities": [{"name": "Acme", "polarity": polarity}], "source": post["source"]}
        body = json.dumps(labels | {"opinions": [{"aspect": aspect, "polarity": polarity}]}).encode()
        url, headers = f"{site.url}api/v1/corrections/{post['key']}", {"Content-Type": "application/json"}
        assert fetch(url, body=body, headers=headers, method="PUT").status == 200


def test_reviewed_posts_teach_a_model_that_is_promoted_and_undone(
    shop, open_page, quick_loading, tmp_path, monkeypatch
):
    def absa(*arguments, check=True):
        with ThreadPoolExecutor(1) as thread:  # Playwright has an event loop running on this one
            done = thread.submit(call_absa, *arguments, "--config", shop.config, check=check).result()
        return done.stdout + done.stderr

    def is_live(name):
        shop.worker.wait_until(lambda: shop.get("review/accuracy")["model"].startswith(f"{name}@"))
        return shop.get("review/accuracy")["opinions"]

    monkeypatch.chdir(tmp_path)
    assert "no post is corrected yet" in absa("teach", check=False)
    review_by_keyboard(shop, open_page(shop.url, "#/review"))
    assert "Too early to tell: the random sample has 1 of the 30" in absa("teach", "--promote")
    assert absa("promote") == "Live: the bundled model\n"
    assert re.search("^Warning: .* Too early to tell: the random sample", absa("promote", "taught"), re.M)
    absa("promote", "--undo")
    review_by_api(shop, limit=27)
    review_by_api(shop, limit=20, only_sample=True)
    before = is_live("default")

    commands = [
        shlex.split(line, comments=True) for line in re.findall(r"^absa (.*)", PAGE.read_text(), re.M)
    ]
    teach, promote, preview, undo = (each for each in commands if each[0] != "reanalyze" or len(each) > 3)
    report = absa(*teach)
    assert "from 20 of 50 corrected posts" in report
    assert "Promote it" in report
    assert "Warning" not in absa(*promote)
    after = is_live("taught")
    assert after["low"] > before["high"]
    assert re.search(rf"Opinions, F1 +{before['value']:.1f} \(.*\) +{after['value']:.1f} \(", report)
    assert re.search(r"with taught@.*Acme +BRAKES", absa(*preview), re.DOTALL)
    absa(*undo)
    assert is_live("default") == before
