"""Tracks when each job, step and matrix last ran, to tell which results are out of date."""

from collections.abc import Iterable

from tipc.model.job import EdgeKind, Job, JobKey, Target
from tipc.model.results import JobResult


def basis_of(result: JobResult, job: Job) -> tuple[Target, ...]:
    """Returns the jobs and steps that a result depends on. The result is out of date once any of them runs again."""
    if result.status in ("blocked", "cancelled"):
        return (result.blocked_by,) if result.blocked_by else ()
    # Only a pass depends on the job's reference.
    references = () if result.status == "passed" else job.targets(EdgeKind.REFERENCE)
    return tuple([target for target in job.follows if target not in references])


class LastRuns:
    """Maps jobs, steps and matrices to when they last ran.

    For results from the history, "when" is a time. For results from a journal, it is a line number.
    """

    def __init__(self) -> None:
        self._moments: dict[Target, float] = {}

    def copy(self) -> "LastRuns":
        other = LastRuns()
        other._moments = dict(self._moments)
        return other

    def latest(self, targets: Iterable[Target]) -> float:
        """Returns when any of the targets last ran, or 0 if none has."""
        return max([self._moments.get(target, 0) for target in targets], default=0)

    def note_run(self, key: JobKey, moment: float) -> None:
        for target in key.targets:
            if moment > self._moments.get(target, 0):
                self._moments[target] = moment

    def note_skip(self, key: JobKey, follows: Iterable[Target]) -> None:
        """Records a skipped job as if it had run when its dependencies, `follows`, last ran.

        Say that `test` needs `train`, which needs `build`. If `build` runs again and `train` is skipped, `train` counts
        as having run along with `build`. So the earlier result of `test` is still seen to be out of date.
        """
        self.note_run(key, self.latest(follows))
