"""`allow_failure = { error = PATTERN }` allows that error, and hides no other."""

import subprocess

import pytest
from support import run_steps

from tipc import Step
from tipc.cli.shell_script import script_lines
from tipc.loading import LoadOptions, load_file
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite

ACCURACY = {"acc": {"label": "acc", "min": 0.9}}
COMMANDS = [
    ("echo out of memory; false", True),
    ("echo out of memory >&2; echo; exit 3", True),
    ("echo no such file; false", False),
    ("echo out of memory, so halving the batch; echo no such file; false", False),
    ("echo out of memory, so halving the batch; exit 139", False),
    ("false", False),
]


def is_allowed(command, error="out of memory", **keys):
    results = run_steps({"s": Step(command, allow_failure={"error": error}, **keys)})
    [job] = results.jobs
    assert job.failed and results.ok == job.allow_failure
    return job.allow_failure


@pytest.mark.parametrize(("command", "expected"), COMMANDS)
def test_the_last_line_must_show_the_error_in_a_run_and_in_a_script(project, command, expected):
    assert is_allowed(command) == expected
    project.write("m.toml", f"[steps.s]\nrun = '{command}'\nallow_failure.error = 'out of memory'")
    suite = Suite([load_file("m.toml", LoadOptions())], None, Selection())
    script = "\n".join(script_lines(suite, suite.jobs()))
    assert (subprocess.run(["bash", "-c", script], capture_output=True).returncode == 0) == expected


@pytest.mark.parametrize(
    ("command", "error", "keys", "expected"),
    [
        ("echo known; echo Bye; false", r"known\nBye", {}, True),
        ("exit 3", "exit status 3$", {}, True),
        ("echo known; sleep 60", "known", {"timeout": 0.3}, False),
        ("sleep 60", "timed out", {"timeout": 0.3}, True),
        ("echo known; false", "known", {"metrics": ACCURACY, "creates": "model"}, True),
        ("echo acc: 0.1; echo known; false", "known", {"metrics": ACCURACY}, False),
        ("echo acc: 0.1", "acc is .* below", {"metrics": ACCURACY}, True),
        ("echo acc: 0.1", "acc is .* below", {"metrics": ACCURACY, "creates": "model"}, False),
        ("echo acc: 0.1; echo known", "known", {"metrics": ACCURACY}, False),
        ("echo Error: known; echo done", "known", {"fail_on": "Error"}, True),
        ("echo Error: known; echo Error: new", "known", {"fail_on": "Error"}, False),
        ("echo new", "known", {"fail_on": "known|new"}, False),
        ("echo Error: new; echo known; false", "known", {"fail_on": "Error"}, False),
        ("echo known; false", "known", {"retries": 1}, True),
        ("test -e seen && echo known; touch seen; false", "known", {"retries": 1}, False),
    ],
)
def test_all_that_went_wrong_must_match(project, command, error, keys, expected):
    assert is_allowed(command, error, **keys) == expected


@pytest.mark.parametrize(
    ("more", "ending", "expected"),
    [
        ('<testcase name="b"/>', "exit 1", True),
        ('<testcase name="b"/>', "exit 139", False),
        ('<testcase name="b"><failure message="new"/></testcase>', "echo known; exit 1", False),
        ('<testcase name="a"><error message="new, in its teardown"/></testcase>', "true", False),
    ],
)
def test_every_failure_of_every_test_must_match(project, more, ending, expected):
    project.write("given", f'<testsuite><testcase name="a"><failure message="known"/></testcase>{more}</testsuite>')
    assert is_allowed(f"cp given t.xml; {ending}", "known", junit="t.xml") == expected


@pytest.mark.parametrize(
    ("variant", "error", "expected"),
    [("acc: 0.1 loss: 1", "acc is", True), ("acc: 0.1 loss: 5", "acc is", False), ("acc: 1 loss: 5", "loss is", True)],
)
def test_a_known_failure_of_its_own_hides_no_failed_comparison(project, variant, error, expected):
    step = Step(
        f"test {{{{ p }}}} = a && echo acc: 1 loss: 1 || echo {variant}",
        against={"p": "a"},
        metrics=ACCURACY | {"loss": {"label": "loss", "within": 0.1}},
        allow_failure={"when": "p == 'b'", "error": error},
    )
    results = run_steps({"s": step}, {"p": ["b", "a"]})
    assert ([job.status for job in results.jobs], results.ok) == (["failed", "passed"], expected)


def test_it_holds_only_where_when_does_and_never_marks_a_pass(project):
    step = Step("echo known; test {{ n }} = 3", allow_failure={"when": "n != 2", "error": "known"})
    assert [job.allow_failure for job in run_steps({"s": step}, {"n": [1, 2, 3]}).jobs] == [True, False, False]


def test_a_resumed_run_judges_by_the_pattern_as_it_is_now(project):
    def is_ok(error, **options):
        steps = {"s": Step("echo known; false", allow_failure={"error": error}), "t": Step("true")}
        return run_steps(steps, out="run", **options).ok

    assert is_ok("known") and is_ok("known", resume=True) and not is_ok("other", resume=True)
