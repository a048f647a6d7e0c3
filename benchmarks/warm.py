"""Measures warm starts against xargs, on real frameworks, in one run. Exits 1 if the target is missed.

    python benchmarks/warm.py [torch] [paddle] [-j N] [--rounds N]

This Python must have the frameworks. docs/warm-starts.md has the method.
"""

import argparse
import compileall
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tipc

JOBS = 40
TARGET = 5
PRELOAD = {"torch": ["torch", "torch._dynamo"], "paddle": ["paddle"]}
# Each trains a small convolutional network for three steps, from the seed that it is given.
SCRIPTS = {
    "torch": """
import sys, torch
from torch import nn
torch.manual_seed(int(sys.argv[1]))
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    loss = nn.functional.cross_entropy(model(torch.randn(8, 3, 16, 16)), torch.randint(10, [8]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
sys.stdout.write(f"loss {sys.argv[1]} {loss.item()}\\n")
""",
    "paddle": """
import sys, paddle
from paddle import nn
paddle.seed(int(sys.argv[1]))
model = nn.Sequential(nn.Conv2D(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10))
optimizer = paddle.optimizer.Adam(parameters=model.parameters())
for _ in range(3):
    loss = nn.functional.cross_entropy(model(paddle.randn([8, 3, 16, 16])), paddle.randint(0, 10, [8]))
    optimizer.clear_grad()
    loss.backward()
    optimizer.step()
sys.stdout.write(f"loss {sys.argv[1]} {loss.item()}\\n")
""",
}


def measure(*words: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(words)} exited {done.returncode}:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def losses(output: str) -> list[str]:
    return sorted(line for line in output.splitlines() if line.startswith("loss "))


def compare(framework: str, parallel: int, rounds: int) -> tuple[float, float]:
    """The median seconds of xargs and of tipc, which take turns."""
    Path("train.py").write_text(SCRIPTS[framework])
    Path("seeds").write_text("".join(f"{seed}\n" for seed in range(JOBS)))
    command = json.dumps(f"{shlex.quote(sys.executable)} train.py {{{{ seed }}}}")
    Path("m.toml").write_text(
        f"axes.seed = {list(range(JOBS))}\nsteps.train = {{ run = {command}, preload = {PRELOAD[framework]} }}\n"
    )
    measure(sys.executable, "train.py", "0")  # so that neither is the first to read the framework from disk
    cold, warm = [], []
    for number in range(rounds):
        out = Path(f"{framework}-{number}")
        seconds, output = measure("xargs", "-a", "seeds", "-n1", f"-P{parallel}", sys.executable, "train.py")
        cold.append(seconds)
        warm.append(measure(sys.executable, "-m", "tipc", "run", "m.toml", f"-j{parallel}", "--out", str(out))[0])
        logs = "".join(log.read_text() for log in out.glob("logs/*.log"))
        if len(losses(output)) != JOBS or losses(logs) != losses(output):
            sys.exit(f"{framework}: the losses differ between xargs and tipc")
    return statistics.median(cold), statistics.median(warm)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from {', '.join(SCRIPTS)}; default: both")
    parser.add_argument("-j", type=int, default=2, metavar="N", help="jobs at once, for xargs and tipc; default: 2")
    parser.add_argument("--rounds", type=int, default=1, metavar="N")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SCRIPTS):
        parser.error(f"unknown framework {unknown.pop()}")
    compileall.compile_dir(Path(tipc.__file__).parent, quiet=1)
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in arguments.names or SCRIPTS:
            cold, warm = compare(name, arguments.j, arguments.rounds)
            missed |= cold / warm < TARGET
            verdict = f"target {TARGET}: {'met' if cold / warm >= TARGET else 'MISSED'}"
            what = f"{JOBS} {name} jobs, {arguments.j} at once: xargs / tipc"
            print(f"{what:46} {cold:7.1f} / {warm:5.1f} s = {cold / warm:5.2f}  {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
