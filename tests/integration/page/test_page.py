"""What the page shows of a run."""

import re

import pytest
from journals import AWKWARD, awkward_jobs, combinations, job, jobs_failing_where, write_run
from playwright.sync_api import expect

SWIN, VIT = "swin_tiny_patch4_window7_224_in22k", "vit_base_patch16_224_augreg_in21k"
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


def test_filter_a_real_failing_run_and_open_a_failure(project, open_report):
    project.write("m.toml", MATRIX)
    project.tipc("run", "m.toml", "--gpus", "0,1", status=1)
    page = open_report()
    expect(page.locator(".cause")).to_contain_text("all 3 failures have model=large and amp=True")
    expect(page.locator(".cell")).to_have_count(12)
    expect(page.locator(".lane .name")).to_have_text(["card 0", "card 1"])
    expect(page.locator(".lane rect")).to_have_count(12)
    expect(page.locator("#metrics circle")).to_have_count(9)
    page.get_by_label("plot across").select_option(label="batch")
    expect(page.locator("#metrics .name")).to_have_text(["1", "2", "4"])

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
    expect(page.locator("#jobs tbody tr")).to_have_count(3)
    page.get_by_label("Search the jobs").fill('"IN 2"')
    expect(page.locator("#jobs tbody tr")).to_have_count(1)
    page.locator("#jobs a").press("Enter")
    expect(page.locator("#output")).to_contain_text("in 2")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="0 passed").click()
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
    page.reload()
    expect(page.locator(".cell")).to_have_class("cell flaky")
    page.go_back()
    page.go_back()
    page.reload()
    expect(page.locator("#output")).to_contain_text("</script><img src=x")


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
    page.keyboard.press("Escape")
    page.locator("#clear").click()
    page.locator("#contents").get_by_text("Timeline").click()  # so many bars are drawn only once they are in sight
    expect(page.locator(".lane rect")).to_have_count(10_000)


def test_shards_on_two_nodes(project, open_report):
    for node in ("east", "west"):
        write_run(project, node, [job(params={"site": node}, node=node, gpus=("0",), started=1000.0, seconds=1.0)])
    expect(open_report("east", "west").locator(".lane .name")).to_have_text(["east card 0", "west card 0"])


def test_a_run_with_no_result_yet(project, open_report):
    write_run(project, "run", [], total=5)
    expect(open_report("run").locator("#causes")).to_contain_text("5 jobs with no result")


def test_a_failure_opens_with_its_error_and_the_rerun_command_in_sight(visit, zoo):
    page = visit(zoo)
    page.locator(".cell.flaky").click()
    page.locator("#detail").evaluate("panel => panel.scrollTop = 500")
    page.locator("#jobs a", has_text="m:export").first.dispatch_event("click")
    expect(page.locator("#detail > .error")).to_have_text("ValueError: <b>no</b> opset")
    expect(page.locator("#detail > .error")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Run it again")).to_be_in_viewport(ratio=1)
    assert page.locator("#detail").evaluate("panel => panel.scrollTop") == 0
    assert page.locator("#output").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.locator("#output").evaluate("box => box.scrollTop + box.clientHeight >= box.scrollHeight - 1")


@pytest.mark.parametrize(("secure", "job_id"), [(True, f"m:export:model={SWIN}"), (False, f"m:unit:model={VIT}")])
def test_copy_takes_the_rerun_command_with_or_without_the_clipboard_api(visit, zoo, secure, job_id):
    page = visit(f"{zoo}#job={job_id}")
    if not secure:
        page.evaluate("delete Navigator.prototype.clipboard")
    command = page.get_by_label("Run it again").inner_text()
    assert command.endswith(f"--only {job_id}")
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_label("Search the jobs").press("Control+v")
    expect(page.get_by_label("Search the jobs")).to_have_value(command)


def test_a_flaky_job_shows_each_attempt(visit, zoo):
    page = visit(zoo)
    page.locator(".cell.flaky").click()
    expect(page.locator(".attempt .error")).to_have_text("OSError: NCCL hiccup")
    expect(page.locator("#detail .output")).to_have_text(["warming\nOSError: NCCL hiccup", "trained"])


def test_a_blocked_job_links_to_its_cause_and_back(visit, zoo):
    page = visit(zoo)
    page.locator(".cell.blocked").first.click()
    expect(page.locator("#detail")).to_contain_text("ValueError: <b>no</b> opset")
    page.locator("#detail").get_by_role("link", name="m:export").click()
    expect(page.locator("#detail .badge")).to_have_text("failed")
    page.locator("#detail").get_by_role("button", name="Show more").click()
    expect(page.locator("#detail").get_by_role("link", name="m:infer")).to_have_count(6)


def test_shards_of_different_modes_keep_the_link_to_the_cause(project, open_report):
    for mode in ("lite", "whole"):
        jobs = [job("failed", tail=f"OSError: {mode}"), job("blocked", step="infer", blocked_by="m:train")]
        write_run(project, mode, jobs, mode=mode)
    page = open_report("lite", "whole")
    page.locator(".cell.blocked").last.click()
    expect(page.locator("#detail .error")).to_have_text("OSError: whole")


def test_search_takes_words_in_any_order(visit, zoo):
    page = visit(zoo)
    for text, found in {
        "FP16 swin_t": 2,
        "flaky": 1,
        "m:unit ": 3,
        "int8": 6,
        '"int8"': 18,
        "cast failed": 1,
        '"cast failed"': 0,
    }.items():
        page.get_by_label("Search the jobs").fill(text)
        expect(page.locator("#shown")).to_have_text(f"{found} of 27 jobs")


def test_columns_sort_both_ways_with_missing_values_last(visit, zoo):
    page = visit(zoo)
    page.locator("#jobs").get_by_role("button", name="ips").click()
    values = page.locator("#jobs td[data-title=ips]")
    expect(values).to_have_text(["300"] * 4 + ["180"] * 4 + ["100"] * 4)
    page.keyboard.press("Enter")
    expect(values).to_have_text(["100"] * 4 + ["180"] * 4 + ["300"] * 4)


def test_the_slowest_job_and_an_idle_card_can_be_found(project, open_report):
    jobs = [job(params={"n": n}, seconds=n, started=1000.0 + 100 * n, gpus=("1",)) for n in (9, 70, 20)]
    write_run(project, "run", jobs, pool=["0", "1"])
    page = open_report("run")
    page.locator("#jobs").get_by_role("button", name="time").click()
    expect(page.locator("#jobs td[data-title=time]")).to_have_text(["1 min 10 s", "20 s", "9 s"])
    expect(page.locator(".lane")).to_have_text(["card 0idle", "card 1100% busy"])


@pytest.mark.parametrize("width", [1280, 390])
def test_long_names_are_shown_whole(project, open_report, width):
    models = [f"vit_base_patch16_224_augreg_in21k_ft_in1k_revision_{number}" for number in range(16)]
    rows = combinations(amp=[False, True], model=models)
    write_run(project, "run", [job(params=row, metrics={"loss": 1.0}) for row in rows])
    page = open_report("run", width=width)
    page.get_by_label("plot across").select_option(label="model")
    for names in (page.locator("#metrics .name"), page.locator("#grid tbody th")):
        expect(names).to_have_text(models)
        assert names.evaluate_all("all => all.every(name => name.scrollWidth <= name.clientWidth + 1)")


def test_a_heading_of_the_grid_filters(visit, zoo):
    page = visit(zoo)
    page.locator("#grid").get_by_role("button", name="int8").click()
    expect(page.locator("#shown")).to_have_text("6 of 27 jobs")
    page.locator("#grid").get_by_role("button", name=SWIN).click()
    expect(page.locator(".cell")).to_have_class(["cell blocked"] * 2)


def test_counts_say_what_a_click_would_show_and_colours_stay(visit, zoo):
    page = visit(f"{zoo}#colour=precision")
    outcomes = page.locator("#filters > button[aria-pressed]")
    expect(outcomes).to_have_text(["3 failed", "6 blocked", "1 flaky", "17 passed"])
    dots = page.locator("#metrics circle")
    colour = dots.last.evaluate("dot => getComputedStyle(dot).fill")
    assert dots.first.evaluate("dot => getComputedStyle(dot).fill") != colour
    page.get_by_label("precision", exact=True).select_option(label="precision=int8")
    outcomes.last.click()
    expect(outcomes).to_have_text(["1 failed", "2 blocked", "0 flaky", "3 passed"])
    expect(page.locator(".cause")).to_have_count(0)
    expect(dots).to_have_count(3)
    assert dots.first.evaluate("dot => getComputedStyle(dot).fill") == colour


def test_variants_stand_beside_their_reference_even_if_that_is_filtered_out(visit, zoo):
    page = visit(zoo)
    row = page.locator("#variants tbody tr").first
    expect(page.locator("#variants th")).to_contain_text(["reference precision=fp32", "=fp16", "=int8"])
    expect(row.locator("a div")).to_have_text(
        [*("passed", "100", "0.8"), *("passed", "180 (1.8x)", "0.8 (same)"), *("failed", "300 (3x)", "0.6 (0.75x)")]
    )
    page.get_by_role("button", name="3 failed").click()
    expect(row.locator("a")).to_have_text([re.compile("passed100"), re.compile("failed300")])
    row.locator("a").last.click()
    expect(page.locator("#detail")).to_contain_text("0.6 (0.75x) against 0.8")


def test_a_test_leads_to_the_jobs_in_which_it_failed(visit, zoo):
    page = visit(zoo)
    expect(page.locator("#suite td[data-title=passed]")).to_have_text(["2", "3"])
    page.locator("#suite").get_by_role("button", name="test_cast").click()
    page.locator(".cell").click()
    expect(page.locator("#tests .test").first).to_contain_text("TypeError: no cast")
    page.get_by_text("Traceback", exact=True).click()
    expect(page.locator("#tests pre")).to_be_visible()
    expect(page.locator("#tests pre")).to_have_text("the traceback")


def test_extreme_and_constant_values_can_be_plotted(project, open_report):
    metrics = [{"huge": sign * 1.7e308, "tiny": sign * 5e-324, "zero": 0.0, "same": 3.0} for sign in (1, -1)]
    write_run(project, "run", [job(params={"n": n}, metrics=each) for n, each in enumerate(metrics)])
    page = open_report("run")
    for name in metrics[0]:
        page.get_by_label("plot metric").select_option(label=f"train: {name}")
        places = page.locator("#metrics circle").evaluate_all(
            "all => all.map(dot => parseFloat(dot.getAttribute('cx')))"
        )
        assert [0 <= place <= 100 for place in places] == [True, True]


def test_the_matrices_that_were_left_out_unfold_as_text(project, open_report):
    reasons = {f"m{number}.txt": "no jobs" for number in range(9)} | {"<b>.toml": "broken: <img src=x>"}
    write_run(project, "run", [job()], left_out=reasons)
    page = open_report("run")
    expect(page.locator("#left-out dd").first).to_be_hidden()
    page.locator("#left-out summary").click()
    expect(page.locator("#left-out dt")).to_have_text(["broken: <img src=x>", "no jobs"])
    expect(page.locator("#left-out dd").first).to_be_visible()
    expect(page.locator("#left-out dd")).to_have_count(10)
