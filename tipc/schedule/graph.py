"""Holds each job back until the jobs that it waits for have ended."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tipc.model.job import EdgeKind, Group, Job, step_groups
from tipc.model.results import Status


@dataclass(slots=True, eq=False)
class Node:
    """Holds a job's state in the scheduler."""

    position: int  # This is its index in the plan.
    rank: int  # Jobs with lower ranks start first.
    job: Job
    waits: int = 0
    services: tuple["Node", ...] = ()  # These must run beside it. They are listed in starting order.
    cards: tuple[str, ...] | None = None  # It holds these cards.
    may_share: bool = False  # It holds only a part of its card.
    has_shared: bool = False  # Another job has been on that card with it.
    must_be_alone: bool = False  # It ran out of memory on a shared card.
    waiters: list["Node"] = field(default_factory=list)  # These jobs wait for its result.
    # These wait only for its process to end or, if it is a service, until it can be started. The list is `None` once
    # they have been let through.
    early_waiters: list["Node"] | None = field(default_factory=list)


@dataclass(slots=True)
class _OpenGroup:
    unfinished: int = 0
    waiters: list[Node] = field(default_factory=list)


class Graph:
    """Tracks the unfinished jobs. They arrive in plan order, so whatever a job waits for has arrived already."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._groups: dict[Group, _OpenGroup] = {}
        self._failure_behind: dict[str, str] = {}  # A job id gives the failed job to blame, or "" after a cancellation.

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, node: Node) -> bool:
        return node.job.id in self._nodes

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes.values())

    def add(self, node: Node) -> bool:
        """Adds a job, and returns whether it has nothing to wait for."""
        job = node.job
        for kind, target, order_only in job.edges:
            waiters: list[Node] | None = None
            if isinstance(target, Group):
                waiters = group.waiters if (group := self._groups.get(target)) and group.unfinished else None
            elif kind is not EdgeKind.REFERENCE and (other := self._nodes.get(target)):
                waiters = other.early_waiters if order_only or kind is EdgeKind.READY else other.waiters
                if kind is EdgeKind.READY:
                    node.services = tuple(dict.fromkeys((*node.services, *other.services, other)))
            if waiters is not None:
                waiters.append(node)
                node.waits += 1
        self._nodes[job.id] = node
        for key in step_groups(job.rules.file.key, job.step):
            if key not in self._groups:
                self._groups[key] = _OpenGroup()
            self._groups[key].unfinished += 1
        return node.waits == 0

    def let_through(self, node: Node) -> list[Node]:
        """Releases the jobs that wait for `node` but do not need its result. Returns those that can now start.

        Under `serial`, for example, the next job is released when the process of `node` exits, before its checks end.
        If `node` is a service, the scheduler calls this as soon as the service can start, to release its clients.
        """
        waiters, node.early_waiters = node.early_waiters or [], None
        return _released(waiters)

    def finish(self, node: Node, status: Status) -> list[Node]:
        """Removes a finished job, and returns the jobs that are now free to start."""
        job = node.job
        del self._nodes[job.id]
        if status in ("failed", "timeout", "blocked"):
            self._failure_behind[job.id] = (status == "blocked" and self.obstacle(node)) or job.id
        elif status == "cancelled":
            self._failure_behind[job.id] = ""
        released = self.let_through(node) + _released(node.waiters)
        for key in step_groups(job.rules.file.key, job.step):
            group = self._groups[key]
            group.unfinished -= 1
            if not group.unfinished and group.waiters:
                released += _released(self._groups.pop(key).waiters)
        return released

    def obstacle(self, node: Node) -> str | None:
        """Returns the id of the failed job that blocks `node`, or `None` if `node` is not blocked.

        If only cancelled jobs block `node`, there is no failure to blame, so the result is "".
        """
        if not self._failure_behind:
            return None
        needed = [*node.job.targets(EdgeKind.PASSED, EdgeKind.READY), *(service.job.id for service in node.services)]
        causes = [self._failure_behind[job_id] for job_id in needed if job_id in self._failure_behind]
        return next(filter(None, causes), "") if causes else None


def _released(waiters: list[Node]) -> list[Node]:
    released = []
    for node in waiters:
        node.waits -= 1
        if not node.waits:
            released.append(node)
    return released
