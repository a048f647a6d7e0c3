"""One run against those before it, on a real history that made-up journals have filled."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from journals import job, write_run

from tipc.analysis.verdicts import slowdowns
from tipc.analysis.verdicts.regressions import compare_with_history
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.store.history.database import opened
from tipc.store.history.reading import with_past
from tipc.store.history.writing import add_journal
from tipc.store.journal_reader import Journal


def nights(*runs, **fields):
    """Each run is the latency of each job. Returns the last."""
    with opened(write=True) as database:
        for number, values in enumerate(runs, 1):
            header = {"format": 1, "event": "run_started", "time": 1000.0 * number, "host": "h", "mode": ""}
            lines = [header | {"total": len(values), "sources": ["m.toml"], "partial": False}]
            for index, value in enumerate(values):
                line = {"event": "finished", "id": f"m:s:n={index}", "step": "s", "params": {}, "command": "x"}
                facts = {"status": "passed", "attempts": 1, "metrics": {"ms": value}, "better": {"ms": "lower"}}
                lines.append(line | facts | fields)
            add_journal(database, journal := Journal(Path(f"run{number}"), map(json.dumps, lines)))
    return with_past(journal.results(), absent=True)


def worse(run, *tolerances):
    changes = compare_with_history(run, Tolerances(tolerances)).changes
    return [change for change in changes if change.regression]


def test_few_false_alarms_and_few_misses(project):
    rng, jobs = random.Random(0), 500
    earlier = [[rng.gauss(100, 5) for _ in range(2 * jobs)] for _ in range(12)]
    tonight = [rng.gauss(100, 5) * (1.6 if index >= jobs else 1) for index in range(2 * jobs)]
    flagged = [int(change.id.split("=")[1]) >= jobs for change in worse(nights(*earlier, tonight))]
    assert flagged.count(False) <= 0.01 * jobs
    assert flagged.count(True) >= 0.95 * jobs


def test_a_slow_drift_does_not_drag_the_baseline_along(project):
    rng = random.Random(0)
    found = worse(nights(*([rng.gauss(100, 5) + night * 0.7 for _ in range(50)] for night in range(60))))
    assert len(found) >= 48


def test_a_step_stays_a_regression_on_the_next_night_and_an_old_spike_hides_nothing(project):
    steady = [[100 + night % 3, 100 + night % 3] for night in range(12)]
    steady[8][1] = 400
    assert len(worse(nights(*steady, [135, 101], [135, 135]))) == 2


def test_a_steady_metric_may_move_by_its_tolerance(project):
    run = nights(*[[0.1]] * 6, [0.1025], tolerances={"ms": "3%"})
    assert not worse(run)
    assert worse(run, "1%")


def test_with_too_little_history_only_a_tolerance_judges(project):
    run = nights([100], [101], [500])
    assert compare_with_history(run, Tolerances()).unjudged == [("m:s:n=0", "ms")]
    assert worse(run, "50%")


@pytest.mark.parametrize(
    "levels",
    [
        [100] * 5 + [135] * 3,  # the third night of a step, in a young history
        [200] * 10 + [100] * 7 + [135],  # a speed-up that is partly lost
        [1000] * 66 + [100] * 36 + [100 + night for night in range(36)],  # a drift, smaller than the noise of long ago
    ],
)
def test_an_earlier_level_hides_no_regression(project, levels):
    rng = random.Random(0)
    assert worse(nights(*([level * rng.gauss(1, 0.02)] for level in levels)))


def test_resuming_a_run_costs_it_no_history(project):
    run = nights([100], [101], [99], [100], [101], [150])
    run.jobs[0].reused = True
    assert worse(run)


def test_an_early_regression_outlasts_the_passes_that_are_read(project):
    run = nights(*([level + night % 3] for night, level in enumerate([100] * 4 + [900] * 400)))
    [group] = slowdowns(run)
    assert (group.last_good.started, group.first_bad.started) == (4000, 5000)
    assert len(run.past["m:s:n=0"].results) <= 96


MATRIX = 'steps.s = { run = "cat value", metrics.ms = { label = "ms", better = "lower" } }'


def night(project, value, *words):
    project.write("m.toml", MATRIX), project.write("value", f"ms={value}")
    project.tipc("run", "m.toml", *words)


def git(project, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    done = subprocess.run(["git", *identity, *words], cwd=project.root, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(project):
    git(project, "commit", "--allow-empty", "-m", str(random.random()))
    return git(project, "rev-parse", "HEAD")


def groups(project, *folders):
    return json.loads(project.tipc("compare", *folders, "--format=json", status=1).stdout)["groups"]


@pytest.mark.parametrize("shallow", [False, True])
def test_a_topic_branch_gives_neither_commits_nor_an_accepted_level(project, shallow):
    git(project, "init", "-b", "main")
    good = commit(project)
    for value in (100, 101, 99):
        night(project, value)
    git(project, "checkout", "-b", "topic"), commit(project), night(project, 900), project.tipc("history", "accept")
    git(project, "checkout", "main")
    bad = commit(project)
    if shallow:
        project.write(".git/shallow", f"{bad}\n")
    night(project, 900)
    [group] = groups(project)
    assert (group["last_good"]["commit"], group["first_bad"]["commit"]) == (good, bad)


def test_a_metric_that_vanished_is_a_regression_until_it_is_accepted(project):
    night(project, 100), project.write("value", "nothing")
    project.tipc("run", "m.toml"), project.tipc("run", "m.toml")
    assert "ms 100 -> absent" in project.tipc("compare", status=1).stdout
    project.tipc("history", "accept"), project.tipc("compare")


def test_a_reused_result_hides_no_regression(project):
    for value in (100, 101, 99, 900):
        night(project, value)
    [before] = groups(project)
    project.tipc("run", "m.toml", "--changed")
    [after] = groups(project)
    assert after["first_bad"]["started"] == before["first_bad"]["started"]
    assert after["change"] == before["change"]


@pytest.mark.parametrize(
    ("before", "after", "figures"),
    [
        ("0.810", "0.811", None),
        ("0.810", "0.820", "0.810 -> 0.820 (+1.2%)"),
        ("0.8", "0.85", "0.80 -> 0.85"),
        ("1.2k", "1.3k", None),
        ("1.2k", "1.4k", "1200 -> 1400"),
        ("1.2 s", "1300 ms", "1.200 -> 1.300"),
    ],
)
def test_one_printed_digit_is_no_move(project, before, after, figures):
    night(project, before, "--out=a"), night(project, after, "--out=b")
    assert (figures or "no regressions") in project.tipc("compare", "a", "b", status=int(bool(figures))).stdout


def test_a_small_shift_is_named_across_shards(project):
    rng = random.Random(0)
    cells = [{"model": model, "batch": batch} for model in "abcd" for batch in range(12)]
    with opened(write=True) as database:
        for number in range(13):
            jobs = []
            for cell in cells:
                ms = rng.gauss(103 if number == 12 and cell["model"] == "b" else 100, 1)
                jobs.append(job(params=cell, metrics={"ms": ms}, better={"ms": "lower"}))
            for shard in (0, 1):
                write_run(project, f"{number}/{shard}", jobs[shard::2], time=1000.0 + 10 * number + shard, partial=True)
                add_journal(database, Journal(project.root / f"{number}/{shard}"))
    [group] = groups(project, "12")
    assert (group["values"], len(group["jobs"])) == ({"model": ["b"]}, 12)


def test_a_test_that_breaks_in_a_red_job_has_its_own_runs(project):
    project.write("m.toml", 'steps.s = { run = "cp tests t.xml", junit = "t.xml" }')
    case, stories = "<testcase name='{}'><failure message='{}'/></testcase>", []
    for names in ("a", "a", "ab", "ab"):
        project.write("tests", f"<testsuite>{''.join(case.format(name, name * 3) for name in names)}</testsuite>")
        project.tipc("run", "m.toml", "--out", str(len(stories)), status=1)
        stories += json.loads(project.tipc("report", str(len(stories)), "--format=json").stdout)["news"] or [None]
    assert [story["kind"] for story in stories[1:]] == ["old", "new", "old"]
    assert stories[3]["first_bad"]["started"] == stories[2]["first_bad"]["started"]
    for folders in (["2"], ["1", "2"]):
        text = project.tipc("compare", *folders, status=1).stdout
        assert "b: bbb" in text and "aaa" not in text
    project.tipc("compare", "3")


def test_a_blocked_job_does_not_seem_to_pass(project):
    project.write("m.toml", 'steps.a.run = "test ! -e broken"\nsteps.b = { run = "true", needs = ["a"] }')
    project.tipc("run", "m.toml"), project.write("broken", "")
    project.tipc("run", "m.toml", status=1)
    assert "blocked or skipped now" in project.tipc("compare", status=1).stdout
    project.tipc("run", "m.toml", status=1)
    assert "blocked" not in project.tipc("compare").stdout
    assert "last blocked" in project.tipc("history", "m:b").stdout


def test_the_summary_and_the_markdown_report_name_a_slowdown_as_compare_does(project):
    project.write("m.toml", 'steps.s = { run = "cat ms", metrics.ms = { label = "ms", better = "lower" } }')
    for value in (100, 101, 99, 100, 300):
        project.write("ms", f"ms={value}")
        summary = project.tipc("run", "m.toml", "-q").stdout
        assert ("got worse" in summary) == (value == 300)
    [line] = [line for line in project.tipc("compare", status=1).stdout.splitlines() if "100 -> 300" in line]
    assert line in summary
    assert "100 -> 300" in project.tipc("report", "--format", "markdown").stdout
