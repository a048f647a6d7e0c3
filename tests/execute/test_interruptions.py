"""Time-outs and signals end every descendant of a job, and nothing else."""

import os
import signal
import subprocess
import sys
import time

import pytest
from support import TIPC, is_alive, wait_until

import tipc
from tipc import Matrix, Step
from tipc.processes.table import read_process
from tipc.processes.tree import _parents_first

# A child, one in its own session, an orphan in its own session, and such an orphan with no environment left.
FAMILY = """
    stay() { "$@" bash -c 'echo $$ >> pids; exec sleep 600' >/dev/null 2>&1 & }
    sleep 0.2
    stay; stay setsid; (stay setsid); (stay setsid env -i)
    until [ "$(cat pids 2>/dev/null | wc -l)" = 4 ]; do sleep 0.01; done
    echo $$ >> pids; echo ready > ready
"""


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"]) as process:
        yield process
        assert process.poll() is None
        process.kill()


def survivors(project):
    pids = project.read("pids").split()
    assert len(pids) >= 5
    return [pid for pid in pids if is_alive(pid)]


def test_a_timeout_ends_the_whole_family_politely(project, bystander):
    project.write("family.sh", FAMILY)
    [job] = tipc.run(Matrix(steps={"s": Step("trap 'touch asked' TERM; . family.sh; wait", timeout=3)})).jobs
    assert job.status == "timeout"
    assert (project.root / "asked").exists()
    assert not survivors(project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_ends_the_whole_family_and_runs_what_always_runs(project, bystander, number):
    project.write("family.sh", FAMILY)
    project.write(
        "m.toml",
        """
        steps.done.run = "true"
        steps.hung.run = ". family.sh; wait"
        steps.next.run = "true"
        steps.tidy = { run = "true", after = ["hung"], always = true }
        """,
    )
    process = project.start("run", "m.toml", "--out", "run")
    project.wait_for_line("ready")
    process.send_signal(number)
    process.send_signal(signal.SIGHUP)  # as a closing terminal may add; it must not cut the clean-up short
    assert "--resume run" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert not survivors(project)
    assert project.statuses() == {"m:done": "passed", "m:hung": "cancelled", "m:next": "cancelled", "m:tidy": "passed"}


def test_a_card_goes_back_only_when_what_a_job_left_behind_is_gone(project, bystander):
    project.write("family.sh", FAMILY)
    steps = {
        "leaver": Step("trap '' TERM; . family.sh", gpus=0),
        "next": Step(
            "for pid in $(cat pids); do if grep -s '^State:.[^Z]' /proc/$pid/status; then exit 1; fi; done", gpus=0
        ),
    }
    assert tipc.run(Matrix(steps=steps), gpus="0", grace=0.5).ok
    assert not survivors(project)


def test_one_jobs_end_leaves_its_neighbours_family_alone(project):
    project.write("family.sh", FAMILY)
    steps = {
        "keeper": Step(
            ". family.sh; until [ -e go ]; do sleep 0.02; done; for pid in $(cat pids); do kill -0 $pid; done"
        ),
        "hung": Step("until [ -e ready ]; do sleep 0.02; done; setsid sleep 600", timeout=2),
        "signal": Step("touch go", after=["hung"]),
    }
    assert [job.status for job in tipc.run(Matrix(steps=steps), jobs=2).jobs] == ["passed", "timeout", "passed"]


def test_a_second_signal_kills_a_job_that_ignores_the_first(project):
    project.write(
        "m.toml",
        """steps.s.run = "trap 'echo > asked' TERM; echo $$ > pid; while true; do sleep 0.05 || true; done" """,
    )
    process = project.start("run", "m.toml", "--grace", "600")
    pid = project.wait_for_line("pid")
    process.send_signal(signal.SIGINT)
    project.wait_for_line("asked")
    time.sleep(0.3)  # a signal straight after the first is taken for its echo
    assert is_alive(pid)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (process.returncode, is_alive(pid)) == (130, False)


def test_under_nohup_a_hang_up_is_ignored(project):
    project.write("m.toml", 'steps.s.run = "echo > ready; until [ -e go ]; do sleep 0.02; done; sleep 0.3"')
    with subprocess.Popen(["nohup", *TIPC, "run", "m.toml"], stdout=subprocess.DEVNULL) as process:
        project.wait_for_line("ready")
        process.send_signal(signal.SIGHUP)
        project.write("go", "")
    assert process.returncode == 0


def test_the_library_cleans_up_and_then_lets_ctrl_c_through(project):
    program = """
        import signal, tipc
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            tipc.run(tipc.Matrix(steps={"s": tipc.Step("echo $$ > pid; sleep 600")}))
        except KeyboardInterrupt:
            raise SystemExit(7)
    """
    with subprocess.Popen([sys.executable, project.write("program.py", program)]) as process:
        pid = project.wait_for_line("pid")
        process.send_signal(signal.SIGINT)
        wait_until(lambda: process.poll() is not None)
    assert (process.returncode, is_alive(pid)) == (7, False)


def test_output_that_a_helper_is_still_writing_is_kept(project):
    results = tipc.run(Matrix(steps={"s": Step("echo late > >(sleep 0.1; cat)")}))
    assert results.jobs[0].tail == "late"


def test_a_reader_that_does_not_read_holds_up_no_job_and_no_timeout(project):
    project.write(
        "m.toml",
        """
        steps.loud = { run = "seq 200000", timeout = 20 }
        steps.hung = { run = "seq 200000; sleep 600", timeout = 1 }
        steps.last.run = "echo > done"
        """,
    )
    process = project.start("run", "m.toml", "--out", "run")
    project.wait_for_line("done")
    assert process.communicate(timeout=60)[0].startswith("".join(f"{n}\n" for n in range(1, 200001)))
    assert list(project.statuses().values()) == ["passed", "timeout", "passed"]


def test_a_job_that_ended_in_time_has_not_timed_out_however_late_tipc_looks(project):
    project.write("m.toml", 'steps.s = { run = "echo > ready; sleep 0.5", timeout = 2 }')
    process = project.start("run", "m.toml")
    project.wait_for_line("ready")
    process.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    process.send_signal(signal.SIGCONT)
    process.communicate(timeout=60)
    assert process.returncode == 0


def test_parents_are_signalled_before_their_children_even_where_ids_have_wrapped_around():
    template = read_process(os.getpid())
    processes = [template._replace(pid=pid, parent=parent) for pid, parent in ((5, 7), (7, 32000), (32000, 1))]
    assert [process.pid for process in _parents_first(processes)] == [32000, 7, 5]
