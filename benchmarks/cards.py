"""How well tipc fills pretend cards. Exits 1 if a target is missed.

    python benchmarks/cards.py

The jobs only sleep, so the bound is known: the card-seconds over the number of cards, or the longest job. Each figure
is the median of three runs, timed from outside, so tipc's start-up counts.
"""

import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import TIPC, Figure, in_turns, print_figures

EIGHT_CARDS = ["--gpus", "0,1,2,3,4,5,6,7"]


def write(name: str, jobs: list[tuple[int, float]], more: str = "") -> str:
    rows = ", ".join(f"{{ n = {n}, cards = {cards}, seconds = {seconds} }}" for n, (cards, seconds) in enumerate(jobs))
    step = 'gpu_count = "{{ cards }}"\nrun = "sleep {{ seconds }}"'
    Path(name).write_text(f"axes.jobs = [{rows}]\n[steps.job]\n{step}\n{more}\n")
    return name


def against_bound(what: str, jobs: list[tuple[int, float]], targets: tuple[float | None, float]) -> Iterator[Figure]:
    run = [TIPC, "run", write(f"{len(jobs)}.toml", jobs), *EIGHT_CARDS]
    forgetful = ["bash", "-c", 'TIPC_HISTORY=$(mktemp -u -p .) exec "$@"', "bash", *run]
    in_turns(1, run)  # gives the history its lengths
    bound = max(sum(cards * seconds for cards, seconds in jobs) / 8, max(seconds for _, seconds in jobs))
    for label, cost, target in zip(("no history", "history"), in_turns(3, forgetful, run), targets, strict=True):
        yield Figure(f"{what}, {label} / the bound", cost.seconds, bound, "s", target)


def figures() -> Iterator[Figure]:
    rng = random.Random(0)
    mixed = [(rng.choice([1, 2, 4, 8]), round(rng.uniform(0.4, 1.6), 2)) for _ in range(48)]
    yield from against_bound("widths 1, 2, 4 and 8", mixed, (1.12, 1.06))
    yield from against_bound("one long job last", [(1, 1.0)] * 56 + [(1, 8.0)], (None, 1.10))
    small = [(1, 1.0)] * 64
    cards = ["--gpus", "0,1", "--card-memory", "80GB"]
    files = write("shared.toml", small, 'gpu_memory = "10GB"'), write("alone.toml", small)
    shared, alone = in_turns(3, *([TIPC, "run", file, *cards] for file in files))
    yield Figure("64 jobs of 10 GB on two 80 GB cards: shared / alone", shared.seconds, alone.seconds, "s", 1 / 6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sys.exit(print_figures(figures()))
