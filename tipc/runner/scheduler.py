"""Decides what happens to each job next. It knows no clock and no process."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from tipc.plan.job import Job
from tipc.runner.dependencies import Dependencies, Ticket
from tipc.runner.events import Status
from tipc.runner.resources import Capacity, Resources

# How far the scheduler reads ahead in the plan for something to start. This bounds its memory and its cost per job.
LOOK_AHEAD_JOBS = 50_000
LOOK_AHEAD_DEMANDS = 128


class Decision(NamedTuple):
    ticket: Ticket
    action: Literal["start", "reuse", "block", "cancel"]
    cause: str = ""  # for "block", the job that failed


class Scheduler:
    def __init__(self, jobs: Iterable[Job], capacity: Capacity, reusable: Callable[[Job], bool] | None = None) -> None:
        self._plan = enumerate(jobs)
        self._reusable = reusable
        self._dependencies = Dependencies()
        self._resources = Resources(capacity)
        self._decided: deque[Decision] = deque()
        self._stopping = False

    def decide(self) -> Decision | None:
        """The next thing to do, or `None` until a running job ends. Report each one's outcome to `finish`."""
        seen_queues = 0
        while not self._decided:
            if not self._resources.has_slot:
                return None
            # A job that joins the back of a queue changes nothing, so look again only for a new queue.
            if self._resources.queues != seen_queues:
                seen_queues = self._resources.queues
                if ticket := self._resources.acquire():
                    return Decision(ticket, "start")
            if seen_queues >= LOOK_AHEAD_DEMANDS or self._dependencies.unfinished >= LOOK_AHEAD_JOBS:
                return None
            if (entry := next(self._plan, None)) is None:
                return None
            if self._dependencies.add(ticket := Ticket(*entry)):
                self._sort(ticket)
        return self._decided.popleft()

    def finish(self, decision: Decision, status: Status) -> None:
        if decision.action == "start":
            self._resources.release(decision.ticket)
        for ticket in self._dependencies.finish(decision.ticket.job, status):
            self._sort(ticket)

    def stop(self) -> None:
        """From now on, only jobs marked `always` start."""
        self._stopping = True
        for ticket in self._resources.drain():
            self._sort(ticket)

    def _sort(self, ticket: Ticket) -> None:
        job = ticket.job
        if not self._dependencies.needs_met(job):
            cause = self._dependencies.failed_need(job)
            self._decided.append(Decision(ticket, "block", cause) if cause else Decision(ticket, "cancel"))
        elif self._reusable and self._reusable(job):
            self._decided.append(Decision(ticket, "reuse"))
        elif self._stopping and not job.rules.always:
            self._decided.append(Decision(ticket, "cancel"))
        else:
            self._resources.enqueue(ticket)
