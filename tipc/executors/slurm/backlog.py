"""Holds the jobs that Slurm refuses for now, for example because the user has too many in the queue."""

from tipc.execute.executor import Launch

_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 1.0, 60.0
_SPACING_SECONDS = 0.25  # A refusal comes back within this time, before the next launch is tried.


class Backlog:
    """Resubmits the jobs that Slurm refused, one at a time, waiting longer after each refusal.

    When one of this run's jobs ends, Slurm may have room again, so the next try comes at once and the delay is reset.
    """

    def __init__(self) -> None:
        self.launches: dict[Launch, int] = {}  # Each has its place in the order in which the run started them.
        self.reason = ""  # Slurm gave this for its latest refusal.
        self._delay, self._due = _FIRST_DELAY_SECONDS, 0.0

    def add_refused(self, launch: Launch, place: int, reason: str, now: float) -> None:
        self.launches[launch], self.reason = place, reason
        if now + _SPACING_SECONDS >= self._due:  # Launches that were refused together double the delay only once.
            self._due, self._delay = now + self._delay, min(2 * self._delay, _LONGEST_DELAY_SECONDS)

    def hurry(self) -> None:
        self._delay, self._due = _FIRST_DELAY_SECONDS, 0.0

    def take_due(self, now: float) -> tuple[Launch, int] | None:
        if not self.launches or now < self._due:
            return None
        self._due = now + _SPACING_SECONDS
        first = min(self.launches, key=self.launches.__getitem__)
        return first, self.launches.pop(first)
