"""Measures tipc against xargs on real frameworks, in one run. Exits 1 if a target is missed.

    python benchmarks/warm.py [ROW...] [--jobs N] [--rounds N]

This Python must have PyTorch, NumPy and tqdm, and Paddle for its row. docs/performance.md has the method.
"""

import argparse
import importlib.util
import json
import os
import shlex
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measuring import TIPC, Figure, measure, print_figures

AT_ONCE = 2
PRELOAD = {"torch": ["torch", "torch._dynamo"], "paddle": ["paddle"]}
# Each trains a small convolutional network. The arguments are the number of steps and the seed.
SCRIPTS = {
    "torch": """
import sys
import numpy, torch
from torch import nn
from tqdm import trange
steps, seed = map(int, sys.argv[1:])
torch.manual_seed(seed)
data = numpy.random.default_rng(seed)
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10))
optimizer = torch.optim.Adam(model.parameters())
for _ in trange(steps):
    images = torch.from_numpy(data.random((8, 3, 16, 16), "float32"))
    loss = nn.functional.cross_entropy(model(images), torch.randint(10, [8]))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
sys.stdout.write(f"loss {seed} {loss.item()}\\n")
""",
    "paddle": """
import sys
import paddle
from paddle import nn
steps, seed = map(int, sys.argv[1:])
paddle.seed(seed)
model = nn.Sequential(nn.Conv2D(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 10))
optimizer = paddle.optimizer.Adam(parameters=model.parameters())
for _ in range(steps):
    loss = nn.functional.cross_entropy(model(paddle.randn([8, 3, 16, 16])), paddle.randint(0, 10, [8]))
    optimizer.clear_grad()
    loss.backward()
    optimizer.step()
sys.stdout.write(f"loss {seed} {loss.item()}\\n")
""",
}


class Row(NamedTuple):
    what: str
    framework: str
    target: float
    has_cards: bool = False
    is_short: bool = True  # many preloaded jobs of three steps, or else two long ones that start cold


ROWS = {
    "cards": Row("short PyTorch jobs on two pretend cards", "torch", 5, has_cards=True),
    "no-card": Row("short PyTorch jobs with no card", "torch", 8),
    "side-by-side": Row("PyTorch trainings side by side", "torch", 2, is_short=False),
    "paddle": Row("short Paddle jobs with no card", "paddle", 5),
}


def losses(output: str) -> dict[int, float]:
    rows = (line.split() for line in output.splitlines() if line.startswith("loss "))
    return {int(seed): float(loss) for _, seed, loss in rows}


def compare(row: Row, short_jobs: int, rounds: int, scratch: Path) -> Figure:
    """xargs and tipc take turns. Nothing is written in the project, and no round can reuse another's results."""
    jobs, steps, preload = (short_jobs, 3, PRELOAD[row.framework]) if row.is_short else (AT_ONCE, 500, [])
    (scratch / "project").mkdir()
    os.chdir(scratch / "project")
    command = f"{shlex.quote(sys.executable)} train.py {steps}"
    Path("train.py").write_text(SCRIPTS[row.framework])
    Path("m.toml").write_text(
        f"axes.seed = {list(range(jobs))}\n[steps.train]\nrun = {json.dumps(command + ' {{ seed }}')}\n"
        + f"preload = {preload}\n"
        + "gpu_count = 1\n" * row.has_cards
    )
    slots = "--process-slot-var=CUDA_VISIBLE_DEVICES" * row.has_cards
    room = ["--gpus", "0,1"] if row.has_cards else [f"-j{AT_ONCE}"]
    measure(sys.executable, "train.py", "1", "0")  # so that neither is the first to read the framework from disk
    peer, own = [], []
    for number in range(rounds):
        out = scratch / str(number)
        peer.append(measure("sh", "-c", f"seq 0 {jobs - 1} | xargs -n1 -P{AT_ONCE} {slots} {command} > ../losses"))
        own.append(measure(TIPC, "run", "m.toml", *room, "--out", str(out)))
        expected = losses((scratch / "losses").read_text())
        found = losses("".join(log.read_text() for log in out.glob("logs/*.log")))
        # With another number of threads, sums are taken in another order, and so rounded differently.
        if not len(found) == len(expected) == jobs or any(abs(found[n] / expected[n] - 1) > 1e-3 for n in found):
            sys.exit(f"{row.what}: the losses differ\nxargs: {expected}\ntipc: {found}")
    medians = [statistics.median(cost.seconds for cost in costs) for costs in (peer, own)]
    return Figure(f"{jobs} {row.what}: xargs / tipc", medians[0], medians[1], "s", row.target, is_speedup=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="ROW", help=f"from {', '.join(ROWS)}; default: all")
    parser.add_argument("--jobs", type=int, default=40, metavar="N", help="short jobs; the targets are for 40")
    parser.add_argument("--rounds", type=int, default=1, metavar="N")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(ROWS):
        parser.error(f"unknown row {unknown.pop()}")
    if min(arguments.jobs, arguments.rounds) < 1:
        parser.error("--jobs and --rounds must be at least 1")
    rows = [ROWS[name] for name in arguments.names or ROWS]
    for module in ("numpy", "tqdm", *(row.framework for row in rows)):
        if not importlib.util.find_spec(module):
            parser.error(f"this Python lacks {module}")
    os.environ.pop("OMP_NUM_THREADS", None)  # a user's loop sets none, and tipc would keep it
    missed = 0
    for row in rows:
        with tempfile.TemporaryDirectory() as scratch:
            missed |= print_figures([compare(row, arguments.jobs, arguments.rounds, Path(scratch))])
    return missed


if __name__ == "__main__":
    sys.exit(main())
