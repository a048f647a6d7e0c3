"""Opens the HTML report in real Chromium."""

import shutil

import pytest
from journals import AWKWARD, awkward_jobs, combinations, job, jobs_failing_where, write_run
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
MATRIX = """
    [axes]
    model = ["small", "large"]
    amp = [false, true]
    batch = [1, 2, 4]

    [steps.train]
    gpus = "0"
    run = '''
      if [ {{ model }}{{ amp }} = largeTrue ]; then echo "ValueError: <b>overflow</b> in {{ batch }}"; exit 1; fi
      echo speed={{ batch }}
    '''
    metrics.speed = { pattern = 'speed=(.*)' }
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def open_report(browser, project):
    """Also checks that the page raises no error and asks for nothing but itself."""
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    address = (project.root / "report.html").as_uri()

    def open_report(*folders):
        project.tipc("report", *folders, "-o", "report.html")
        page.goto(address)
        return page

    yield open_report
    page.close()
    assert (errors, requests) == ([], [address])


def test_filter_a_real_failing_run_and_open_a_failure(project, open_report):
    project.write("m.toml", MATRIX)
    project.tipc("run", "m.toml", "--gpus", "0,1", status=1)
    page = open_report()
    expect(page.locator(".cause")).to_contain_text("all 3 failures have model=large and amp=True")
    expect(page.locator(".cell")).to_have_count(12)
    expect(page.locator(".lane text")).to_have_text(["card 0", "card 1"])
    expect(page.locator(".lane rect")).to_have_count(12)
    expect(page.locator("#metrics circle")).to_have_count(9)
    page.get_by_label("plot across").select_option(label="batch")
    expect(page.locator("#metrics text[text-anchor=middle]")).to_have_text(["1", "2", "4"])

    page.get_by_label("batch", exact=True).select_option(label="batch=4")
    expect(page.locator("#shown")).to_have_text("4 of 12 jobs")
    expect(page.locator(".cell")).to_have_count(4)
    page.locator(".cell.failed").click()
    expect(page.locator("#output")).to_have_text("ValueError: <b>overflow</b> in 4")
    expect(page.locator("#detail")).to_contain_text("echo speed=4")
    expect(page.locator("#detail")).to_contain_text("--only m:train:model=large:amp=True:batch=4")
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()

    page.locator("#clear").click()
    page.locator(".cause").click()
    expect(page.locator("#jobs tr")).to_have_count(3)
    page.get_by_label("Search the jobs").fill("IN 2")
    expect(page.locator("#jobs tr")).to_have_count(1)
    page.locator("#jobs tr").press("Enter")
    expect(page.locator("#output")).to_contain_text("in 2")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="9 passed").click()
    expect(page.locator("#grid")).to_have_text("No job to show.")


def test_users_text_stays_text(project, open_report):
    write_run(project, "run", awkward_jobs(), sources=[AWKWARD])
    page = open_report("run")
    page.locator(".cell.failed").first.click()
    for part in ("h1", "#causes", "#grid", "#jobs", "#output"):
        expect(page.locator(part)).to_contain_text("</script><img src=x")
    expect(page.locator("img")).to_have_count(0)
    page.keyboard.press("Escape")
    page.get_by_label("x", exact=True).select_option(label="x=")
    expect(page.locator(".cell")).to_have_class("cell flaky")


@pytest.mark.parametrize("axes", [dict.fromkeys("abcd", range(10)), {"a": range(10_000)}], ids=["four", "one"])
def test_ten_thousand_jobs(project, open_report, axes):
    facts = {"started": 1000.0, "seconds": 1.0, "metrics": {"loss": 0.5}}
    write_run(project, "run", jobs_failing_where(lambda row: row["a"] % 10 == 7, combinations(**axes), **facts))
    page = open_report("run")
    expect(page.locator(".cell")).to_have_count(10_000)
    page.get_by_role("button", name="1,000 failed").click()
    expect(page.locator(".cell")).to_have_count(1000)
    page.locator(".cell").last.click()
    expect(page.locator("#detail")).to_contain_text("exit status 1")


def test_shards_on_two_nodes(project, open_report):
    for node in ("east", "west"):
        write_run(project, node, [job(params={"site": node}, node=node, gpus=("0",), started=1000.0, seconds=1.0)])
    expect(open_report("east", "west").locator(".lane text")).to_have_text(["east card 0", "west card 0"])


def test_a_run_with_no_result_yet(project, open_report):
    write_run(project, "run", [], total=5)
    expect(open_report("run").locator("#causes")).to_contain_text("5 jobs with no result")
