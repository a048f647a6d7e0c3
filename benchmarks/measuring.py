"""Times whole commands from outside, and prints ratios."""

import compileall
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import tipc

TIPC = str(Path(sys.executable).with_name("tipc"))
os.environ.pop("PYTHONUNBUFFERED", None)  # it would slow `tipc plan`, and so flatter whatever is measured against that
compileall.compile_dir(Path(tipc.__file__).parent, quiet=1)  # as pip does, and has done for the peers


class Cost(NamedTuple):
    seconds: float
    first_byte: float
    megabytes: float


class Figure(NamedTuple):
    what: str
    measured: float
    against: float
    unit: str
    target: float | None = None
    is_speedup: bool = False  # the target is then the least ratio, not the greatest


def measure(*words: str) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        process.stdout.read(1)
        first_byte = time.perf_counter() - start
        subprocess.run(["cat"], stdin=process.stdout, stdout=subprocess.DEVNULL, check=True)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(words)} exited {process.returncode}")
    return Cost(time.perf_counter() - start, first_byte, usage.ru_maxrss / 1024)


def in_turns(rounds: int, *commands: list[str]) -> list[Cost]:
    """The median cost of each. Taking turns spreads changes in the machine's load over all of them."""
    samples = [[measure(*command) for command in commands] for _ in range(rounds)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*samples, strict=True)]


def print_figures(figures: Iterable[Figure]) -> int:
    """Returns 1 if a target is missed."""
    missed = False
    for what, measured, against, unit, target, is_speedup in figures:
        ratio = measured / against
        is_met = target is None or (ratio >= target if is_speedup else ratio <= target)
        verdict = "" if target is None else f"  target {target:.3g}: {'met' if is_met else 'MISSED'}"
        missed |= not is_met
        print(f"{what:62} {measured:8.3f} / {against:7.3f} {unit:2} = {ratio:5.2f}{verdict}", flush=True)
    return int(missed)
