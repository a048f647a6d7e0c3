"""How often the nightly gate is wrong, in a seeded simulation. Exits 1 if a target is missed.

python benchmarks/regressions.py [NIGHTS]
"""

import math
import random
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product

from measuring import Figure, print_figures

from tipc.analysis.verdicts.shifts import Series, Shift, find_shifts
from tipc.model.results import JobResult

Noise = Callable[[random.Random], float]  # with a standard deviation of 1
SCATTER = 0.01
SLOW = {"model": "m3", "backend": "b2"}


def bell(rng: random.Random) -> float:
    return rng.gauss(0, 1)


def skewed(rng: random.Random) -> float:
    return rng.expovariate(1) - 1


def suite(models: int = 7) -> list[JobResult]:
    """With seven models it has 504 cells, of which 24 have each model and back end. Each cell has two metrics."""
    axes = {"model": [f"m{n}" for n in range(models)], "backend": ["b0", "b1", "b2"]}
    axes |= {"precision": ["fp32", "fp16", "int8"], "batch": [str(2**n) for n in range(8)]}
    cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    better = {"ms": "lower", "memory": "lower"}
    return [
        JobResult(id=str(cell), step="s", params=cell, command="", status="passed", better=better) for cell in cells
    ]


def simulate(
    rng: random.Random,
    jobs: list[JobResult],
    *,
    noise: Noise = bell,
    digit: float = 0.001,
    together: float = 0,
    step: Callable[[JobResult], float] = lambda job: 0,
    earlier: int = 12,
) -> list[Series]:
    """`together` is the scatter of whole nights, and `step` what a job's `ms` gains tonight, in standard deviations."""
    nights = range(earlier + 1)
    shared = [together * bell(rng) for _ in nights]
    found = []
    for job, metric in product(jobs, ("ms", "memory")):
        level, errors = rng.uniform(50, 150), [noise(rng) + each for each in shared]
        errors[-1] += step(job) * (metric == "ms")
        values = [round(level * (1 + SCATTER * error) / digit) * digit for error in errors]
        found.append(Series(job, metric, nights, values, digit))
    return found


def worse(series: list[Series]) -> list[Shift]:
    return [shift for shift in find_shifts(series) if shift.kind == "worse"]


def figures(nights: int) -> Iterator[Figure]:
    rng, jobs = random.Random(0), suite()
    kinds = {"": {}, ", coarse rounding": {"digit": 3.0}, ", skewed noise": {"noise": skewed}}
    kinds |= {f", nights shift by {size} deviations": {"together": size} for size in (1, 3)}
    for name, options in kinds.items():
        red = sum(bool(worse(simulate(rng, jobs, **options))) for _ in range(nights))
        yield Figure(f"quiet nights that are red{name}", red, nights, "", 0.05)
    missed = 0
    for _ in range(nights):
        slow = rng.choice(jobs)
        shifts = worse(simulate(rng, jobs, step=lambda job, slow=slow: 10 * (job is slow)))
        missed += not any([move.series.job for move in shift.moves] == [slow] for shift in shifts)
    yield Figure("missed: a step of 10 deviations in one cell", missed, nights, "", 0.05)
    missed, named = 0, tuple((axis, (value,)) for axis, value in SLOW.items())
    for _ in range(nights):
        shifts = worse(simulate(rng, jobs, step=lambda job: 3 * (SLOW.items() <= job.params.items())))
        missed += [(shift.conditions, shift.first_bad) for shift in shifts] != [(named, 12)]
    yield Figure("missed or misnamed: a step of 3 in the 24 cells of two values", missed, nights, "", 0.1)
    usual = micros(simulate(rng, jobs))
    yield Figure("time for each metric: ten times the metrics", micros(simulate(rng, suite(70))), usual, "us", 1.2)
    longer = micros(simulate(rng, jobs, earlier=120))
    yield Figure("time for each metric: ten times the nights", longer, usual, "us", 1.2)
    yield Figure("time for each value: ten times the nights", longer / 121, usual / 13, "us")


def micros(series: list[Series]) -> float:
    best = math.inf
    for _ in range(3):
        start = time.process_time()
        find_shifts(series)
        best = min(best, time.process_time() - start)
    return best / len(series) * 1e6


if __name__ == "__main__":
    sys.exit(print_figures(figures(int(sys.argv[1]) if sys.argv[1:] else 200)))
