"""A command starts as it would under a shell, on any Python and in any locale."""

import os
import select
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import TIPC, is_alive, outcomes, run_steps, wait_until

import tipc
from tipc import Matrix, Step
from tipc.processes.children import Children
from tipc.processes.command import Command
from tipc.processes.spawn import Spawner


@pytest.mark.parametrize("call", ["setpgrp", "setsid"])
@pytest.mark.parametrize("form", ["{} program.py", "exec {} 'program.py'"])
def test_a_program_may_start_a_group_or_session_of_its_own(project, call, form):
    project.write("program.py", f"import os\nos.{call}()")
    assert run_steps({"s": Step(form.format(sys.executable))}).ok


@pytest.mark.parametrize("command", ["./wrapper", "exec ./wrapper", "bash wrapper"])
def test_a_wrapper_that_becomes_setsid_gives_the_programs_status(project, command):
    project.write("wrapper", "#!/bin/bash\nexec setsid bash -c 'sleep 0.1; exit 3'").chmod(0o755)
    assert run_steps({"s": Step(command)}).jobs[0].exit_code == 3


def test_a_job_that_signals_its_own_group_disturbs_no_other(project):
    steps = {
        "calm": Step("until [ -e done ]; do sleep 0.02; done", timeout=60),
        "polite": Step("trap '' TERM; kill 0"),
        "rude": Step("sleep 0.1; (setsid sleep 600 & echo $! > pid); sleep 0.1; kill -KILL 0"),
        "last": Step("touch done", after=["polite", "rude"]),
    }
    assert list(outcomes(run_steps(steps, jobs=2)).values()) == ["passed", "passed", "failed", "passed"]
    assert not is_alive(project.read("pid"))


def test_a_job_has_no_blocked_signal_and_no_stray_descriptor(project):
    [job] = run_steps({"s": Step("grep SigBlk /proc/self/status; ls /proc/self/fd | wc -l")}).jobs
    assert job.tail.split() == ["SigBlk:", "0" * 16, "4"]


def test_a_held_descriptor_stays_open_until_the_last_process_is_gone(project):
    spawner, ends = Spawner(os.environ), []
    children = Children(spawner, 5, lambda _: None, lambda *_: None, lambda _, ending: ends.append(ending.code))
    watched, held = os.pipe()
    text = "ls /proc/self/fd > open; setsid sleep 600 & echo $$ $! > pids; until [ -e go ]; do sleep 0.02; done"
    children.start("job", "0" * 15, Command(text, str(project.root), {}, held=[held]))
    os.close(held)
    shell, sleeper = map(int, project.wait_for_line("pids").split())
    children.wait(0)
    assert {shell, sleeper} <= set(children.process_ids("job")) - {os.getpid()}
    assert project.read("open").split() == ["0", "1", "2", "3"]

    project.write("go", "")
    wait_until(lambda: children.has_exited("job"))
    assert is_alive(sleeper) and not select.select([watched], [], [], 0)[0]
    wait_until(lambda: children.wait(0.02) or ends)
    assert select.select([watched], [], [], 5)[0] and ends == [0] and children.process_ids("job") == []
    os.close(watched)
    spawner.close()


def test_a_run_leaves_no_process_of_its_own(project):
    before = psutil.Process().children()
    assert run_steps({"s": Step("true")}, {"n": range(6)}, jobs=3).ok
    assert psutil.Process().children() == before


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("; false; true", 1), ("; exit $#", 0)])
def test_a_command_of_200_kb_starts(project, ending, code):
    [job] = run_steps({"s": Step(f"echo '{'é' * 100_000}' | wc -c{ending}")}).jobs
    assert (job.exit_code, job.tail) == (code, "200001")


def test_chinese_text_works_in_the_c_locale(project):
    project.write("模型/.keep", "")
    project.write(
        "m.toml",
        """
        axes."n" = ["甲"]
        env.X = "值"
        steps.s = { run = "echo 训练 $X {{ n }} | tee 结果", cwd = "模型", creates = "结果", log = "日志" }
        """,
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert "训练 值 甲" in project.tipc("run", "m.toml", "--only", "m:s:n=甲", env=locale).stdout
    program = "import tipc; assert tipc.run(tipc.load('m.toml')).ok"
    subprocess.run([sys.executable, "-c", program], env={**os.environ, **locale}, check=True)
    assert project.read("模型/日志") == "训练 值 甲\n"


def test_ctrl_c_while_tipc_loads_gives_no_traceback(project):
    project.write("slow/click.py", "import time\nprint(file=open('loading', 'w'), flush=True)\ntime.sleep(60)")
    process = project.start("run", "m.toml", env={"PYTHONPATH": "slow"})
    project.wait_for_line("loading")
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60), process.returncode) == (("", ""), 130)


def test_no_resource_limit_is_touched(project):
    """gVisor refuses some of them."""
    [job] = run_steps({"s": Step("cat /proc/self/limits > limits")}).jobs
    with open("/proc/self/limits") as own:
        assert (job.status, project.read("limits")) == ("passed", own.read())


def test_a_report_name_that_is_too_long_is_refused_before_the_run(project):
    project.write("m.toml", 'steps.s.run = "touch ran"')
    assert "too long" in project.tipc("run", "m.toml", "--junit", f"new/{'x' * 300}.xml", status=2).stderr
    assert not (project.root / "ran").exists()


def test_a_default_in_a_variable_may_hold_a_value(project, monkeypatch):
    matrix = Matrix(axes={"n": ["$x}"]}, env={"T": "${THREADS:-{{ n }}}"}, steps={"s": Step("true")})
    assert next(matrix.plan()).env == {"T": "$x}"}
    monkeypatch.setenv("THREADS", "8")
    assert next(matrix.plan()).env == {"T": "8"}


def test_where_cannot_use_what_only_a_job_knows():
    matrix = Matrix(vars={"out": "{{ job.dir }}/x"}, steps={"s": Step("echo {{ out }}")})
    with pytest.raises(tipc.TipcError, match=r"--where: it depends on job\.dir"):
        matrix.plan(where="out != ''")


def test_ctrl_z_pauses_the_jobs_and_their_clocks(project):
    project.write(
        "m.toml",
        """
        steps.loud = { run = "echo $$ > loud; until [ -e go ]; do seq 20000; sleep 0.05; done", timeout = 3 }
        steps.slow = { run = "setsid bash -c 'echo $$ > slow; exec sleep 600'", timeout = 3 }
        """,
    )
    process = project.start("run", "m.toml", "-j", "2", "--out", "run")
    pids = [process.pid, int(project.wait_for_line("loud")), int(project.wait_for_line("slow"))]
    process.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in pids))
    time.sleep(3)
    project.write("go", "")
    process.send_signal(signal.SIGCONT)
    process.communicate(timeout=60)
    assert project.statuses() == {"m:loud": "passed", "m:slow": "timeout"}


def test_a_job_that_overran_while_tipc_was_stopped_has_timed_out(project):
    project.write("m.toml", 'steps.s = { run = "echo $$ > pid; sleep 1.5", timeout = 1 }')
    with subprocess.Popen([*TIPC, "run", "m.toml", "--out", "run", "-q"], stdout=subprocess.DEVNULL) as process:
        pid = project.wait_for_line("pid")
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: not is_alive(pid))
        process.send_signal(signal.SIGCONT)
    assert project.statuses() == {"m:s": "timeout"}


@pytest.mark.parametrize(
    ("path", "program", "first_line"),
    [
        ("~/first", "trainer", "#!/bin/sh"),
        ("first", "trainer", "#!/a/removed/environment/python"),
        ("first", "trainer", "# no interpreter is named"),
        ("nothing", "eval", "#!/bin/sh"),
    ],
)
def test_a_plain_command_starts_the_program_that_bash_would(project, monkeypatch, path, program, first_line):
    project.write(f"first/{program}", f"{first_line}\nexit 3\n").chmod(0o755)
    project.write(f"second/{program}", "#!/bin/sh\nexit 0\n").chmod(0o755)
    monkeypatch.setenv("HOME", str(project.root))
    monkeypatch.setenv("PATH", f"{path}:{project.root}/second:{os.environ['PATH']}")
    by_bash = subprocess.run(["bash", "-c", f"{program} false"]).returncode
    assert run_steps({"s": Step(f"{program} false")}).jobs[0].exit_code == by_bash != 0


def test_an_interpreter_may_lie_behind_a_tilde_in_the_path(project, monkeypatch):
    project.write("bin/python-mine", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("HOME", str(project.root))
    monkeypatch.setenv("PATH", f"~/bin:{os.environ['PATH']}")
    assert tipc.run(Matrix(vars={"python": "python-mine"}, steps={"s": Step("{{ python }} train.py")})).ok
