"""Where jobs run. `base` has the interface."""

from collections.abc import Sequence

from tipc.errors import TipcError, suggest
from tipc.execute.executor import Executor

EXECUTORS = ("local", "ray", "slurm")


def make_executor(name: str, grace: float, options: Sequence[str]) -> Executor:
    """`grace` is the seconds between asking a job to end and killing it. `options` are for the engine."""
    if name == "local":
        from tipc.executors.local import LocalExecutor

        if options:
            raise TipcError("--executor-option is for a cluster; add --executor")
        return LocalExecutor(grace)
    if name == "ray":
        from tipc.executors.ray.executor import RayExecutor

        return RayExecutor(grace, options)
    if name == "slurm":
        from tipc.executors.slurm.executor import SlurmExecutor

        return SlurmExecutor(grace, options)
    raise TipcError(f"unknown executor {name!r}{suggest(name, EXECUTORS)}")
