"""Every view in real Chromium, with its numbers checked against the records on the opinions topic."""

import re
import time
from datetime import datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.store.opinions import POLARITIES
from tests.web.page import (
    axe_faults,
    card,
    days_ago,
    downloaded,
    number,
    parameters,
    plotted,
    row,
    settled,
    tile,
    total,
)
from tests.web.scene import ARABIC, MARKUP, TOKEN, net, record, seconds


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
    assert parameters(page) == {
        "sort": ["net"],
        "order": ["desc"],
        "range": ["30d"],
        "q": ["shop 2"],
    }
    page.reload()
    expect(entities.locator("tbody tr")).to_have_count(10)
    assert len(downloaded(entities.get_by_label("CSV"))) == 10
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
    expect(aspects.locator("tbody th a").first).to_have_text("Delivery")
    expect(card(page, "What changed")).to_contain_text("Delivery pulled it down most")

    card(page, "What changed").get_by_role("link", name="Delivery").press("Enter")
    settled(page, "Posts negative on Delivery")
    behind = [post for post, tone in site.matching("Acme", "DELIVERY", days_ago(7)) if tone == "negative"]
    texts = [post["text"] for post in sorted(behind, key=lambda post: (post["created_at"], post["id"]))[::-1]]
    expect(page.get_by_role("group", name="Polarity").locator("[aria-current]")).to_have_text(
        f"Negative {len(texts)}"
    )
    expect(page.locator(".post .text")).to_have_text(texts[:20])
    expect(page.locator("mark")).to_have_text(["the evidence"] * 20)  # each follows an emoji
    page.get_by_role("link", name="Older").press("Enter")
    expect(page.locator(".post .text")).to_have_text(texts[20:40])
    page.get_by_label("Aspect", exact=True).select_option("FOOD#PRICES")
    settled(page, "Posts negative on Food · Prices")

    page.get_by_role("link", name="‹ Acme").press("Enter")
    settled(page, "Acme")
    chart = card(page, "Mentions").locator("time-chart")
    for _ in range(3):
        chart.press("ArrowLeft")
    shown = [int(each) for each in chart.locator(".tip b").all_inner_texts()]
    chart.press("Enter")
    settled(page, "Posts")
    query = parameters(page)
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
    grid.get_by_role("link", name="In detail").click()
    for place, entity in enumerate(("Acme", "Globex")):
        mentions = total(site.recount(entity, start=days_ago(30)))
        assert number(row(card(page, "Side by side"), entity).locator("td").first) == mentions
        opinions, cell = (
            site.recount(entity, "FOOD#PRICES", days_ago(30)),
            row(grid, "Food · Prices").locator("td").nth(place),
        )
        assert number(cell.locator("b")) == pytest.approx(net(opinions), abs=0.51)
        assert number(cell.locator("small")) == total(opinions)
        assert sum(plotted(card(page, "Mentions"))[place]) == mentions
    cell.get_by_role("link").click()
    settled(page, "Posts on Food · Prices")
    expect(page.get_by_role("link", name=f"All {total(opinions)}")).to_be_visible()


def test_posts_older_than_any_range_are_found_under_all_time(site, open_page):
    page = open_page(site.url, "#/entity?entity=Dormant")
    page.get_by_role("link", name="all time").click()
    expect(tile(page, "Mentions")).to_have_text("2")
    page.get_by_role("link", name="All posts").click()
    settled(page, "Posts")
    expect(page.locator(".post")).to_contain_text(["(old)", "(ancient)"])


def test_with_no_recent_posts_it_opens_on_all_time_unless_a_range_was_chosen(site, open_page):
    def as_a_quiet_week(route):
        route.continue_(url=route.request.url.replace("range=7d", "start=2001-01-01&end=2001-01-08"))

    page = open_page(site.url, "#/import")
    page.route(re.compile("range=7d"), as_a_quiet_week)
    page.goto(f"{site.url}#/")
    expect(tile(page, "Mentions")).to_have_text(f"{total(site.recount()):,}")
    assert parameters(page)["range"] == ["all"]
    page.get_by_role("link", name="7d").click()
    expect(page.get_by_text("No mentions in this range")).to_be_visible()
    assert parameters(page)["range"] == ["7d"]


def test_the_workers_alert_shows_with_its_posts(site, open_page):
    site.worker.wait_until(lambda: site.get("alerts")["items"])
    [alert] = site.get("alerts")["items"]
    assert 10 <= alert["negative"] <= 40  # it may be raised when only one partition's posts are in
    page = open_page(site.url)
    page.get_by_role("link", name=re.compile(f"Initech.* had {alert['negative']} negative")).click()
    settled(page, "Alert")
    expect(page.locator("#view")).to_contain_text(f"{alert['negative']} posts, without copies")
    listed = site.get(f"alerts/{alert['id']}", limit=100)["items"]
    assert len(listed) == alert["negative"] and all("jump-" in post["key"] for post in listed)
    expect(page.locator("#view .post")).to_have_count(min(len(listed), 20))
    page.get_by_role("link", name="All alerts").click()
    settled(page, "Alerts")
    expect(page.locator("#view .post")).to_have_count(3)
    failed = alert | {"delivery": {"webhook": "failed"}, "delivery_errors": {"webhook": "it answered 404"}}
    page.route("**/alerts?*", lambda route: route.fulfill(json={"items": [failed]}))
    page.get_by_role("link", name="1y").click()
    expect(page.get_by_text("Webhook: failed (it answered 404)")).to_be_visible()
    page.unroute_all(behavior="wait")
    page.get_by_role("link", name="Its posts").click()
    page.get_by_role("link", name="All complaints of that time").click()
    expect(page.get_by_role("link", name="Negative 40")).to_be_visible()
    for tab, expected in (("Alerts", "all"), ("Overview", "1y")):  # the alert's minutes are left behind
        page.locator("#nav").get_by_role("link", name=tab).click()
        settled(page, tab)
        assert (parameters(page)["range"], parameters(page).get("start")) == ([expected], None)


def test_try_it_shows_what_the_worker_published_for_the_same_text(site, open_page):
    published, _ = next(site.matching("Luigi's"))
    page = open_page(site.url, "#/alerts", viewport={"width": 800, "height": 500})
    page.get_by_role("link", name="Try it").click()
    page.get_by_label("Domain").select_option("restaurants")
    text, analyse = page.get_by_label("Text", exact=True), page.get_by_role("button", name="Analyse")
    text.focus()
    page.keyboard.insert_text("a" * 10_669)
    analyse.click()
    expect(page.locator("#view")).to_contain_text("It has 10,669 characters, and the limit is 10,000")
    text.fill(published["text"])
    page.route("**/analyze", lambda route: route.abort(), times=1)
    analyse.click()
    expect(page.locator("#view")).to_contain_text("The server does not answer")
    analyse.click()
    expect(page.locator(".specimen")).to_be_in_viewport(ratio=1)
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
    arrived = page.get_by_role("button", name="1 new post")
    expect(arrived).to_be_visible()
    expect(original).to_be_focused()
    expect(page.get_by_text("(fresh)")).to_have_count(0)  # what is being read holds still
    arrived.click()
    expect(page.locator(".post").first).to_contain_text("(fresh)")
    site.send([(key, None)])
    expect(page.get_by_text("(fresh)")).to_have_count(0)

    page.context.set_offline(True)
    expect(page.locator("#notices")).to_contain_text("Not updating")
    expect(original).to_be_visible()
    page.get_by_role("button", name="Offline").click()  # which must not pause the retries
    reason = request.getfixturevalue("doubt")
    page.context.set_offline(False)
    expect(page.locator("#notices")).to_have_text(re.compile(f"^These totals may be wrong. {reason}"))


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "Asia/Calcutta"])
def test_chosen_dates_are_the_viewers_and_their_link_gives_anyone_the_same_figures(site, open_page, zone):
    midnight = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0)
    first, past = midnight - timedelta(6), midnight - timedelta(4)
    page = open_page(site.url, "#/posts?entity=Acme", timezone_id=zone)
    settled(page, "Posts")
    page.get_by_text("Dates").click()
    page.get_by_label("First day").fill("1969-12-31")
    page.get_by_role("button", name="Apply").click()
    assert "start" not in parameters(page)
    page.get_by_label("First day").fill(f"{first:%Y-%m-%d}")
    page.get_by_label("Last day").fill(f"{past - timedelta(1):%Y-%m-%d}")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".range summary")).to_be_focused()
    expect(page.get_by_label("First day")).to_be_hidden()
    expected = total(site.recount("Acme", None, first.timestamp(), past.timestamp()))
    for viewer in (
        page,
        open_page(site.url, page.url.removeprefix(site.url), timezone_id="America/Los_Angeles"),
    ):
        expect(viewer.get_by_role("link", name=f"All {expected}", exact=True)).to_be_visible()
        expect(viewer.locator("#heading p")).to_have_text(
            re.compile(rf"^{first:%b} {first.day}.* 12:00\sAM –.*{zone}$")
        )
    saved = downloaded(viewer.get_by_label("Download the series"))
    assert saved[0]["start"] == first.isoformat()
    assert sum(int(point["total"]) for point in saved) == expected


def test_on_a_dark_phone_every_view_fits_and_names_and_posts_stay_text(site, open_page):
    page = open_page(site.url, viewport={"width": 360, "height": 740}, color_scheme="dark")
    both = f"entity={quote(MARKUP, safe='')}&entity={quote(ARABIC)}"
    views = {
        "overview": "Overview",
        f"compare?{both}": "Compare",
        "alerts": "Alerts",
        "posts?text=<i>x</i>&where=<i>:<img>": "Posts with “<i>x</i>”",
        "try?text=<i>x</i>": "Try it",
    }
    for address, title in (views | {f"entity?{both.partition('&')[0]}": MARKUP}).items():
        page.goto(f"{site.url}#/{address}")
        settled(page, title)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, title
        assert page.locator("main :is(img, script, i)").count() == 0, title
    expect(page.locator(".post .text")).to_have_text("@x <script>alert(1)</script><b>y</b> (markup).")
    assert page.locator(".post a").count() == 0  # its link was no web address

    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{site.url}#/overview?sort=net_change")
    settled(page, "Overview")
    assert card(page, "Entities").locator(".scroller").evaluate("box => box.scrollWidth == box.clientWidth")

    page.goto(f"{site.url}#/posts?entity={quote(ARABIC)}")
    expect(page.locator("mark")).to_have_text("الخدمة سيئة")
    expect(page.locator(".post .text")).to_have_css("direction", "rtl")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.goto(f"{site.url}#/entity?entity=Nobody")
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("No post has mentioned this entity")
    expect(page.locator("html")).to_have_css("color-scheme", "light")


def test_axe_finds_no_fault_in_any_view_light_or_dark(site, guarded, open_page):
    page, form = open_page(site.url, "#/alerts", reduced_motion="reduce"), open_page(guarded)
    assert axe_faults(form) == []
    page.locator(".freshness").click()  # so that nothing moves under axe
    for address, title in {
        "overview?q=e": "Overview",
        "entity?entity=Acme": "Acme",
        "compare": "Compare",
        "posts?text=evidence&range=6h&entity=Globex": "Posts with “evidence”",
        "alerts": "Alerts",
        "try?text=The waiter was rude": "Try it",
        "import": "Import",
    }.items():
        page.goto(f"{site.url}#/{address}")
        settled(page, title)
        assert axe_faults(page) == [], title


def test_signing_in_leads_on_to_the_link_and_an_empty_store_explains_itself(guarded, open_page):
    page = open_page(guarded, "#/alerts")
    for token, says in (("wrong", "That is not the token"), (TOKEN, "Alerts are switched off")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(says)).to_be_visible()
    for tab, says in (
        ("Overview", "No entity has been counted yet"),
        ("Compare", "Nothing to compare yet"),
    ):
        page.locator("#nav").get_by_role("link", name=tab).click()
        expect(page.get_by_text(says)).to_be_visible()
    expect(page.locator(".freshness")).to_contain_text("no posts yet")
    page.locator("#nav").get_by_role("link", name="Posts").click()
    expect(page.locator("#notices")).to_contain_text(re.compile("The archive.* the latest posts"))  # no Kafka
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.request.get(guarded + "api/v1/status").status == 401


def test_the_page_says_when_the_server_hangs(site, open_page):
    page = open_page(site.url, "#/alerts")
    expect(page.locator(".freshness")).to_contain_text("updated")
    page.route("**/filters?*", lambda route: route.abort())
    page.goto(f"{site.url}#/overview?where=country:Atlantis")
    expect(page.locator("#filters")).to_contain_text("The filters cannot be listed")
    page.route("**/api/**", lambda _: None)
    expect(page.locator("#notices")).to_contain_text("Not updating")
    expect(page.locator(".freshness")).to_have_text("Offline")
    page.unroute_all(behavior="ignoreErrors")
