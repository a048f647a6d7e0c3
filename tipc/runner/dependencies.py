"""Holds each job back until all that it waits for has ended."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from tipc.plan.job import FileRules, Job
from tipc.runner.events import Status


@dataclass(slots=True, eq=False)
class Ticket:
    """A job on its way through the scheduler."""

    position: int
    job: Job
    waits: int = 0
    cards: tuple[str, ...] | None = None  # its lease from the pool
    since: int | None = None  # how many jobs had started when it first had to wait for cards or a lock


@dataclass(slots=True)
class _Group:
    open: int = 0
    waiters: list[Ticket] = field(default_factory=list)


class Dependencies:
    """Jobs arrive in plan order, so whatever one waits for has arrived already. Only unfinished jobs are kept."""

    def __init__(self) -> None:
        self.unfinished = 0
        self._groups: dict[Hashable, _Group] = {}
        self._failure_behind: dict[str, str] = {}  # by job id: the job whose failure stops what needs it
        self._previous: Job | None = None
        self._last_file_with_lock: dict[str, str] = {}
        self._file_ahead: str | None = None

    def add(self, ticket: Ticket) -> bool:
        """Returns whether it has nothing to wait for."""
        job, file = ticket.job, ticket.job.rules.file
        awaited: list[Hashable] = [*job.needs, *((file.key, step) for step in job.rules.after)]
        if self._previous is None or self._previous.rules.file.key != file.key:
            self._enter(file)
        elif file.serial:
            awaited.append(self._previous.id)
        if self._file_ahead is not None:
            awaited.append((self._file_ahead,))
        for key in awaited:
            if group := self._groups.get(key):
                group.waiters.append(ticket)
                ticket.waits += 1
        for key in _memberships(job):
            if key not in self._groups:
                self._groups[key] = _Group()
            self._groups[key].open += 1
        self._previous = job
        self.unfinished += 1
        return ticket.waits == 0

    def finish(self, job: Job, status: Status) -> list[Ticket]:
        """Returns the jobs that this was the last thing to hold back."""
        self.unfinished -= 1
        if status in ("failed", "timeout", "blocked"):
            self._failure_behind[job.id] = self.failed_need(job) or job.id
        elif status == "cancelled":
            self._failure_behind[job.id] = ""
        released = []
        for key in _memberships(job):
            self._groups[key].open -= 1
            if not self._groups[key].open:
                for ticket in self._groups.pop(key).waiters:
                    ticket.waits -= 1
                    if not ticket.waits:
                        released.append(ticket)
        return released

    def failed_need(self, job: Job) -> str | None:
        return next(filter(None, map(self._failure_behind.get, job.needs)), None)

    def needs_met(self, job: Job) -> bool:
        return self._failure_behind.keys().isdisjoint(job.needs)

    def _enter(self, file: FileRules) -> None:
        self._file_ahead = None
        if file.lock is not None:
            self._file_ahead = self._last_file_with_lock.get(file.lock)
            self._last_file_with_lock[file.lock] = file.key


def _memberships(job: Job) -> tuple[Hashable, ...]:
    return job.id, (job.rules.file.key, job.step), (job.rules.file.key,)
