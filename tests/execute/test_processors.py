"""Sharing the processors: how many there are, and what each job is told."""

import os
import subprocess

import pytest
from support import run_steps

from tipc import Step, TipcError
from tipc.execute.processors import usable_processors
from tipc.session import capacity

SHOW = "echo ${OMP_NUM_THREADS:-unset} >> threads"


@pytest.fixture(autouse=True)
def sixteen_processors(project, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(capacity, "usable_processors", lambda: 16)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        (None, {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/a/b:c", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "500000 100000"}, 3),
        ("2:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "-1", "cpu/a/cpu.cfs_period_us": "100000"}, 8),
        ("2:cpu,cpuacct:/docker/id\n0::/", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "50000"}, 4),
    ],
)
def test_affinity_and_quotas_count(project, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    if groups:
        project.write("proc/self/cgroup", groups + "\n")
    for name, text in files.items():
        project.write(f"sys/fs/cgroup/{name}", text + "\n")
    assert usable_processors(project.root) == expected


@pytest.mark.parametrize(
    ("jobs", "keys", "options", "expected"),
    [
        (4, {}, {}, "unset"),
        (4, {}, {"jobs": 4}, "4"),
        (2, {}, {"jobs": 8}, "8"),
        (1, {}, {"jobs": 8}, "unset"),
        (20, {}, {"jobs": 20}, "1"),
        (4, {"gpu_count": 1}, {"gpus": "0,1"}, "8"),
        (4, {"gpu_count": 1}, {"gpus": "0,1", "jobs": 4}, "8"),
        (4, {"gpu_count": 1}, {"gpus": "0"}, "unset"),
        (4, {"gpu_count": 2}, {"gpus": "0,1"}, "unset"),
        (4, {"gpu_count": 2}, {"gpus": "0,1,2,3"}, "4"),
        (4, {"gpu_count": 2}, {"gpus": "0,1,2,3,4,5,6,7", "jobs": 2}, "4"),
        (8, {"gpu_memory": "2GB"}, {"gpus": "0", "card_memory": "8GB"}, "4"),
        (2, {"cpus": 6}, {}, "6"),
        (2, {"cpus": "{{ 3 * job.gpu_count }}", "gpu_count": 2}, {"gpus": "0,1"}, "3"),
        (2, {"cpus": ""}, {}, "unset"),
        (2, {"cpus": 6, "env": {"OMP_NUM_THREADS": 5}}, {"jobs": 2}, "5"),
    ],
)
def test_the_threads_of_a_job(project, jobs, keys, options, expected):
    run_steps({"s": Step(SHOW, over=["n"], **keys)}, {"n": range(jobs)}, **options)
    assert project.read("threads").split() == [expected] * jobs


def test_an_inherited_value_stays(project, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    run_steps({"a": Step(SHOW, cpus=2), "b": Step(SHOW)}, jobs=2)
    assert project.read("threads").split() == ["7", "7"]


def test_a_launchers_workers_without_cards_get_one_thread_each(project):
    run_steps({"s": Step(f"{SHOW}; : torchrun --nproc-per-node 4 t.py", over=["n"])}, {"n": [1, 2]}, jobs=2)
    assert project.read("threads").split() == ["1", "1"]


def test_more_jobs_than_processors_run_at_once():
    meet = "touch {{ n }}.on; until [ $(ls *.on | wc -l) = 20 ]; do sleep 0.1; done"
    steps = {"s": Step(meet, over=["n"], timeout=60), "last": Step("true", over=[], after=["s"], cpus=16)}
    assert {job.status for job in run_steps(steps, {"n": range(20)}, jobs=20).jobs} == {"passed"}


def test_a_service_without_cpus_leaves_them_all_to_its_clients():
    meet = "touch {{ n }}.on; until [ -e 1.on -a -e 2.on ]; do sleep 0.05; done"
    steps = {
        "server": Step("sleep 60", ready="true", over=[]),
        "s": Step(meet, over=["n"], needs=["server"], cpus=8, timeout=20),
    }
    assert run_steps(steps, {"n": [1, 2]}, jobs=2).ok


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(("server", "between"), [("", 16), (16, "")])
def test_a_service_is_not_suspended_for_processors_that_nobody_asked_for(project, jobs, server, between):
    steps = {
        "server": Step("echo >> starts; touch up; sleep 60", ready="rm up", cpus=server),
        "first": Step("true", needs=["server"]),
        "between": Step("true", needs=["first"], cpus=between),
        "last": Step("true", needs=["server", "between"]),
    }
    assert run_steps(steps, jobs=jobs).ok
    assert project.read("starts") == "\n"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"s": Step("true", cpus=17)}, "m:s needs 17 processors, but tipc may use 16"),
        ({"s": Step("true", cpus=0)}, "1 or more"),
        (
            {"a": Step("sleep 60", ready="true", cpus=9), "b": Step("true", needs=["a"], cpus=8)},
            "need 17 processors at once",
        ),
    ],
)
def test_what_cannot_fit_is_refused_before_anything_runs(project, steps, message):
    with pytest.raises(TipcError, match=message):
        run_steps({"first": Step("touch ran"), **steps})
    assert not (project.root / "ran").exists()


def test_only_cpus_outdate_a_result(project):
    def run(jobs, **keys):
        step = Step(SHOW, over=["n"], inputs="data", **keys)
        run_steps({"s": step}, {"n": [1, 2]}, changed=True, jobs=jobs)
        return project.read("threads").split()

    project.write("data", "")
    assert run(2) == run(1) == ["8", "8"]
    assert run(1, cpus=3) == ["8", "8", "3", "3"]


def test_the_shell_script_sets_the_threads_for_cpus(project):
    project.write("m.toml", f'steps.a = {{ run = "{SHOW}", cpus = 3 }}\nsteps.b.run = "{SHOW}"')
    script = project.tipc("plan", "m.toml", "--format", "shell").stdout
    for env in ({}, {"OMP_NUM_THREADS": "7"}):
        subprocess.run(["bash", "-c", script], env=os.environ | env, check=True)
    assert project.read("threads").split() == ["3", "unset", "7", "7"]
