"""A job whose node goes away is launched again. Here the local executor reports exit status 99 as such a loss."""

import pytest
from support import run_steps

from tipc import Step
from tipc.execute.executor import Ended, ended

# Counts its launches in a file, and loses its node in those whose number matches the pattern.
LOSE = "echo >> launches; case $(wc -l < launches) in {0}) exit 99;; esac"


@pytest.fixture(autouse=True)
def lose_nodes(monkeypatch):
    def report(launch, ending):
        return Ended(launch, None, "its node was lost", lost=True) if ending.code == 99 else ended(launch, ending)

    monkeypatch.setattr("tipc.executors.local.ended", report)


@pytest.mark.parametrize(
    ("lost", "rules", "status", "launches", "attempts"),
    [
        ("[1-3]", {}, "passed", 4, 1),
        ("*", {}, "failed", 4, 1),
        ("*", {"retries": 1}, "failed", 5, 2),
        ("2", {"repeat": 3}, "passed", 5, 1),
    ],
)
def test_three_lost_nodes_cost_no_attempt(project, lost, rules, status, launches, attempts):
    (job,) = run_steps({"a": Step(LOSE.format(lost), **rules)}).jobs
    assert (job.status, project.read("launches").count("\n"), job.attempts) == (status, launches, attempts)


@pytest.mark.parametrize(("lost", "status", "launches"), [("1", "skipped", 2), ("*", "failed", 4)])
def test_skip_if_is_asked_again_after_a_lost_node(project, lost, status, launches):
    (job,) = run_steps({"a": Step("true", skip_if=LOSE.format(lost))}).jobs
    assert (job.status, project.read("launches").count("\n"), job.attempts) == (status, launches, 0)
