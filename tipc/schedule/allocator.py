"""Shares out slots, cards, processors and locks among the jobs whose dependencies have ended."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from tipc.schedule.cards import WHOLE, Loads, Placement, add_loads, emptiest, load_of, place
from tipc.schedule.demand import NO_LOCKS, Capacity, Demand, Locks, OutputLocks, demand_of
from tipc.schedule.graph import Node
from tipc.schedule.other_runs import OtherRuns


@dataclass(slots=True)
class _Queue:
    """Holds the waiting jobs that ask for the same resources."""

    demand: Demand
    services: tuple[Node, ...]
    entries: list[tuple[int, Node]] = field(default_factory=list)  # This is a heap, by rank.
    since: int | None = None  # This many jobs had started when its first job was first blocked.


class _Holding(NamedTuple):
    demand: Demand
    loads: tuple[tuple[str, float], ...]  # This has its load on each of its cards.
    start: int  # This many jobs had started before it.
    has_slot: bool


class Allocator:
    """Grants resources to jobs in order of priority, and lets smaller jobs fill the gaps.

    Suppose a four-card job is waiting for jobs A and B to end. Until they do, one-card jobs may overtake it. After
    that, each card that becomes free is reserved for the four-card job, so it does not wait for ever.

    A job and its services get their resources together, so that a server cannot take the cards that its client needs.
    """

    def __init__(self, capacity: Capacity, output_locks: OutputLocks | None, other_runs: OtherRuns) -> None:
        self._capacity, self._output_locks, self._other_runs = capacity, output_locks, other_runs
        self._queues: dict[tuple[Demand, tuple[Node, ...]], _Queue] = {}
        self._held: dict[Node, _Holding] = {}
        self._starts = self._cardless = self.slots_in_use = 0

    @property
    def has_slot(self) -> bool:
        return self.slots_in_use < self._capacity.slots

    @property
    def queues(self) -> int:
        """Counts the queues of waiting jobs. Jobs share a queue if they need the same resources and services."""
        return len(self._queues)

    def first_in_line(self) -> Node | None:
        return min(queue.entries[0] for queue in self._queues.values())[1] if self._queues else None

    def enqueue(self, node: Node) -> None:
        key = self._demand(node), node.services
        if key not in self._queues:
            self._queues[key] = _Queue(*key)
        heapq.heappush(self._queues[key].entries, (node.rank, node))

    def drain(self) -> Iterator[Node]:
        queues, self._queues = self._queues, {}
        self._other_runs.wait_for(())
        return (node for _, node in sorted(entry for queue in queues.values() for entry in queue.entries))

    def acquire(self) -> list[Node]:
        """Grants resources to the next job that fits, and to any services that must be started for it.

        Returns those services followed by the job, or an empty list if no job fits.
        """
        with ExitStack() as stack:
            return self._acquire(stack)

    def release(self, node: Node) -> None:
        if (holding := self._held.pop(node, None)) is None:
            return
        self.slots_in_use -= holding.has_slot
        self._cardless -= holding.has_slot and not holding.loads
        if holding.loads:
            self._other_runs.give_back(node)

    def _acquire(self, stack: ExitStack) -> list[Node]:
        loads, kept_locks = _loads(self._held.values()), NO_LOCKS
        kept_cpus: list[Demand] = []
        outside: Loads | None = None  # Other runs are asked for their loads only once a job would fit.
        wanted: tuple[str, ...] = ()  # These cards would suit the first job that only other runs block.
        for queue in sorted(self._queues.values(), key=lambda queue: queue.entries[0][0]):
            if not self._has_slots_for(queue):
                continue
            nodes = [*(service for service in queue.services if service not in self._held), queue.entries[0][1]]
            demands = [*map(self._demand, nodes[:-1]), queue.demand]
            locks = reduce(Locks.plus, [demand.locks for demand in demands])
            has_locks = locks == NO_LOCKS or not _clash(
                locks, [kept_locks, *(held.demand.locks for held in self._held.values())]
            )
            has_cpus = self._has_cpus(demands, self._held, kept_cpus)
            placement = self._place(nodes, demands, loads) if has_locks and has_cpus else None
            if placement is not None and any(placement):
                outside = stack.enter_context(self._other_runs.look()) if outside is None else outside
                placement = self._place(nodes, demands, add_loads(loads, outside.items())) if outside else placement
                if placement is None:
                    wanted = wanted or tuple(card for demand in demands for card in demand.choices)
                    if self._capacity.slots == 1:  # With one slot, jobs also keep the plan's order.
                        break
                    loads = _keeping(demands, loads, outside)
                    continue
            if placement is not None:
                if wanted or any(placement):
                    self._other_runs.wait_for(wanted)
                return self._grant(queue, nodes, demands, placement)
            queue.since = self._starts if queue.since is None else queue.since
            if not self._could_not_start_anyway(nodes, demands, locks, queue.since):
                kept_locks = kept_locks.plus(locks)
                if has_locks:  # Cards would only stand idle if they were kept for a job that waits for a lock.
                    loads = _keeping(demands, loads, {})
                    kept_cpus += () if has_cpus else demands
        self._other_runs.wait_for(wanted)
        return []

    def _demand(self, node: Node) -> Demand:
        demand = demand_of(node.job, self._capacity, self._output_locks)
        return self._alone(node, demand) if node.must_be_alone else demand

    def _alone(self, node: Node, demand: Demand) -> Demand:
        """Returns the resources for retrying a job that ran out of memory on a shared card.

        The job normally gets a whole card. If its own services occupy every card, the job gets all the memory that they
        leave free on one card.
        """
        sizes, nodes = self._capacity.card_sizes, [*node.services, node]
        services = [self._demand(service) for service in node.services]
        placement = self._place(nodes[:-1], services, {}) or ()
        on_cards = zip(services, placement, strict=False)
        loads = add_loads({}, ((card, load_of(each, card, sizes)) for each, cards in on_cards for card in cards))
        left = sorted((sizes.get(card, 0) - loads.get(card, 0) for card in demand.choices), reverse=True)
        for memory in (None, *(int(free) for free in left if free > (demand.memory or 0))):
            if self._place(nodes, [*services, demand._replace(memory=memory)], {}) is not None:
                return demand._replace(memory=memory)
        return demand

    def _place(self, nodes: list[Node], demands: list[Demand], loads: Loads) -> Placement | None:
        if not any(demand.width for demand in demands):
            return [()] * len(nodes)
        written = [node.job.gpus.cards if node.job.gpus else () for node in nodes]
        return place(demands, written, loads, self._capacity.card_sizes)

    def _has_slots_for(self, queue: _Queue) -> bool:
        if not queue.demand.width and self._cardless >= self._capacity.cardless_slots:
            return False
        if self._capacity.most_services is None:
            return True
        running = {node for node in self._held if node.job.is_service}
        return len(running.union(queue.services)) <= max(self._capacity.most_services, len(queue.services))

    def _has_cpus(self, demands: list[Demand], held: Mapping[Node, _Holding], kept: Sequence[Demand] = ()) -> bool:
        """Says whether enough processors are free for `demands`.

        `held` is what running jobs use, and `kept` is what has been reserved for waiting jobs.
        """
        if self._capacity.processors is None:
            return True
        everyone = [*demands, *kept, *(holding.demand for holding in held.values())]
        # A job without `cpus` is never kept waiting by a service, or by another job without `cpus`.
        if not kept and all(node.job.is_service for node in held):
            everyone = [demand for demand in everyone if demand.has_own_cpus]
        is_within = sum(demand.cpus for demand in everyone) <= self._capacity.processors
        return is_within or not any(demand.has_own_cpus for demand in everyone)

    def _could_not_start_anyway(self, nodes: list[Node], demands: list[Demand], locks: Locks, since: int) -> bool:
        """Says whether a waiting job is still blocked by jobs that started before it began to wait.

        Until those jobs make room, reserving resources for the waiting job would not help.
        """
        # `since` is the number of jobs that had started when the wait began.
        # A service has no slot. It counts however late it started, since it outlasts its clients.
        earlier = {node: held for node, held in self._held.items() if held.start < since or not held.has_slot}
        return (
            self._place(nodes, demands, _loads(earlier.values())) is None
            or _clash(locks, [held.demand.locks for held in earlier.values()])
            or not self._has_cpus(demands, earlier)
        )

    def _grant(self, queue: _Queue, nodes: list[Node], demands: list[Demand], placement: Placement) -> list[Node]:
        heapq.heappop(queue.entries)
        queue.since = None
        if not queue.entries:
            del self._queues[queue.demand, queue.services]
        for node, demand, cards in zip(nodes, demands, placement, strict=True):
            node.cards = cards or None
            loads = tuple((card, load_of(demand, card, self._capacity.card_sizes)) for card in cards)
            if loads:
                node.may_share = loads[0][1] != WHOLE
                self._other_runs.take(node, loads[0][1])
                for other in self._held if node.may_share else ():
                    if other.cards == cards:
                        node.has_shared = other.has_shared = True
            self._held[node] = _Holding(demand, loads, self._starts, has_slot=node is nodes[-1])
            self._starts += 1
        self.slots_in_use += 1
        self._cardless += not queue.demand.width
        return nodes


def _loads(holdings: Iterable[_Holding]) -> Loads:
    return add_loads({}, (load for holding in holdings for load in holding.loads))


def _keeping(demands: list[Demand], loads: Loads, outside: Loads) -> Loads:
    """Reserves the emptiest suitable cards for waiting jobs.

    `loads` says how full each card is. Returns a copy in which the reserved cards are marked as full.
    """
    for demand in demands:
        cards = emptiest(demand.choices, demand.width, add_loads(loads, outside.items()))
        loads = {**loads, **dict.fromkeys(cards, WHOLE)}
    return loads


def _clash(locks: Locks, others: Iterable[Locks]) -> bool:
    return any(map(locks.clashes, others))
