"""Jobs behave alike on every executor."""

import signal
import socket
import sys
import time

import psutil
import pytest
from integration.clusters import engines
from integration.clusters.jobs import await_places, family_of, finish, holders, log_of, on
from support import is_alive, wait_until


def test_results_logs_and_checks(project, engine, run):
    project.write(
        "m.toml",
        r"""
        [steps.train]
        run = "echo out; echo err >&2; echo acc=0.95 | tee model; printf 'no line break'"
        metrics.acc = { pattern = 'acc=([\d.]+)', min = 0.9 }
        creates = "model"
        [steps.stale]
        needs = ["train"]
        run = "true"
        creates = "model"
        [steps.strict]
        run = "(exit 7) | cat; echo unreached"
        [steps.blocked]
        needs = ["strict"]
        run = "true"
        [steps.signalled]
        run = "kill -KILL $$"
        [steps.flaky]
        run = "test -e tried || { touch tried; exit 1; }"
        retries = 1
        [steps.nowhere]
        cwd = "absent"
        run = "true"
        [steps.skipped]
        gpus = "0,1"
        skip_if = "test -e m.toml"
        run = "exit {{ job.gpus.split(',')[1] }}"
        """,
    )
    project.tipc(*run, status=1)
    jobs = project.finished()
    assert {job["step"]: (job["status"], job["exit_code"]) for job in jobs.values()} == {
        "train": ("passed", 0),
        "stale": ("failed", 0),
        "strict": ("failed", 7),
        "blocked": ("blocked", None),
        "signalled": ("failed", 137),
        "flaky": ("passed", 0),
        "nowhere": ("failed", None),
        "skipped": ("skipped", None),
    }
    assert log_of(project, "m:train") == "out\nerr\nacc=0.95\nno line break"
    assert log_of(project, "m:strict") == ""
    assert jobs["m:train"]["metrics"] == {"acc": 0.95}
    assert jobs["m:train"]["node"] in ({socket.gethostname()} if engine == "local" else engines.NODES)
    assert jobs["m:flaky"]["attempts"] == 2
    assert jobs["m:nowhere"]["reason"] == "cannot start in absent: No such file or directory"


def test_a_job_gets_its_environment_folder_and_no_input(project, run):
    project.write("sub folder/.keep", "")
    project.write(
        "m.toml",
        r"""
        [steps.show]
        cwd = "sub folder"
        env.ADDED = "it's \"é\"\nnext"
        run = 'printf "%s\n" "$INHERITED" "$ADDED" "$leader" "$PWD" "$(cat)" "$(ls /proc/self/fd | wc -l)"'
        [steps.long]
        run = "echo {{ 'x' * 100000 }} | wc -c"
        [steps.binary]
        run = "head -c 3000000 /dev/urandom | tee copy"
        """,
    )
    project.tipc(*run, env={"INHERITED": "s3cret $value", "leader": "mine"})
    assert log_of(project, "m:show") == f's3cret $value\nit\'s "é"\nnext\nmine\n{project.root}/sub folder\n\n4\n'
    assert log_of(project, "m:long") == "100001\n"
    log = project.root / "run" / project.finished()["m:binary"]["log"]
    assert log.read_bytes() == (project.root / "copy").read_bytes()


def test_the_environment_is_on_no_command_line_and_not_in_the_journal(project, run):
    project.write("m.toml", 'env.ADDED = "$INHERITED"\n' + holders(1))
    tipc = project.start(*run, env={"INHERITED": "s3cret"})
    await_places(project, 1)
    assert not [p for p in psutil.process_iter(["cmdline"]) if "s3cret" in " ".join(p.info["cmdline"] or ())]
    project.write("release", "")
    finish(tipc, 0)
    assert "s3cret" not in project.read("run/results.jsonl")


def test_the_command_names_the_granted_cards_and_a_free_port(project, engine, run):
    project.write("serve.py", "import socket, sys\nsocket.create_server(('', int(sys.argv[1])))\n")
    project.write(
        "m.toml",
        f"""
        [steps.wide]
        gpus = "6,7"
        run = "echo {{{{ job.gpus.split(',') | join('+') }}}} $CUDA_VISIBLE_DEVICES"
        [steps.none]
        gpus = "-1"
        run = "echo [${{CUDA_VISIBLE_DEVICES-unset}}]"
        [steps.silent]
        run = "echo [${{CUDA_VISIBLE_DEVICES-unset}}]"
        [steps.port]
        run = "{sys.executable} serve.py {{{{ job.port }}}}"
        """,
    )
    project.tipc(*run, env={"CUDA_VISIBLE_DEVICES": "0,1,2,3"})
    assert log_of(project, "m:wide") == "0+1 0,1\n"
    assert project.finished()["m:wide"]["gpus"] == ["0", "1"]
    assert log_of(project, "m:none") == log_of(project, "m:silent") == "[]\n"


def test_jobs_fill_the_cards_and_share_none(project, run):
    project.write("m.toml", holders(4))
    tipc = project.start(*run)
    places = await_places(project, 4)
    project.write("release", "")
    finish(tipc, 0)
    assert len(set(places)) == 4
    assert [(job["node"], *job["gpus"]) for _, job in sorted(project.finished().items())] == places


def test_a_lock_keeps_jobs_apart(project, run):
    project.write("m.toml", 'axes.n = [1, 2, 3]\nsteps.a = { lock = "x", run = "mkdir held; sleep 0.3; rmdir held" }')
    project.tipc(*run)
    assert list(project.statuses().values()) == ["passed"] * 3


def test_a_time_out_ends_the_whole_family_politely_first(project, run):
    project.write("m.toml", 'steps.a = { timeout = 3, run = "bash family.sh a" }')
    project.tipc(*run, "--grace", "1", status=1)
    assert project.statuses() == {"m:a": "timeout"}
    assert log_of(project, "m:a") == "asked to end\n"
    assert not any(map(is_alive, family_of(project, "a")))


def test_what_outlives_a_command_is_ended(project, run):
    project.write("m.toml", 'steps.a.run = "(setsid sleep 600 & echo $! > pid)"')
    project.tipc(*run)
    assert not is_alive(project.read("pid"))


def test_waiting_for_cards_does_not_count_against_the_time_out(project, run):
    project.write(
        "m.toml",
        """
        axes.n = [1, 2]
        steps.busy = { over = ["n"], gpus = "0,1", run = "touch {{ n }}; until [ -e go ]; do sleep 0.1; done; sleep 5" }
        steps.gate = { over = [], run = "until [ -e 1 -a -e 2 ]; do sleep 0.1; done; touch go" }
        steps.quick = { needs = ["gate"], gpus = "0", timeout = 3, run = "true" }
        """,
    )
    project.tipc(*run)
    jobs = project.finished()
    assert jobs["m:quick"]["started"] > (project.root / "go").stat().st_mtime + 4


@pytest.mark.parametrize("twice", [False, True], ids=["once", "twice"])
def test_ctrl_c_leaves_no_process_and_no_queued_job(project, engine, run, twice):
    project.write("m.toml", 'axes.n = [0, 1, 2, 3]\nsteps.a = { gpus = "0,1", run = "bash family.sh {{ n }}" }')
    tipc = project.start(*run, "--grace", "600" if twice else "1")
    wait_until(lambda: len(list(project.root.glob("*.ready"))) == 2)
    own = psutil.Process(tipc.pid).children(recursive=True)
    started = [path.stem for path in project.root.glob("*.ready")]
    families = [family_of(project, name) for name in started]
    tipc.send_signal(signal.SIGINT)
    if twice:
        wait_until(lambda: not any(is_alive(family[0]) for family in families))
        time.sleep(0.3)  # a signal straight after the first is taken for its echo
        tipc.send_signal(signal.SIGINT)
    finish(tipc, 130)
    assert not any(is_alive(pid) for family in families for pid in family)
    assert set(engines.queue_of(engine).values()) <= {"COMPLETING"}
    wait_until(lambda: not any(is_alive(process.pid) for process in own))
    assert len(list(project.root.glob("*.pids"))) == 2
    assert set(project.statuses().values()) == {"cancelled"}


def test_resuming_after_kill_9_never_meets_the_earlier_copy(project, run):
    project.write(
        "m.toml",
        """
        steps.first.run = "echo ran >> first"
        [steps.second]
        needs = ["first"]
        gpus = "0"
        # Every process of the first copy holds the lock.
        run = "exec 9> lock; flock --nonblock 9; test -e a.ready || bash family.sh a"
        """,
    )
    tipc = project.start(*run, "--grace", "20")
    family = family_of(project, "a")
    tipc.kill()
    tipc.wait()
    project.tipc(*run, "--resume", "--grace", "1")
    assert not any(map(is_alive, family))
    assert project.statuses() == {"m:first": "passed", "m:second": "passed"}
    assert project.read("first") == "ran\n"


def test_a_command_starts_as_under_a_shell(project, run):
    project.write("wrapper", "#!/bin/bash\nexec setsid bash -c 'sleep 0.1; exit 3'").chmod(0o755)
    for call in ("setpgrp", "setsid"):
        project.write(f"{call}.py", f"import os\nos.{call}()")
    project.write(
        "m.toml",
        f"""
        steps.group.run = "{sys.executable} setpgrp.py"
        steps.session.run = "exec {sys.executable} setsid.py"
        steps.wrapped.run = "./wrapper"
        steps.replaced.run = "exec setsid false"
        steps.long.run = "echo '{"é" * 100_000}' | wc -c"
        """,
    )
    project.tipc(*run, status=1)
    codes = {job["step"]: job["exit_code"] for job in project.finished().values()}
    assert codes == {"group": 0, "session": 0, "wrapped": 3, "replaced": 1, "long": 0}
    assert log_of(project, "m:long") == "200001\n"


def test_chinese_text_works_in_the_c_locale(project, run):
    project.write("模型/.keep", "")
    project.write(
        "m.toml",
        """
        axes.n = ["甲"]
        env.X = "值"
        steps.s = { run = "echo 训练 $X $Y {{ n }} | tee 结果", cwd = "模型", creates = "结果", log = "日志" }
        steps.nowhere = { run = "true", cwd = "没有", allow_failure = true }
        """,
    )
    project.tipc(*run, "--out", "运行", env={"LC_ALL": "C", "PYTHONUTF8": "0", "Y": "继承"})
    assert project.read("模型/日志") == "训练 值 继承 甲\n"
    assert project.finished("运行")["m:nowhere:n=甲"]["reason"].startswith("cannot start in 没有:")


@on("slurm", "ray")
def test_ctrl_z_pauses_a_talkative_job_and_its_clock(project, run):
    project.write(
        "job.sh",
        """
        setsid sleep 600 &
        echo $$ $! > pids
        until [ -e release ]; do head -c 500000 /dev/zero; sleep 0.01; done
        touch went_on
        wait
        """,
    )
    project.write("m.toml", 'steps.s = { run = "bash job.sh", timeout = 6 }')
    tipc = project.start(*run)
    processes = [psutil.Process(int(pid)) for pid in project.wait_for_line("pids").split()]
    tipc.send_signal(signal.SIGTSTP)
    wait_until(lambda: psutil.Process(tipc.pid).status() == psutil.STATUS_STOPPED)
    try:
        project.write("release", "")
        time.sleep(6)
        assert [process.status() for process in processes] == [psutil.STATUS_STOPPED] * 2
        assert not (project.root / "went_on").exists()
    finally:
        tipc.send_signal(signal.SIGCONT)
    finish(tipc, 1)
    job = project.finished()["m:s"]
    assert job["status"] == "timeout" and (project.root / "went_on").exists()
    assert job["seconds"] < 11 < project.journal()[-1]["time"] - job["started"]


def test_a_job_that_overran_while_tipc_was_held_up_has_timed_out(project, run):
    project.write("m.toml", 'steps.s = { run = "echo $$ > pid; sleep 3", timeout = 2 }')
    tipc = project.start(*run)
    pid = project.wait_for_line("pid")
    tipc.send_signal(signal.SIGSTOP)
    wait_until(lambda: not is_alive(pid))
    time.sleep(1)
    tipc.send_signal(signal.SIGCONT)
    finish(tipc, 1)
    assert project.statuses() == {"m:s": "timeout"}


@on("slurm", "ray")
def test_keys_that_have_no_effect_on_a_cluster_say_so_once(project, run):
    project.write("show.py", "import sys\nprint('wave' in sys.modules)")
    project.write(
        "m.toml",
        f"""
        axes.n = [1, 2]
        steps.a = {{ preload = ["wave"], gpu_count = 1, gpu_memory = "1GB", run = "{sys.executable} show.py" }}
        """,
    )
    said = project.tipc(*run).stderr
    assert said.count("`preload` has no effect") == said.count("`gpu_memory` has no effect") == 1
    assert log_of(project, "m:a:n=1") == log_of(project, "m:a:n=2") == "False\n"


def test_jobs_are_judged_by_their_files_their_repeats_and_their_reference(project, run):
    project.write(
        "job.sh",
        """
        echo >> "runs$1"
        echo "{\\"count\\": $(wc -l < "runs$1")}" > "$2/m.json"
        echo "$1" > "$2/out.txt"
        echo '<testsuite><testcase name="t"/></testsuite>' > "$2/tests.xml"
        """,
    )
    project.write(
        "m.toml",
        """
        axes.x = [100, 101, 200]
        [steps.a]
        run = "bash job.sh {{ x }} {{ job.dir }}"
        gpu_count = 2
        repeat = 2
        against = { x = 100 }
        metrics.count = { file = "{{ job.dir }}/m.json", key = "count" }
        agree = [{ file = "{{ job.dir }}/out.txt", atol = 2 }]
        junit = "{{ job.dir }}/tests.xml"
        """,
    )
    project.tipc(*run, status=1)
    jobs = [project.finished()[f"m:a:x={x}"] for x in (100, 101, 200)]
    assert [job["status"] for job in jobs] == ["passed", "passed", "failed"] and "out.txt" in jobs[2]["reason"]
    assert [(job["metrics"], len(job["tests"]), len(job["gpus"])) for job in jobs] == [({"count": 1.5}, 1, 2)] * 3
