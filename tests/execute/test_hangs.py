"""A job that runs into a time limit shows where its Python processes stood."""

import json
import os
import signal
import time
from xml.etree import ElementTree

import psutil
import pytest
from support import run_steps, wait_until

from tipc import Step
from tipc.analysis.failures import analyse
from tipc.analysis.stacks import stack_lines
from tipc.execute.hangs.stacks import stacks_of
from tipc.processes.command import Dump

WORKER = """
    import os, threading
    def in_barrier():
        threading.Event().wait()
    def in_loader():
        threading.Event().wait()
    print("step 2 done")
    in_loader() if os.environ.get("RANK") == "2" else in_barrier()
"""
# As torchrun does, it kills the other workers once one has died, and says a lot as it ends.
LAUNCHER = """
    import os, signal, subprocess, sys
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("closing\\n" * 200))
    ranks = [subprocess.Popen([sys.executable, "worker.py"], env={**os.environ, "RANK": rank}) for rank in "012"]
    os.wait()
    for rank in ranks:
        rank.kill()
"""
SAVER = """
    import signal, sys, threading
    def save(*_):
        open("checkpoint", "w").close()
        sys.exit(0)
    def train():
        print("training")
        threading.Event().wait()
    signal.signal(signal.SIGTERM, save)
    train()
"""
both_ways = pytest.mark.parametrize("prefix", ["", "PYTHONPATH=. "], ids=["asked", "aborted"])


@pytest.fixture(autouse=True)
def programs(project):
    project.write("worker.py", WORKER)
    project.write("launch.py", LAUNCHER)
    project.write("saver.py", SAVER)


def hang(command, **keys):
    results = run_steps({"s": Step(command, silence=2, **keys)})
    assert (results.jobs[0].status, results.jobs[0].reason) == ("timeout", "no output for 2 s")
    return results.jobs[0]


@both_ways
@pytest.mark.parametrize("redirection", ["", " 2> errors", " 2>&1 | cat"])
def test_the_odd_rank_comes_first(project, prefix, redirection):
    job = hang(f"ulimit -c $(ulimit -Hc); {prefix}python launch.py{redirection}")
    odd, others, launcher = job.stacks
    assert (odd.processes, others.processes) == (("rank 2",), ("rank 0", "rank 1"))
    assert "in_loader" in odd.text and "in_barrier" in others.text and "pid" in launcher.processes[0]
    assert job.tail.count("step 2 done") == 3 and "closing" not in job.tail
    assert not list(project.root.glob("core*"))


@both_ways
def test_a_process_that_holds_the_gil_answers(project, prefix):
    project.write("spin.py", "import re\ndef search():\n    print()\n    sum(range(10**15))\nsearch()")
    assert "line 4 in search" in hang(f"{prefix}python spin.py").stacks[0].text


@pytest.mark.parametrize(("prefix", "said"), [("", "in train"), ("PYTHONPATH=. ", "it handles SIGTERM")])
def test_a_handler_still_saves_its_checkpoint_and_its_exit_status_is_no_pass(project, prefix, said):
    job = hang(f"{prefix}python saver.py")
    assert said in job.stacks[0].text and job.exit_code == 0 and (project.root / "checkpoint").exists()


@pytest.mark.parametrize("redirection", ["", " 2>&1 | cat"])
def test_a_process_whose_handler_only_sets_a_flag_gives_its_stack_after_the_grace(project, redirection):
    project.write("flag.py", SAVER.replace("sys.exit(0)", "pass"))
    step = Step(f"export PYTHONPATH=$PWD:$PYTHONPATH; python flag.py{redirection}", silence=2)
    job = run_steps({"s": step}, grace=2).jobs[0]
    assert "in train" in job.stacks[0].text and job.tail == "training" and (project.root / "checkpoint").exists()


@both_ways
def test_a_warm_job_and_its_fork_each_have_their_own_stack(project, prefix):
    project.write("heavy.py", "import os\nloaded_in = os.getpid()")
    project.write(
        "forks.py",
        """
        import heavy, os, time
        def parent(): time.sleep(600)
        def child(): time.sleep(600)
        print("warm:", heavy.loaded_in != os.getpid())
        parent() if os.fork() else child()
        """,
    )
    job = hang(f"{prefix}python forks.py", preload=["heavy"])
    places = [line.partition(": ")[2] for line in stack_lines(job.stacks, 9)]
    assert places == [f"in {place} < <module> (forks.py:5)" for place in ("child (forks.py:3)", "parent (forks.py:2)")]
    assert job.tail == "warm: True"


def test_a_process_that_cannot_answer_is_named():
    assert "-I" in hang("python -I -u worker.py").stacks[0].text


def test_a_job_without_python_keeps_what_it_says_as_it_ends():
    job = hang("trap 'echo bye; exit' TERM; sleep 600 & wait")
    assert not job.stacks and job.tail.endswith("bye")


@pytest.mark.parametrize("limit", ["timeout", "silence"])
def test_a_service_that_never_gets_ready(limit):
    server = Step("python worker.py", ready="date +%N; false", **{limit: 3})
    job = run_steps({"server": server, "client": Step("true", needs=["server"])}).jobs[0]
    assert job.status == "timeout" and "ready" in job.reason and "in_barrier" in job.stacks[0].text


def test_a_service_that_is_ready_may_be_silent():
    server = Step("sleep 600", ready="true", silence=2)
    assert run_steps({"server": server, "client": Step("sleep 3", needs=["server"])}).ok


def test_silence_counts_from_the_last_output_and_not_in_the_queue():
    talk = "python -c \"import time; [(print(end='.'), time.sleep(0.1)) for _ in range(30)]\""
    assert run_steps({"a": Step(talk, silence=2), "b": Step("true", silence=2)}).ok


def test_silence_holds_for_skip_if():
    job = run_steps({"s": Step("true", skip_if="python worker.py", silence=2)}).jobs[0]
    assert (job.status, job.reason) == ("timeout", "skip_if: no output for 2 s") and job.stacks


def test_an_interactive_job_may_be_silent(project):
    project.write("m.toml", 'steps.s = { run = "sleep 1", silence = 0.1 }')
    assert "PASSED" in project.tipc("run", "m.toml", "--only", "m:s", "--interactive").stdout


def test_silence_does_not_count_while_tipc_is_held_up(project):
    project.write(
        "m.toml", 'steps.s = { run = "echo > began; until [ -e go ]; do echo; sleep 0.1; done", silence = 2 }'
    )
    process = project.start("run", "m.toml")
    project.wait_for_line("began")
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    time.sleep(2.5)
    process.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    project.write("go", "")
    process.communicate(timeout=60)
    assert process.returncode == 0


@pytest.mark.parametrize("own_module", [False, True])
def test_a_limit_changes_nothing_that_python_imports(project, own_module):
    project.write(f"lib/{'sitecustomize' if own_module else 'other'}.py", "print('customised')")
    project.write("show.py", "import sys\nprint(sys.path, sys.modules.get('sitecustomize'))")
    steps = {
        name: Step("python show.py", env={"PYTHONPATH": "lib"}, timeout=limit)
        for name, limit in (("free", None), ("limited", 600))
    }
    free, limited = run_steps(steps).jobs
    assert free.tail == limited.tail and ("customised" in limited.tail) == own_module


@pytest.mark.parametrize("command", ['echo "[${PYTHONPATH-}]"', "bash outer.sh", "cd sub && bash show.sh"])
def test_a_job_that_reads_the_search_path_gets_it_as_it_is(project, command):
    project.write("outer.sh", 'source "$(dirname "$0")/sub/show.sh"')
    project.write("sub/show.sh", 'echo "[${PYTHONPATH-}]"')
    assert run_steps({"s": Step(command, timeout=600)}).jobs[0].tail == f"[{os.environ.get('PYTHONPATH', '')}]"


def test_every_report_has_the_stacks_with_secrets_masked_and_no_check_sees_them(project):
    project.write("hunter22é/worker.py", WORKER)
    project.write("m.toml", 'steps.s = { run = "python hunter*/worker.py", silence = 2, fail_on = "in_barrier" }')
    summary = project.tipc("run", "m.toml", "--out", "run", "-q", status=1, env={"HF_TOKEN": "hunter22é"}).stdout
    assert "1 failure: no output for 2 s" in summary and "| step 2 done" in summary and "fail_on" not in summary
    assert "in in_barrier (worker.py:3) < <module> (worker.py:7), inside wait (threading.py:" in summary
    markdown, junit, report = (
        project.tipc("report", "run", "--format", each).stdout for each in ("markdown", "junit", "json")
    )
    (stack,) = json.loads(report)["jobs"][0]["stacks"]
    log = project.read(f"run/{project.finished()['m:s']['log']}")
    for text in (markdown, ElementTree.fromstring(junit).findtext(".//failure"), stack["text"], log):
        assert '***/worker.py", line 3 in in_barrier' in text and "hunter22" not in text


def test_jobs_that_hang_in_different_places_are_different_causes():
    step = Step("python worker.py", env={"RANK": "{{ rank }}"}, silence=2)
    groups = analyse(run_steps({"s": step}, {"rank": [0, 1, 2]}, jobs=3)).groups
    assert [[job.params["rank"] for job in group.jobs] for group in groups] == [[0, 1], [2]]


def dump(pid, rank, *files, parent=1):
    threads = (f'Thread 0x1 (most recent call first):\n  File "{file}", line 1 in f\n' for file in reversed(files))
    return Dump(pid, parent, rank, "\n".join(threads))


def test_of_two_ranks_the_one_that_is_not_waiting_comes_first_and_helpers_last():
    dumps = [dump(2, "0", "/torch/distributed/c10d.py"), dump(3, "1", "t.py"), dump(4, "0", "q.py", parent=2)]
    assert [each.processes for each in stacks_of(dumps, str)] == [("rank 1",), ("rank 0",), ("pid 4 of rank 0",)]


def test_a_script_that_starts_itself_for_the_other_ranks_is_rank_0():
    others = [dump(3, "1", "/b/t.py", parent=2), dump(4, "2", "/b/t.py", parent=2)]
    assert [each.processes for each in stacks_of([dump(2, "", "t.py"), *others], str)] == [
        ("rank 0",),
        ("rank 1", "rank 2"),
    ]
    assert stacks_of([dump(2, "", "launch.py"), *others], str)[-1].processes == ("launch.py (pid 2)",)


def test_a_thread_more_does_not_make_a_rank_odd():
    (stack,) = stacks_of([dump(2, "10", "t.py"), dump(3, "9", "t.py", "bar.py")], str)
    assert stack.processes == ("rank 9", "rank 10") and 'another thread of rank 9:\n  File "bar.py"' in stack.text


@both_ways
def test_a_crash_still_ends_with_the_jobs_own_words(project, prefix):
    project.write("crash.py", "import os\nprint('bad size')\nos.abort()")
    step = f'run = "ulimit -c 0; {prefix}exec python crash.py", timeout = 600, allow_failure.error = "bad size"'
    project.write("m.toml", f"steps.s = {{ {step} }}")
    project.tipc("run", "m.toml", "--out", "run")
    assert project.finished()["m:s"]["tail"] == "bad size"
