"""What is particular to Ray."""

import math
import os
import socket
import time
from contextlib import ExitStack, closing

import psutil
import pytest
from integration.clusters import engines
from integration.clusters.jobs import await_places, family_of, finish, holders, log_of, on
from support import is_alive

from tipc.executors.ray.executor import RayExecutor

pytestmark = on("ray")
ON_SPARE = '--executor-option=--resources={"spare": 1}'


def test_the_workers_of_these_tests_have_no_tipc(engine):
    attempt = "import importlib\ntry: ray.get(ray.remote(lambda: importlib.import_module('tipc')).remote())\n"
    assert engines.ask_ray(attempt + "except ModuleNotFoundError: print('absent')") == "absent"


def test_what_belongs_to_this_machine_stays_here(project, run):
    project.write("m.toml", 'steps.a.run = "echo [$SSH_AUTH_SOCK] [$HOSTNAME_SUFFIX] [$ROCR_VISIBLE_DEVICES]"')
    project.tipc(*run, env={"SSH_AUTH_SOCK": "agent", "HOSTNAME_SUFFIX": "kept", "ROCR_VISIBLE_DEVICES": "5"})
    assert log_of(project, "m:a") == f"[{os.environ.get('SSH_AUTH_SOCK', '')}] [kept] []\n"


def test_a_killed_worker_takes_its_job_along_before_the_retry(project, run):
    again = "exec 9> lock; flock --nonblock 9; test -e a.ready || bash family.sh a"
    project.write("m.toml", f'steps.a = {{ gpus = "0", run = "{again}" }}')
    tipc = project.start(*run)
    family = family_of(project, "a")
    [worker] = [each for each in psutil.process_iter(["cmdline"]) if "ray::tipc_job" in str(each.info["cmdline"])]
    worker.kill()
    finish(tipc, 0)
    assert not any(map(is_alive, family))


def test_ray_options_and_a_wrong_token(project, run):
    project.write("m.toml", 'steps.a.run = "true"')
    assert "needs CPU=64" in project.tipc(*run, "--executor-option=--num-cpus=64", status=2).stderr
    wrong = {"RAY_AUTH_TOKEN_PATH": str(project.write("token", "0" * 64))}
    assert "cannot use the Ray cluster" in project.tipc(*run, env=wrong, status=2).stderr
    project.tipc(*run, "--executor-option=--num-cpus=2", '--executor-option=--resources={"node:127.0.0.2": 0.5}')


def test_losing_the_ray_driver_stops_the_run_and_its_jobs(project, run):
    project.write("m.toml", 'steps.a.run = "bash family.sh a"')
    tipc = project.start(*run, "--grace", "1")
    family = family_of(project, "a")
    engines.kill_all(psutil.Process(tipc.pid).children())
    assert "lost the Ray cluster" in finish(tipc, 1)
    assert not any(map(is_alive, family))


@pytest.fixture(scope="class")
def unusual_node(tmp_path_factory):
    """It has conda-forge's Python, AMD's cards and NPUs, and is as if Slurm had started it."""
    python = engines.conda_python(tmp_path_factory.mktemp("conda"))
    with engines.spare_ray_node(python, {"HIP_VISIBLE_DEVICES": "0,1,2", "SLURM_NTASKS": "1"}, {"NPU": 3}):
        yield


@pytest.mark.usefixtures("unusual_node")
class TestOnAnUnusualNode:
    def test_jobs_start_and_end_under_conda_forges_python(self, project, run):
        project.write(
            "m.toml",
            """
            steps.python.run = "readlink /proc/$PPID/exe"
            steps.wrapped.run = "exec setsid false"
            steps.family = { timeout = 3, run = "bash family.sh a" }
            """,
        )
        project.tipc(*run, ON_SPARE, "--grace", "1", status=1)
        assert project.statuses() == {"m:python": "passed", "m:wrapped": "failed", "m:family": "timeout"}
        assert log_of(project, "m:python").strip() == os.path.realpath(os.environ["TIPC_TEST_CONDA_PYTHON"])
        assert not any(map(is_alive, family_of(project, "a")))

    def test_the_nodes_own_variables_do_not_override_a_jobs_cards(self, project, run):
        project.write(
            "m.toml",
            """
            [steps.wide]
            gpus = "0,1,2"
            run = "echo [$CUDA_VISIBLE_DEVICES] [$HIP_VISIBLE_DEVICES] [$ASCEND_RT_VISIBLE_DEVICES$SLURM_NTASKS]"
            [steps.none]
            extends = "wide"
            needs = ["wide"]
            gpus = "-1"
            """,
        )
        project.tipc(*run, ON_SPARE, env={"ASCEND_RT_VISIBLE_DEVICES": "7"})
        assert log_of(project, "m:wide").split() == ["[0,1,2]", "[0,1,2]", "[]"]
        assert log_of(project, "m:none").split() == ["[]"] * 3

    def test_a_worker_does_not_keep_the_accelerators_of_its_first_task(self, project, run):
        project.write("other.toml", holders(1))
        project.write(
            "m.toml",
            """
            steps.first.run = "echo $ASCEND_RT_VISIBLE_DEVICES | tee first; until [ -e freed ]; do sleep 0.1; done"
            steps.second = { needs = ["first"], run = "echo $ASCEND_RT_VISIBLE_DEVICES" }
            """,
        )
        # Another run has NPU 0 when the first job starts, and has given it back when the second does.
        with_npu = '--executor-option=--resources={"NPU": 1}'
        other = project.start("run", "other.toml", "--executor", "ray", with_npu)
        await_places(project, 1)
        tipc = project.start(*run, with_npu)
        project.wait_for_line("first")
        project.write("release", "")
        finish(other, 0)
        time.sleep(1)  # Ray lets a task that follows sooner keep the same reservation
        project.write("freed", "")
        finish(tipc, 0)
        assert (log_of(project, "m:first"), log_of(project, "m:second")) == ("1\n", "0\n")


def test_a_memory_kill_is_a_failure_and_not_a_lost_node(project, run):
    project.write("m.toml", 'steps.a.run = "bash family.sh a"')
    # So low that the node is always over it.
    monitor = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "10000"}
    with engines.spare_ray_node(env=monitor):
        project.tipc(*run, ON_SPARE, status=1)
    assert project.finished()["m:a"]["reason"] == "Ray ended it, as node spare was running out of memory"
    assert [line["event"] for line in project.journal()].count("started") == 1
    assert not any(map(is_alive, family_of(project, "a")))


def test_connections_that_send_no_key_are_closed(project, run):
    project.write("m.toml", holders(1) + 'steps.later = { needs = ["hold"], gpus = "0,1", run = "true" }')
    tipc = project.start(*run, "--executor-option=--port=19999")
    await_places(project, 1)
    with ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(("127.0.0.2", 19999), 30)) for _ in range(200)]
        assert idle[150].recv(1) == b""
        assert psutil.Process(tipc.pid).num_fds() < 80
        assert idle[-1].recv(1) == b""
    project.write("release", "")
    finish(tipc, 0)


@pytest.mark.parametrize(
    ("options", "jobs"),
    [([], 3), (["--num-cpus=2"], 1.5), (["--num-cpus=0.5"], 6), (["--num-cpus=0"], math.inf)],
)
def test_the_room_on_each_node(engine, options, jobs):
    with closing(RayExecutor(1, options)) as executor:
        executor.connect([], None)
        assert executor.machines() == [(2, jobs)] * 2
