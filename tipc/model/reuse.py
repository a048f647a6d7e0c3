"""What a run may ask about earlier results."""

from collections.abc import Collection

from tipc.model.job import Job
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

    def consider_service(self, job: Job) -> None:
        """Called before any question about its clients."""

    def continues(self, service: Job) -> bool:
        """Whether it is the same service as earlier clients passed with, so that starting it outdates none of them."""
        return False

    def note(self, job: Job, result: JobResult) -> None:
        """Called for each new result."""
