"""A run's results, as the library returns them and the reports read them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tipc.runner.events import JobResult, Status


@dataclass(frozen=True, kw_only=True)
class Results:
    folder: Path
    jobs: Sequence[JobResult] = field(repr=False)  # those that have ended, in plan order
    total: int  # how many were planned
    mode: str = ""
    sources: Sequence[str] = ()
    pool: Sequence[str] = ()
    started: float = 0.0  # seconds since 1970
    seconds: float = 0.0  # without the pauses before resuming
    interrupted: bool = False
    running: Sequence[str] = ()  # ids of jobs that began and have not ended
    merged_from: Sequence[Path] = ()  # for several runs in one, whose logs are then relative to the current folder

    @property
    def folders(self) -> Sequence[Path]:
        return self.merged_from or (self.folder,)

    @property
    def failed(self) -> list[JobResult]:
        """The jobs that fail the run: failures and time-outs, unless their step allows failure."""
        return [job for job in self.jobs if job.failed and not job.allow_failure]

    @property
    def unfinished(self) -> int:
        """How many jobs have no result."""
        return max(self.total - len(self.jobs), len(self.running))

    @property
    def counts(self) -> Counter[Status]:
        return Counter(job.status for job in self.jobs)

    @property
    def ok(self) -> bool:
        return not (self.failed or self.interrupted or self.unfinished or self.counts["cancelled"])

    def log_path(self, job: JobResult) -> str | None:
        """Where the job's output is, from the current folder."""
        return str(self.folder / job.log) if job.log else None
