"""One suite for every executor, on real engines: .ci/with-clusters python -m pytest THIS_FILE."""

import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
from integration import cluster_support as clusters
from support import TIPC, is_alive, wait_until

on_clusters = pytest.mark.parametrize("engine", ["slurm", "ray"], indirect=True)
on_slurm = pytest.mark.parametrize("engine", ["slurm"], indirect=True)
on_ray = pytest.mark.parametrize("engine", ["ray"], indirect=True)

# Leaves a process that only the inherited limit gives away, one that only the variable does, and one that is deaf.
FAMILY = """
(env -i setsid sleep 600 & echo $! > "$1.pids")
(ulimit -S -R unlimited; setsid sleep 600 & echo $! >> "$1.pids")
(trap '' TERM; exec sleep 600) &
echo $! $$ >> "$1.pids"
echo > "$1.ready"
trap 'echo asked to end; exit 1' TERM
wait
"""
# `hold.sh N`: says where it runs, and stays until the test lets go.
HOLD = """
echo $$ > "$1.pid"
echo "$(hostname) $CUDA_VISIBLE_DEVICES" >> "$1.places"
until [ -e release ]; do sleep 0.2; done
"""


@pytest.fixture(params=["local", "slurm", "ray"])
def engine(request, project):
    clusters.home()
    project.write("family.sh", FAMILY)
    project.write("hold.sh", HOLD)
    yield request.param
    project.write("release", "")
    project.stop_background()
    wait_until(lambda: not clusters.slurm_queue())


@pytest.fixture
def run(engine):
    """The arguments that run m.toml on four cards."""
    return ["run", "m.toml", "--out", "run", "--executor", engine, *["--gpus", "0,1,2,3"] * (engine == "local")]


def log_of(project, job_id):
    return project.read(f"run/{project.finished()[job_id]['log']}")


def family_of(project, name):
    project.wait_for_line(f"{name}.ready")
    return project.read(f"{name}.pids").split()


def holders(count, gpus="0"):
    return f'axes.n = {list(range(count))}\nsteps.hold = {{ gpus = "{gpus}", run = "bash hold.sh {{{{ n }}}}" }}\n'


def await_places(project, count):
    return [tuple(project.wait_for_line(f"{n}.places").split()) for n in range(count)]


def finish(process, status):
    stdout, stderr = process.communicate(timeout=150)
    assert process.returncode == status and "Traceback" not in stderr, stdout + stderr
    return stderr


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
    assert jobs["m:train"]["node"] in ({socket.gethostname()} if engine == "local" else clusters.NODES)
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
        steps.busy = { over = ["n"], gpus = "0,1", run = "touch busy{{ n }}; sleep 6" }
        steps.gate = { over = [], run = "until [ -e busy1 -a -e busy2 ]; do sleep 0.1; done" }
        steps.quick = { needs = ["gate"], gpus = "0", timeout = 3, run = "true" }
        """,
    )
    project.tipc(*run)
    jobs = project.finished()
    assert jobs["m:quick"]["started"] > jobs["m:gate"]["started"] + jobs["m:gate"]["seconds"] + 3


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
    assert set(clusters.slurm_queue().values()) <= {"COMPLETING"}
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


@on_clusters
def test_jobs_end_by_themselves_when_tipc_is_killed(project, run):
    project.write("m.toml", 'axes.n = [0, 1, 2]\nsteps.a = { gpus = "0,1", run = "bash family.sh {{ n }}" }')
    tipc = project.start(*run, "--grace", "1")
    wait_until(lambda: len(list(project.root.glob("*.ready"))) == 2)
    pids = [pid for path in project.root.glob("*.ready") for pid in family_of(project, path.stem)]
    pids += [process.pid for process in psutil.Process(tipc.pid).children()]
    tipc.kill()
    wait_until(lambda: not any(map(is_alive, pids)) and not clusters.slurm_queue())
    assert len(list(project.root.glob("*.pids"))) == 2


@on_clusters
def test_what_cannot_be_placed_is_refused_before_anything_runs(project, run):
    for gpus, complaint in [("0,1,2", "m:b needs 3 cards"), ("10.0.0.1,10.0.0.2;0,1", "m:b names its own machines")]:
        project.write("m.toml", f'steps.a.run = "touch ran"\nsteps.b = {{ gpus = "{gpus}", run = "true" }}')
        assert complaint in project.tipc(*run, status=2).stderr
    assert not (project.root / "ran").exists() and not (project.root / "run").exists()


@on_clusters
def test_a_node_that_does_not_see_the_folder_stops_the_run(project, engine, run):
    project.write("m.toml", 'steps.a.run = "touch ran"')
    # The nodes have a folder of this name too, but it is not the same one.
    folder = clusters.home() / "unshared" / engine
    assert f"does not see {folder}" in project.tipc(*run, "--out", folder, status=2).stderr
    assert not (project.root / "ran").exists()


@on_clusters
def test_an_unreachable_cluster_is_an_error(project, run):
    project.write("m.toml", 'steps.a.run = "true"')
    with socket.socket() as unused:
        unused.bind(("127.0.0.2", 0))
        port = unused.getsockname()[1]
        conf = (clusters.home() / "slurm.conf").read_text() + f"SlurmctldPort={port}\nMessageTimeout=1\n"
        env = {"SLURM_CONF": str(project.write("slurm.conf", conf)), "RAY_ADDRESS": f"127.0.0.2:{port}"}
        assert "cannot reach" in project.tipc(*run, env=env, status=2).stderr


@on_clusters
def test_the_jobs_of_a_lost_node_run_elsewhere(project, engine, run):
    project.write(
        "m.toml",
        """
        axes.n = [0, 1, 2, 3, 4, 5, 6]
        steps.early = { over = [], gpus = "0,1,2", run = "echo ran >> early" }
        steps.hold = { needs = ["early"], over = ["n"], gpus = "0", run = "bash hold.sh {{ n }}" }
        """,
    )
    with clusters.spare_node(engine) as (options, lose):
        tipc = project.start(*run, *options)
        moved = [n for n, (node, _) in enumerate(await_places(project, 7)) if node == clusters.SPARE]
        doomed = [project.read(f"{n}.pid") for n in moved]
        assert len(doomed) == 3
        lose()
        wait_until(lambda: not any(map(is_alive, doomed)))
        project.write("release", "")
        finish(tipc, 0)
    jobs = project.finished()
    assert (jobs.pop("m:early")["node"], project.read("early")) == (clusters.SPARE, "ran\n")
    assert {job["node"] for job in jobs.values()} == clusters.NODES
    assert {(job["status"], job["attempts"]) for job in jobs.values()} == {("passed", 1)}


@on_clusters
def test_losing_the_last_node_that_fits_fails_those_jobs_alone(project, engine, run):
    project.write("m.toml", holders(2, gpus="0,1,2") + 'steps.last = { after = ["hold"], gpus = "0", run = "true" }')
    with clusters.spare_node(engine) as (options, lose):
        tipc = project.start(*run, *options)
        wait_until(lambda: list(project.root.glob("*.places")))
        lose()
        finish(tipc, 1)
    jobs = project.finished()
    assert jobs.pop("m:last")["status"] == "passed"
    assert [job["reason"][:13] for job in jobs.values()] == ["needs 3 cards"] * 2


@on_slurm
def test_scancel_is_reported_as_what_it_is(project, run):
    run_until_term = "trap 'exit 0' TERM; echo > {{ n }}.ready; sleep 600 & wait"
    project.write("m.toml", f'axes.n = [0, 1, 2]\nsteps.a = {{ gpus = "0,1", run = "{run_until_term}" }}')
    tipc = project.start(*run)
    wait_until(lambda: len(list(project.root.glob("*.ready"))) == 2 and len(clusters.slurm_queue()) == 3)
    clusters.output_of("scancel", "--state=PENDING", "--user=root")
    clusters.output_of("scancel", *clusters.slurm_queue())
    finish(tipc, 1)
    outcomes = [(job["status"], job["reason"]) for job in project.finished().values()]
    assert outcomes == [("failed", "cancelled in Slurm, not by tipc")] * 3


@on_slurm
def test_slurm_gets_the_cards_the_time_limit_and_the_options(project, run):
    show = "squeue --noheader --jobs=$SLURM_JOB_ID --format='%P %l %b'"
    project.write(
        "m.toml",
        f"""
        steps.fits = {{ gpus = "0,1", timeout = 120, run = "{show}" }}
        steps.long = {{ timeout = 3600, run = "true" }}
        """,
    )
    assert "invalid partition" in project.tipc(*run, "--executor-option=--partition=absent", status=2).stderr
    project.tipc(*run, "--executor-option=--partition=brief", status=1)
    partition, limit, cards = log_of(project, "m:fits").split()
    assert (partition, limit) == ("brief", "4:00") and cards.endswith("gpu:2")
    assert "PartitionTimeLimit" in project.finished()["m:long"]["reason"]


@on_slurm
@pytest.mark.parametrize("through", ["salloc", "sbatch"])
def test_steps_of_an_allocation_run_side_by_side_on_their_own_cards(project, run, through):
    others = """
    steps.none = { over = [], run = "bash hold.sh 4; echo $SLURM_JOB_ID" }
    steps.wide = { over = [], after = ["hold"], gpus = "0,1", run = "echo $SLURM_JOB_ID" }
    steps.next = { over = ["n"], after = ["hold"], gpus = "0,1", run = "true" }
    """
    project.write("m.toml", holders(4) + others)
    if through == "salloc":
        words = [*clusters.in_allocation("--gres=gpu:2", "--mem=800"), *TIPC, *run]
    else:
        words = clusters.as_batch_job([*TIPC, *run], "batch.log")
    with subprocess.Popen(words, stdin=subprocess.DEVNULL) as allocation:
        try:
            *places, cardless = await_places(project, 5)
            ids = list(clusters.slurm_queue())
        finally:
            project.write("release", "")
    assert allocation.returncode == 0
    assert sorted(places) == [("one", "0"), ("one", "1"), ("two", "0"), ("two", "1")] and len(cardless) == 1
    assert log_of(project, "m:none").split() == log_of(project, "m:wide").split() == ids


@on_slurm
def test_an_allocation_that_cannot_serve_is_refused(project, run):
    project.write("m.toml", holders(1, gpus="0,1"))
    whole_step = ["srun", "--gres=gpu:2"]
    for words, complaint in [(clusters.in_allocation("--gres=gpu:1"), "needs 2 cards"), (whole_step, "holds what")]:
        done = subprocess.run([*words, *TIPC, *run], capture_output=True, text=True, timeout=120)
        assert done.returncode == 2 and complaint in done.stderr, done.stderr
    assert "cannot reach allocation 999999" in project.tipc(*run, env={"SLURM_JOB_ID": "999999"}, status=2).stderr


@on_slurm
def test_cancelling_a_step_ends_its_whole_family(project, run):
    project.write("m.toml", 'steps.a.run = "bash family.sh a"')
    with subprocess.Popen([*clusters.in_allocation(), *TIPC, *run], stdin=subprocess.DEVNULL) as allocation:
        family = family_of(project, "a")
        clusters.output_of("scancel", *clusters.slurm_queue("--steps"))
    assert allocation.returncode == 1
    assert project.finished()["m:a"]["reason"] == "cancelled in Slurm, not by tipc"
    wait_until(lambda: not any(map(is_alive, family)))


@on_ray
def test_ray_workers_need_no_tipc(project, run):
    attempt = "import importlib\ntry: ray.get(ray.remote(lambda: importlib.import_module('tipc')).remote())\n"
    assert clusters.ask_ray(attempt + "except ModuleNotFoundError: print('absent')") == "absent"
    project.write("m.toml", holders(4))
    project.write("release", "")
    project.tipc(*run)
    assert list(project.statuses().values()) == ["passed"] * 4


@on_ray
def test_what_belongs_to_this_machine_stays_here(project, run):
    project.write("m.toml", 'steps.a.run = "echo [$SSH_AUTH_SOCK] [$HOSTNAME_SUFFIX] [$ROCR_VISIBLE_DEVICES]"')
    project.tipc(*run, env={"SSH_AUTH_SOCK": "agent", "HOSTNAME_SUFFIX": "kept", "ROCR_VISIBLE_DEVICES": "5"})
    assert log_of(project, "m:a") == f"[{os.environ.get('SSH_AUTH_SOCK', '')}] [kept] []\n"


@on_ray
def test_a_killed_worker_takes_its_job_along_before_the_retry(project, run):
    again = "exec 9> lock; flock --nonblock 9; test -e a.ready || bash family.sh a"
    project.write("m.toml", f'steps.a = {{ gpus = "0", run = "{again}" }}')
    tipc = project.start(*run)
    family = family_of(project, "a")
    [worker] = [each for each in psutil.process_iter(["cmdline"]) if "ray::tipc_job" in str(each.info["cmdline"])]
    worker.kill()
    finish(tipc, 0)
    assert not any(map(is_alive, family))


@on_ray
def test_ray_options_and_a_wrong_token(project, run):
    project.write("m.toml", 'steps.a.run = "true"')
    assert "needs CPU=64" in project.tipc(*run, "--executor-option=--num-cpus=64", status=2).stderr
    wrong = {"RAY_AUTH_TOKEN_PATH": str(project.write("token", "0" * 64))}
    assert "cannot use the Ray cluster" in project.tipc(*run, env=wrong, status=2).stderr
    project.tipc(*run, "--executor-option=--num-cpus=2", '--executor-option=--resources={"node:127.0.0.2": 0.5}')


@on_ray
def test_losing_the_ray_driver_stops_the_run_and_its_jobs(project, run):
    project.write("m.toml", 'steps.a.run = "bash family.sh a"')
    tipc = project.start(*run, "--grace", "1")
    family = family_of(project, "a")
    clusters.kill_all(psutil.Process(tipc.pid).children())
    assert "lost the Ray cluster" in finish(tipc, 1)
    assert not any(map(is_alive, family))
