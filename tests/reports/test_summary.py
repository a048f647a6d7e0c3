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

from tipc.model.past import Past, PastRun
from tipc.reports.summary import summary, table_report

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
    assert "  as a result, 2 jobs did not run\n" in text and text.count("did not run") == text.count("rerun:") == 1
    assert text.count("  m:train:model=large:amp=True:batch=") == 2
    assert re.search(r"step +jobs +passed +failed +blocked +time\n.*\ntrain +8 +6 +2 +0 .*\ninfer +8 +6 +0 +2 ", text)
    assert text.splitlines()[-1].startswith("FAILED: 2 failed, 2 blocked, 12 passed (16 jobs in ")
    assert "overflow" in project.read(re.search(r"log: +(.*)", text)[1])
    again = project.tipc(*shlex.split(re.search(r"rerun: tipc (.*)", text)[1]), status=1)
    assert "FAILED: 1 failed (1 of 16 jobs in " in again.stdout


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


def test_the_table_report_has_every_failure_and_metric():
    jobs = [job("failed", {"n": n}, tail=f"{'A' * n}Error", rerun=f"again {n};", metrics={"v": n}) for n in range(99)]
    text = table_report(results(jobs))
    assert all(f"rerun: again {n};" in text for n in range(99))
    assert len(re.findall(r"^train +\d+ +failed +\d+$", text, re.MULTILINE)) == 99


def test_thousands_of_failures_fit_a_screen():
    jobs = jobs_failing_where(lambda row: f"{'A' * row['a']}Error", combinations(a=range(50), b=range(100)), rerun="x")
    text = summary(results(jobs))
    assert len(text.splitlines()) <= 50
    assert f"\n{50 - text.count('rerun: x')} more causes:\n" in text
    assert text.splitlines()[-2] == "For every job: tipc report run"


@pytest.mark.parametrize("size", [1, 3, 8, 70])
def test_a_run_with_much_of_everything_fits_a_screen_and_leads_with_what_is_new(size):
    facts = {"log": "a.log", "rerun": "again", "metrics": {f"v{n}": 1 for n in range(12)}}
    jobs = []
    for n in range(size):
        facts |= {"step": f"s{n}", "tail": "noise\n" * 20 + f"{'A' * n}Error"}
        jobs += [
            job("failed", {"k": 0}, **facts),
            job("blocked", {"k": 1}, f"s{n}", blocked_by=f"m:s{n}:k=0"),
            job("failed", {"k": 2}, allow_failure=True, **facts),
            job("passed", {"k": 3}, attempts=2, warnings=["odd"], unexpected_pass=True, **facts),
        ]
    past = {f"m:s{size - 1}:k=0": Past(results=(), last_good=PastRun(1.0, "abc", False), first_bad=None, failures=0)}
    left_out = {f"{n}.toml": f"broken: {n}" for n in range(size)}
    text = summary(results(jobs, past=past, left_out=left_out, total=999, running=["m:x"]))
    assert len(text.splitlines()) <= 50
    assert re.search(r"failures? \(1\): (.*)", text)[1].startswith("last good abc ")
    assert "rerun: again" in text


@pytest.mark.parametrize(
    ("options", "extent"),
    [
        ([], "14 jobs"),
        (["--where", "batch > 0"], "14 jobs"),
        (["--step", "train"], "7 of 14 jobs"),
        (["--only", "m:infer:model=small:amp=True:batch=1"], "2 of 14 jobs"),
    ],
)
def test_a_selection_says_what_it_is_a_part_of(project, options, extent):
    exclude = "exclude = [\"model == 'large' and amp and batch == 2\"]\n"
    project.write("m.toml", exclude + MATRIX.replace("exit 3", "true"))
    for done in (project.tipc("run", "m.toml", *options), project.tipc("report")):
        assert f"({extent} in " in done.stdout.splitlines()[-1]


def test_shards_and_reruns_are_selections_too(project):
    project.write("m.toml", "axes.n = [1, 2, 3, 4]\nsteps.s.run = 'test -e mended || test {{ n }} != 4'")
    project.tipc("run", "m.toml", "--out", "all", status=1)
    project.write("mended", "")
    assert "(1 of 4 jobs" in project.tipc("run", "m.toml", "--failed").stdout
    assert "(1 of 4 jobs" in project.tipc("run", "m.toml", "--resume", "all", "--only", "m:s:n=4").stdout
    assert "(4 jobs" in project.tipc("report", "all").stdout
    for n in (1, 2):
        assert "(2 of 4 jobs" in project.tipc("run", "m.toml", "--shard", f"{n}/2", "--out", f"shards/{n}").stdout
    assert re.search(r"\(2 of 4 jobs .*; shard 2/2 is missing\n\Z", project.tipc("report", "shards/1").stdout)
    assert "(4 jobs" in project.tipc("report", "shards").stdout


def test_what_changed_is_said_once_for_several_causes(project):
    project.write("m.toml", "steps.a.run = 'exit $CODE'\nsteps.b.run = 'echo KeyError: x; exit $CODE'")
    project.tipc("run", "m.toml", env={"CODE": "0"})
    text = project.tipc("run", "m.toml", env={"CODE": "1"}, status=1).stdout
    assert text.count("  new failures (1): last good ") == 2
    assert re.findall("since the last good run: (.*)", text) == ["CODE differs", "the same changes as above"]
    assert "fixed (2)\n  m:a: failing since" in project.tipc("run", "m.toml", env={"CODE": "0"}).stdout


def test_a_huge_plan_is_not_counted(project):
    project.write("m.toml", "".join(f"axes.{name} = {list(range(100))}\n" for name in "abcde") + "steps.s.run = 'true'")
    text = project.tipc("run", "m.toml", "--only", "m:s:a=1:b=1:c=1:d=1:e=1").stdout
    assert "(1 of at most 10,000,000,000 jobs" in text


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
