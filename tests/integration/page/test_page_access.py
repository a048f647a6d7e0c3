"""The page on a phone, and without a mouse."""

import pytest
from playwright.sync_api import expect

# Whether an element is on the screen, with nothing over it.
IS_SEEN = """node => {
    const { left, top, width, height } = node.getClientRects()[0];
    const onTop = document.elementFromPoint(left + Math.min(width / 2, 9), top + Math.min(height / 2, 9));
    return node.contains(onTop);
}"""
FOCUS_IS_SEEN = f"({IS_SEEN})(document.activeElement)"


def tab_to(page, target):
    for _ in range(150):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {target}")


def test_a_phone_shows_readable_rows_and_the_close_button(visit, zoo):
    page = visit(zoo, width=390, height=844)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_role("button", name="6 blocked").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    row = page.locator("#jobs tbody tr").first
    assert row.locator(".column-job").bounding_box()["width"] > 300
    assert row.bounding_box()["height"] < 200
    row.get_by_role("link", name="m:export").click()
    close = page.get_by_role("button", name="Close")
    assert page.locator("#detail").evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    expect(page.get_by_role("button", name="Copy").first).to_be_in_viewport(ratio=1)
    page.locator("#detail").evaluate("panel => panel.scrollTop = panel.scrollHeight")
    expect(close).to_be_in_viewport(ratio=1)
    close.click()
    expect(page.locator("#detail")).to_be_hidden()


def test_the_keyboard_alone_reaches_a_command_through_the_grid(visit, zoo):
    page = visit(zoo)
    block = page.locator(".block", has_text="infer")
    tab_to(page, block.locator(".cell").first)
    for key in ["ArrowDown", *["ArrowRight"] * 5]:
        page.keyboard.press(key)
    expect(block.locator(".cell.failed")).to_be_focused()
    expect(page.locator("#tip")).to_contain_text("top1 is 0.6")
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Run it again"))
    tab_to(page, page.get_by_label("Command", exact=True))
    tab_to(page, page.get_by_role("button", name="Close"))
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Copy").last).to_be_focused()
    page.keyboard.press("Escape")
    expect(block.locator(".cell.failed")).to_be_focused()

    for key in ["ArrowUp"] * 3:
        page.keyboard.press(key)
    page.keyboard.press("Enter")
    expect(page.get_by_label("precision", exact=True).locator("option:checked")).to_have_text("precision=int8")
    page.keyboard.press("/")
    page.keyboard.type("swin")
    expect(page.locator("#shown")).to_have_text("2 of 27 jobs")


def test_the_focus_is_never_hidden_under_the_filters(visit, zoo):
    page = visit(zoo, width=900, height=600)
    page.get_by_label("plot colour").focus()
    search, stops = page.get_by_label("Search the jobs"), 0
    while not search.evaluate("node => node === document.activeElement"):
        assert page.evaluate(FOCUS_IS_SEEN), page.evaluate("document.activeElement.outerHTML")
        page.keyboard.press("Shift+Tab")
        stops += 1
    assert stops > 30


@pytest.mark.parametrize(("width", "found"), [(1280, "#jobs tbody tr"), (390, ".cell")])
@pytest.mark.parametrize("section", ["#grid", "#variants", "#timeline"])
def test_a_search_from_further_down_shows_what_it_finds(visit, zoo, width, found, section):
    page = visit(zoo, width=width, height=600)
    page.locator(section).evaluate("node => node.scrollIntoView()")
    page.keyboard.press("/")
    page.keyboard.type("in1k int8")
    expect(page.locator("#shown")).to_have_text("2 of 27 jobs")
    assert page.evaluate(FOCUS_IS_SEEN)
    assert page.locator(found).evaluate_all(f"all => all.map({IS_SEEN})") == [True, True]


def test_the_focus_survives_what_it_sets_off(visit, zoo):
    page = visit(zoo)
    page.locator("#jobs .more").press("Enter")
    expect(page.locator("#jobs tbody tr").nth(12).get_by_role("link").first).to_be_focused()
    page.get_by_label("plot metric").press("ArrowDown")
    expect(page.locator("#metrics option:checked").first).to_have_text("infer: top1")
    expect(page.get_by_label("plot metric")).to_be_focused()
