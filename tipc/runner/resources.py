"""Shares out slots, cards and locks among the jobs that are ready."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from tipc.runner.dependencies import Ticket


class Capacity(NamedTuple):
    slots: int
    cardless_slots: int  # how many of the slots may go to jobs that lease no card
    pool: tuple[str, ...] | None = None
    cards_are_remote: bool = False  # a cluster grants them, so the ids as written mean nothing here


class _Demand(NamedTuple):
    width: int  # cards from the pool
    exclusive: frozenset[tuple[str, str]]  # locks, and cards by name


_NOTHING = _Demand(0, frozenset())


class Resources:
    """Jobs start oldest first, and younger ones fill the gaps.

    A job that does not fit may be overtaken for as long as jobs that were running when it began to wait stand in
    its way, since it could not have started anyway. After that, what it needs is kept for it.
    """

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._free = list(capacity.pool or ())
        self._queues: dict[_Demand, list[tuple[int, Ticket]]] = {}
        self._running: dict[Ticket, tuple[_Demand, int]] = {}  # with the number of its start
        self._holders: dict[tuple[str, str], int] = {}
        self._starts = self._cardless = 0

    @property
    def has_slot(self) -> bool:
        return len(self._running) < self._capacity.slots

    @property
    def queues(self) -> int:
        """How many different demands are waiting."""
        return len(self._queues)

    def enqueue(self, ticket: Ticket) -> None:
        heapq.heappush(self._queues.setdefault(self._demand(ticket), []), (ticket.position, ticket))

    def drain(self) -> Iterator[Ticket]:
        queues, self._queues = self._queues, {}
        return (ticket for _, ticket in sorted(entry for queue in queues.values() for entry in queue))

    def acquire(self) -> Ticket | None:
        kept_cards, kept = 0, set[tuple[str, str]]()
        for demand, queue in sorted(self._queues.items(), key=lambda item: item[1][0][0]):
            ticket = queue[0][1]
            if not demand.width and self._cardless >= self._capacity.cardless_slots:
                continue
            has_cards = not demand.width or demand.width <= len(self._free) - kept_cards
            has_locks = kept.isdisjoint(demand.exclusive) and self._holders.keys().isdisjoint(demand.exclusive)
            if has_cards and has_locks:
                return self._grant(demand)
            if ticket.since is None:
                ticket.since = self._starts
            if not self._elders_in_the_way(demand, ticket.since):
                kept_cards += demand.width if has_locks else 0  # they would stand idle until the lock is free
                kept |= demand.exclusive
        return None

    def release(self, ticket: Ticket) -> None:
        demand, _ = self._running.pop(ticket)
        self._cardless -= not demand.width
        for name in demand.exclusive:
            del self._holders[name]
        if ticket.cards:
            self._free = [card for card in self._capacity.pool or () if card in self._free or card in ticket.cards]

    def _demand(self, ticket: Ticket) -> _Demand:
        job = ticket.job
        cards = job.gpus.cards if job.gpus and not self._capacity.cards_are_remote else ()
        if not cards and job.rules.lock is None:
            return _NOTHING
        locks = [] if job.rules.lock is None else [("lock", job.rules.lock)]
        if self._capacity.pool is None:
            return _Demand(0, frozenset([*locks, *(("card", str(int(card))) for card in cards)]))
        return _Demand(len(cards), frozenset(locks))

    def _elders_in_the_way(self, demand: _Demand, since: int) -> bool:
        if any(self._holders.get(name, since) < since for name in demand.exclusive):
            return True
        held = sum(other.width for other, start in self._running.values() if start < since)
        return demand.width > len(self._capacity.pool or ()) - held

    def _grant(self, demand: _Demand) -> Ticket:
        _, ticket = heapq.heappop(self._queues[demand])
        if not self._queues[demand]:
            del self._queues[demand]
        if demand.width and ticket.job.gpus:
            written = ticket.job.gpus.cards
            ticket.cards = written if set(written) <= set(self._free) else tuple(self._free[: demand.width])
            self._free = [card for card in self._free if card not in ticket.cards]
        self._running[ticket] = demand, self._starts
        self._holders.update(dict.fromkeys(demand.exclusive, self._starts))
        self._starts += 1
        self._cardless += not demand.width
        return ticket
