"""Decides what happens to each job next."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tipc.model.job import EdgeKind, Job
from tipc.model.results import JobResult, Status
from tipc.model.reuse import Reuse
from tipc.schedule.allocator import Allocator
from tipc.schedule.demand import Capacity, OutputLocks
from tipc.schedule.graph import Graph, Node
from tipc.schedule.order import Lengths, ranked_batches
from tipc.schedule.other_runs import OtherRuns

# The scheduler reads this far ahead in the plan for a job to start, which bounds its memory and cost per job.
LOOK_AHEAD_JOBS = 50_000
LOOK_AHEAD_DEMANDS = 128

# The last three actions are for services. "stop" ends one whose clients have all ended. "suspend" ends one that is in
# another job's way, until a client can run. "skip" is for one that no client used.
Action = Literal["start", "reuse", "block", "cancel", "stop", "suspend", "skip"]


class Decision(NamedTuple):
    node: Node
    action: Action
    cause: str = ""  # For "block", this is the job that failed.
    earlier: JobResult | None = None  # For "reuse", this is the earlier result.


@dataclass(slots=True)
class _Service:
    """Tracks the state of a service, from the time that its own dependencies are met."""

    node: Node
    state: Literal["off", "starting", "ready", "ending"] = "off"
    has_run: bool = False


class Scheduler:
    """Decides whether and when each job starts.

    The caller gets each action from `decide`, and reports back with `ready`, `suspended`, `exited` and `finish`.
    """

    def __init__(
        self,
        jobs: Iterable[Job],
        capacity: Capacity,
        clients: Mapping[str, int] | None = None,
        output_locks: OutputLocks | None = None,
        reuse: Reuse | None = None,
        lengths: Lengths | None = None,
        other_runs: OtherRuns | None = None,
    ) -> None:
        """Takes the jobs in plan order. `clients` counts the jobs of the whole plan that need each service."""
        self._batches = ranked_batches(jobs, capacity, lengths, output_locks)
        self._batch: deque[Node] = deque()
        self._other_runs = other_runs or OtherRuns()
        self._reuse = reuse or Reuse()
        self._graph = Graph()
        self._allocator = Allocator(capacity, output_locks, self._other_runs)
        self._clients = Counter(clients)  # This counts each service's unfinished clients.
        self._unused = set(self._clients)  # No client of these services has passed yet.
        self._services: dict[str, _Service] = {}
        self._admitted: list[Node] = []  # These have their resources, and wait for their services to get ready.
        self._decided: deque[Decision] = deque()
        self._stopping = False

    def decide(self) -> Decision | None:
        """Returns the next decision, such as to start a job or to skip it.

        Returns `None` if nothing can be decided until a running job makes progress or another run frees a card.
        """
        allocator, seen_queues = self._allocator, 0
        while not self._decided:
            if not allocator.has_slot or (self._services and self._is_suspending()):
                return None
            queues = allocator.queues
            is_far_ahead = queues >= LOOK_AHEAD_DEMANDS or len(self._graph) >= LOOK_AHEAD_JOBS
            # With nothing running and nothing queued, only a job further on can end the wait.
            may_read = not is_far_ahead or not (queues or allocator.slots_in_use)
            if self._batch and may_read:  # Read the whole batch first, since its last job may rank highest.
                self._read(self._batch.popleft())
            # A job that joins the back of a queue changes nothing, so look again only for a new queue.
            elif queues != seen_queues:
                seen_queues = queues
                if admitted := allocator.acquire():
                    self._admitted += admitted
                    self._start_admitted()
                    seen_queues = 0
            elif may_read and not self.waits_for_other_runs and (batch := next(self._batches, None)):
                self._batch += batch
                self._read(self._batch.popleft())
            elif not self._suspend_services():
                return None
        return self._decided.popleft()

    @property
    def waits_for_other_runs(self) -> bool:
        return self._other_runs.is_waiting

    def run_alone(self, node: Node) -> None:
        """Queues a job again with a card to itself, after it ran out of memory on a shared one."""
        self._allocator.release(node)
        node.must_be_alone = True
        self._classify(node)

    def ready(self, node: Node, is_ready: bool = True) -> None:
        """Tells the scheduler that a service is ready for its clients.

        If the service's command exits afterwards, call this again with `is_ready=False`, so that no more clients start.
        """
        service = self._services[node.job.id]
        if service.state == "ready" and not is_ready:
            service.state = "starting"
        elif service.state == "starting" and is_ready:
            service.state = "ready"
            self._start_admitted()
            if not self._clients[node.job.id]:
                self._wind_up(service)

    def suspended(self, node: Node) -> None:
        self._allocator.release(node)
        service = self._services[node.job.id]
        service.state = "off"
        if not self._clients[node.job.id]:
            self._wind_up(service)

    def exited(self, node: Node) -> None:
        """Frees a job's resources once its processes have ended. Its result may come later, through `finish`."""
        self._allocator.release(node)
        for other in self._graph.let_through(node):
            self._classify(other)

    def finish(self, node: Node, status: Status) -> None:
        job = node.job
        if node not in self._graph:  # It was reused as soon as it was read.
            return
        self._allocator.release(node)
        released = self._graph.finish(node, status)
        if self._services.pop(job.id, None) and self._clients[job.id]:  # The service failed or was cancelled.
            released += self._take_back()
        for other in released:
            self._classify(other)
        for service_id in job.targets(EdgeKind.READY) if self._clients else ():
            self._clients[service_id] -= 1
            if status == "passed":
                self._unused.discard(service_id)
            if not self._clients[service_id] and (service := self._services.get(service_id)):
                self._wind_up(service)

    def stop(self) -> None:
        """Cancels the waiting jobs. From now on, only jobs marked `always` start."""
        self._stopping = True
        for node in self._take_back():
            self._classify(node)

    def waiting(self) -> list[Job]:
        """Returns the unfinished jobs that have been read from the plan so far."""
        return [node.job for node in self._graph]

    def _read(self, node: Node) -> None:
        job = node.job
        earlier = None if job.edges or job.is_service else self._reuse.earlier_pass(job)
        # A pass that is reused at once holds up no other job, so it need not enter the graph. A failure does.
        if earlier and earlier.status == "passed":
            self._decided.append(Decision(node, "reuse", "", earlier))
        elif self._graph.add(node):
            self._classify(node)

    def _classify(self, node: Node) -> None:
        """Decides what to do with a job that no longer waits for any other."""
        job = node.job
        if (cause := self._graph.obstacle(node)) is not None:
            self._decided.append(Decision(node, "block" if cause else "cancel", cause))
        elif job.is_service and job.id not in self._services:
            service = self._services[job.id] = _Service(node)
            if not self._clients[job.id]:
                self._wind_up(service)
            for client in self._graph.let_through(node):
                self._classify(client)
        elif earlier := self._reuse.earlier_pass(job):
            self._decided.append(Decision(node, "reuse", earlier=earlier))
        elif self._stopping and not all(each.job.rules.always for each in (node, *node.services)):
            self._decided.append(Decision(node, "cancel"))
        elif job.id in self._unused:
            self._decided.append(Decision(node, "skip"))
        else:
            self._allocator.enqueue(node)

    def _start_admitted(self) -> None:
        admitted, self._admitted = self._admitted, []
        for node in admitted:
            if any(self._services[other.job.id].state != "ready" for other in node.services):
                self._admitted.append(node)
                continue
            if service := self._services.get(node.job.id):
                service.state, service.has_run = "starting", True
            self._decided.append(Decision(node, "start"))

    def _take_back(self) -> list[Node]:
        """Withdraws the jobs that are queued or about to start, and frees any resources that they were granted.

        Returns these jobs, so that the caller can decide again what to do with each.
        """
        admitted, self._admitted = self._admitted, []
        for node in admitted:
            self._allocator.release(node)
        # A service that still has clients is left out, since its clients decide whether it starts.
        return [node for node in (*admitted, *self._allocator.drain()) if not self._clients[node.job.id]]

    def _wind_up(self, service: _Service) -> None:
        """Stops a service that no job needs any more.

        If the service never started, there is nothing to stop. Like any other job, it is then reused, skipped,
        cancelled or queued.
        """
        if service.state != "off" or service.has_run:
            if service.state != "ending":
                service.state = "ending"
                self._decided.append(Decision(service.node, "stop"))
        else:
            # If its clients were reused but it has no earlier pass of its own, it starts without them.
            self._classify(service.node)

    def _is_suspending(self) -> bool:
        return any(service.state == "ending" and self._clients[job_id] for job_id, service in self._services.items())

    def _suspend_services(self) -> bool:
        """Stops idle services for a while, to make room for a job that cannot start. Returns whether it stopped any."""
        states = [service.state for service in self._services.values()]
        if self._allocator.slots_in_use or "ending" in states or not (first := self._allocator.first_in_line()):
            return False
        running = [service for service in self._services.values() if service.state != "off"]
        if not self._other_runs.is_waiting:
            # If only its own services run, suspend those too, since they may be spread so that no card is left.
            running = [service for service in running if service.node not in first.services] or running
        elif not self._other_runs.may_be_waited_for:
            return False  # The other runs' jobs will end by themselves.
        for service in running:
            service.state = "ending"
            self._decided.append(Decision(service.node, "suspend"))
        return bool(self._decided)
