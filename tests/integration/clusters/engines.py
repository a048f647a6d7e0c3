"""Looks into, and meddles with, the clusters that .ci/with-clusters starts."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from support import wait_until

NODES = {"one", "two"}  # with two cards each
SPARE = "spare"  # a third, with three cards, which the tests may lose; to Slurm they are AMD's


def home():
    folder = os.environ.get("TIPC_TEST_CLUSTERS")
    assert folder, "these tests need real clusters; run them through .ci/with-clusters"
    return Path(folder)


def output_of(*words):
    return subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout


def slurm_queue(*options):
    """The state of each job, or step, by id."""
    field = "%j" if "--steps" in options else "%T"
    return dict(
        line.split() for line in output_of("squeue", "--noheader", f"--format=%i {field}", *options).splitlines()
    )


def queue_of(engine, *options):
    """The same, but empty for a test of another engine, beside which Slurm may be in use."""
    return slurm_queue(*options) if engine in ("slurm", "allocation") else {}


def ask_ray(script):
    return output_of(sys.executable, "-c", f"import ray; ray.init(log_to_driver=False)\n{script}").strip()


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def spare_ray_node(python=sys.executable, env=None, resources=None):
    """Yields a function that kills Ray's daemons on it, as a crash would, and leaves its jobs running."""
    words = [python, "-m", "ray.scripts.scripts", "start", "--block", f"--address={os.environ['RAY_ADDRESS']}"]
    words += ["--node-ip-address=127.0.0.4", "--min-worker-port=21000", "--max-worker-port=21999"]
    words += ["--num-cpus=3", "--num-gpus=3", "--object-store-memory=100000000"]
    words.append(f"--resources={json.dumps({SPARE: 3, **(resources or {})})}")
    log = home() / "logs" / f"{SPARE}-{Path(python).name}.log"
    # Ray would otherwise take only a Python of the very same patch level as the head's.
    env = {**os.environ, "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor", **(env or {})}

    def await_its_absence():
        ask_ray("import time\nwhile sum(node['Alive'] for node in ray.nodes()) > 2: time.sleep(0.2)")

    def kill():
        if node.poll() is None:
            kill_all([*node.children(), node])
            node.wait()

    try:
        for _ in range(4):  # Ray gives a node a fixed 30 s to start, which a very busy machine can miss
            log.write_text("")
            node = psutil.Popen([home() / "as-node", SPARE, *words], env=env)
            wait_until(lambda node=node: "Ray runtime started" in log.read_text() or node.poll() is not None, 120)
            if "timed out during startup" not in log.read_text():
                break
            node.wait()
            await_its_absence()
        assert node.poll() is None, log.read_text()
        yield kill
    finally:
        kill()
        await_its_absence()


def conda_python(folder):
    """conda-forge's interpreter with this environment's packages, so that it needs no Ray of its own."""
    python = os.environ.get("TIPC_TEST_CONDA_PYTHON")
    assert python, "set TIPC_TEST_CONDA_PYTHON to a Python from conda-forge, in this one's minor version"
    [record] = Path(python).resolve().parent.parent.glob("conda-meta/python-3.*.json")
    assert "conda-forge" in record.read_text() and record.name.startswith(f"python-3.{sys.version_info.minor}.")
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    [site] = folder.glob("lib/python3.*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    return folder / "bin/python"


@contextmanager
def spare_node(engine):
    """Yields the options that let tipc use it, and a function that loses it."""
    if engine == "ray":
        with spare_ray_node() as kill:
            yield [], kill
        return

    def state():
        return output_of("sinfo", "--noheader", f"--nodes={SPARE}", "--partition=all", "--format=%t").strip()

    def lose():
        output_of("scontrol", "update", f"nodename={SPARE}", "state=down", "reason=test")

    try:
        yield ["--executor-option=--partition=all"], lose
    finally:
        if state().startswith("down"):
            output_of("scontrol", "update", f"nodename={SPARE}", "state=resume")
        wait_until(lambda: state() == "idle")


def in_allocation(*options):
    """The words to put before a command, for it to run in an allocation of both nodes."""
    return ["salloc", "--quiet", "--nodes=2", "--ntasks=8", *options]


@contextmanager
def allocation(monkeypatch, *options):
    """Until this ends, tipc finds itself in an allocation of both nodes."""
    output_of(*in_allocation(*options), "--no-shell")
    [job] = slurm_queue()
    monkeypatch.setenv("SLURM_JOB_ID", job)
    try:
        yield
    finally:
        output_of("scancel", job)


@contextmanager
def partition_in(state):
    output_of("scontrol", "update", "partitionname=main", f"state={state}")
    try:
        yield
    finally:
        output_of("scontrol", "update", "partitionname=main", "state=up")


def as_batch_job(words, log):
    return ["sbatch", "--wait", "--nodes=2", "--ntasks=8", "--gpus=4", f"--output={log}", f"--wrap={shlex.join(words)}"]
