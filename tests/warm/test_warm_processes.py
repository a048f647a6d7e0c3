"""Warm jobs are stopped, paused and found again as cold ones are, and no warm process outlives its run."""

import os
import select
import signal
import sys

import psutil
import pytest
from support import is_alive, wait_until
from warm_support import PYTHON, Warm

from tipc import Step
from tipc.executors.local import LocalExecutor
from tipc.warm import pool

# It leaves a daemon that has neither its session nor its variables.
STUBBORN = """
    import heavy, os, subprocess, sys, time
    if os.path.exists("pids"):
        sys.exit()
    daemon = subprocess.getoutput("env -i setsid sleep 600 >/dev/null 2>&1 & echo $!")
    print(os.getpid(), daemon, file=open("pids", "w"), flush=True)
    time.sleep(600)
"""


@pytest.fixture
def warm(project, monkeypatch):
    return Warm(project, monkeypatch)


def start(project, script):
    project.write("job.py", script)
    project.write("m.toml", f'steps.s = {{ run = "{PYTHON} job.py", preload = ["heavy"] }}')
    return project.start("run", "m.toml", "--out", "run")


def test_a_run_leaves_no_process_and_no_descriptor(warm, project):
    project.write("job.py", "import heavy, os; os.setsid(); print(os.getppid())")
    before = psutil.Process().children(), os.listdir("/proc/self/fd")
    supervisors = warm.outputs(*[f"{PYTHON} job.py"] * 4, jobs=2)
    assert len(warm.importers()) == 1 and not any(map(psutil.pid_exists, map(int, supervisors + warm.importers())))
    assert (psutil.Process().children(), os.listdir("/proc/self/fd")) == before


def test_the_warm_up_does_not_count_against_a_time_out(warm, project):
    warm.module("import time; time.sleep(1.2)")
    project.write("job.py", "import heavy")
    warm.outputs(f"{PYTHON} job.py", timeout=1)


def test_a_time_out_ends_all_that_the_job_started(warm, project):
    project.write("job.py", STUBBORN)
    [job] = warm.run(f"{PYTHON} job.py", timeout=1.5)
    assert job.status == "timeout" and not any(map(is_alive, project.read("pids").split()))


def test_a_stray_is_found_after_the_job_has_killed_its_supervisor(warm, project):
    project.write(
        "job.py",
        """
        import heavy, os, time
        if not os.path.exists("pid"):
            if not os.fork():
                os.setsid(); print(os.getpid(), file=open("pid", "w"), flush=True); time.sleep(600)
            while not (os.path.exists("pid") and open("pid").read()): time.sleep(0.01)
            os.killpg(0, 9)
        """,
    )
    warm.run(f"{PYTHON} job.py")
    assert not is_alive(project.read("pid"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_import_that_hangs_ends_with_tipc(warm, project, number):
    warm.module("os.system('setsid sleep 600 & echo $! > pid; wait')")
    process = start(project, "import heavy")
    pids = [project.wait_for_line("pid"), *warm.importers()]
    process.send_signal(number)
    process.communicate(timeout=60)
    wait_until(lambda: not any(map(is_alive, pids)), seconds=10 * (number == signal.SIGKILL))
    assert project.statuses() == ({"m:s": "cancelled"} if number == signal.SIGINT else {})


def test_an_import_that_hangs_holds_up_no_other_job_and_is_given_up(warm, project, monkeypatch):
    monkeypatch.setattr(pool, "LONGEST_WAIT", 1)
    warm.module("import time; time.sleep(600)")
    project.write("job.py", "")
    waiting, other = warm.run(f"{PYTHON} job.py", "true", jobs=2)
    assert (waiting.status, other.status) == ("passed", "passed") and other.started < waiting.started
    assert "importing heavy did not end in time" in warm.remarks[-1] and not any(map(is_alive, warm.importers()))


def test_a_warm_process_that_is_killed_is_replaced(warm, project):
    project.write("job.py", "import heavy")
    warm.outputs(f"{PYTHON} job.py", "kill -9 $(cat imports)", *[f"{PYTHON} job.py"] * 2)
    assert len(warm.importers()) == 2


def test_only_so_many_warm_processes_are_kept(warm, project, monkeypatch):
    monkeypatch.setattr(pool, "MOST_PROCESSES", 2)
    warm.module("READ = os.environ['READ']")
    project.write("job.py", "import heavy; print(heavy.READ)")
    gone = Step("while kill -0 $(sed -n 2p imports); do sleep 0.02; done 2>/dev/null", timeout=60)
    outputs = warm.outputs(*(f"READ={value} {PYTHON} job.py" for value in "abaca"), gone)
    assert ("".join(outputs), len(warm.importers())) == ("abaca", 3)


def test_held_descriptors_outlast_the_wait_for_a_warm_process_and_stay_out_of_the_job(warm, project, monkeypatch):
    watched, held = os.pipe()

    def start_holding(executor, launch, start=LocalExecutor.start):
        command = launch.command
        launch.command = lambda *given: command(*given)._replace(held=[held])
        start(executor, launch)
        os.close(held)

    monkeypatch.setattr(LocalExecutor, "start", start_holding)
    project.write(
        "job.py",
        """
        import glob, heavy, os
        for pid in (os.getpid(), os.getppid()):
            print(*(os.readlink(path) for path in glob.glob(f"/proc/{pid}/fd/*") if os.path.lexists(path)))
        """,
    )
    job, supervisor = warm.outputs(f"{PYTHON} job.py")[0].splitlines()
    pipe = os.readlink(f"/proc/self/fd/{watched}")
    assert pipe in supervisor and pipe not in job and select.select([watched], [], [], 0)[0]
    os.close(watched)


def test_the_reason_for_a_cold_start_is_shown_once(project):
    project.write("m.toml", f'axes.n = [1, 2]\nsteps.s.run = "{sys.executable} -V | cat; : {{{{ n }}}}"')
    said = project.tipc("run", "m.toml", "--preload", "json").stderr
    assert said.count("cold") == 1 and "m:s:n=1 and jobs like it start cold: its command has shell syntax" in said
