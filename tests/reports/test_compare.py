import json

import pytest
from journals import awkward_jobs, job, results, write_run

from tipc.analysis.verdicts.comparison import compare
from tipc.analysis.verdicts.tolerance import Tolerances


def changes(base, new, *tolerances, **facts):
    found = compare(results(base), results(new, **facts), Tolerances(tolerances))
    return [(change.kind, change.regression) for change in found.changes]


def test_two_real_runs(project):
    project.write(
        "m.toml",
        """
        vars = { bad = "b", score = 0.9 }
        axes.model = ["a", "b", "c", "d"]
        [steps.train]
        run = "echo accuracy={{ score }}; test {{ model }} != {{ bad }}"
        metrics.accuracy = { pattern = 'accuracy=(.*)', min = 0.5 }
        """,
    )
    project.tipc("run", "m.toml", "--out", "base", status=1)
    settings = [f"--set={text}" for text in ("bad=c", "score=0.81", "model=a", "model=b", "model=c", "model=e")]
    project.tipc("run", "m.toml", "--out", "new", *settings, status=1)
    text = project.tipc("compare", "base", "new", status=1).stdout
    assert "newly failing (1)\n  m:train:model=c: passed -> failed" in text
    assert "metrics that got worse (2)\n  accuracy 0.90 -> 0.81 (-10.0%) in 2 jobs of train" in text
    assert "fixed (1)\n  m:train:model=b" in text
    assert "added (1)\n  m:train:model=e" in text
    assert "removed (1)\n  m:train:model=d" in text
    assert text.endswith("\n3 regressions\n")
    data = json.loads(project.tipc("compare", "base", "new", "--tolerance=10%", "--format=json", status=1).stdout)
    assert (data["regressions"], data["worse"], data["newly_failing"][0]["id"]) == (1, [], "m:train:model=c")
    assert project.tipc("compare", "base", "base").stdout.endswith("\nno regressions\n")


@pytest.mark.parametrize(
    ("base", "new", "expected"),
    [
        ("passed", "passed", []),
        ("passed", "timeout", [("newly_failing", True)]),
        ("blocked", "failed", [("newly_failing", True)]),
        ("failed", "timeout", [("still_failing", False)]),
        ("failed", "passed", [("fixed", False)]),
        ("failed", "blocked", []),
        ("passed", "blocked", [("not_run", False)]),
        ("passed", "cancelled", [("unfinished", True)]),
    ],
)
def test_statuses(base, new, expected):
    assert changes([job(base)], [job(new)]) == expected


def test_a_new_job_that_fails_is_a_regression():
    assert changes([], [job("failed")]) == [("newly_failing", True), ("added", False)]


def test_an_allowed_failure_is_shown_but_is_no_regression():
    assert changes([job()], [job("failed", allow_failure=True)]) == [("newly_failing", False)]


def test_a_job_that_an_unfinished_run_never_reached_is_not_removed():
    assert changes([job()], [], total=1) == [("unfinished", True)]


@pytest.mark.parametrize(
    ("better", "before", "after", "tolerances", "expected"),
    [
        ("higher", 0.9, 0.9, [], None),
        ("higher", 0.9, 0.89, [], None),
        ("higher", 0.9, 0.88, [], "worse"),
        ("higher", 0.9, 0.89, ["0.01"], None),
        ("higher", 0.9, 0.889, ["0.01"], "worse"),
        ("higher", 0.9, 0.95, [], "better"),
        ("lower", 100.0, 105.0, ["5%"], None),
        ("lower", 100.0, 106.0, ["5%"], "worse"),
        ("lower", -100.0, -96.0, ["5%"], None),
        ("lower", 0.0, 0.2, ["5%"], "worse"),
        ("lower", 0.0, 0.2, ["5%", "2e-1"], None),
        ("lower", 100.0, 106.0, ["50%", "x=1"], "worse"),
        (None, 1.0, 2.0, [], "moved"),
        (None, 1.0, None, ["100%"], "lost"),
        ("lower", None, 1.0, [], None),
    ],
)
def test_metrics(better, before, after, tolerances, expected):
    base, new = ([job(metrics={"x": value}, better={"x": better} if better else {})] for value in (before, after))
    assert changes(base, new, *tolerances) == ([(expected, expected in ("worse", "lost"))] if expected else [])


def test_a_metric_that_vanished_counts_unless_the_job_crashed():
    assert changes([job(metrics={"x": 1.0})], [job()]) == [("lost", True)]
    assert changes([job(metrics={"x": 1.0})], [job("failed")]) == [("newly_failing", True)]


@pytest.mark.parametrize(
    ("tolerance", "message"), [("-1", "is not like"), ("nan", "is not like"), ("los=1", "did you mean 'loss'?")]
)
def test_a_bad_tolerance(project, tolerance, message):
    write_run(project, "run", [job(metrics={"loss": 1.0})])
    assert message in project.tipc("compare", "run", "run", f"--tolerance={tolerance}", status=2).stderr


@pytest.mark.parametrize("style", ["table", "markdown", "json"])
def test_users_text_stays_text_in_a_comparison(project, style):
    write_run(project, "base", [job()])
    write_run(project, "new", [job(), *awkward_jobs()])
    done = project.tipc("compare", "base", "new", "--format", style, status=1)
    assert "@someone" in done.stdout and "\x1b" not in done.stdout
