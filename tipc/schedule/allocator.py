"""Shares out slots, cards and locks among the jobs that are free to go."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tipc.schedule.demand import NOTHING, Capacity, Demand, OutputLocks, demand_of
from tipc.schedule.graph import Node


@dataclass(slots=True)
class _Queue:
    """The jobs that ask for the same things."""

    demand: Demand
    services: tuple[Node, ...]
    entries: list[tuple[int, Node]] = field(default_factory=list)  # a heap
    since: int | None = None  # how many jobs had started when its first job began to wait for cards or a lock


class _Holding(NamedTuple):
    demand: Demand
    start: int  # how many jobs had started before it
    has_slot: bool


class Allocator:
    """Jobs start in order, and later ones fill the gaps.

    A job that does not fit may be overtaken while jobs that were already running when it began to wait are in its
    way, since it could not start anyway. Once those have ended, what it needs is kept free for it.

    A job is given room together with the services that it needs, so services never take the room of their clients.
    """

    def __init__(self, capacity: Capacity, output_locks: OutputLocks | None = None) -> None:
        self._capacity, self._output_locks = capacity, output_locks
        self._free = list(capacity.pool or ())
        self._queues: dict[tuple[Demand, tuple[Node, ...]], _Queue] = {}
        self._held: dict[Node, _Holding] = {}
        self._starts = self._cardless = self.slots_in_use = 0

    @property
    def has_slot(self) -> bool:
        return self.slots_in_use < self._capacity.slots

    @property
    def queues(self) -> int:
        """How many different demands are waiting."""
        return len(self._queues)

    def holds(self, node: Node) -> bool:
        return node in self._held

    def first_in_line(self) -> Node | None:
        return min(queue.entries[0] for queue in self._queues.values())[1] if self._queues else None

    def enqueue(self, node: Node) -> None:
        key = self._demand(node), node.services
        if key not in self._queues:
            self._queues[key] = _Queue(*key)
        heapq.heappush(self._queues[key].entries, (node.position, node))

    def drain(self) -> Iterator[Node]:
        queues, self._queues = self._queues, {}
        return (node for _, node in sorted(entry for queue in queues.values() for entry in queue.entries))

    def acquire(self) -> list[Node]:
        """The services that have just been given room, and last the job that needs them; or none, if none fits."""
        kept = NOTHING
        for queue in sorted(self._queues.values(), key=lambda queue: queue.entries[0][0]):
            if not queue.demand.width and self._cardless >= self._capacity.cardless_slots:
                continue
            if not self._has_room_for_services(queue):
                continue
            new = [service for service in queue.services if service not in self._held]
            demand = queue.demand
            for service in new:
                demand = demand.plus(self._demand(service))
            has_cards = not demand.width or demand.width <= len(self._free) - kept.width
            has_locks = not (demand.exclusive or demand.shared) or not any(
                map(demand.clashes, (kept, *(holding.demand for holding in self._held.values())))
            )
            if has_cards and has_locks:
                return self._grant(queue, new)
            if queue.since is None:
                queue.since = self._starts
            if not self._could_not_start_anyway(demand, queue.since):
                # Cards that were kept for a job that waits for a lock would only stand idle.
                kept = kept.plus(demand if has_locks else demand._replace(width=0))
        return []

    def release(self, node: Node) -> None:
        if (holding := self._held.pop(node, None)) is None:
            return
        self.slots_in_use -= holding.has_slot
        self._cardless -= holding.has_slot and not holding.demand.width
        if node.cards:
            self._free = [card for card in self._capacity.pool or () if card in self._free or card in node.cards]

    def _demand(self, node: Node) -> Demand:
        return demand_of(node.job, self._capacity, self._output_locks)

    def _has_room_for_services(self, queue: _Queue) -> bool:
        if self._capacity.most_services is None:
            return True
        running = {node for node, holding in self._held.items() if node.job.is_service}
        return len(running.union(queue.services)) <= max(self._capacity.most_services, len(queue.services))

    def _could_not_start_anyway(self, demand: Demand, since: int) -> bool:
        """Services always count as in the way: they end only once their clients have been let past."""
        earlier = [held.demand for held in self._held.values() if held.start < since or not held.has_slot]
        left = len(self._capacity.pool or ()) - sum(other.width for other in earlier)
        return demand.width > left or any(map(demand.clashes, earlier))

    def _grant(self, queue: _Queue, services: list[Node]) -> list[Node]:
        _, node = heapq.heappop(queue.entries)
        queue.since = None
        if not queue.entries:
            del self._queues[queue.demand, queue.services]
        for service in services:
            self._hold(service, self._demand(service), has_slot=False)
        self._hold(node, queue.demand, has_slot=True)
        self.slots_in_use += 1
        self._cardless += not queue.demand.width
        return [*services, node]

    def _hold(self, node: Node, demand: Demand, has_slot: bool) -> None:
        if demand.width and node.job.gpus:
            written = node.job.gpus.cards
            node.cards = written if set(written) <= set(self._free) else tuple(self._free[: demand.width])
            self._free = [card for card in self._free if card not in node.cards]
        self._held[node] = _Holding(demand, self._starts, has_slot)
        self._starts += 1
