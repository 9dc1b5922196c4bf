"""Every view in real Chromium, with its numbers checked against the records on the opinions topic."""

import re
import time
from datetime import datetime, timedelta
from urllib.parse import parse_qs, quote
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.store.opinions import POLARITIES
from tests.web.scene import ARABIC, DAY, MARKUP, TOKEN, net, record, seconds


def number(locator):
    return float(re.search(r"[+−]?[\d,.]+", locator.inner_text())[0].replace("−", "-").replace(",", ""))


def total(counts):
    return sum(counts.values())


def card(page, title):
    return page.locator("section.card").filter(has=page.get_by_role("heading", name=title, exact=True))


def tile(page, label):
    return page.locator(f".tile[data-key='{label}'] .figure")


def row(scope, name):
    return scope.locator("tbody tr").filter(has=scope.page.get_by_role("rowheader", name=name, exact=True))


def settled(page, title):
    expect(page.locator("h1")).to_have_text(title)
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")


def plotted(scope):
    """What plotly.js was given, once it has drawn."""
    scope.locator(".trace").first.wait_for(state="attached")
    return scope.locator(".canvas").evaluate("chart => chart.data.map(trace => trace.y)")


def days_ago(days):
    return time.time() - days * DAY


def test_overview_ranks_searches_pages_and_keeps_its_state_in_the_url(site, open_page):
    page = open_page(site.url)
    settled(page, "Overview")
    everyone, entities = site.recount(start=days_ago(7)), card(page, "Entities").last
    assert number(tile(page, "Mentions")) == total(everyone)
    for entity in ("Acme", "Globex", "Luigi's"):
        now, cells = site.recount(entity, start=days_ago(7)), row(entities, entity).locator("td")
        assert number(cells.nth(1)) == total(now)
        assert number(cells.nth(3)) == pytest.approx(100 * total(now) / total(everyone), abs=0.06)
        assert number(cells.nth(5)) == pytest.approx(net(now), abs=0.51)
    now, before = (
        site.recount("Acme", start=days_ago(7)),
        site.recount("Acme", None, days_ago(14), days_ago(7)),
    )
    cells = row(entities, "Acme").locator("td")
    assert number(cells.nth(2)) == pytest.approx(100 * (total(now) / total(before) - 1), abs=1)
    assert number(cells.nth(6)) == pytest.approx(net(now) - net(before), abs=0.07)
    expect(row(entities, "Shop 00").locator(".uncertain")).to_have_text("+100*")
    expect(card(page, "Share of voice").locator("li").first).to_contain_text("Acme")

    page.get_by_role("link", name="Next").click()
    expect(entities.locator("td.rank").first).to_have_text("26")
    entities.get_by_role("link", name="Net", exact=True).click()
    expect(entities.locator("td.rank").first).to_have_text("1")
    page.get_by_role("link", name="30d").click()
    expect(tile(page, "Mentions")).to_have_text(f"{total(site.recount(start=days_ago(30))):,}")
    page.get_by_label("Filter by name").press_sequentially("shop 2", delay=60)
    expect(entities.locator("tbody tr")).to_have_count(10)
    expect(page.get_by_label("Filter by name")).to_be_focused()
    assert parse_qs(page.url.partition("?")[2]) == {
        "sort": ["net"],
        "order": ["desc"],
        "range": ["30d"],
        "q": ["shop 2"],
    }
    page.reload()
    expect(entities.locator("tbody tr")).to_have_count(10)
    with page.expect_download() as download:
        entities.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text("utf-8").splitlines()) == 11
    page.go_back()
    expect(tile(page, "Mentions")).to_have_text(f"{total(everyone):,}")
    expect(entities.locator("tbody tr")).to_have_count(25)


def test_an_entity_leads_by_keyboard_to_the_posts_behind_its_numbers(site, open_page):
    page = open_page(site.url, "#/alerts")
    settled(page, "Alerts")
    page.keyboard.press("/")
    page.keyboard.type("acm")
    page.keyboard.press("Enter")
    settled(page, "Acme")
    week = site.recount("Acme", start=days_ago(7))
    assert number(tile(page, "Mentions")) == total(week)
    assert number(tile(page, "Net sentiment")) == pytest.approx(net(week), abs=0.51)
    assert [sum(bars) for bars in plotted(card(page, "Mentions"))] == [
        week[each] for each in POLARITIES[::-1]
    ]
    aspects = card(page, "Aspects")
    for name, aspect in (("Food", "FOOD"), ("Prices", "FOOD#PRICES"), ("Delivery", "DELIVERY")):
        opinions, cells = site.recount("Acme", aspect, days_ago(7)), row(aspects, name).locator("td")
        assert number(cells.nth(0)) == total(opinions)
        assert number(cells.nth(2)) == pytest.approx(net(opinions), abs=0.51)
    page.get_by_role("link", name="Worst net").press("Enter")
    expect(aspects.locator("tbody th").first).to_have_text("Delivery")
    expect(card(page, "What changed")).to_contain_text("Delivery pulled it down most")

    card(page, "What changed").get_by_role("link", name="Delivery").press("Enter")
    settled(page, "Negative posts: Delivery")
    behind = [post for post, tone in site.matching("Acme", "DELIVERY", days_ago(7)) if tone == "negative"]
    texts = [post["text"] for post in sorted(behind, key=lambda post: (post["created_at"], post["id"]))[::-1]]
    expect(page.locator(".choices [aria-current]").last).to_have_text(f"Negative {len(texts)}")
    expect(page.locator(".post .text")).to_have_text(texts[:20])
    expect(page.locator("mark")).to_have_text(["the evidence"] * 20)  # each follows an emoji
    page.get_by_role("link", name="Older").press("Enter")
    expect(page.locator(".post .text")).to_have_text(texts[20:40])
    page.get_by_label("Aspect", exact=True).select_option("FOOD#PRICES")
    settled(page, "Negative posts: Food · Prices")

    page.get_by_role("link", name="‹ Acme").press("Enter")
    settled(page, "Acme")
    chart = card(page, "Mentions").locator("time-chart")
    for _ in range(3):
        chart.press("ArrowLeft")
    shown = [int(each) for each in chart.locator(".tip b").all_inner_texts()]
    chart.press("Enter")
    settled(page, "Posts")
    query = parse_qs(page.url.partition("?")[2])
    assert shown == list(
        site.recount("Acme", None, seconds(query["start"][0]), seconds(query["end"][0])).values()
    )
    expect(page.locator(".post")).to_have_count(min(sum(shown), 20))


def test_compare_has_a_line_and_a_column_for_each_entity(site, open_page):
    page = open_page(site.url, "#/compare?entity=Acme&entity=Initech&range=30d")
    page.get_by_role("combobox", name="Add an entity").fill("glo")
    page.get_by_role("option", name="Globex").click()
    page.get_by_role("link", name="Remove Initech").and_(page.locator("[href*=Globex]")).click()
    grid = card(page, "Aspects by entity")
    expect(grid.locator("thead th")).to_have_text(["Aspect", "Acme", "Globex"])
    page.get_by_role("link", name="In detail").click()
    for place, entity in enumerate(("Acme", "Globex")):
        mentions = total(site.recount(entity, start=days_ago(30)))
        assert number(row(card(page, "Side by side"), entity).locator("td").first) == mentions
        opinions, cell = (
            site.recount(entity, "FOOD#PRICES", days_ago(30)),
            row(grid, "Food · Prices").locator("td").nth(place),
        )
        assert number(cell.locator("b")) == pytest.approx(net(opinions), abs=0.51)
        assert number(cell.locator("small")) == total(opinions)
        dotted, solid = plotted(card(page, "Mentions"))[2 * place : 2 * place + 2]
        assert sum(b or a or 0 for a, b in zip(dotted, solid, strict=True)) == mentions
    cell.get_by_role("link").click()
    settled(page, "Posts: Food · Prices")
    expect(page.get_by_role("link", name=f"All {total(opinions)}")).to_be_visible()


def test_posts_older_than_any_range_are_found_under_all_time(site, open_page):
    page = open_page(site.url, "#/entity?entity=Dormant")
    page.get_by_role("link", name="all time").click()
    expect(tile(page, "Mentions")).to_have_text("2")
    page.get_by_role("link", name="All posts").click()
    settled(page, "Posts")
    expect(page.locator(".post")).to_contain_text(["(old)", "(ancient)"])


def test_the_workers_alert_shows_with_its_posts(site, open_page):
    site.worker.wait_until(lambda: site.get("alerts")["items"])
    [alert] = site.get("alerts")["items"]
    assert 10 <= alert["negative"] <= 40  # it may be raised when only one partition's posts are in
    page = open_page(site.url)
    page.get_by_role("link", name=re.compile(f"Initech.* had {alert['negative']} negative")).click()
    settled(page, "Alerts")
    expect(page.locator("#view .post")).to_have_count(3)
    page.get_by_role("link", name="Its posts").click()
    expect(page.get_by_role("link", name="Negative 40")).to_be_visible()


def test_try_it_shows_what_the_worker_published_for_the_same_text(site, open_page):
    published, _ = next(site.matching("Luigi's"))
    page = open_page(site.url, "#/alerts")
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("Domain").select_option("restaurants")
    page.get_by_label("Text", exact=True).fill(published["text"])
    page.get_by_role("button", name="Analyse").click()
    opinions = published["opinions"]
    expect(page.locator("td.evidence")).to_have_text(
        [published["text"][slice(*each["evidence"])] for each in opinions]
    )
    expect(page.locator("tbody .pill")).to_contain_text([each["polarity"].title() for each in opinions])


def test_a_post_comes_and_goes_with_no_reload_and_doubt_and_outages_show(site, open_page, request):
    page = open_page(site.url, "#/posts?entity=Globex&range=6h")
    original = page.get_by_role("link", name="Original")
    expect(original).to_have_attribute("href", "https://example.com/posts/1")
    expect(page.locator(".freshness")).to_contain_text("updated")
    original.focus()
    key, value = record("fresh", "Globex", "FOOD#QUALITY", "positive", time.time())
    site.send([(key, value)])
    expect(page.locator(".post").first).to_contain_text("(fresh)")
    expect(original).to_be_focused()
    site.send([(key, None)])
    expect(page.get_by_text("(fresh)")).to_have_count(0)

    page.context.set_offline(True)
    expect(page.locator("#notices")).to_contain_text("Not updating")
    expect(original).to_be_visible()
    reason = request.getfixturevalue("doubt")
    page.context.set_offline(False)
    expect(page.locator("#notices")).to_have_text(re.compile(f"^These totals may be wrong. {reason}"))


@pytest.mark.parametrize(("zone", "rounds"), [("Pacific/Auckland", False), ("Asia/Calcutta", True)])
def test_chosen_dates_are_the_viewers_or_the_page_says_what_it_rounds_to(site, open_page, zone, rounds):
    midnight = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0)
    first, past = midnight - timedelta(6), midnight - timedelta(4)
    page = open_page(site.url, "#/posts?entity=Acme", timezone_id=zone)
    settled(page, "Posts")
    page.get_by_text("Dates").click()
    page.get_by_label("First day").fill(f"{first:%Y-%m-%d}")
    page.get_by_label("Last day").fill(f"{past - timedelta(1):%Y-%m-%d}")
    page.get_by_role("button", name="Apply").click()
    moved = 1800 * rounds
    expected = total(site.recount("Acme", None, first.timestamp() + moved, past.timestamp() + moved))
    expect(page.get_by_role("link", name=f"All {expected}", exact=True)).to_be_visible()
    about = page.locator("#heading p")
    expect(about).to_contain_text(re.compile(rf"^{first:%b} {first.day}.* 12:{30 * rounds:02}\sAM –"))
    assert ("rounded to the UTC hour" in about.inner_text()) == rounds


def test_on_a_dark_phone_every_view_fits_and_names_and_posts_stay_text(site, open_page):
    page = open_page(site.url, viewport={"width": 360, "height": 740}, color_scheme="dark")
    both = f"entity={quote(MARKUP, safe='')}&entity={quote(ARABIC)}"
    views = {
        "overview": "Overview",
        f"compare?{both}": "Compare",
        "alerts": "Alerts",
        "try?text=<i>x</i>": "Try it",
    }
    for address, title in (views | {f"entity?{both.partition('&')[0]}": MARKUP}).items():
        page.goto(f"{site.url}#/{address}")
        settled(page, title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, title
        assert page.locator("main :is(img, script, i)").count() == 0, title
    expect(page.locator(".post .text")).to_have_text("@x <script>alert(1)</script><b>y</b> (markup).")
    assert page.locator(".post a").count() == 0  # its link was no web address

    page.goto(f"{site.url}#/posts?entity={quote(ARABIC)}")
    expect(page.locator("mark")).to_have_text("الخدمة سيئة")
    expect(page.locator(".post .text")).to_have_css("direction", "rtl")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.goto(f"{site.url}#/entity?entity=Nobody")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("No post has mentioned this entity")
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_signing_in_leads_on_to_the_link_and_an_empty_store_explains_itself(guarded, open_page):
    page = open_page(guarded, "#/alerts")
    for token, says in (("wrong", "That is not the token"), (TOKEN, "Alerts are switched off")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(says)).to_be_visible()
    for tab, says in (("Overview", "No mentions in this range"), ("Compare", "Nothing to compare yet")):
        page.get_by_role("link", name=tab).click()
        expect(page.get_by_text(says)).to_be_visible()
    expect(page.locator(".freshness")).to_contain_text("no posts yet")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(guarded + "api/v1/status")
    expect(page.get_by_text("send the token")).to_be_attached()
