"""Describes the resources that a run has (`Capacity`) and that each job asks for (`Demand`)."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tipc.model.job import Job

Lock = tuple[str, str]  # This is the kind, "lock" or "output", and the name.


class Capacity(NamedTuple):
    slots: int
    cardless_slots: int  # This many of the slots may go to jobs that lease no card.
    pool: tuple[str, ...] | None = None  # Without a pool, a job gets the cards that it names.
    cards_are_remote: bool = False  # A cluster grants the cards, so their ids mean nothing here.
    # On a cluster, at most this many services run at once, unless a single job needs more.
    most_services: int | None = None
    card_sizes: Mapping[str, int] = {}  # These are bytes. Only a card of known size can be shared.
    gpu_memory: int | None = None  # This is the default for one-card jobs.
    processors: int | None = None  # This is set only if jobs run on this machine and some have `cpus`.
    equal_part: int | None = None  # In a parallel run, a job without `cpus` gets this many threads for each card.


class Locks(NamedTuple):
    exclusive: frozenset[Lock] = frozenset()
    shared: frozenset[Lock] = frozenset()  # Several jobs may hold these, unless one holds them exclusively.

    def clashes(self, other: "Locks") -> frozenset[Lock]:
        return self.exclusive & (other.exclusive | other.shared) | self.shared & other.exclusive

    def plus(self, other: "Locks") -> "Locks":
        return Locks(self.exclusive | other.exclusive, self.shared | other.shared)


NO_LOCKS = Locks()


class Demand(NamedTuple):
    width: int = 0  # This is the number of cards.
    choices: tuple[str, ...] = ()  # Any of these cards would do.
    memory: int | None = None  # This is set only if the job can share its one card.
    locks: Locks = NO_LOCKS
    cpus: int = 0
    has_own_cpus: bool = False  # Its step sets `cpus`. Otherwise it gets an equal share.


# This gives the outputs that a job must have to itself, and the other jobs' output folders that it writes inside.
OutputLocks = Callable[[Job], tuple[Iterable[str], Iterable[str]]]
NOTHING = Demand()


def whole_cards(cards: Iterable[str]) -> tuple[str, ...]:
    """Returns the cards that are whole GPUs, and not MIG instances (slices of a GPU).

    A job with several cards needs whole ones, since CUDA would see only one of several instances.
    """
    return tuple(card for card in cards if not card.startswith("MIG-"))


def demand_of(job: Job, capacity: Capacity, output_locks: OutputLocks | None = None) -> Demand:
    cards = job.gpus.cards if job.gpus and not capacity.cards_are_remote else ()
    own, inside = output_locks(job) if output_locks else ((), ())
    if not (cards or own or inside) and job.rules.lock is None and capacity.processors is None:
        return NOTHING
    exclusive = [("output", path) for path in own] + ([] if job.rules.lock is None else [("lock", job.rules.lock)])
    locks = Locks(frozenset(exclusive), frozenset(("output", path) for path in inside))
    choices = tuple(dict.fromkeys(str(int(card)) for card in cards)) if capacity.pool is None else capacity.pool
    choices = whole_cards(choices) if len(cards) > 1 else choices
    memory = job.rules.gpu_memory or capacity.gpu_memory if len(cards) == 1 else None
    demand = Demand(len(choices if capacity.pool is None else cards), choices if cards else (), memory, locks)
    if capacity.processors is None or (job.is_service and not job.rules.cpus):  # Only its clients are charged.
        return demand
    cpus = job.rules.cpus or (capacity.equal_part or 1) * max(1, demand.width)
    return demand._replace(cpus=cpus, has_own_cpus=bool(job.rules.cpus))
