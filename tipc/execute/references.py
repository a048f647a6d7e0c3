"""Keeps a job's result so that other jobs can be compared with it.

With `against = { precision = "float" }`, the float job is the reference, and an int8 job is one of its variants.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tipc.model.job import EdgeKind, Job
from tipc.model.results import JobResult


def reference_of(job: Job) -> str | None:
    return next(iter(job.targets(EdgeKind.REFERENCE)), None) if job.edges else None


class Reference(NamedTuple):
    job: Job  # Its paths are those with which it really ran.
    result: JobResult


class References:
    """Keeps each reference job's result until all the jobs that are compared with it have finished."""

    def __init__(self, variants: Mapping[str, int]) -> None:
        """Starts with no results. `variants` maps a job's id to the number of jobs that are compared `against` it."""
        self._variants = Counter(variants)
        self._known: dict[str, Reference] = {}

    def is_wanted(self, job_id: str) -> bool:
        return self._variants.get(job_id, 0) > 0

    def get(self, job_id: str) -> Reference | None:
        return self._known.get(job_id)

    def add(self, job: Job, result: JobResult) -> None:
        self._known[job.id] = Reference(job, result)

    def release(self, job_id: str) -> None:
        """Notes that one fewer job needs this reference's result, and forgets the result once none does."""
        self._variants[job_id] -= 1
        if not self._variants[job_id]:
            self._known.pop(job_id, None)
