"""The library's two functions."""

import signal
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING

from tipc.matrix.model import Matrix
from tipc.matrix.values import Scalar

if TYPE_CHECKING:
    from tipc.results.records import Results


def load(
    path: str | PathLike[str],
    *,
    dialect: str | None = None,
    cpu: bool = False,
    prepare: bool = False,
    set: Mapping[str, Scalar | Sequence[Scalar]] | None = None,
) -> Matrix:
    """Read a TOML matrix or a legacy config. The options are those of the command line. Raises `MatrixError`."""
    from tipc.loading import Reading, load_file

    overrides = {
        name: [str(item) for item in (value if isinstance(value, list | tuple | range) else [value])]
        for name, value in (set or {}).items()
    }
    return load_file(path, Reading(dialect, cpu, prepare, overrides))


def run(
    matrix: Matrix | Sequence[Matrix],
    mode: str | None = None,
    *,
    jobs: int | None = None,
    gpus: str | Sequence[int | str] | None = None,
    out: str | PathLike[str] | None = None,
    resume: bool | str | PathLike[str] = False,
    timeout: float | None = None,
    retries: int | None = None,
    fail_fast: bool = False,
    grace: float | None = None,
    executor: str = "local",
    executor_options: Sequence[str] = (),
    where: str | Sequence[str] = (),
    steps: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    shard: tuple[int, int] | None = None,
    pairwise: bool = False,
) -> "Results":
    """Run the jobs as `tipc run` does, but print nothing. A failed job is a result; bad input raises `TipcError`.

    After Ctrl-C, SIGTERM or SIGHUP it ends the jobs, and then lets the signal take its usual course.
    """
    from tipc.conduct import choose_folder, conduct
    from tipc.plan.selection import Selection
    from tipc.plan.suite import Suite
    from tipc.runner.options import DEFAULT_GRACE, Options

    matrices = [matrix] if isinstance(matrix, Matrix) else matrix
    suite = Suite(matrices, mode, Selection.of(where, steps, only, shard, pairwise))
    options = Options(
        jobs=jobs,
        gpus=gpus,
        out=out,
        resume=resume,
        timeout=timeout,
        retries=retries,
        fail_fast=fail_fast,
        grace=DEFAULT_GRACE if grace is None else grace,
        executor=executor,
        executor_options=executor_options,
    )
    outcome = conduct(suite, options, choose_folder(options))
    if outcome.signal:
        signal.raise_signal(outcome.signal)
    return outcome.results
