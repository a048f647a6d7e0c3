"""What users stored with a released format still opens, whole."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import REPOSITORY

FORMATS = sorted((REPOSITORY / "tests/released").iterdir())
KEPT = ("id", "step", "params", "command", "status", "exit_code", "attempts", "metrics", "tail", "reason")


@pytest.mark.parametrize("sample", FORMATS, ids=lambda path: path.name)
def test_the_journal_is_reported_and_resumed_and_the_matrix_gives_the_same_results(project, sample):
    shutil.copytree(sample, "old")
    shutil.copy(sample / "matrix.toml", ".")
    recorded = [{key: job[key] for key in KEPT} for job in project.finished("old").values()]
    reported = json.loads(project.tipc("report", "old", "--format", "json").stdout)["jobs"]
    assert [{key: job[key] for key in KEPT} for job in reported] == recorded

    project.tipc("run", "matrix.toml", "--out", "new", status=1)
    assert [{key: job[key] for key in KEPT} for job in project.finished("new").values()] == recorded

    project.tipc("run", "matrix.toml", "--resume", "old", status=1)
    resumed = json.loads(project.tipc("report", "old", "--format", "json").stdout)["jobs"]
    assert [{key: job[key] for key in KEPT} for job in resumed] == recorded
    assert not any(job["reused"] for job in resumed)  # they ran with other files, on another machine


@pytest.mark.parametrize("sample", FORMATS, ids=lambda path: path.name)
def test_the_history_is_shown_and_added_to(project, sample):
    shutil.copy(sample / "history.toml", ".")
    project.write(".tipc/.gitignore", "*")
    with closing(sqlite3.connect(".tipc/history.sqlite")) as database:
        database.executescript((sample / "history.sql").read_text())
    stored = (project.root / ".tipc/history.sqlite").read_bytes()
    assert "history:test:score=0" in project.tipc("history").stdout
    assert (project.root / ".tipc/history.sqlite").read_bytes() == stored
    assert [job["id"] for job in project.plan("history.toml", "--failed")] == ["history:test:score=0"]
    assert "1 earlier pass does not count" in project.tipc("run", "history.toml", "--changed", status=1).stderr
    assert "1 ran, 1 reused" in project.tipc("run", "history.toml", "--changed", status=1).stdout
    jobs = json.loads(project.tipc("history", "--format", "json").stdout)["jobs"]
    assert [[(each["status"], each["metrics"]) for each in job["results"]] for job in jobs] == [
        [("passed", {"score": 2})] * 3,
        [("failed", {"score": 0})] * 4,
    ]
