"""Looks into, and meddles with, the clusters that .ci/with-clusters starts."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from support import wait_until

NODES = {"one", "two"}  # with two cards each
SPARE = "spare"  # a third, with three cards, which the tests may lose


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


def ask_ray(script):
    return output_of(sys.executable, "-c", f"import ray; ray.init(log_to_driver=False)\n{script}").strip()


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def ray_node(name, *options):
    """Yields a function that kills Ray's daemons on it, as a crash would, and leaves its jobs running."""
    words = ["ray", "start", "--block", "--node-ip-address=127.0.0.2", "--object-store-memory=100000000", *options]
    log = home() / "logs" / f"{name}-ray.log"
    log.write_text("")
    node = psutil.Popen([home() / "as-node", name, *words])

    def kill():
        if node.poll() is None:
            kill_all([*node.children(), node])
            node.wait()

    try:
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None, 120)
        assert node.poll() is None, log.read_text()
        yield kill
    finally:
        kill()


@contextmanager
def spare_node(engine):
    """Yields the options that let tipc use it, and a function that loses it."""
    if engine == "ray":
        ports = ["--min-worker-port=21000", "--max-worker-port=21999"]
        with ray_node(SPARE, f"--address={os.environ['RAY_ADDRESS']}", "--num-cpus=3", "--num-gpus=3", *ports) as kill:
            yield [], kill
        ask_ray("import time\nwhile sum(node['Alive'] for node in ray.nodes()) > 2: time.sleep(0.2)")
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


def as_batch_job(words, log):
    return ["sbatch", "--wait", "--nodes=2", "--ntasks=8", "--gpus=4", f"--output={log}", f"--wrap={shlex.join(words)}"]
