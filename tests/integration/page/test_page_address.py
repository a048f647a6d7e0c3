"""The address holds the view."""

from playwright.sync_api import expect


def state(page):
    """All the text, and what each control shows."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    controls = page.locator("select, input, [aria-pressed]")
    return page.locator("body").inner_text(), controls.evaluate_all("all => all.map(it => [it.value, it.ariaPressed])")


def test_reload_share_back_and_forward_give_the_same_views(visit, zoo):
    page = visit(zoo)
    steps = [
        lambda: page.get_by_label("step", exact=True).select_option(label="step=infer"),
        lambda: page.get_by_label("plot metric").select_option(label="infer: top1"),
        lambda: page.get_by_label("plot ratio").select_option(label="ratio to precision=fp32"),
        lambda: page.get_by_role("button", name="Log scale").click(),
        lambda: page.get_by_label("Sort by precision=int8: ips").click(),
        lambda: page.locator("#grid").get_by_role("button", name="int8").click(),
        lambda: page.locator("#jobs").get_by_role("button", name="job").click(),
        lambda: [page.get_by_label("Search the jobs").fill("in1k "), page.get_by_label("Search the jobs").blur()],
        lambda: page.get_by_role("button", name="1 failed").click(),
        lambda: page.locator(".cause", has_text="top1").click(),
        lambda: page.locator(".cell").click(),
    ]

    def settled():
        page.mouse.move(0, 0)  # away from any tip
        return state(page)

    views = [settled()]
    for step in steps:
        step()
        assert settled() not in views
        views.append(settled())
    assert state(visit(page.url)) == views[-1]
    page.reload()
    assert settled() == views[-1]
    for view in reversed(views[:-1]):
        page.go_back()
        assert settled() == view
    page.go_forward()
    assert settled() == views[1]


def test_back_from_another_page_restores_the_view(visit, zoo):
    page = visit(zoo)
    page.get_by_label("step", exact=True).select_option(label="step=unit")
    view = state(page)
    page.goto("about:blank")
    page.go_back()
    assert state(page) == view


def test_a_search_is_one_step_back(visit, zoo):
    page = visit(zoo)
    for text, found in (("swin_t", 9), ("swin_t int8", 2)):
        page.get_by_label("Search the jobs").fill(text)
        expect(page.locator("#shown")).to_have_text(f"{found} of 27 jobs")
    page.go_back()
    expect(page.locator("#shown")).to_have_text("27 jobs")
    expect(page.get_by_label("Search the jobs")).to_have_value("")


def test_an_address_from_another_run_shows_why_nothing_matches(visit, zoo):
    page = visit(f"{zoo}#axis.model=<img src=x>&outcome=timeout&sort=__proto__&metric=gone&constructor=%&job=gone")
    expect(page.locator("#detail")).to_contain_text("This run has no job gone")
    page.keyboard.press("Escape")
    expect(page.locator("#shown")).to_have_text("0 of 27 jobs")
    page.locator("#chips").get_by_role("button", name="model: <img src=x>").click()
    page.locator("#chips").get_by_role("button", name="outcome: timeout").click()
    expect(page.locator(".cell")).to_have_count(27)
