"""Filters, search, paging and exports in real Chromium, on reviews from years ago."""

import json
import re

from playwright.sync_api import expect

from tests.web.page import card, downloaded, number, parameters, plotted, row, settled, tile
from tests.web.scene import DAY, MARKUP, opinion, record, seconds

CAFE, NORTH, SOUTH = "Café Noir", *(f"The Grand Hotel and Conference Centre, {x} Wing" for x in ("N.", "S."))
FIRST_DAY = seconds("2019-03-01T12:00Z")
VIRAL = "They lost the coat that my grandmother made for me, and nobody said sorry: "
TURKISH = "İstanbul’s Kitchen"
PRAISE = "Such a lovely terrace. " * 40


def reviews():
    """60 reviews, 15 a day, of which every third is French and negative. Then one post of each odd kind."""
    for n in range(60):
        country, polarity, stars = ("FR", "negative", 1) if n % 3 == 0 else ("DE", "positive", 5)
        more = {"attributes": {"country": country, MARKUP: MARKUP}, "rating": stars, "reach": n % 7}
        words = "Crème brûlée: " if n % 2 else "Soup: "
        yield record(f"r{n}", CAFE, "FOOD#PRICES", polarity, FIRST_DAY + n * DAY / 15, words, **more)
    at = FIRST_DAY + DAY
    for n in range(3):
        text = {"text": f"{VIRAL}the evidence", "reach": 900 * (n == 0), "repost": n > 0}
        yield record(f"viral{n}", CAFE, "FOOD#QUALITY", "negative", at + n, VIRAL, **text)
    remarks = [("positive", [0, 21]), ("positive", [23, 44]), ("negative", [920, 930])]
    mixed = [opinion(CAFE, "SERVICE#GENERAL", *each) for each in remarks]
    yield record("long", CAFE, "", "negative", at, PRAISE, "Rude staff", opinions=mixed)
    yield record("unread", CAFE, "", "neutral", at, "Hyvä ", opinions=[], lang="fi", unread=True)
    for n in range(240):  # a day of praise, and then only what is said of prices turns bad
        aspect = ("FOOD#PRICES", "DRINKS#PRICES", "FOOD#QUALITY", "RESTAURANT#GENERAL")[n % 4]
        polarity = "negative" if n >= 120 and n % 4 < 2 else "positive"
        yield record(f"price{n}", "Bistro", aspect, polarity, FIRST_DAY + (n // 120 + 10) * DAY)
    judged = opinion(TURKISH, "PLACE#GENERAL", "negative", [0, 26])
    more = {"intents": ["complaint", "churn"], "opinions": [judged | {"target": [0, 8]}]}
    yield record("cold", TURKISH, "", "negative", at, "İSTANBUL’da it wasn’t warm, 北京烤鸭: ", **more)
    yield record("day", NORTH, "ROOMS", "neutral", seconds("2019-03-02T00:00Z"), date_only=True)
    yield record("mixed", SOUTH, "ROOMS", "negative", at, "Hilton #travel الغرفة نظيفة لكن ", "الخدمة سيئة")


def test_filters_offer_counts_narrow_every_view_and_live_in_the_url(visit, open_page):
    page = open_page(*visit("entity", entity=CAFE))
    assert sum(map(sum, plotted(card(page, "Mentions")))) == number(tile(page, "Mentions")) == 65
    bar, split = page.locator("#filters"), card(page, "Break down by")
    split.get_by_label("Break down by").select_option("rating")
    expect(split.locator("tbody th")).to_have_text(["5 ★", "1 ★", "Not given"])
    assert [each["total"] for each in downloaded(split.get_by_label("CSV"))] == ["40", "20", "5"]
    split.get_by_label("Break down by").select_option(MARKUP)
    expect(split.locator("tbody th").first).to_have_text(MARKUP)
    assert downloaded(split.get_by_label("CSV"))[0]["value"] == f"'{MARKUP}"  # no formula

    bar.get_by_label("Count copies once").check()
    expect(tile(page, "Mentions")).to_have_text("63")
    bar.locator("summary", has_text="Country").click()
    expect(bar.get_by_role("group", name="Country").locator("label")).to_have_text(["DE40", "FR20"])
    bar.get_by_label("FR").check()
    expect(tile(page, "Mentions")).to_have_text("20")
    page.keyboard.press("Escape")
    expect(bar.locator("summary", has_text="Country")).to_be_focused()
    assert parameters(page)["where"] == ["country:FR"]
    expect(page.locator(".post").first).to_contain_text(re.compile("★.*Country FR.*Topic made-upID r57"))
    assert page.locator("main img").count() == 0

    page.locator("#nav").get_by_role("link", name="Overview").click()
    page.reload()
    expect(card(page, "Entities").last.locator("tbody th")).to_have_text([CAFE])
    bar.get_by_role("link", name="Remove Country: FR").click()
    bar.get_by_role("link", name="1 post in a language that the model cannot read").click()
    expect(page.locator(".post")).to_have_text([re.compile("Language not read.*Hyvä")])


def test_a_search_gives_a_trend_a_split_and_the_posts_or_shows_where_it_is_wrong(visit, open_page):
    page = open_page(*visit("overview"))
    box = page.get_by_role("combobox", name="Search")
    box.fill("cafe")
    expect(page.locator("#find").get_by_role("option")).to_contain_text([CAFE, "All posts with cafe"])
    box.fill("istanbul's")
    expect(page.locator("#find").get_by_role("option").first).to_contain_text(TURKISH)
    for words, bold in (("istanbul wasn't", ["İSTANBUL", "wasn", "t"]), ("烤鸭", ["烤鸭"])):
        box.fill(words)
        box.press("Enter")
        expect(page.locator(".post .text strong")).to_have_text(bold)
    box.fill("creme brul*")
    box.press("Enter")
    settled(page, "Posts with “creme brul*”")
    assert number(tile(page, "Posts")) == sum(map(sum, plotted(card(page, "Posts over time")))) == 30
    expect(tile(page, "Negative")).to_have_text("33.3%")
    expect(page.locator(".post .text").first.locator("strong")).to_have_text(["Crème", "brûlée"])
    page.get_by_text("Export").click()
    saved = downloaded(page.get_by_role("link", name="CSV a row a post"))
    assert (len(saved), saved[-1]["created_at"]) == (30, "2019-03-01T08:36:00-05:00")
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").click()
    lines = download.value.path().read_text("utf-8").splitlines()
    assert {json.loads(line)["id"] for line in lines} == {f"r{n}" for n in range(1, 60, 2)}

    box.fill('😀 soup "cold')
    box.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("This quote is never closed, at character 8.")
    expect(page.locator(".query mark")).to_have_text('"')
    expect(box).to_have_value('😀 soup "cold')


def test_intents_are_shown_and_filter_and_filters_outlast_try_it(visit, open_page):
    page = open_page(*visit("posts", text="warm"))
    expect(page.locator(".post .pill")).to_have_text(["−Place", "Complaint", "Churn"])
    page.get_by_role("link", name="Remove Words: warm").click()
    settled(page, "Posts")
    page.locator("#filters summary", has_text="Intent").click()
    page.get_by_label("Churn").check()
    expect(page.locator(".post mark strong")).to_have_text(["İSTANBUL"])  # its target

    page.goto(f"{page.url}&text=warm")
    settled(page, "Posts with “warm”")
    page.locator("#nav").get_by_role("link", name="Try it").click()
    expect(page.get_by_text("Nothing analysed yet")).to_be_visible()
    page.get_by_role("link", name="Great pasta").click()
    expect(page.locator(".specimen")).to_have_text("Great pasta, rude waiter.")
    page.locator("#nav").get_by_role("link", name="Posts").click()
    settled(page, "Posts with “warm”")
    assert parameters(page) == {"where": ["intent:churn"], "text": ["warm"], "range": ["all"]}


def test_posts_page_both_ways_fold_copies_and_say_what_they_count(visit, open_page):
    page = open_page(*visit("posts", entity=CAFE), viewport={"width": 800, "height": 600})
    posts = page.locator(".post")
    older = page.get_by_role("link", name="Older")
    older.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    older.click()
    expect(page.get_by_text("Page 2")).to_be_attached()
    expect(posts.first).to_be_in_viewport(ratio=1)
    expect(page.locator(".revealed")).to_be_focused()
    page.go_back()
    expect(page.get_by_text("Page 1")).to_be_in_viewport()
    assert page.evaluate("scrollY") == place > 0
    for link, expected in (("Older", "r39"), ("Older", "r19"), ("Newer", "r39")):
        page.get_by_role("link", name=link).click()
        expect(posts.first).to_contain_text(f"({expected})")

    page.get_by_role("link", name="Most reach").click()
    expect(posts.first).to_contain_text("+2 copies or repostsReach 900")
    page.get_by_label("Aspect", exact=True).select_option("SERVICE")
    expect(card(page, "Posts")).to_contain_text("1 post, with 3 opinions on this aspect")
    expect(page.get_by_role("group", name="Polarity")).to_have_text("All 1Positive 1Neutral 0Negative 1")
    expect(posts.locator(".text").first).to_contain_text("Rude staff")  # not only its praise
    page.get_by_role("link", name="Positive 1").click()
    expect(posts.locator(".towards")).to_have_text("Negative as a whole")

    page.goto("".join(visit("posts", entity=NORTH)))
    expect(posts.locator("time")).to_have_text("Mar 2, 2019")
    page.get_by_text("Export").click()
    [saved] = downloaded(page.get_by_role("link", name="CSV a row an opinion"))
    assert saved["created_at"] == "2019-03-02T00:00:00Z"  # not the evening before, in New York
    page.goto("".join(visit("posts", entity=SOUTH)))
    expect(posts.locator(".text")).to_have_css("direction", "rtl")


def test_compare_shows_complaints_saves_what_it_shows_and_keeps_its_entities(visit, open_page):
    page = open_page(*visit("compare", entity=[CAFE, "Nobody"]))
    expect(page.get_by_text("No post has mentioned “Nobody”")).to_be_visible()
    expect(card(page, "Side by side").locator("tbody th")).to_have_text([CAFE])
    expect(page.get_by_text("1 mention in a language that the model cannot read")).to_be_visible()
    complaints = card(page, "Complaints by aspect")
    expect(row(complaints, "Food").locator("b")).to_have_text(f"{23 / 65:.1%}")
    expect(page.get_by_label("Step")).to_have_value("1d")  # of 15 reviews, where 1 hour would fit
    page.get_by_label("Step").select_option("6h")
    expect(card(page, "Mentions")).to_contain_text("Every 6 hours")

    adder = page.get_by_role("combobox", name="Add an entity")
    for part in ("N. Wing", "S. Wing"):
        adder.fill(part)
        adder.press("Enter")
        expect(card(page, "Side by side")).to_contain_text(part)
        expect(adder).to_be_focused()
    assert page.locator("main bdi").evaluate_all("all => all.every(x => x.scrollWidth <= x.offsetWidth + 1)")
    grid = card(page, "Aspects by entity")
    cells = {(each["entity"], each["aspect"]): each["total"] for each in downloaded(grid.get_by_label("CSV"))}
    assert cells == {
        (CAFE, "FOOD"): "63",
        (CAFE, "SERVICE"): "3",
        (NORTH, "ROOMS"): "1",
        (SOUTH, "ROOMS"): "1",
    }
    for tab in ("Alerts", "Compare"):
        page.locator("#nav").get_by_role("link", name=tab).click()
        settled(page, tab)
    assert parameters(page)["entity"] == [CAFE, NORTH, SOUTH]

    page.goto("".join(visit("compare")))
    expect(page.locator("#view .chip")).to_have_text(["Acme", "Globex", "Initech"])
    assert parameters(page)["entity"] == ["Acme", "Globex", "Initech"]
    expect(page.locator("#filters summary", has_text="Country")).to_have_count(0)  # only others have one


def test_what_changed_names_prices_when_only_they_turn(visit, open_page):
    page = open_page(*visit("entity", entity="Bistro", range=[], start="2019-03-12", end="2019-03-13"))
    expect(page.locator(".verdict")).to_contain_text("+100 to 0. Prices pulled it down most.")


def test_a_paused_page_saves_the_figures_that_it_shows(site, visit, open_page):
    page = open_page(*visit("compare", entity=CAFE))
    side = card(page, "Side by side")
    expect(row(side, CAFE).locator("td").first).to_have_text("65")
    page.locator(".freshness").click()
    key, value = record("late", CAFE, "FOOD#PRICES", "positive", FIRST_DAY)
    site.send([(key, value)])
    site.settle()
    saved = downloaded(side.get_by_label("CSV"))
    site.send([(key, None)])
    site.settle()
    assert [each["total"] for each in saved] == ["65"]


def test_a_chart_of_a_few_days_names_them(visit, open_page):
    page = open_page(*visit("entity", entity=CAFE, start="2019-03-01", end="2019-03-04", tz="UTC", step="6h"))
    labels = card(page, "Mentions").locator("text[text-anchor=middle]")
    expect(labels).to_have_text([re.compile(rf"Mar {day}|{day} Mar") for day in (1, 2, 3)])


def test_on_a_narrow_touch_screen_a_bar_opens_its_posts_and_nothing_is_covered(visit, open_page):
    size = {"width": 320, "height": 640}
    page = open_page(*visit("entity", entity=CAFE, step="1d"), viewport=size, has_touch=True)
    chart = card(page, "Mentions").locator("time-chart")
    chart.tap()
    shown = sum(map(int, chart.locator(".tip b").all_inner_texts()))
    chart.get_by_text("See the posts").tap()
    expect(page.get_by_role("link", name=f"All {shown}", exact=True)).to_be_visible()
    page.get_by_role("link", name=f"‹ {CAFE}").tap()
    expect(tile(page, "Mentions")).to_have_text("65")  # not the bar's range

    page.locator("#filters summary").last.tap()
    expect(page.locator(".menu[open] .popup")).to_be_in_viewport(ratio=1)
    for width in (320, 600, 844, 1000, 1200, 1340):
        page.set_viewport_size(size | {"width": width})
        search, status = (page.locator(each).bounding_box() for each in ("#find input", ".freshness"))
        assert search["width"] > 90
        assert search["x"] + search["width"] < status["x"]
        assert page.evaluate("document.documentElement.scrollWidth") == width
    page.set_viewport_size(size)
    page.locator(".tile a").first.focus()
    for _ in range(25):
        page.keyboard.press("Tab")
        assert page.locator(":focus").bounding_box()["y"] + 12 < page.locator("#nav").bounding_box()["y"]


def test_a_wrong_address_gets_a_true_message(site, open_page):
    page = open_page(site.url)
    for address, says in {
        "overview?offset=100": "The list ends before this page",
        "entity": "This address names no entity",
        "overview?where=country:Atlantis": "No mentions match",
        "overview?start=2019-03-01&tz=Mars": "should be an IANA time zone",
    }.items():
        page.goto(f"{site.url}#/{address}")
        expect(page.locator("#view")).to_contain_text(says)
