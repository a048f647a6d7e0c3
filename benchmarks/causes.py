"""How often `tipc ab` and `tipc bisect` are wrong on a noisy machine that drifts. Exits 1 if a target is missed.

python benchmarks/causes.py [TRIALS]

Their own code decides what to run and what it means. Only the jobs are simulated, from a seed.
"""

import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from statistics import fmean

from measuring import Figure, print_figures

import tipc
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.commits.bisection import find_first_bad
from tipc.commits.rounds import Rounds
from tipc.commits.side import DEFAULT_ROUNDS
from tipc.execute.options import Options
from tipc.model.results import JobResult

NOISE, SLOWER, CELLS, COMMITS = 0.03, 1.15, 20, 64


class Machine:
    """Its speed wanders by 1% from run to run, on top of a steady trend. A spike adds half to one run."""

    def __init__(self, rng: random.Random, spikes: float) -> None:
        self._rng, self._spikes, self._level, self._trend = rng, spikes, 0.0, rng.uniform(-0.003, 0.003)
        self.runs = 0

    def run(self, job_id: str, factor: float) -> JobResult:
        self.runs += 1
        self._level += self._rng.gauss(self._trend, 0.01)
        spike = 1.5 if self._rng.random() < self._spikes else 1
        value = round(100 * factor * spike * math.exp(self._level) * self._rng.gauss(1, NOISE), 2)
        measured = {"metrics": {"ms": value}, "better": {"ms": "lower"}, "resolutions": {"ms": 0.01}}
        return JobResult(id=job_id, step="s", params={}, command="", status="passed", exit_code=0, **measured)


class SimulatedSide:
    def __init__(self, machine: Machine, slow: str = "") -> None:
        self._machine, self._slow = machine, slow

    def run(self, ids: Sequence[str], options: Options) -> dict[str, JobResult]:
        return {job_id: self._machine.run(job_id, SLOWER if job_id == self._slow else 1) for job_id in ids}


def ab(machine: Machine, slow: str, tolerances: Sequence[str]) -> dict[str, str]:
    """The verdict on each job that makes the comparison red."""
    step = tipc.Step("true", metrics={"ms": {"label": "ms", "better": "lower"}})
    jobs = list(tipc.Matrix("m", axes={"cell": list(range(CELLS))}, steps={"s": step}).plan())
    rounds = Rounds(jobs, Tolerances(tolerances), DEFAULT_ROUNDS, lambda text: None)
    rounds.run(SimulatedSide(machine), SimulatedSide(machine, slow), Options())
    changes = (each["ms"] for each in rounds.changes.values())
    return {change.id: change.kind for change in changes if change and change.regression}


def is_bisected(machine: Machine, commits: list[str], culprit: int) -> bool:
    def run(commit: str) -> JobResult:
        return machine.run("m:s", SLOWER if commits.index(commit) >= culprit else 1)

    try:
        found = find_first_bad("m:s", run, commits[0], commits[-1], "ms", DEFAULT_ROUNDS, lambda text: None)
    except tipc.TipcError:
        return False
    if found.first_bad not in (None, commits[culprit]):
        print("  a wrong commit was blamed")
    return found.first_bad == commits[culprit]


def make_commits() -> list[str]:
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for _ in range(COMMITS + 1):
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message=change"], check=True)
    return subprocess.check_output([*git, "rev-list", "--reverse", "HEAD"], text=True).split()


def figures(trials: int) -> Iterator[Figure]:
    rng, commits = random.Random(0), make_commits()

    def share(what: str, trial: Callable[[Machine], bool], spikes: float, target: float) -> Figure:
        machines = [Machine(rng, spikes) for _ in range(trials)]
        hits = sum(map(trial, machines))
        what += f"{', spikes' * bool(spikes)}; {fmean(each.runs for each in machines):.0f} runs"
        return Figure(what, hits, trials, "", target, is_speedup=target > 0.5)

    slow = "m:s:cell=7"
    for spikes in (0, 0.03):
        yield share("ab against itself, red", lambda machine: bool(ab(machine, "", ())), spikes, 0.05)
        yield share("the same with a tolerance of 5%", lambda machine: bool(ab(machine, "", ["5%"])), spikes, 0.05)
        yield share(
            "a cell 15% slower, called worse", lambda each: ab(each, slow, ()).get(slow) == "worse", spikes, 0.9
        )
        yield share("bisect, right", lambda each: is_bisected(each, commits, rng.randint(1, COMMITS)), spikes, 0.9)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        sys.exit(print_figures(figures(int(sys.argv[1]) if sys.argv[1:] else 200)))
