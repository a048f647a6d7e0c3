"""What a run asks about keys and earlier results."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from tipc.model.environment import Tables
from tipc.model.job import Job
from tipc.model.key import Key
from tipc.model.results import JobResult


class Reuse:
    """This one knows of no earlier result. Each question is asked once all that the job waits for has ended."""

    def __init__(self, broke_off: Collection[str] = ()) -> None:
        self._broke_off = broke_off

    def earlier_pass(self, job: Job) -> JobResult | None:
        """The result that can stand in for running the job."""
        return None

    def may_skip(self, job: Job) -> bool:
        """False where an earlier attempt broke off, since `skip_if` could take its leftovers for finished work."""
        return job.id not in self._broke_off

    def continues(self, service: Job) -> bool:
        """Whether it is the same service as earlier clients passed with, so that starting it outdates none of them."""
        return False

    def origins(self) -> set[Path]:
        """The earlier run folders from which jobs of this run may read."""
        return set()

    def note(self, job: Job, result: JobResult) -> None:
        """Called for each new result."""


class KeySource(Protocol):
    def key(self, job: Job) -> Key:
        """For a job that starts now."""

    def tables(self, key: Key) -> Tables:
        """Those that describe its environment."""
