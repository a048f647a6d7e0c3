"""When each job, step and matrix last ran, by which a result is known to be out of date."""

from collections.abc import Iterable

from tipc.model.job import EdgeKind, Job, JobKey, Target
from tipc.model.results import JobResult


def basis_of(result: JobResult, job: Job) -> tuple[Target, ...]:
    """What the result rests on. Once any of these runs again, it is out of date."""
    if result.status in ("blocked", "cancelled"):
        return (result.blocked_by,) if result.blocked_by else ()
    references = () if result.status == "passed" else job.targets(EdgeKind.REFERENCE)  # only a pass waits for one
    return tuple([target for target in job.follows if target not in references])


class LastRuns:
    """Moments are line numbers of a journal, or times in the history. Reusing and reporting both judge by this."""

    def __init__(self) -> None:
        self._moments: dict[Target, float] = {}

    def copy(self) -> "LastRuns":
        other = LastRuns()
        other._moments = dict(self._moments)
        return other

    def latest(self, targets: Iterable[Target]) -> float:
        """0 if none of them has run."""
        return max([self._moments.get(target, 0) for target in targets], default=0)

    def note_run(self, key: JobKey, moment: float) -> None:
        for target in key.targets:
            if moment > self._moments.get(target, 0):
                self._moments[target] = moment

    def note_skip(self, key: JobKey, follows: Iterable[Target]) -> None:
        """A skipped job changes nothing itself, but what comes after it also comes after all that it follows."""
        self.note_run(key, self.latest(follows))
