import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support import REPOSITORY, is_alive, run_steps, wait_until

import tipc
from tipc import Step
from tipc.analysis.verdicts.news import news

HISTORY = ".tipc/history.sqlite"
TIMED = '[steps.s]\nrun = "cat ms"\nmetrics.ms = { label = "ms", better = "lower" }\n'


def courses(project, *words):
    jobs = json.loads(project.tipc("history", *words, "--format", "json").stdout)["jobs"]
    return {job["id"]: job["results"] for job in jobs}


def commit(project):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "change"], check=True)
    return subprocess.run([*git, "rev-parse", "HEAD"], check=True, capture_output=True, text=True).stdout.strip()


def test_the_summary_tells_new_failures_from_old_and_flipping_ones(project):
    project.write(
        "m.toml", 'axes.j = ["new", "old", "flip", "fixed"]\n[steps.s]\nover = ["j"]\nrun = "! grep {{ j }} bad"'
    )
    commits = []
    for bad in ("flip", "", "old flip fixed", "old fixed", "new old flip"):
        project.write("bad", bad)
        commits.append(commit(project))
        results = tipc.run(tipc.load("m.toml"))
    found = {job_id[6:]: (each.kind, each.last_good, each.first_bad) for job_id, each in news(results).items()}
    assert {
        name: (kind, commits.index(good.commit), commits.index(bad.commit)) for name, (kind, good, bad) in found.items()
    } == {
        "new": ("new", 3, 4),
        "old": ("old", 1, 2),
        "flip": ("flipping", 3, 4),
        "fixed": ("fixed", 1, 2),
    }
    assert f"new failures (1)\n  m:s:j=new: last good {commits[3][:10]}" in project.tipc("report").stdout
    report = json.loads(project.tipc("report", "--format", "json").stdout)
    assert (report["commit"], report["news"][1]["first_bad"]["commit"]) == (commits[4], commits[2])
    assert "oldest to newest" in (table := project.tipc("history").stdout)
    assert "F.F.F" in table


def test_compare_with_one_folder_until_a_new_level_is_accepted(project):
    project.write("m.toml", TIMED)

    def night(ms):
        project.write("ms", f"ms={ms}\n")
        return tipc.run(tipc.load("m.toml")).folder

    assert "too little history" in project.tipc("compare", night(100), status=2).stderr
    assert "too little history to judge ms" in project.tipc("compare", night(104)).stdout
    quiet = [night(ms) for ms in (97, 101, 99, 103, 98)][-1]
    changes = json.loads(project.tipc("compare", night(150), "--format", "json", status=1).stdout)
    assert [(each["metric"], each["new"]) for each in changes["worse"]] == [("ms", 150)]
    assert project.tipc("compare", quiet).stdout == "no regressions\n"  # later runs do not count
    project.tipc("history", "accept")
    project.tipc("compare", night(151))
    assert [each["metrics"]["ms"] for each in courses(project, "ms", "--last", 2)["m:s"]] == [150, 151]


def test_runs_may_write_at_once_and_journals_rebuild_it(project):
    project.write("m.toml", 'axes.n = [1, 2, 3]\n[steps.s]\nover = ["n"]\nrun = "true"')
    for process in [project.start("run", "m.toml") for _ in range(4)]:
        assert "warning" not in process.communicate()[1]
    whole = courses(project)
    assert [len(results) for results in whole.values()] == [4, 4, 4]
    Path(HISTORY).unlink()
    folders = sorted(Path(".tipc/runs").iterdir(), reverse=True)
    project.tipc("history", "add", *folders, folders[0])
    assert courses(project) == whole


def test_a_folder_of_the_first_release_can_be_added(project):
    project.tipc("history", "add", REPOSITORY / "tests/released/1")
    lines = map(json.loads, (REPOSITORY / "tests/released/1/results.jsonl").read_text().splitlines())
    ran = {line["id"]: line["status"] for line in lines if line.get("status") in ("passed", "failed", "timeout")}
    assert {job_id: results[-1]["status"] for job_id, results in courses(project).items()} == ran


@pytest.mark.parametrize("statement", [None, "PRAGMA user_version = 99", "PRAGMA application_id = 7"])
def test_a_damaged_newer_or_foreign_history_is_left_alone(project, statement):
    project.write("m.toml", '[steps.s]\nrun = "true"\ninputs = "m.toml"')
    project.tipc("run", "m.toml")
    if statement:
        with closing(sqlite3.connect(HISTORY)) as database:
            database.execute(statement)
    else:
        project.write(HISTORY, b"not a database " * 100)
    before = Path(HISTORY).read_bytes()
    done = project.tipc("run", "m.toml", "--changed")
    assert "warning: cannot write the history" in done.stderr
    assert "reused" not in done.stdout
    assert Path(HISTORY).read_bytes() == before


@pytest.mark.parametrize("line", ["'{'", "'5'", "'[]'", "line || ',' || line", "x'00'"])
def test_nothing_is_reused_where_a_stored_line_was_edited(project, line):
    project.write("m.toml", 'axes.n = [1, 2]\n[steps.s]\nrun = "true {{ n }}"\ninputs = "m.toml"')
    project.tipc("run", "m.toml")
    with closing(sqlite3.connect(HISTORY, isolation_level=None)) as database:
        database.execute(f"UPDATE jobs SET line = {line} WHERE id = 1")
    done = project.tipc("run", "m.toml", "--changed")
    assert "warning: cannot read the history" in done.stderr
    assert "2 passed" in done.stdout and "reused" not in done.stdout


def test_each_of_many_reused_jobs_keeps_the_folder_that_it_ran_in(project):
    project.write("m.toml", f'axes.n = {list(range(250))}\n[steps.s]\nrun = "true {{{{ n }}}}"\ninputs = "m.toml"')
    project.tipc("run", "m.toml", "--out", "all")
    project.tipc("run", "m.toml", "--out", "some", "--where", "n % 7 == 0")
    with closing(sqlite3.connect(HISTORY, isolation_level=None)) as database:
        database.execute("UPDATE jobs SET line = NULL WHERE id IN (2, 100, 101)")  # as after a killed run
    jobs = tipc.run(tipc.load("m.toml"), changed=True).jobs
    expected = [None if n in (1, 99, 100) else "all" if n % 7 else "some" for n in range(250)]
    assert [job.reused_from and Path(job.reused_from).name for job in jobs] == expected


def test_a_run_that_found_it_locked_is_added_later(project, monkeypatch):
    monkeypatch.setattr("tipc.session.recorder._PATIENCE", 0.05)
    project.write("in", "")
    steps = {"s": Step("test ! -e bad", inputs="in")}
    run_steps(steps)
    project.write("bad", "")
    with closing(sqlite3.connect(HISTORY)) as database, pytest.warns(RuntimeWarning, match="locked"):
        database.execute("BEGIN EXCLUSIVE")
        run_steps(steps, out="elsewhere")
    assert not run_steps(steps, changed=True).ok


def test_nothing_is_reused_where_a_run_can_leave_neither_a_result_nor_a_note(project, monkeypatch):
    monkeypatch.setattr("tipc.session.recorder._PATIENCE", 0.05)
    project.write("in", "")
    steps = {"s": Step("test ! -e bad", inputs="in")}
    run_steps(steps)
    Path(".tipc/pending").rmdir()
    project.write(".tipc/pending", "")  # unlike a folder without write permission, this stops root too
    assert run_steps(steps, changed=True).jobs[0].reused
    project.write("bad", "")
    with closing(sqlite3.connect(HISTORY)) as database, pytest.warns(RuntimeWarning) as warnings:
        database.execute("BEGIN IMMEDIATE")  # others can read, but not write
        run_steps(steps, out="elsewhere")
        assert not run_steps(steps, changed=True).ok
    assert "tipc history add elsewhere" in str(warnings[0].message)
    project.tipc("history", "add", "elsewhere")
    assert not run_steps(steps, changed=True).ok


def test_it_can_be_moved_or_switched_off(project, monkeypatch):
    for path in ("/dev/null", "cache/h.sqlite"):
        monkeypatch.setenv("TIPC_HISTORY", path)
        run_steps({"s": Step("true")})
    assert not Path(HISTORY).exists()
    assert len(courses(project)["m:s"]) == 1


def test_it_orders_jobs_and_a_named_report_balances_shards(project):
    project.write("m.toml", 'axes.t = [0, 0.01, 0.02, 0.5]\n[steps.s]\nover = ["t"]\nrun = "sleep {{ t }}"')
    tipc.run(tipc.load("m.toml"))
    tipc.run(tipc.load("m.toml"), jobs=2, out="run")
    assert next(line["id"] for line in project.journal() if "id" in line) == "m:s:t=0.5"
    assert len(project.plan("m.toml", "--shard", "1/2")) == 2
    report = json.loads(project.tipc("report", "--format", "json").stdout)
    report["jobs"][-1]["seconds"] = 600
    project.write("lengths.json", json.dumps(report))
    assert [job["id"] for job in project.plan("m.toml", "--shard", "1/2", "--lengths", "lengths.json")] == ["m:s:t=0.5"]
    assert "is not a report" in project.tipc("plan", "m.toml", "--shard=1/2", "--lengths", HISTORY, status=2).stderr


def test_clean_removes_only_old_folders_that_tipc_made(project):
    project.write("m.toml", '[steps.s]\nrun = "echo > up; exec sleep 60"')
    project.start("run", "m.toml")
    project.wait_for_line("up")
    (running,) = Path(".tipc/runs").iterdir()
    project.write("precious/data", "")
    step = Step("ln -s $PWD/precious {{ job.dir }}/link")
    old, annotated, newest = (run_steps({"s": step}).folder for _ in range(3))
    project.write(f"{annotated}/notes.txt", "")
    shutil.copytree(old, copy := Path(".tipc/runs/20200101-000000-abcd"), symlinks=True)
    (link := Path(".tipc/runs/link")).symlink_to(run_steps({"s": step}, out="outside").folder.absolute())
    (other := Path(".tipc/runs/mine")).mkdir()
    assert project.tipc("clean", "--keep", 1, "--dry-run").stdout == f"{old}\n"
    assert "in use" in project.tipc("clean", "--keep", 1).stderr
    assert set(Path(".tipc/runs").iterdir()) == {running, annotated, newest, copy, link, other}
    assert Path("precious/data").exists()
    assert len(courses(project)["m:s"]) == 4


def test_clean_keeps_the_folder_of_a_killed_run_until_its_jobs_have_ended(project):
    project.write("m.toml", """steps.s.run = "trap '' TERM; echo $$ > up; until [ -e go ]; do sleep 0.02; done" """)
    process = project.start("run", "m.toml", "--grace", "600")
    job = project.wait_for_line("up")
    process.kill()
    process.wait()
    kept = project.tipc("clean", "--keep", 0).stderr
    project.write("go", "")
    process.communicate()
    assert "m:s is still running" in kept
    wait_until(lambda: not is_alive(job))
    assert "removed 1 run folder" in project.tipc("clean", "--keep", 0).stderr
