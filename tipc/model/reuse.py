"""Defines how a run asks whether a job's earlier result can be reused. tipc/reuse implements it."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from tipc.model.environment import Tables
from tipc.model.job import Job
from tipc.model.key import Key
from tipc.model.results import JobResult


class Reuse:
    """Decides whether a job must run, or can keep an earlier result. This base class reuses nothing.

    It is asked about each job once that job's dependencies have ended.
    """

    def __init__(self, broke_off: Collection[str] = ()) -> None:
        self._broke_off = broke_off

    def earlier_pass(self, job: Job) -> JobResult | None:
        """Returns an earlier result that can stand in for running the job."""
        return None

    def may_skip(self, job: Job) -> bool:
        """Says whether to trust the job's `skip_if` command, which checks whether the work is already done.

        It is not trusted after an unfinished attempt, since it could mistake half-written files for finished work.
        """
        return job.id not in self._broke_off

    def continues(self, service: Job) -> bool:
        """Says whether a service is unchanged since an earlier run. If so, the jobs that used it need not run again."""
        return False

    def origins(self) -> set[Path]:
        """Returns the earlier run folders that this run's jobs might read from, so that `tipc clean` spares them."""
        return set()

    def note(self, job: Job, result: JobResult) -> None:
        """Receives each job's result as the job ends."""


class KeySource(Protocol):
    def key(self, job: Job) -> Key:
        """Returns a fingerprint of the job's command, files and environment as they are now."""

    def tables(self, key: Key) -> Tables:
        """Returns the details behind `key.environment`, such as package versions."""
