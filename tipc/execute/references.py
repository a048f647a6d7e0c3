"""Keeps the results of references. A reference is a job with which other jobs, its variants, are compared."""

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
    """Keeps each reference's result until all its variants have finished."""

    def __init__(self, variants: Mapping[str, int]) -> None:
        """`variants` maps the id of each reference in the plan to its number of variants."""
        self._variants = Counter(variants)
        self._known: dict[str, Reference] = {}

    def is_wanted(self, job_id: str) -> bool:
        return self._variants.get(job_id, 0) > 0

    def get(self, job_id: str) -> Reference | None:
        return self._known.get(job_id)

    def add(self, job: Job, result: JobResult) -> None:
        self._known[job.id] = Reference(job, result)

    def release(self, job_id: str) -> None:
        """Notes that one variant of this reference has its result."""
        self._variants[job_id] -= 1
        if not self._variants[job_id]:
            self._known.pop(job_id, None)
