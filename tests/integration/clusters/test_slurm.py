"""What is particular to Slurm."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import closing

import pytest
from integration.clusters import engines
from integration.clusters.jobs import await_places, family_of, finish, holders, log_of, on
from support import TIPC, is_alive, run_steps, wait_until

from tipc import Step, TipcError
from tipc.executors.slurm.executor import SlurmExecutor

pytestmark = on("slurm")


def test_scancel_is_reported_as_what_it_is(project, run):
    run_until_term = "trap 'exit 0' TERM; echo > {{ n }}.ready; sleep 600 & wait"
    project.write("m.toml", f'axes.n = [0, 1, 2]\nsteps.a = {{ gpus = "0,1", run = "{run_until_term}" }}')
    tipc = project.start(*run)
    wait_until(lambda: len(list(project.root.glob("*.ready"))) == 2 and len(engines.slurm_queue()) == 3)
    engines.output_of("scancel", "--state=PENDING", "--user=root")
    engines.output_of("scancel", *engines.slurm_queue())
    finish(tipc, 1)
    outcomes = [(job["status"], job["reason"]) for job in project.finished().values()]
    assert outcomes == [("failed", "cancelled in Slurm, not by tipc")] * 3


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


@pytest.mark.parametrize("through", ["salloc", "sbatch"])
def test_steps_of_an_allocation_run_side_by_side_on_their_own_cards(project, run, through):
    others = """
    steps.none = { over = [], run = "bash hold.sh 4; echo $SLURM_JOB_ID" }
    steps.wide = { over = [], after = ["hold"], gpus = "0,1", run = "echo $SLURM_JOB_ID" }
    steps.next = { over = ["n"], after = ["hold"], gpus = "0,1", run = "true" }
    """
    project.write("m.toml", holders(4) + others)
    if through == "salloc":
        words = [*engines.in_allocation("--gres=gpu:2", "--mem=800"), *TIPC, *run]
    else:
        words = engines.as_batch_job([*TIPC, *run], "batch.log")
    with subprocess.Popen(words, stdin=subprocess.DEVNULL) as allocation:
        try:
            *places, cardless = await_places(project, 5)
            ids = list(engines.slurm_queue())
        finally:
            project.write("release", "")
    assert allocation.returncode == 0
    assert sorted(places) == [("one", "0"), ("one", "1"), ("two", "0"), ("two", "1")] and len(cardless) == 1
    assert log_of(project, "m:none").split() == log_of(project, "m:wide").split() == ids


def test_an_allocation_that_cannot_serve_is_refused(project, run):
    project.write("m.toml", holders(1, gpus="0,1"))
    whole_step = ["srun", "--gres=gpu:2"]
    for words, complaint in [(engines.in_allocation("--gres=gpu:1"), "needs 2 cards"), (whole_step, "holds what")]:
        done = subprocess.run([*words, *TIPC, *run], capture_output=True, text=True, timeout=120)
        assert done.returncode == 2 and complaint in done.stderr, done.stderr
    assert "cannot reach allocation 999999" in project.tipc(*run, env={"SLURM_JOB_ID": "999999"}, status=2).stderr


def test_cancelling_a_step_ends_its_whole_family(project, run):
    project.write("m.toml", 'steps.a.run = "bash family.sh a"')
    with subprocess.Popen([*engines.in_allocation(), *TIPC, *run], stdin=subprocess.DEVNULL) as allocation:
        family = family_of(project, "a")
        engines.output_of("scancel", *engines.slurm_queue("--steps"))
    assert allocation.returncode == 1
    assert project.finished()["m:a"]["reason"] == "cancelled in Slurm, not by tipc"
    wait_until(lambda: not any(map(is_alive, family)))


def test_a_job_does_not_look_like_one_of_slurms_workers(project, run):
    show = "echo [$SLURM_NTASKS$SLURM_NPROCS$SLURM_PROCID$SLURM_LOCALID] ${SLURM_JOB_ID:+job} $SLURM_TASKS_PER_NODE"
    project.write("m.toml", f'steps.a.run = "{show}"\nsteps.b = {{ env.SLURM_NTASKS = "5", run = "{show}" }}')
    project.tipc(*run)
    assert (log_of(project, "m:a"), log_of(project, "m:b")) == ("[] job 1\n", "[5] job 1\n")


def test_variables_cannot_redirect_sruns_streams(project, run):
    project.write("m.toml", 'steps.a.run = "echo said [$SRUN_INPUT$SRUN_OUTPUT$SRUN_ERROR]"')
    names = ["SRUN_INPUT", "SRUN_OUTPUT", "SRUN_ERROR", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"]
    project.tipc(*run, env=dict.fromkeys(names, str(project.write("elsewhere", ""))))
    assert (log_of(project, "m:a"), project.read("elsewhere")) == ("said []\n", "")


def test_on_an_amd_node_each_job_counts_its_cards_from_0(project, run):
    show = "echo {{ job.gpus }} $CUDA_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES $ROCR_VISIBLE_DEVICES"
    project.write("m.toml", holders(3).replace("bash hold.sh", f"{show}; bash hold.sh"))
    options = ["--executor-option=--partition=all", f"--executor-option=--nodelist={engines.SPARE}"]
    tipc = project.start(*run, *options, env={"HIP_VISIBLE_DEVICES": "7"})
    await_places(project, 3)
    project.write("release", "")
    finish(tipc, 0)
    seen = sorted((job["gpus"], log_of(project, job_id)) for job_id, job in project.finished().items())
    assert seen == [([card], f"0 0 0 {card}\n") for card in "012"]


@pytest.mark.parametrize(
    ("state", "remark"),
    [("down", "starts no jobs for now (PartitionDown)"), ("inactive", "takes no more jobs for now (the partition is")],
)
def test_jobs_outlast_a_closed_partition(project, run, state, remark):
    project.write("m.toml", holders(1) + 'steps.later = { needs = ["hold"], over = ["n"], run = "echo > ran" }')
    with open(project.root / "said", "w") as said:
        tipc = subprocess.Popen([*TIPC, *run], stdin=subprocess.DEVNULL, stdout=said, stderr=said)
    try:
        await_places(project, 1)
        with engines.partition_in(state):
            project.write("release", "")
            wait_until(lambda: remark in project.read("said"))
            assert not (project.root / "ran").exists()
        assert tipc.wait(120) == 0, project.read("said")
    finally:
        tipc.terminate()
    assert [(job["status"], job["attempts"]) for job in project.finished().values()] == [("passed", 1)] * 2


@pytest.fixture
def submit_limit(project, monkeypatch):
    """Real limits need an accounting database, so a stand-in for srun refuses jobs in the same words."""

    def impose(most):
        script = f"""
        #!/bin/bash
        mkdir -p {project.root}/slots
        for slot in $(seq {most}); do
          exec 9> {project.root}/slots/$slot
          flock --nonblock 9 && exec {shutil.which("srun")} "$@"
        done
        echo >> {project.root}/refusals
        echo "srun: error: QOSMaxSubmitJobPerUserLimit" >&2
        echo "srun: error: Unable to allocate resources: Job violates accounting/QOS policy" \\
          "(job submit limit, user's size and/or time limits)" >&2
        exit 1
        """
        project.write("bin/srun", script).chmod(0o755)
        monkeypatch.setenv("PATH", f"{project.root}/bin:{os.environ['PATH']}")

    return impose


def test_a_submit_limit_makes_tipc_back_off(project, run, submit_limit):
    submit_limit(2)
    project.write("m.toml", holders(8))
    tipc = project.start(*run)
    wait_until(lambda: len(list(project.root.glob("*.places"))) == 2)
    time.sleep(8)
    assert project.read("refusals").count("\n") <= 6 + 5  # the first round, and a try after 1, 3, 7... seconds
    project.write("release", "")
    assert finish(tipc, 0).count("QOSMaxSubmitJobPerUserLimit") == 1
    assert [(job["status"], job["attempts"]) for job in project.finished().values()] == [("passed", 1)] * 8


def test_ctrl_c_ends_the_jobs_that_slurm_has_not_taken(project, run, submit_limit):
    submit_limit(1)
    project.write("m.toml", holders(3))
    tipc = project.start(*run)
    wait_until(lambda: list(project.root.glob("*.places")) and (project.root / "refusals").exists())
    tipc.send_signal(signal.SIGINT)
    finish(tipc, 130)
    assert list(project.statuses().values()) == ["cancelled"] * 3


def test_a_limit_that_waiting_cannot_lift_is_no_deadlock(project, run, submit_limit, monkeypatch):
    monkeypatch.setattr("tipc.executors.slurm.executor._STALL_SECONDS", 2)
    steps = {"server": Step("sleep 600", ready="true"), "client": Step("true", needs=["server"])}
    submit_limit(1)
    client = run_steps(steps, executor="slurm").jobs[1]
    assert client.status == "failed" and "services use up your limit" in client.reason
    submit_limit(0)
    with pytest.raises(TipcError, match="refuses the jobs: QOSMaxSubmitJobPerUserLimit"):
        run_steps(steps, executor="slurm")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [(2, 4), (2, 4)]),
        (["-pall", "-c2"], [(2, 2), (2, 2), (3, 2)]),
        (["--partition=all", "--exclude=one,two"], [(3, 4)]),
        (["--partition=all", "--constraint=amd"], [(3, 4)]),
        (["--nodelist=two", "--exclusive"], [(2, 1)]),
        (["--mem=400M"], [(2, 2.5)] * 2),
        (["--mem=0"], [(2, 1), (2, 1)]),
        (["--partition=brief"], [(2, 1000 / 300)] * 2),  # by the memory that it gives each job
    ],
)
def test_the_room_on_each_node(engine, options, expected):
    with closing(SlurmExecutor(1, options)) as executor:
        assert sorted(executor.machines()) == expected


@pytest.mark.parametrize(("options", "jobs"), [([], 4), (["--cpus-per-task=3"], 4 / 3), (["--mem-per-cpu=320"], 2.5)])
def test_the_room_in_an_allocation(engine, monkeypatch, options, jobs):
    with engines.allocation(monkeypatch, "--gres=gpu:1", "--mem=800"), closing(SlurmExecutor(1, options)) as executor:
        assert executor.machines() == [(1, jobs)] * 2
