import os
import pty
import re
import shlex
import signal
import subprocess
from contextlib import suppress

import pytest
from journals import awkward_jobs, combinations, job, jobs_failing_where, results
from support import TIPC

from tipc.reports.summary import summary

MATRIX = """
    [axes]
    model = ["small", "large"]
    amp = [false, true]
    batch = [1, 2]

    [steps.train]
    run = 'if [ {{ model }}{{ amp }} = largeTrue ]; then echo "ValueError: overflow at step $$"; exit 3; fi'

    [steps.infer]
    needs = ["train"]
    run = "true"
"""


def test_a_failing_run_says_what_broke_and_how_to_run_it_again(project):
    project.write("m.toml", MATRIX)
    text = project.tipc("run", "m.toml", "-q", status=1).stdout
    assert "2 failures: ValueError: overflow at step" in text
    assert "both failures have model=large and amp=True, and no pass of train has both" in text
    assert "2 jobs did not run, because a needed job failed" in text
    assert re.search(r"step +jobs +passed +failed +blocked +time\n.*\ntrain +8 +6 +2 +0 .*\ninfer +8 +6 +0 +2 ", text)
    assert text.splitlines()[-1].startswith("FAILED: 2 failed, 2 blocked, 12 passed (16 jobs in ")
    assert "overflow" in project.read(re.search(r"log: +(.*)", text)[1])
    again = project.tipc(*shlex.split(re.search(r"rerun: tipc (.*)", text)[1]), status=1)
    assert "FAILED: 1 failed (1 job in " in again.stdout


def test_flaky_and_allowed_failures_are_named_in_a_run_that_passes(project):
    project.write(
        "m.toml",
        """
        [steps.shaky]
        retries = 1
        run = "test -e tried || { touch tried; exit 1; }"
        [steps.optional]
        allow_failure = true
        run = "exit 4"
        """,
    )
    text = project.tipc("run", "m.toml").stdout
    assert "1 job passed only after a retry\n  m:shaky: passed at attempt 2" in text
    assert "does not fail the run\n  m:optional: exit status 4" in text
    assert "PASSED: 1 failed but allowed, 1 flaky (2 jobs" in text


def test_a_failed_check_is_the_error(project):
    project.write(
        "m.toml",
        """
        axes.n = [1, 2, 9]
        [steps.train]
        run = "echo accuracy=0.{{ n }}"
        metrics.accuracy = { pattern = 'accuracy=(.*)', min = 0.5 }
        """,
    )
    assert "2 failures: accuracy is 0.1, below the minimum 0.5" in project.tipc("run", "m.toml", status=1).stdout


def test_an_interrupted_run(project):
    project.write("m.toml", 'axes.n = [1, 2]\n[steps.wait]\nrun = "echo {{ n }} > begun; sleep 60"\n')
    process = project.start("run", "m.toml")
    project.wait_for_line("begun")
    process.send_signal(signal.SIGINT)
    text, _ = process.communicate(timeout=60)
    assert "2 jobs cancelled when the run was stopped, 1 while running" in text
    assert "INTERRUPTED: 2 cancelled (2 jobs" in text


def test_a_few_dozen_failures_are_all_shown():
    jobs = [job("failed", {"n": n}, tail=f"{'A' * n}Error", rerun=f"again {n};") for n in range(48)]
    text = summary(results(jobs))
    assert all(f"rerun: again {n};" in text for n in range(48))
    assert "Not shown" not in text


def test_thousands_of_failures_are_capped():
    jobs = jobs_failing_where(lambda row: f"{'A' * row['a']}Error", combinations(a=range(50), b=range(100)))
    text = summary(results(jobs))
    assert len(text.splitlines()) < 300
    assert "Not shown: 4,940 failures, with 38 other errors among them. For all: tipc report run -o report.html" in text


@pytest.mark.parametrize("colour", [False, True])
def test_users_text_cannot_reach_the_terminal_as_control_characters(colour):
    text = summary(results(awkward_jobs()), colour)
    assert r"\x1b[31m\x00\x07" in text
    plain = re.sub(r"\x1b\[\d+m", "", text) if colour else text
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e\ud800]", plain)


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_on_a_terminal(project, env, coloured):
    project.write("m.toml", '[steps.one]\nrun = "true"\n')
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", **env}
    subprocess.run([*TIPC, "run", "m.toml"], stdout=theirs, stderr=subprocess.PIPE, env=environment, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # how Linux ends a terminal's output
        while data := os.read(ours, 4096):
            shown += data
    os.close(ours)
    assert b"PASSED" in shown
    assert (b"\x1b[" in shown) == coloured
