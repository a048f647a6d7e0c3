"""Measures tipc beside its peers, in one run, and prints the ratios. Exits 1 if a target is missed.

    python benchmarks/local.py [NAME...] [--suite FOLDER]

It needs xargs, ninja, GNU parallel and nox on PATH. docs/performance.md has the method.
"""

import argparse
import os
import random
import shutil
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import TIPC, Figure, in_turns, measure, print_figures

MODE = "lite_train_lite_infer"
# The least that a run can cost: no plan, scheduler, log, journal or history.
SUPERVISOR_ALONE = """
import os, sys, tipc.cli.run
from tipc.processes.children import Children
from tipc.processes.command import Command
from tipc.processes.spawn import Spawner

ended = {}
children = Children(Spawner(os.environ), 1, lambda _: None, lambda *_: None, ended.__setitem__)
for number in range(1000):
    children.start(number, "0" * 15, Command(f"{sys.argv[1]} {number}", os.getcwd(), {}))
    while number not in ended:
        children.wait(1)
sys.exit(any(each.code != 0 for each in ended.values()))
"""


def matrix(digits: int, command: str) -> str:
    """A file of 10 ** digits jobs."""
    names = "abcdefgh"[:digits]
    axes = "".join(f"{name} = {list(range(10))}\n" for name in names)
    number = "".join(f"{{{{ {name} }}}}" for name in names)
    path = Path(f"m{digits}-{len(command)}.toml")
    path.write_text(f'[axes]\n{axes}[steps.job]\nrun = "{command.replace("NUMBER", number)}"\n')
    return str(path)


def overhead(_: Path) -> Iterator[Figure]:
    program = shutil.which("true")
    Path("numbers").write_text("".join(f"{number}\n" for number in range(1000)))
    builds = "".join(f"build job{number}: job\n" for number in range(1000))
    Path("build.ninja").write_text(f"rule job\n  command = {program} $out\n{builds}")
    Path("noxfile.py").write_text(
        "import nox\n@nox.session(python=False)\n@nox.parametrize('n', range(1000))\n"
        f"def job(session, n):\n    session.run({program!r}, str(n), external=True)\n"
    )
    commands = {
        "xargs": ["xargs", "-a", "numbers", "-n1", str(program)],
        "tipc": [TIPC, "run", matrix(3, f"{program} NUMBER")],
        "tipc, where each command needs bash": [TIPC, "run", matrix(3, f"{program} 'NUMBER'")],
        "tipc's imports and supervisor alone": [sys.executable, "-c", SUPERVISOR_ALONE, str(program)],
        "Ninja": ["ninja", "-j1"],
        "nox": ["nox"],
        "GNU parallel": ["parallel", "--will-cite", "-j1", "-a", "numbers", str(program)],
    }
    xargs, *others = in_turns(7, *commands.values())
    for name, cost in zip(list(commands)[1:], others, strict=True):
        yield Figure(
            f"1,000 no-op jobs: {name} / xargs", cost.seconds, xargs.seconds, "s", 2.5 if name == "tipc" else None
        )


def packing(_: Path) -> Iterator[Figure]:
    widths = random.Random(0).choices(["0", "0,1"], k=64)
    rows = ", ".join(f'{{ n = {number}, gpu = "{gpu}" }}' for number, gpu in enumerate(widths))
    Path("cards.toml").write_text(f'axes.jobs = [{rows}]\nsteps.job = {{ gpus = "{{{{ gpu }}}}", run = "sleep 1" }}\n')
    [cost] = in_turns(3, [TIPC, "run", "cards.toml", "--gpus", "0,1,2,3,4,5,6,7"])
    ideal = sum(len(gpu.split(",")) for gpu in widths) / 8
    yield Figure("64 jobs on 8 cards: tipc / card-seconds over 8", cost.seconds, ideal, "s", 1.15)


def startup(suite: Path) -> Iterator[Figure]:
    configs = sorted(suite.glob("*.txt"))
    if not configs:
        sys.exit(f"{suite} holds no legacy configs; name a folder of them with --suite")
    plan_one = [TIPC, "plan", str(configs[0]), MODE]
    nox, one, everything = in_turns(15, ["nox", "--version"], plan_one, [TIPC, "plan", str(suite), MODE])
    yield Figure("plan one legacy config / nox --version", one.seconds, nox.seconds, "s", 1)
    yield Figure(f"plan {len(configs)} configs / plan one", everything.seconds, one.seconds, "s", 15)


def planning(_: Path) -> Iterator[Figure]:
    commands = ([TIPC, "plan", matrix(digits, "train --seed=NUMBER"), "--format", "jsonl"] for digits in (1, 5, 6))
    tiny, small, large = in_turns(3, *commands)
    yield Figure("plan 1,000,000 / 100,000 jobs: time", large.seconds, small.seconds, "s", 11)
    yield Figure("plan 1,000,000 / 100,000 jobs: memory", large.megabytes, small.megabytes, "MB", 1.1)
    yield Figure("plan 1,000,000 / 10 jobs: first line", large.first_byte, tiny.first_byte, "s", 1.5)


def scaling(_: Path) -> Iterator[Figure]:
    small = [TIPC, "run", matrix(4, "true NUMBER")]
    before, large, after = measure(*small), measure(TIPC, "run", matrix(5, "true NUMBER")), measure(*small)
    yield Figure(
        "run 100,000 / 10,000 jobs: time per job",
        large.seconds / 100,
        (before.seconds + after.seconds) / 20,
        "ms",
        1.15,
    )
    yield Figure("run 100,000 / 10,000 jobs: memory", large.megabytes, before.megabytes, "MB")


def limits(_: Path) -> Iterator[Figure]:
    def printing(command: str) -> float:
        Path("loud.toml").write_text(f"steps.job = {{ run = '{command}', fail_on = 'Error' }}")
        cost = measure(TIPC, "run", "loud.toml", "--out", "loud")
        shutil.rmtree("loud")
        return cost.megabytes

    for what, source in (("of lines", f"(yes {'x' * 99} || true)"), ("on one line", '(tr "\\0" x </dev/zero || true)')):
        large, small = (printing(f"{source} | head -c {size}") for size in ("2GB", "20MB"))
        yield Figure(f"a job prints 2 GB / 20 MB {what}: memory", large, small, "MB", 1.2)
    Path("large.toml").write_text("#" * 10_000_001)
    for what, file in (("a file over 10 MB", "large.toml"), ("100 million jobs", matrix(8, "true"))):
        yield Figure(f"refusing {what} / one second", _refusal(file), 1, "s", 1)


def masking(_: Path) -> Iterator[Figure]:
    """The peer only stores the same output."""
    line = "epoch 12, step 3400: loss=0.2513, lr=2.5e-05, throughput=1043.7 samples/s, eta 0:12:41, fetching a batch"
    Path("print.sh").write_text(f"(yes '{line}' || true) | head -c 2GB; echo $HF_TOKEN")
    Path("loud.toml").write_text('steps.job.run = "bash print.sh"')
    secret = ["env", "HF_TOKEN=hf_" + "".join(random.Random(0).choices(string.ascii_letters, k=34))]
    run = ["bash", "-c", f"{TIPC} run loud.toml -q --out loud && rm -r loud"]
    masked, plain, stored = in_turns(5, [*secret, *run], run, ["bash", "-c", "bash print.sh | cat > log && rm log"])
    yield Figure("a job prints 2 GB: with a secret / without", masked.seconds, plain.seconds, "s", 1.5)
    yield Figure("the same: memory", masked.megabytes, plain.megabytes, "MB", 1.1)
    yield Figure("the same: with a secret / cat", masked.seconds, stored.seconds, "s")


def _refusal(file: str) -> float:
    start = time.perf_counter()
    done = subprocess.run([TIPC, "run", file], capture_output=True, text=True)
    if done.returncode != 2 or " may h" not in done.stderr:
        sys.exit(f"{file} was not refused for its size: {done.stderr}")
    return time.perf_counter() - start


BENCHMARKS: dict[str, Callable[[Path], Iterator[Figure]]] = {
    benchmark.__name__: benchmark for benchmark in (overhead, packing, startup, planning, scaling, limits, masking)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"from {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--suite", type=Path, default=Path("../shared/conformance/configs/paddleclas"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark {unknown.pop()}")
    suite = arguments.suite.resolve()
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        return print_figures(figure for name in arguments.names or BENCHMARKS for figure in BENCHMARKS[name](suite))


if __name__ == "__main__":
    sys.exit(main())
