"""When each job, step and matrix last ran, by which a result is known to be out of date."""

from collections.abc import Iterable

from tipc.model.job import JobKey, Target


class LastRuns:
    """Moments are line numbers of the journal. Resuming and reporting both judge by this."""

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
