"""Runs on one machine lease its cards, so that their jobs do not collide."""

import fcntl
import json
import os
import shlex
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import TIPC, is_alive, run_steps, wait_until

from tipc import Step

# Fails if another job holds one of its cards.
HOLD = 'names=$(echo held{{ job.gpus }} | sed "s/,/ held/g"); mkdir $names; sleep 0.05; rmdir $names'
STAY = 'steps.s = { gpus = "0", run = "echo $$ > pid; until [ -e go ]; do sleep 0.02; done" }'


def postings(kind):
    return list(Path(os.environ["TIPC_LEASES"]).glob(f"{kind}-*"))


def together(*runs):
    with ThreadPoolExecutor() as threads:
        return [future.result() for future in [threads.submit(run) for run in runs]]


@pytest.mark.parametrize("options", [{"gpus": "0,1,2"}, {"jobs": 3}])
def test_three_runs_never_have_a_card_at_once_and_all_finish(project, options):
    def run():
        return run_steps({"s": Step(HOLD, gpus="{{ g }}")}, {"n": range(3), "g": ["0", "2,1", "0,1,2"]}, **options)

    assert all(results.ok for results in together(run, run, run))
    assert not postings("*")


def test_a_later_run_gets_its_turn_before_a_long_one_is_over(project):
    def long():
        return run_steps({"s": Step("echo long >> order; sleep 0.1", gpus=0)}, {"n": range(20)}, gpus="0,1")

    def wide():
        project.wait_for_line("order")
        return run_steps({"s": Step("echo wide >> order", gpus="0,1")}, gpus="0,1")

    together(long, wide)
    assert project.read("order").split()[-1] == "long"


def test_a_lease_lasts_as_long_as_the_job_even_after_kill_9_and_the_waiting_run_says_for_whom(project):
    project.write("first.toml", STAY.replace("echo", "trap '' TERM; echo"))
    first = project.start("run", "first.toml", "--gpus", "0", "--grace", "600")
    pid = project.wait_for_line("pid")
    first.kill()
    first.wait()
    project.write("second.toml", 'steps.s = { gpus = "0", run = "test -e go" }')
    second = project.start("run", "second.toml", "--gpus", "0")
    wait_until(lambda: postings("wait"))
    assert is_alive(pid)
    project.write("go", "")
    assert f"(process {first.pid}) has 0 for first:s" in second.communicate(timeout=60)[1]
    assert (second.returncode, postings("*")) == (0, [])


def test_a_waiting_run_can_be_interrupted_and_a_stopped_one_holds_nobody_up(project):
    project.write("m.toml", STAY)
    first = project.start("run", "m.toml")
    project.wait_for_line("pid")
    waiting = project.start("run", "m.toml")
    wait_until(lambda: postings("wait"))
    waiting.send_signal(signal.SIGTSTP)
    project.write("go", "")
    first.communicate(timeout=60)
    assert run_steps({"s": Step("true", gpus=0)}).ok
    waiting.send_signal(signal.SIGINT)
    waiting.send_signal(signal.SIGCONT)
    waiting.communicate(timeout=60)
    assert waiting.returncode == 130


def test_two_runs_whose_services_hold_what_the_others_clients_need_both_finish(project):
    def run():
        steps = {
            "server": Step("sleep 600", ready="true", gpus=0, over=[]),
            "early": Step("touch at$$; until [ $(ls at* | wc -l) = 2 ]; do sleep 0.02; done", needs=["server"]),
            "late": Step("true", needs=["server", "early"], gpus=0),
        }
        return run_steps(steps, gpus="0,1", timeout=60)

    assert all(results.ok for results in together(run, run))


def test_a_run_inside_a_job_uses_that_jobs_cards(project):
    project.write("inner.toml", 'steps.s = { gpus = "0", run = "echo $CUDA_VISIBLE_DEVICES > seen" }')
    assert run_steps({"s": Step(shlex.join([*TIPC, "run", "inner.toml"]), gpus=0, timeout=60)}, gpus="5").ok
    assert project.read("seen") == "5\n"


def test_a_service_makes_room_for_a_run_inside_the_job_that_its_client_waits_for(project):
    project.write("inner.toml", 'steps.s = { gpus = "0", run = "true" }')
    inner = shlex.join([*TIPC, "run", "inner.toml", "--gpus", "1"])

    def outer():
        command = f"touch held; until [ -e served ]; do sleep 0.02; done; {inner}"
        return run_steps({"s": Step(command, gpus=0, timeout=20)}, gpus="0")

    def serving():
        wait_until(Path("held").exists)
        steps = {
            "server": Step("sleep 600", ready="true", gpus=0, over=[]),
            "early": Step("touch served", needs=["server"]),
            "late": Step("true", needs=["server", "early"], gpus=0),
        }
        return run_steps(steps, gpus="0,1")

    assert all(results.ok for results in together(outer, serving))


def test_small_jobs_of_two_runs_share_a_card(project):
    def run():
        meet = "touch at$$; until [ $(ls at* | wc -l) = 2 ]; do sleep 0.02; done"
        return run_steps({"s": Step(meet, gpu_memory="30GB", timeout=60)}, gpus="0", card_memory="80GB")

    assert all(results.ok for results in together(run, run))


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        ({"SLURM_JOB_GPUS": "3"}, {"SLURM_JOB_GPUS": "5"}, False),
        ({"SLURM_JOB_GPUS": "3"}, {"SLURM_JOB_GPUS": "3"}, True),
        ({"SLURM_JOB_GPUS": "3,5"}, {"SLURM_STEP_GPUS": "5", "SLURM_JOB_GPUS": "3,5"}, True),
        ({"SLURM_JOB_GPUS": "3"}, {}, False),
        ({"SLURM_JOB_GPUS": "3"}, {"CUDA_VISIBLE_DEVICES": "3"}, True),
        ({"NVIDIA_VISIBLE_DEVICES": "GPU-a"}, {"NVIDIA_VISIBLE_DEVICES": "GPU-b"}, False),
        ({"NVIDIA_VISIBLE_DEVICES": "GPU-a"}, {"NVIDIA_VISIBLE_DEVICES": "all"}, True),
    ],
)
def test_allocations_and_containers_wait_only_for_cards_that_may_be_theirs(project, first, second, waits):
    project.write("first.toml", STAY)
    project.write("second.toml", 'steps.s = { gpus = "0", run = "touch ran" }')
    runs = [project.start("run", "first.toml", "--accelerator", "xpu", env=first)]
    project.wait_for_line("pid")
    cards = second.get("CUDA_VISIBLE_DEVICES", "0")
    runs.append(project.start("run", "second.toml", "--accelerator", "xpu", "--gpus", cards, env=second))
    wait_until(lambda: postings("wait") or Path("ran").exists())
    assert Path("ran").exists() != waits
    project.write("go", "")
    for run in runs:
        run.communicate(timeout=60)


def test_nothing_in_the_folder_is_trusted(project):
    folder, name = Path(os.environ["TIPC_LEASES"]), "lease-" + "0" * 20 + "-{:016x}"
    precious = project.write("precious", "mine")
    (folder / name.format(0)).symlink_to(precious)
    os.mkfifo(folder / name.format(1))
    (folder / name.format(2)).mkdir()
    texts = ["[" * 60_000, "[]", "\udcff", json.dumps({"accelerator": "nvidia", "cards": [1], "bytes": -1})]
    texts.append(json.dumps({"accelerator": "nvidia", "cards": {"0": None}, "job": "\x1b[2J\n", "pid": os.getpid()}))
    files = [(folder / name.format(3 + number)).open("w", errors="surrogateescape") for number in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        print(text, file=file, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)
    project.write("m.toml", 'steps.s = { gpus = "0", run = "true" }')
    process = project.start("run", "m.toml")
    wait_until(lambda: postings("wait"))
    time.sleep(0.2)
    files.pop().close()
    assert r"has 0 for \x1b[2J\n" in process.communicate(timeout=60)[1]
    assert (process.returncode, precious.read_text()) == (0, "mine")
    for file in files:
        file.close()


def test_the_folder_and_its_files_serve_every_user_whatever_the_umask(project, monkeypatch):
    monkeypatch.setenv("TIPC_LEASES", "new")
    before = os.umask(0o077)
    try:
        [job] = run_steps({"s": Step("stat -c %a new/lease-*", gpus=0)}).jobs
    finally:
        os.umask(before)
    assert (job.tail, stat.S_IMODE(os.stat("new").st_mode)) == ("644", 0o1777)


def test_a_folder_that_cannot_be_used_is_refused_where_a_job_needs_cards(project):
    project.write("m.toml", 'steps.a.run = "touch ran"\nsteps.s = { gpus = "0", run = "true" }')
    env = {"TIPC_LEASES": "m.toml"}
    assert "cannot lease cards in m.toml" in project.tipc("run", "m.toml", env=env, status=2).stderr
    assert not (project.root / "ran").exists()
    project.tipc("run", "m.toml", "--step", "a", env=env)


def test_a_folder_that_goes_away_stops_the_run(project):
    project.write("m.toml", 'steps.a.run = "rmdir $TIPC_LEASES"\nsteps.s = { gpus = "0", run = "touch ran" }')
    assert "cannot lease cards" in project.tipc("run", "m.toml", status=1).stderr
    assert not (project.root / "ran").exists()
