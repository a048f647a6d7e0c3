"""A test-matrix runner for machine-learning repositories. These names are the whole public API."""

from tipc.api import load, run
from tipc.errors import MatrixError, TipcError
from tipc.matrix.model import Matrix, Step
from tipc.plan.job import Job
from tipc.results.records import Results
from tipc.runner.events import JobResult

__all__ = ["Job", "JobResult", "Matrix", "MatrixError", "Results", "Step", "TipcError", "load", "run"]
