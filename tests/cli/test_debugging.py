"""`tipc log` and `--interactive`."""

import os
import pty
import select
import subprocess
import sys
import termios

import pytest
from support import TIPC


def test_log_prints_the_output_of_a_job_or_of_those_that_match(project):
    project.write(
        "m.toml",
        """
        axes.v = ["a*", "ab"]
        steps.s.run = "echo {{ v }}; test {{ v }} != ab"
        steps.t = { needs = ["s"], run = "true" }
        """,
    )
    project.tipc("run", "m.toml", "--out", "run", status=1)
    assert project.tipc("log", "m:s:v=a*").stdout == "a*\n"
    assert project.tipc("log", "m:s*", "run").stdout == "==> m:s:v=a* <==\na*\n==> m:s:v=ab <==\nab\n"
    assert "did not run: needs m:s:v=ab" in project.tipc("log", "*t*ab").stderr
    assert "did you mean 'm:s:v=ab'" in project.tipc("log", "m:s:v=abb", status=2).stderr


def test_follow_waits_for_a_job_of_a_parallel_run_and_shows_it_live_through_its_retry(project):
    project.write(
        "m.toml",
        """
        steps.other.run = "echo > begun; echo noise; until [ -e end ]; do sleep 0.02; done"
        steps.gate.run = "until [ -e open ]; do sleep 0.02; done"
        [steps.s]
        needs = ["gate"]
        retries = 1
        run = "test ! -e go || { echo second; exit; }; echo first; until [ -e go ]; do sleep 0.02; done; false"
        """,
    )
    run = project.start("run", "m.toml", "-j", "2", "-q")
    project.wait_for_line("begun")
    log = project.start("log", "--follow", "m:s")
    project.write("open", "")
    assert log.stdout.readline() == "first\n"
    project.write("go", "")
    assert (log.stdout.read(), log.wait(), run.poll()) == ("second\n", 0, None)
    project.write("end", "")
    assert run.wait(60) == 0


@pytest.fixture
def debugged(project):
    project.write("train.py", "answer = int(open('data').read())\nbreakpoint()\nprint(f'score={answer}')\n")
    project.write(
        "m.toml",
        f"""
        axes.n = [1, 2]
        steps.data.run = "echo {{{{ n }}}} > data"
        [steps.train]
        needs = ["data"]
        run = "{sys.executable} train.py"
        timeout = 0.01
        metrics.score = {{ pattern = 'score=(\\d+)', min = 40 }}
        """,
    )
    return ["run", "m.toml", "--only", "*train*2", "--interactive", "--out", "run"]


def test_pdb_works_through_a_real_terminal(project, debugged):
    ours, theirs = pty.openpty()
    settings = termios.tcgetattr(theirs)
    process = subprocess.Popen([*TIPC, *debugged], preexec_fn=lambda: os.login_tty(theirs))

    def after(keys, expected):
        os.write(ours, keys)
        shown = b""
        while expected not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)

    try:
        after(b"", b"(Pdb) ")
        after(b"\x03", b"--KeyboardInterrupt--")
        after(b"p answer * 111\r", b"222")
        after(b"answer = 42\r", b"(Pdb) ")
        after(b"c\r", b"PASSED")
        assert process.wait(60) == 0
    finally:
        process.kill()
    assert project.finished()["m:train:n=2"]["metrics"] == {"score": 42}
    assert termios.tcgetattr(theirs) == settings


def test_input_that_ends_ends_the_debugger_and_only_one_job_can_have_the_terminal(project, debugged):
    done = subprocess.run([*TIPC, *debugged], input="p answer * 111\n", capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.count("222\n") in (1, 2)) == (1, True)
    assert "2 jobs" in project.tipc("run", "m.toml", "--step", "train", "--interactive", status=2).stderr
