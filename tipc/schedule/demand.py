"""What a run has to share out, and what each job asks for."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tipc.model.job import Job

Lock = tuple[str, str]  # its kind ("lock", "card" or "output") and its name


class Capacity(NamedTuple):
    slots: int
    cardless_slots: int  # how many of the slots may go to jobs that lease no card
    pool: tuple[str, ...] | None = None
    cards_are_remote: bool = False  # a cluster grants them, so the ids as written mean nothing here
    # On a cluster, the number of services that still leaves room for any job. A job's own services always may run.
    most_services: int | None = None


class Demand(NamedTuple):
    width: int = 0  # cards from the pool
    exclusive: frozenset[Lock] = frozenset()
    shared: frozenset[Lock] = frozenset()  # several jobs may hold these, but not while one holds them exclusively

    def clashes(self, other: "Demand") -> frozenset[Lock]:
        return self.exclusive & (other.exclusive | other.shared) | self.shared & other.exclusive

    def plus(self, other: "Demand") -> "Demand":
        return Demand(self.width + other.width, self.exclusive | other.exclusive, self.shared | other.shared)


# The outputs that a job must have to itself, and the other jobs' output folders that it writes inside.
OutputLocks = Callable[[Job], tuple[Iterable[str], Iterable[str]]]
NOTHING = Demand()


def demand_of(job: Job, capacity: Capacity, output_locks: OutputLocks | None = None) -> Demand:
    cards = job.gpus.cards if job.gpus and not capacity.cards_are_remote else ()
    own, inside = output_locks(job) if output_locks else ((), ())
    if not (cards or own or inside) and job.rules.lock is None:
        return NOTHING
    locks = [("output", path) for path in own]
    locks += [] if job.rules.lock is None else [("lock", job.rules.lock)]
    locks += [("card", str(int(card))) for card in cards] if capacity.pool is None else []
    width = 0 if capacity.pool is None else len(cards)
    return Demand(width, frozenset(locks), frozenset(("output", path) for path in inside))
