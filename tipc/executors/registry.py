"""Lists the executors that `--executor` and the library's `executor=` can name."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from tipc.errors import TipcError, suggest
from tipc.execute.executor import Executor

# The classes are given as text, so that a back end is imported only when it is used.
EXECUTORS = {
    "local": "tipc.executors.local:LocalExecutor",
    "ray": "tipc.executors.ray.executor:RayExecutor",
    "slurm": "tipc.executors.slurm.executor:SlurmExecutor",
}


def runs_here(name: str) -> bool:
    """Says whether the named executor runs its jobs on this machine. The executor is not started."""
    return bool(_executor_class(name).runs_here)


def make_executor(name: str, grace: float, options: Sequence[str]) -> Executor:
    """Creates the named executor. `options` holds the values of `--executor-option`."""
    executor: Executor = _executor_class(name)(grace, options)
    return executor


def _executor_class(name: str) -> Any:
    if name not in EXECUTORS:
        raise TipcError(f"unknown executor {name!r}{suggest(name, EXECUTORS)}")
    return resolve_name(EXECUTORS[name])
