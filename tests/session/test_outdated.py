"""Ways in which several runs in one folder, or several folders, could look like a pass."""

import json
from dataclasses import replace

import pytest
from support import outcomes, run_steps

import tipc
from tipc import Matrix, Step
from tipc.session import preflight
from tipc.store.journal_reader import read_results


def ran(project, steps, axes=None, **options):
    """The jobs that were started. Each step's command is put after one that records that."""
    recording = {name: replace(step, run=f"echo {{{{ job.id }}}} >> ran; {step.run}") for name, step in steps.items()}
    run_steps(recording, axes, out="run", resume=True, **options)
    return [line.removeprefix("m:") for line in project.new_words("ran")]


def test_a_job_that_broke_off_is_not_skipped_for_its_leftovers(project):
    steps = {"gate": Step("test ! -e shut"), "get": Step("touch data; false", needs=["gate"], skip_if="test -e data")}
    assert ran(project, steps) == ["gate", "get"]
    assert ran(project, steps) == ["get"]
    assert ran(project, {**steps, "gate": Step("false")}) == ["gate"]
    assert ran(project, steps) == ["gate", "get"]
    assert not read_results("run").ok


CHAIN = {
    "train": Step("true"),
    "fetch": Step("true", needs=["train"], skip_if="true"),
    "infer": Step("true", needs=["fetch"]),
    "sum": Step("true", after=["infer"]),
    "other": Step("true"),
}


@pytest.mark.parametrize(
    ("change", "selected", "outdated"),
    [
        ({"train": Step(": new")}, "train", ["fetch", "infer", "sum"]),
        ({"train": Step(": new")}, "fetch", ["infer", "sum"]),
        ({"infer": Step(": new", needs=["fetch"])}, "other", ["infer", "sum"]),
        ({"sum": Step("true", after=["infer", "other"])}, "other", ["sum"]),
        ({"fetch": Step("true", needs=["train"], skip_if="false")}, "other", ["fetch", "infer", "sum"]),
    ],
)
def test_a_partial_resume_leaves_what_it_outdates_unfinished(project, change, selected, outdated):
    ran(project, CHAIN)
    ran(project, CHAIN | change, only=f"m:{selected}")
    results = read_results("run")
    assert (results.ok, sorted(results.outdated)) == (False, [f"m:{name}" for name in outdated])
    assert set(ran(project, CHAIN | change)) | {"fetch", "train"} == {*outdated, "fetch", "train"}
    assert read_results("run").ok


def test_jobs_that_were_added_or_unblocked_meanwhile_are_unfinished(project):
    steps = {"train": Step("test -e fixed"), "infer": Step("true", needs=["train"])}
    ran(project, steps, {"n": [1]})
    project.switch("fixed")
    ran(project, steps, {"n": [1, 2]}, only="m:train:n=1")
    assert (read_results("run").ok, read_results("run").unfinished) == (False, 3)


def test_a_failure_that_is_no_longer_allowed_does_not_pass(project):
    ran(project, {"a": Step("false", allow_failure=True), "b": Step("true")})
    ran(project, {"a": Step("false"), "b": Step("true")}, only="m:b")
    assert not read_results("run").ok


@pytest.mark.parametrize(
    ("setup", "last", "again"),
    [
        ({}, Step("echo", after=["test"], always=True), True),
        ({}, Step("echo", always=True), True),
        ({}, Step("rm scratch", after=["test"]), True),
        ({}, Step("echo a summary", after=["test"]), True),
        ({"creates": "scratch"}, Step("echo", after=["test"], always=True), False),
        ({"creates": "scratch"}, Step("echo rebuilt > scratch", after=["test"]), True),
    ],
)
def test_a_set_up_runs_again_where_a_later_step_may_have_undone_it(project, setup, last, again):
    steps = {
        "setup": Step("date > scratch", **setup),
        "build": Step("touch built", needs=["setup"], creates="built"),
        "test": Step("test -e scratch; test -e fixed", needs=["build"]),
        "last": last,
    }
    ran(project, steps)
    project.switch("fixed")
    assert ran(project, steps) == ["setup", "build"] * again + ["test", "last"]
    assert read_results("run").ok
    assert ran(project, steps) == ["setup", "build", "test", "last"] * ("rebuilt" in last.run)


def test_an_always_job_runs_again_once_anything_in_its_file_has(project):
    steps = {"work": Step("test -e fixed"), "last": Step("true", always=True)}
    ran(project, steps)
    assert ran(project, steps) == ["work", "last"]


def test_a_run_that_is_too_large_to_keep_in_memory_loses_no_job(project):
    many = preflight.KEPT_JOBS + 10  # blocked, which takes no process
    steps = {"a": Step("false", over=[]), "b": Step("true", needs=["a"], over=["n"]), "c": Step("true", over=[])}
    results = run_steps(steps, {"n": range(many)})
    assert list(outcomes(results).values()) == ["failed", *["blocked"] * many, "passed"]


def test_resume_finds_the_run_of_its_own_matrix_and_mode(project):
    a, b = (Matrix(name, modes=["x", "y"], steps={"s": Step("true")}) for name in "ab")
    first = tipc.run(a, "x").folder
    second = tipc.run(b, "x").folder
    assert tipc.run(a, "x", resume=True).folder == first
    for mode, resume, message in [
        ("y", True, "no run of these"),
        ("y", first, "mode 'x'"),
        ("x", second, "a run of b"),
    ]:
        with pytest.raises(tipc.TipcError, match=message):
            tipc.run(a, mode, resume=resume)


def test_the_closing_summary_says_what_ran_and_is_that_of_the_report(project):
    project.write("m.toml", 'axes.n = [1, 2]\nsteps.s.run = "test {{ n }} = 1"')
    *summary, pointer, verdict = project.tipc("run", "m.toml", "-q", status=1).stdout.splitlines()
    assert [*summary, verdict] == project.tipc(*pointer.partition(": tipc ")[2].split()).stdout.splitlines()
    done = project.tipc("run", "m.toml", "--resume", "--where", "n == 1")
    assert done.stdout.endswith("; 0 ran, 1 reused\n")
    assert "but the run in .tipc/runs/" in done.stderr


def test_a_resume_names_the_failures_that_its_plan_has_dropped(project):
    project.write("m.toml", 'axes.n = [1, 2, 3]\nsteps.s.run = "test {{ n }} != 2"')
    project.tipc("run", "m.toml", status=1)
    said = project.tipc("run", "m.toml", "--resume", "--set", "n=1").stderr
    assert "no longer has 1 job that failed, and reports now leave out m:s:n=2\n" in said


@pytest.fixture
def shards(project):
    for folder, number, command in [("1", 1, "true"), ("2", 2, "true"), ("again", 2, "true"), ("edited", 2, ":")]:
        run_steps({"s": Step(command)}, {"n": range(4)}, shard=(number, 2), out=folder)
    for folder in ("monday", "tuesday"):
        run_steps({"s": Step("true")}, {"n": range(4)}, out=folder)
    return project


@pytest.mark.parametrize(
    ("folders", "gap"),
    [
        ("1 2", None),
        ("1", "shard 2/2 is missing"),
        ("1 2 again", "2, again repeat the same jobs"),
        ("1 edited", "shard 2/2 is missing for 1, as the others are from another plan"),
        ("monday tuesday", "monday, tuesday repeat"),
    ],
)
def test_folders_that_do_not_add_up_to_one_run_are_unfinished(shards, folders, gap):
    report = json.loads(shards.tipc("report", *folders.split(), "--format", "json").stdout)
    assert report["verdict"] == ("unfinished" if gap else "passed")
    assert gap is None or gap in report["gaps"][0]


def test_shards_of_two_commits_are_not_one_run(shards, monkeypatch):
    for number, commit in enumerate(["a" * 40, "b" * 40], 1):
        monkeypatch.setattr("tipc.session.run.commit_here", lambda commit=commit: (commit, False))
        run_steps({"s": Step("true")}, {"n": range(4)}, shard=(number, 2), out=f"night/{number}")
    assert "different commits: night/1 at aaaaaaaa, night/2 at bbbbbbbb" in shards.tipc("report", "night").stdout
    assert "PASSED" in shards.tipc("report", "night/1", "2").stdout  # the second ran outside git


def test_partial_accepts_a_lone_shard_and_compare_tells_unselected_from_removed(shards):
    assert "PASSED" in shards.tipc("report", "1", "--partial").stdout
    assert "shard 2/2 is missing" in shards.tipc("compare", "monday", "1", status=1).stdout
    changes = json.loads(shards.tipc("compare", "monday", "1", "--partial", "--format", "json").stdout)
    assert (len(changes["not_selected"]), changes["removed"]) == (2, [])
    assert "no job in common" in shards.tipc("compare", "1", "2", "--partial", status=2).stderr
