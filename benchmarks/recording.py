"""Measures planning from kept recordings beside planning with a dialect. Exits 1 if it takes over twice as long.

    python benchmarks/recording.py CHECKOUT

CHECKOUT is a Paddle repository with 100 training configs or more that a dialect reads, such as PaddleClas. Its driver
runs only in tipc's sandbox.
"""

import argparse
import os
import sys
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

from local import MODE
from measuring import TIPC, in_turns, measure

import tipc

DRIVER = "test_tipc/test_train_inference_python.sh"
CONFIGS, TARGET = 100, 2.0


def has_jobs(path: Path) -> bool:
    with suppress(tipc.TipcError):
        return any(tipc.load(path, mode=MODE).plan(MODE))
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout")
    os.chdir(parser.parse_args().checkout)
    found = filter(has_jobs, sorted(Path("test_tipc").rglob("*train_infer_python.txt")))
    by_dialect = [TIPC, "plan", *map(str, islice(found, CONFIGS)), MODE]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        first = measure(*by_dialect, "--driver", DRIVER)
        again, dialect = in_turns(9, [*by_dialect, "--driver", DRIVER], by_dialect)
    ratio = again.seconds / dialect.seconds
    print(f"{len(by_dialect) - 3} configs: {first.seconds:.1f} s to record them")
    print(f"planning again: {again.seconds:.2f} s, with the dialect {dialect.seconds:.2f} s, ratio {ratio:.2f}")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
