"""Each check fails a job that exited 0."""

import sys

import pytest

import tipc
from tipc import Matrix, Step
from tipc.judging.output import LONGEST_LINE


def judged(project, printed, **checks):
    project.write("printed", printed)
    [job] = tipc.run(Matrix(steps={"s": Step("cat printed", **checks)})).jobs
    assert job.exit_code == 0
    return job


@pytest.mark.parametrize(
    ("printed", "value", "reason"),
    [
        (b"acc=0.2\nacc=0.95\n", 0.95, ""),
        (b"acc=0.95\nacc=0.2", 0.2, "acc is 0.2, below the minimum 0.9"),
        (b"acc=0.9", 0.9, ""),
        (b"acc=1.5\n", 1.5, "acc is 1.5, above the maximum 1"),
        (b"acc=0.95\nacc=nan\n", None, "acc is 'nan', which is not a number"),
        (b"acc=inf\n", None, "acc is inf, above the maximum 1"),
        (b"\x1b[1macc\x1b[0m=\x1b[38;5;2m0.95\x1b[0m\r\n", 0.95, ""),
        (b"acc=0.1\racc=0.5\racc=0.95.\r", 0.95, ""),
        (b"\xff\xfe\x00acc=0.95 \xc3", 0.95, ""),
        (b"x" * (2 * LONGEST_LINE - 6) + b"acc=0.95 " + b"x" * LONGEST_LINE, 0.95, ""),
    ],
    ids=range(10),
)
def test_the_last_match_of_a_metric_is_held_to_its_bounds(project, printed, value, reason):
    job = judged(project, printed, metrics={"acc": {"pattern": r"acc=([\w.]+)", "min": 0.9, "max": 1}})
    assert (job.metrics, job.reason, job.failed) == ({"acc": value}, reason, bool(reason))


def test_a_missing_metric_fails_only_where_it_has_a_bound(project):
    assert "loss was not found" in judged(project, b"done", metrics={"loss": {"pattern": "loss=(.)", "max": 1}}).reason
    assert judged(project, b"done", metrics={"loss": {"pattern": "loss=(.)"}}).status == "passed"


def test_a_bound_may_differ_from_job_to_job(project):
    metric = {"pattern": r"(\d+)", "min": {"by": "model", "small": 80, "large": "{{ 80 + 10 }}"}}
    results = tipc.run(Matrix(axes={"model": ["small", "large"]}, steps={"s": Step("echo 85", metrics={"a": metric})}))
    assert [(job.status, job.better) for job in results.jobs] == [
        ("passed", {"a": "higher"}),
        ("failed", {"a": "higher"}),
    ]


def test_fail_on_names_the_line(project):
    job = judged(project, b"ok\r\x1b[31mError\x1b[0m: no data\nError: more\n", fail_on=["^Error:", "absent"])
    assert (job.status, job.reason) == ("failed", "fail_on: '^Error:' matched 'Error: no data'")
    assert judged(project, b"no Error: here", fail_on="^Error:").status == "passed"


@pytest.mark.parametrize(
    ("command", "path", "reason"),
    [
        ("true", "new", "creates: new does not exist"),
        ("true", "old/file", "creates: old/file is left over from an earlier run"),
        ("true", "old", "creates: old is left over from an earlier run"),
        ("touch new", "new", ""),
        ("printf same > old/file", "old/file", ""),
        ("printf same > old/file", "old", ""),
    ],
)
def test_creates_wants_a_file_of_this_run(project, command, path, reason):
    project.write("old/file", "same")
    assert tipc.run(Matrix(steps={"s": Step(command, creates=path)})).jobs[0].reason == reason


def test_skip_if_skips_the_job_and_not_what_needs_it(project):
    project.write("done a b", "")
    steps = {"make": Step("touch made{{ v }}", skip_if="test -e 'done {{ v }}'"), "use": Step("true", needs=["make"])}
    results = tipc.run(Matrix(axes={"v": ["a b", "c"]}, steps=steps))
    assert (results.ok, [job.status for job in results.jobs]) == (True, ["skipped", "passed", "passed", "passed"])
    assert [path.name for path in project.root.glob("made*")] == ["madec"]


def test_show_prints_a_file_and_the_summary_names_the_check(project):
    project.write(
        "m.toml",
        """
        [steps.s]
        run = "echo speed=3; echo the figures > summary"
        show = "summary"
        metrics.speed = { pattern = 'speed=(.)', min = 5 }
        """,
    )
    printed = project.tipc("run", "m.toml", "-j", "2", status=1).stdout
    assert "--- summary\nthe figures\n" in printed
    assert "speed is 3, below the minimum 5" in printed


@pytest.mark.parametrize(
    ("that", "holds"),
    [
        ("version(release) >= version('1.9')", True),
        ("version(release) < '1.9'", False),
        ("version('none') > '1'", False),
        ("exists('wheels/*.whl')", True),
        ("exists('wheels/*.zip')", False),
        ("size in [1, 2]", True),
        ("size < 2", False),
    ],
)
def test_requirements_are_tested_before_a_run_and_not_in_a_plan(project, that, holds):
    project.write("wheels/a.whl", "")
    matrix = Matrix(
        require=[{"that": that, "message": "{{ release }} will not do"}],
        vars={"release": "1.10", "python": sys.executable},
        axes={"size": [1, 2]},
        steps={"s": Step("touch ran")},
    )
    assert len(list(matrix.plan())) == 2
    if holds:
        tipc.run(matrix)
    else:
        with pytest.raises(tipc.MatrixError, match=r"1\.10 will not do"):
            tipc.run(matrix)
    assert (project.root / "ran").exists() == holds
