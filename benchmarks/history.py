"""What the history costs and saves. Exits 1 if a target is missed.

python benchmarks/history.py [NAME...]
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path

from measuring import TIPC, Figure, in_turns, print_figures

from tipc.store.history.database import opened
from tipc.store.history.writing import add_journal
from tipc.store.journal_reader import Journal


def with_history(path: str, *words: str) -> list[str]:
    return ["env", f"TIPC_HISTORY={path}", TIPC, *words]


def write(name: str, jobs: int, more: str = "") -> str:
    Path(name).write_text(f'axes.n = {list(range(jobs))}\n[steps.job]\nrun = "true {{{{ n }}}}"\n{more}\n')
    return name


def unchanged() -> Iterator[Figure]:
    Path("data").mkdir()
    for number in range(10_000):
        Path(f"data/{number}.txt").write_text(f"{number}\n" * 200)
    kinds = {"no inputs": "", "its own file": 'inputs = "data/{{ n }}.txt"', "all the files": 'inputs = "data/*.txt"'}
    for what, inputs in kinds.items():
        file = write(f"{len(inputs)}.toml", 10_000, inputs)
        in_turns(1, [TIPC, "run", file, "-j", "2"])
        plan, run = in_turns(9, [TIPC, "plan", file], [TIPC, "run", file, "--changed"])
        yield Figure(f"10,000 unchanged jobs, each with {what} / planning", run.seconds, plan.seconds, "s", 5)


def project_of(count: int, in_git: bool) -> list[str]:
    """Makes it, and gives the command for a short run there, which has been run once."""
    root = Path(f"{count}-{in_git}")
    root.mkdir()
    for number in range(count):
        (folder := root / str(number // 100)).mkdir(exist_ok=True)
        (folder / f"{number}.py").write_text(f"{number}\n" * 20)
    write(f"{root}/m.toml", 1)
    for words in (["init", "-q"], ["add", "."]) if in_git else ():
        subprocess.run(["git", *words], cwd=root, check=True)
    in_turns(1, command := ["env", "-C", str(root), TIPC, "run", "m.toml"])
    return command


def files() -> Iterator[Figure]:
    for where, in_git in (("in git", True), ("outside git", False)):
        commands = [project_of(count, in_git) for count in (0, 10_000, 100_000)]
        empty, some, many = (cost.seconds for cost in in_turns(9, *commands))
        each_of_many, each_of_some = (many - empty) / 100_000 * 1e6, (some - empty) / 10_000 * 1e6
        yield Figure(f"time for each file {where}: 100,000 files / 10,000", each_of_many, each_of_some, "us", 1.2)
        yield Figure(f"what 100,000 files {where} add to a short run / 1 s", many - empty, 1, "s", 1)


def recording() -> Iterator[Figure]:
    file = write("thousand.toml", 1000)
    without, kept = in_turns(9, with_history(os.devnull, "run", file), with_history("small.sqlite", "run", file))
    yield Figure("1,000 no-op jobs: recorded / not", kept.seconds, without.seconds, "s", 1.1)


def large() -> Iterator[Figure]:
    """A run of two jobs is nearly all start-up. They are among the 10,000 that have a hundred results each."""
    file = write("large.toml", 10_000)
    job = {"event": "finished", "step": "job", "params": {}, "command": "true", "status": "passed", "attempts": 1}
    lines = [json.dumps(job | {"id": f"large:job:n={n}", "metrics": {"ms": n}}) for n in range(10_000)]
    os.environ["TIPC_HISTORY"] = "million.sqlite"
    with opened(write=True) as database:
        for night in range(1, 101):
            header = json.dumps({"format": 1, "event": "run_started", "time": 86400.0 * night, "mode": ""})
            add_journal(database, Journal(Path("old"), [header, *lines]))
    del os.environ["TIPC_HISTORY"]
    run = "run", file, "--set", "n=1", "--set", "n=2", "-j", "2"
    empty, full = in_turns(15, with_history("empty.sqlite", *run), with_history("million.sqlite", *run))
    yield Figure("a run of two jobs: a million results stored / none", full.seconds, empty.seconds, "s", 1.2)


def in_scratch(benchmark: Callable[[], Iterator[Figure]]) -> Iterator[Figure]:
    """The files of one benchmark would be part of the next one's project."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        yield from benchmark()


if __name__ == "__main__":
    chosen = [each for each in (unchanged, files, recording, large) if each.__name__ in sys.argv or not sys.argv[1:]]
    sys.exit(print_figures(figure for each in chosen for figure in in_scratch(each)))
