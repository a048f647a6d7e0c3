"""tipc's cost per job on Slurm and Ray, beside the bare engine's for the same no-op command.

    .ci/with-clusters python benchmarks/cluster.py

Every contender is a fresh process that runs its jobs one at a time, each with one card, and each as a Slurm job or a
Ray task of its own. Start-up (imports, joining the cluster, the first worker) is shown apart: the cost per job is the
difference between a long run and a short one, divided by the difference in jobs. Contenders take turns, and each
figure is the median of its rounds.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = {"slurm": 1.5, "ray": 2.0}
FEW_JOBS = 5
MANY_JOBS = {"slurm": 105, "ray": 1005}
NO_OP = "true"

BARE_SRUN = f"for ((job = 0; job < $1; job++)); do srun --quiet --gres=gpu:1 {NO_OP} </dev/null; done"
# Its best case: the worker is kept between tasks, which is not Ray's default for a task with a card.
BARE_RAY = f"""
import os, subprocess, sys, ray
ray.init(log_to_driver=False)
task = ray.remote(num_gpus=1, max_calls=0)(lambda: subprocess.run(["{NO_OP}"], capture_output=True, check=True).stdout)
for _ in range(int(sys.argv[1])):
    ray.get(task.remote())
"""


def bare(engine: str, jobs: int, folder: Path) -> list[str]:
    program = ["bash", "-e", "-c", BARE_SRUN, "bash"] if engine == "slurm" else [sys.executable, "-c", BARE_RAY]
    return [*program, str(jobs)]


def with_tipc(engine: str, jobs: int, folder: Path) -> list[str]:
    (folder / "no_op.toml").write_text(f'axes.n = {list(range(jobs))}\nsteps.job = {{ gpus = "0", run = "{NO_OP}" }}\n')
    return [sys.executable, "-m", "tipc", "run", "no_op.toml", "--executor", engine, "-j", "1", "--quiet"]


def seconds_for(command: list[str], folder: Path) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"a contender failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started


def measure(engine: str, rounds: int, folder: Path) -> list[tuple[float, float]]:
    """The seconds per job and for start-up, of the bare engine and of tipc."""
    contenders, sizes = (bare, with_tipc), (FEW_JOBS, MANY_JOBS[engine])
    samples: dict[object, list[tuple[float, float]]] = {contender: [] for contender in contenders}
    for _ in range(rounds):
        for contender in contenders:
            short, long = (seconds_for(contender(engine, jobs, folder), folder) for jobs in sizes)
            per_job = (long - short) / (sizes[1] - sizes[0])
            samples[contender].append((per_job, max(short - per_job * sizes[0], 0)))
    return [
        (statistics.median(per_job for per_job, _ in pairs), statistics.median(start for _, start in pairs))
        for pairs in samples.values()
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--engine", choices=MANY_JOBS, action="append", help="default: both")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    missed = []
    print(f"{'engine':8}{'bare, a job':>13}{'tipc, a job':>13}{'ratio':>7}{'target':>8}", end="")
    print(f"{'bare start':>12}{'tipc start':>12}")
    # Under the current folder, which the nodes of a real cluster have to share anyway.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=".") as folder:
        for engine in arguments.engine or MANY_JOBS:
            (theirs, their_start), (ours, our_start) = measure(engine, arguments.rounds, Path(folder))
            missed += [engine] * (ours / theirs > TARGETS[engine])
            costs = f"{theirs * 1000:10.1f} ms{ours * 1000:10.1f} ms{ours / theirs:7.2f}{TARGETS[engine]:8.1f}"
            print(f"{engine:8}{costs}{their_start:10.2f} s{our_start:10.2f} s", flush=True)
    print(f"MISSED: {', '.join(missed)}" if missed else "the targets are met")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
