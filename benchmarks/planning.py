"""Measures `--pairwise`, and how soon the limits on expressions refuse a file. Exits 1 if a target is missed.

python benchmarks/planning.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TIPC = str(Path(sys.executable).with_name("tipc"))
ROUNDS = 5
STEP = 'steps.s.run = "echo {{{{ {} }}}}"\n'


def doubling(first: str, then: str) -> str:
    lines = (f"vars.v{number + 1} = {then.replace('V', f'v{number}')}\n" for number in range(40))
    return f"vars.v0 = {first}\n{''.join(lines)}{STEP.format('v40')}"


AXES = "".join(f"axes.a{number} = [0, 1, 2, 3]\n" for number in range(30)) + STEP.format("a0")
CHAIN = f"exclude = {[f'a{number} == a{number + 1}' for number in range(29)]}\n"
# The file, the exit status that it must give, and the target in seconds.
CASES = {
    "--pairwise, 30 axes of four values": (AXES, 0, 2),
    "the same, with 29 conditions": (CHAIN + AXES, 0, 2),
    "refusing 9 ** (9 ** 9)": (STEP.format("9 ** (9 ** 9)"), 2, 1),
    "refusing 'x' * 10**10": (STEP.format("'x' * 10**10"), 2, 1),
    "refusing a wide format": (STEP.format("'%.*f' % (10**9, 1.0)"), 2, 1),
    "refusing nested maps": (STEP.format("([range(300)] * 300) | map('map', 'string') | map('join') | join"), 2, 1),
    "refusing forty doubling texts": (doubling("'xy'", "'{{ V }}{{ V }}'"), 2, 1),
    "refusing forty doubling lists": (doubling("[1]", "'{{ V + V }}'"), 2, 1),
}


def seconds(file: Path, text: str, status: int) -> float:
    file.write_text(text)
    start = time.perf_counter()
    done = subprocess.run([TIPC, "plan", str(file), "--pairwise"], capture_output=True, text=True)
    if done.returncode != status or (status and "at most" not in done.stderr):
        sys.exit(f"exit {done.returncode}, for:\n{text}\n{done.stderr}")
    return time.perf_counter() - start


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "m.toml")
        for what, (text, status, target) in CASES.items():
            # Taking turns with a one-job plan shows how much is start-up, and how busy the machine is.
            rounds = [(seconds(file, text, status), seconds(file, STEP.format("1 + 1"), 0)) for _ in range(ROUNDS)]
            measured, peer = map(statistics.median, zip(*rounds, strict=True))
            missed |= measured > target
            verdict = f"target {target} s: {'met' if measured <= target else 'MISSED'}"
            print(
                f"{what:36} {measured:5.2f} s / one job, {peer:4.2f} s = {measured / peer:4.1f}  {verdict}", flush=True
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
