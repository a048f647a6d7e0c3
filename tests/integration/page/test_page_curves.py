"""The curves and the stacks in a job's panel."""

from journals import job, write_run
from playwright.sync_api import expect

from tipc.model.results import Stack

MATRIX = """
    [axes]
    p = ["fp32", "bf16"]

    [steps.s]
    run = "cat {{ p }}"
    against = { p = "fp32" }
    golden = "{{ p }}.json"
    metrics.loss = { label = "loss", take = "curve", within = "2%" }
"""


def test_a_curve_is_drawn_beside_the_others_with_its_first_failing_point(project, open_report):
    project.write("m.toml", MATRIX)
    project.write("fp32", "loss: 4\nloss: 2\nloss: 1\n"), project.write("bf16", "loss: 4\nloss: 2.01\nloss: 1\n")
    project.tipc("run", "m.toml", "--update-golden")
    project.write("bf16", "loss: 4\nloss: 5\nloss: 1\n")
    project.tipc("run", "m.toml", status=1)
    page = open_report()
    page.goto(f"{page.url}#job=m:s:p=bf16")
    expect(page.locator("#detail .curve polyline")).to_have_count(3)
    expect(page.locator("#detail .legend span:not(.dot)")).to_have_text(
        ["this job", "golden", "p=fp32", "first fails at point 2"]
    )
    expect(page.locator("#detail .curve .own circle")).to_have_attribute("data-tip", "this job\npoint 2: 5")

    for path in project.root.glob(".tipc/runs/*/logs/*.curves.json"):
        path.unlink()
    page = open_report()
    page.goto(f"{page.url}#job=m:s:p=bf16")
    expect(page.locator("#detail")).to_contain_text("Its file is gone")


def test_stacks_are_shown_as_text(project, open_report):
    stacks = [Stack(["rank 1"], "in <module>"), Stack(["rank 0", "rank 2"], "in barrier")]
    write_run(project, "run", [hung := job("timeout", stacks=stacks)])
    page = open_report("run")
    page.goto(f"{page.url}#job={hung.id}")
    expect(page.locator("#detail .stack")).to_have_text(["in <module>", "in barrier"])
    expect(page.locator("#detail h3")).to_have_text(["rank 1", "rank 0, rank 2"])
