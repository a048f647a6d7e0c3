"""The table of executors. `--executor`, its help and the library's `executor=` all follow from it."""

from collections.abc import Sequence
from pkgutil import resolve_name

from tipc.errors import TipcError, suggest
from tipc.execute.executor import Executor

# The classes are given as text, so that a back end is imported only when it is used.
EXECUTORS = {
    "local": "tipc.executors.local:LocalExecutor",
    "ray": "tipc.executors.ray.executor:RayExecutor",
    "slurm": "tipc.executors.slurm.executor:SlurmExecutor",
}


def make_executor(name: str, grace: float, options: Sequence[str]) -> Executor:
    """Imports the named executor and calls its constructor, which `Executor` describes."""
    if name not in EXECUTORS:
        raise TipcError(f"unknown executor {name!r}{suggest(name, EXECUTORS)}")
    executor: Executor = resolve_name(EXECUTORS[name])(grace, options)
    return executor
