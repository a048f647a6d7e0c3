"""The files part of a job's key."""

from collections.abc import Callable, Collection, Iterable, Sequence

from tipc.model.job import Job
from tipc.model.key import Difference


class Files:
    def __init__(self, jobs: Callable[[], Iterable[Job]], for_all: Sequence[str], own_paths: Collection[str]) -> None:
        """Looks at the files of these jobs, and writes nothing. `for_all` are the patterns of `--inputs`."""

    def digest(self, job: Job) -> str:
        """Of its files as the run began. It is empty where they cannot be known."""
        return ""

    def difference(self, job: Job, digest: str, started: float) -> Difference | None:
        """Why a result with this digest, of a job that started at this time, does not count any more."""
        return Difference("its files are not known")

    def begin_run(self) -> int | None:
        """Returns a descriptor that the supervisor of a job touches as it ends that job for a killed tipc."""
        return None

    def end_run(self) -> None:
        """Looks again, to learn what the jobs have written."""
