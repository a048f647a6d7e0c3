"""What the history costs and saves. Exits 1 if a target is missed.

python benchmarks/history.py [NAME...]
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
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
    time.sleep(2)  # younger files are read again for every job
    for what, pattern in (("its own file", "data/{{ n }}.txt"), ("all the files", "data/*.txt")):
        file = write(f"{len(pattern)}.toml", 10_000, f'inputs = "{pattern}"')
        in_turns(1, [TIPC, "run", file, "-j", "2"])
        plan, run = in_turns(41, [TIPC, "plan", file], [TIPC, "run", file, "--changed"])
        yield Figure(f"10,000 unchanged jobs, each with {what} / planning", run.seconds, plan.seconds, "s", 3)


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


if __name__ == "__main__":
    chosen = [each for each in (unchanged, recording, large) if each.__name__ in sys.argv or not sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sys.exit(print_figures(figure for each in chosen for figure in each()))
