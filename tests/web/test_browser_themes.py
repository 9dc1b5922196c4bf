"""Themes in real Chromium, on reviews from years ago."""

from itertools import product

from playwright.sync_api import expect

from tests.web.page import axe_faults, card, downloaded, number, parameters, settled
from tests.web.scene import DAY, MARKUP, record, seconds
from tests.web.test_themes import ENDINGS, TOPICS

AIRLINE, WEEK = "Skylark", {"start": "2018-06-08", "end": "2018-06-15"}


def reviews():
    """Three topics go on for weeks. Passwords fail in the last alone."""
    for topic, day in (*product(("bag", "fee", "crew"), (2, -3, -10)), ("password", 3)):
        polarity, stars = ("positive", 5) if topic == "crew" else ("negative", 1)
        for n, words in enumerate(map("".join, product(TOPICS[topic], ENDINGS))):
            at = seconds("2018-06-08T12:00Z") + day * DAY
            more = {"text": words.replace("Acme", AIRLINE), "rating": stars}
            yield record(f"{topic}{day}-{n}", AIRLINE, "SERVICE#GENERAL", polarity, at, "", words, **more)


def test_a_new_theme_leads_from_the_overview_to_exactly_its_posts_and_can_be_saved(visit, open_page):
    page = open_page(*visit("overview", range=[], **WEEK))
    new = card(page, "What is new").get_by_role("listitem")
    expect(new).to_contain_text([AIRLINE])
    new.get_by_role("link", name=AIRLINE).click()
    settled(page, AIRLINE)
    expect(new.get_by_role("heading")).to_contain_text(["password"])
    expect(new.locator("blockquote")).to_contain_text(["password"] * 3)
    expect(new).to_contain_text("on stars")
    themes = card(page, "Themes")
    assert sum(int(each["positive"]) for each in downloaded(themes.get_by_label("CSV"))) > 0
    assert axe_faults(page) == []
    themes.get_by_role("link", name="Praise").click()
    expect(themes.get_by_role("heading", level=3)).to_contain_text(["crew"])
    expect(themes.locator("blockquote", has_text="fee")).to_have_count(0)

    counted, name = number(new.locator(".behind")), new.get_by_role("heading").inner_text()
    new.locator(".behind").click()
    page.reload()  # the link holds all of it
    bar, posts = page.locator("#filters"), card(page, "Posts")
    expect(posts.locator("article")).to_contain_text(["password"] * int(counted))
    assert posts.locator("article").count() == counted
    expect(bar.locator(".chip")).to_have_text(f"Theme: {name}")

    bar.get_by_text("Save this theme").click()
    bar.get_by_label("The theme's name").fill("~refused")
    bar.get_by_role("button", name="Save", exact=True).click()
    expect(bar.locator("input:invalid")).to_have_count(1)
    bar.get_by_label("The theme's name").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(bar.locator(".chip")).to_have_text(f"Theme: {MARKUP}")

    page.goto("".join(visit("posts", entity=AIRLINE)))
    expect(bar.locator(".chip")).to_have_count(0)
    bar.get_by_text("Saved themes").click()
    bar.get_by_role("link", name=MARKUP).click()
    expect(posts.locator("header").first).to_contain_text(f"{counted:.0f} posts")
    assert parameters(page)["theme"] == [MARKUP]
    bar.get_by_text("Saved themes").click()
    bar.get_by_label(f"Delete {MARKUP}").click()
    expect(bar.get_by_text("Save this theme")).to_be_visible()
    expect(bar.get_by_text("Saved themes")).to_have_count(0)
