"""After `kill -9` of tipc, its jobs end as they would have at a time-out."""

import signal
import subprocess
import sys

import psutil
import pytest
from support import is_alive, wait_until
from warm_support import PYTHON

# Its handler prints more than a pipe holds and starts a program, and then waits for the test to let it go.
TIDY = """
    import os, signal, subprocess, sys, time

    def tidy(*_):
        print("tidying " * 100_000)
        subprocess.run("echo >> asked; until [ -e go ]; do sleep 0.02; done", shell=True, check=True)
        open("tidied", "w")
        sys.exit()

    if os.path.exists("pids"):
        sys.exit(not os.path.exists("tidied"))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, tidy)
    daemon = subprocess.getoutput("env -i setsid sleep 600 >/dev/null 2>&1 & echo $!")
    print(os.getpid(), daemon, file=open("pids", "w"), flush=True)
    time.sleep(600)
"""
JOB = f"{PYTHON} job.py"
MATRICES = {
    "cold": f'steps.s.run = "{JOB}; true"',
    "warm": f'steps.s = {{ run = "{JOB}", preload = ["decimal"] }}',
    "service": f'steps.s = {{ run = "{JOB}", ready = "true" }}\nsteps.c = {{ run = "sleep 600", needs = ["s"] }}',
    "skip_if": f'steps.s = {{ run = "true", skip_if = "{JOB}" }}',
}


def start(project, matrix, *options):
    project.write("job.py", TIDY)
    project.write("m.toml", matrix)
    process = project.start("run", "m.toml", "--out", "run", "--grace", "600", *options)
    return process, project.wait_for_line("pids").split()


def assert_ends_in_good_order(project, pids):
    project.wait_for_line("asked")
    project.write("go", "")
    wait_until(lambda: not any(map(is_alive, pids)))
    assert (project.root / "tidied").exists() and project.read("asked") == "\n"


@pytest.mark.parametrize(
    ("kind", "options"), [*((kind, []) for kind in MATRICES), ("cold", ["--interactive"])], ids=str
)
def test_every_kind_of_job_gets_its_grace(project, kind, options):
    process, pids = start(project, MATRICES[kind], *options)
    pids += [each.pid for each in psutil.Process(process.pid).children(recursive=True)]
    process.kill()
    process.communicate(timeout=60)
    assert_ends_in_good_order(project, pids)


@pytest.mark.parametrize("kind", ["cold", "warm"])
def test_a_paused_job_gets_its_grace(project, kind):
    process, pids = start(project, MATRICES[kind])
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED for pid in [process.pid, *pids]))
    process.kill()
    process.communicate(timeout=60)
    assert_ends_in_good_order(project, pids)


def test_killing_all_that_is_named_tipc_spares_the_supervisor(project):
    process, pids = start(project, MATRICES["cold"])
    for each in psutil.Process(process.pid).children(recursive=True):
        if "tipc" in each.name():
            each.kill()
    process.kill()
    process.communicate(timeout=60)
    assert_ends_in_good_order(project, pids)


def test_resuming_lets_the_earlier_copy_finish_its_clean_up(project):
    process, pids = start(project, MATRICES["cold"])
    process.kill()
    process.communicate(timeout=60)
    project.wait_for_line("asked")
    with subprocess.Popen("sleep 2; touch go", shell=True):
        project.tipc("run", "m.toml", "--resume", "run", "--grace", "600")
    assert_ends_in_good_order(project, pids)


def test_the_jobs_of_a_program_end_with_it_although_a_fork_of_it_lives_on(project):
    project.write("job.py", TIDY)
    project.write(
        "program.py",
        f"""
        import os, threading, time, tipc
        matrix = tipc.Matrix(steps={{"s": tipc.Step({JOB!r})}})
        threading.Thread(target=lambda: tipc.run(matrix, grace=600)).start()
        input()
        if os.fork():
            os.kill(os.getpid(), 9)
        os.read(0, 1)
        os._exit(0)
        """,
    )
    with subprocess.Popen([sys.executable, "program.py"], stdin=subprocess.PIPE, bufsize=0) as program:
        pids = project.wait_for_line("pids").split()
        program.stdin.write(b"\n")
        assert_ends_in_good_order(project, pids)


@pytest.mark.parametrize("last", ["wait", "exit"])
def test_what_ignores_sigterm_is_killed_after_the_grace(project, last):
    project.write("m.toml", f"""steps.s.run = "trap '' TERM; setsid env -i sleep 600 & echo $$ $! > pids; {last}" """)
    process = project.start("run", "m.toml", "--grace", "1")
    pids = project.wait_for_line("pids").split()
    process.kill()
    process.communicate(timeout=60)
    wait_until(lambda: not any(map(is_alive, pids)))
