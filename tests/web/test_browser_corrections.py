"""Correcting on the page: one post by keyboard, a whole search, the list, and undoing."""

from urllib.parse import quote

from playwright.sync_api import expect

from tests.web.page import axe_faults, card


def test_a_post_is_corrected_by_keyboard_and_a_search_at_once_and_both_are_undone(brand, open_page):
    brand.send(1, text="<b>Ünï</b> 😀 one. The soup was cold.")
    brand.send(2, 3, text="A zebra came in.")
    brand.put(1, brand.labels("negative"))
    brand.until(lambda: brand.counted(where="absent:").get(("SOUP", "negative")))
    page = open_page(brand.site.url, f"#/posts?entity={quote(brand.name)}&range=all&copies=all")
    page.locator("article", has_text="soup").get_by_role("button", name="Correct").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("group", name="Opinion")).to_be_focused()
    assert axe_faults(page) == []
    for key in ("3", "a", "End"):
        page.keyboard.press(key)
    page.keyboard.type("BROTH")
    dialog.get_by_label("Said in").select_option("The soup was cold.")
    dialog.get_by_role("group", name="Opinion").last.press("Enter")
    expect(dialog).to_have_count(0)
    record = brand.last(1)
    assert [(each["aspect"], each["polarity"]) for each in record["opinions"]] == [
        ("SOUP", "positive"),
        ("BROTH", "positive"),
    ]
    assert record["text"][slice(*record["opinions"][1]["sentence"])] == "The soup was cold."
    expect(page.locator("article", has_text="soup")).to_contain_text("✓ Corrected")

    page.goto(f"{page.url}&text=zebra")
    expect(page.locator("article")).to_have_count(2)
    card(page, "Posts").locator("summary", has_text="Correct").click()
    page.get_by_role("button", name="All these posts").click()
    dialog.get_by_label("Change").select_option(f"They are not about {brand.name}")
    dialog.get_by_role("button", name="Correct 2 posts").click()
    expect(page.locator("article")).to_have_count(0)
    brand.is_model_counted(3)  # one mention, with two opinions

    page.goto(f"{brand.site.url}#/corrections")
    own = page.locator("article", has_text=brand.name)
    expect(own).to_have_count(3)
    card(page, "Whole searches").get_by_role("button", name="Undo").first.click()
    expect(own).to_have_count(1)
    own.get_by_role("button", name="Undo").click()
    expect(own).to_have_count(0)
    brand.until(lambda: {cell[0] for cell in brand.counted()} == {None})
    brand.is_model_counted(3)


def test_a_post_whose_labels_are_saved_as_they_are_is_confirmed(brand, open_page):
    brand.send(1)
    brand.until(lambda: brand.counted(where="absent:"))
    page = open_page(brand.site.url, f"#/posts?entity={quote(brand.name)}&range=all")
    page.locator("article").get_by_role("button", name="Correct").click()
    page.get_by_role("dialog").get_by_role("group", name="Opinion").first.press("Enter")
    expect(page.get_by_text("Confirmed.")).to_be_visible()
    expect(page.locator("article footer")).to_contain_text("✓ Confirmed")
