"""A test-matrix runner for machine-learning repositories. These names are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from tipc.api import load, run
from tipc.errors import MatrixError, TipcError
from tipc.matrix.model import Matrix, Step
from tipc.plan.job import Job

__all__ = ["Job", "JobResult", "Matrix", "MatrixError", "Results", "Step", "TipcError", "load", "run"]

if TYPE_CHECKING:
    from tipc.results.records import Results
    from tipc.runner.events import JobResult
else:

    def __getattr__(name: str) -> object:
        """Planning has no use for results, and should not wait for them to load."""
        if name in ("JobResult", "Results"):
            return getattr(import_module("tipc.results.records"), name)
        raise AttributeError(f"module 'tipc' has no attribute {name!r}")
