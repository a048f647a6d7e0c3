"""The Slurm executor and its script for the nodes, with a stand-in for srun that runs the script on this machine."""

import os

import pytest
from support import is_alive, run_steps

import tipc
from tipc import Step, TipcError


@pytest.fixture
def node(project, monkeypatch):
    """Takes the shell commands that set the node up, as Slurm would."""

    def set_up(commands):
        script = f"""
        #!/bin/bash
        while [[ $1 == -* ]]; do shift; done
        export SLURMD_NODENAME=node
        {commands}
        exec "$@"
        """
        project.write("bin/srun", script).chmod(0o755)

    for name in ("squeue", "scancel"):
        project.write(f"bin/{name}", "#!/bin/sh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.root}/bin:{os.environ['PATH']}")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    return set_up


@pytest.mark.parametrize(
    ("variables", "seen", "recorded"),
    [
        ("CUDA_VISIBLE_DEVICES=2,3 SLURM_STEP_GPUS=2,3", "2,3 2,3", ("2", "3")),
        ("CUDA_VISIBLE_DEVICES=0,1 SLURM_STEP_GPUS=5,7", "0,1 0,1", ("5", "7")),
        ("CUDA_VISIBLE_DEVICES=MIG-a,MIG-b", "MIG-a,MIG-b MIG-a,MIG-b", ("MIG-a", "MIG-b")),
        ("ROCR_VISIBLE_DEVICES=2,3 SLURM_STEP_GPUS=2,3", "0,1 0,1", ("2", "3")),
        ("ZE_AFFINITY_MASK=2,3 SLURM_STEP_GPUS=2,3", "0,1 0,1", ("2", "3")),
    ],
    ids=["plain", "control group", "MIG", "AMD", "Intel"],
)
def test_a_job_names_its_cards_as_it_sees_them_and_the_journal_as_the_node_does(node, variables, seen, recorded):
    node(f"export {variables}")
    [job] = run_steps({"s": Step("echo {{ job.gpus }} $CUDA_VISIBLE_DEVICES", gpus="0,1")}, executor="slurm").jobs
    assert (job.tail, tuple(job.gpus)) == (seen, recorded)


def test_a_node_that_names_no_card_runs_nothing(project, node):
    node("export SLURM_STEP_GPUS=1")
    with pytest.raises(TipcError, match="named 0 cards"):
        run_steps({"s": Step("touch ran", gpus=0)}, executor="slurm")
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("limits", "leave"),
    [("ulimit -R 10000000", "env -i setsid"), ("ulimit -R 10000000; ulimit -x 1000", "setsid")],
    ids=["one", "both"],
)
def test_a_job_runs_and_is_cleaned_up_where_the_marked_limits_are_refused(project, node, limits, leave):
    node(f"{{ {limits}; }} 2>/dev/null")
    [job] = run_steps({"s": Step(f"({leave} sleep 600 & echo $! > pid); echo done")}, executor="slurm").jobs
    assert (job.status, job.tail, is_alive(project.read("pid"))) == ("passed", "done", False)


def test_a_server_whose_exit_crosses_the_order_to_stop_has_failed(project, node):
    # From the server's exit on, what its node says is held up until the client has ended.
    hold_up = "[[ $line == *exited && ! -e done ]] && { touch dead; until [ -e done ]; do sleep 0.02; done; sleep 1; }"
    node(f'exec 2> >(while read -r line; do {hold_up}; echo "$line"; done >&2)')
    server = Step("echo $$ > pid; exec sleep 600", ready="test -s pid")
    client = Step("kill $(cat pid); until [ -e dead ]; do sleep 0.02; done; touch done", needs=["server"], timeout=60)
    project.write("bin/scontrol", "#!/bin/sh").chmod(0o755)
    project.write("bin/sinfo", "#!/bin/sh\necho 'node|main*|idle|4|1000|(null)|(null)'").chmod(0o755)
    job = run_steps({"server": server, "client": client}, executor="slurm").jobs[0]
    assert (job.status, job.exit_code) == ("failed", 143)
    assert job.reason.endswith("before its clients had ended")


@pytest.fixture
def nfs_cache(project, node, monkeypatch):
    """As on NFS, this process sees a file under `out` as it first did until it opens it, or its folder if it is new."""
    node("")
    known, real_stat, real_open = {}, os.stat, os.open

    def cached_stat(path, **options):
        if not isinstance(path, str | os.PathLike) or not os.path.abspath(path).startswith(f"{project.root}/out"):
            return real_stat(path, **options)
        if (path := os.path.abspath(path)) not in known:
            known[path] = real_stat(path) if os.access(path, os.F_OK) else None
        if known[path] is None:
            raise FileNotFoundError(path)
        return known[path]

    def revalidating_open(path, *more, **options):
        opened = os.path.abspath(path)
        for name, status in list(known.items()):
            if opened == (name if status else os.path.dirname(name)):
                del known[name]
        return real_open(path, *more, **options)

    for name, function in {"stat": cached_stat, "lstat": cached_stat, "open": revalidating_open}.items():
        monkeypatch.setattr(os, name, function)


def test_what_a_node_wrote_is_seen_through_the_cache_of_nfs(project, nfs_cache):
    for name in ("out/folder/weights", "out/numbers.txt"):
        project.write(name, "old")
    project.write("golden.txt", "1")
    project.write(
        "job.sh",
        """
        mkdir out/new; echo > out/new/model; echo 1 | tee out/folder/weights out/numbers.txt
        echo '{"top1": 0.5}' > out/m.json; echo '<testsuite><testcase name="a"/></testsuite>' > out/tests.xml
        """,
    )
    project.write(
        "m.toml",
        """
        [steps.s]
        run = "bash job.sh"
        creates = ["out/new/model", "out/folder"]
        metrics.top1 = { file = "out/m.json", key = "top1" }
        agree = [{ file = "out/numbers.txt", with = "golden.txt" }]
        junit = "out/tests.xml"
        """,
    )
    [job] = tipc.run(tipc.load("m.toml"), executor="slurm").jobs
    assert (job.status, job.reason, job.metrics, len(job.tests)) == ("passed", "", {"top1": 0.5}, 1)


def test_the_cache_of_nfs_does_not_make_an_earlier_jobs_file_look_new(project, nfs_cache):
    os.stat(project.write("out/model", "old"))
    steps = {"writer": Step("echo newer > out/model"), "idle": Step("true", needs=["writer"], creates="out/model")}
    assert run_steps(steps, executor="slurm").jobs[1].reason == "creates: out/model is left over from an earlier run"
