"""Defines the interfaces through which a run gets its jobs' keys and their reusable earlier results."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from tipc.model.environment import Tables
from tipc.model.job import Job
from tipc.model.key import Key
from tipc.model.results import JobResult


class Reuse:
    """Decides whether a job must run. A run asks once the job's dependencies have ended.

    This base class reuses nothing.
    """

    def __init__(self, broke_off: Collection[str] = ()) -> None:
        self._broke_off = broke_off

    def earlier_pass(self, job: Job) -> JobResult | None:
        """Returns an earlier result that can stand in for running the job."""
        return None

    def may_skip(self, job: Job) -> bool:
        """Says whether the job's `skip_if` applies.

        It does not if an earlier attempt broke off, since `skip_if` could mistake the leftovers for finished work.
        """
        return job.id not in self._broke_off

    def continues(self, service: Job) -> bool:
        """Says whether the service is unchanged since an earlier run, so that its clients' passes still count."""
        return False

    def origins(self) -> set[Path]:
        """Returns the earlier run folders from which jobs of this run may read."""
        return set()

    def note(self, job: Job, result: JobResult) -> None:
        """Takes note of each new result."""


class KeySource(Protocol):
    def key(self, job: Job) -> Key:
        """Returns the key of a job that starts now."""

    def tables(self, key: Key) -> Tables:
        """Returns the tables of facts that describe the key's environment."""
