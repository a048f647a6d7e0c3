"""Checks before a run that each service can run at the same time as its clients, and that no jobs deadlock."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from tipc.errors import TipcError, count, listing
from tipc.execute.executor import Machine
from tipc.execute.references import reference_of
from tipc.model.job import EdgeKind, Job
from tipc.schedule.cards import place
from tipc.schedule.demand import Capacity, Demand, OutputLocks, demand_of
from tipc.schedule.graph import Node
from tipc.schedule.scheduler import Scheduler

_ROUNDING = 1e-9


class _Node(NamedTuple):
    """Holds what is still free on a node of a cluster."""

    cards: int
    parts: tuple[tuple[int | None, float], ...]  # A job with these `cpus` takes this part of the node.
    free: float = 1

    def after(self, job: Job) -> "_Node":
        return self._replace(cards=self.cards - job.width, free=self.free - dict(self.parts)[job.rules.cpus])


class Services:
    """Collects a plan's services and their clients, to check that each client has room to run beside its services."""

    def __init__(self) -> None:
        self.clients: Counter[str] = Counter()
        self._with_own_services: dict[str, list[Job]] = {}  # Each service follows those that it needs.
        self._sets: dict[object, list[Job]] = {}  # One client of each kind follows all its services.

    def __bool__(self) -> bool:
        return bool(self._with_own_services)

    def add(self, job: Job) -> None:
        needed = job.targets(EdgeKind.READY)
        self.clients.update(needed)
        together = {other.id: other for service in needed for other in self._with_own_services[service]}
        if job.is_service:
            self._with_own_services[job.id] = [*together.values(), job]
        if needed:
            kind = *needed, job.gpus, job.rules.gpu_memory, job.rules.cpus, job.rules.lock, *job.rules.outputs
            self._sets.setdefault(kind, [*together.values(), job])

    def check_room(self, capacity: Capacity, output_locks: OutputLocks | None) -> None:
        for jobs in self._sets.values():
            demands = [(job, demand_of(job, capacity, output_locks)) for job in jobs]
            if place([demand for _, demand in demands], [()] * len(jobs), {}, capacity.card_sizes) is None:
                raise TipcError(_why_no_cards(demands, capacity.pool))
            if capacity.processors and (cpus := sum(job.rules.cpus or 0 for job in jobs)) > capacity.processors:
                needs = f"{_names(jobs)} need {cpus} processors at once"
                raise TipcError(f"{needs}, but tipc may use {capacity.processors} here; lower `cpus`")
            for (one, its_demand), (other, demand) in combinations(demands, 2):
                for kind, name in sorted(its_demand.locks.clashes(demand.locks)):
                    raise TipcError(f"{one.id} and {other.id} must run at once, but both hold the {kind} {name}")

    def most_on_cluster(self, machines: Mapping[int | None, Sequence[Machine]], widest: int) -> int:
        """Returns how many services may run at once on the cluster without taking the room that their clients need.

        `machines` has a list of the nodes for each value of `cpus`. For example, `machines[4]` says how many jobs with
        `cpus = 4` fit on each node. `widest` is the largest number of cards that any job needs.
        """
        nodes, places = Counter[_Node](), 0
        for views in zip(*machines.values(), strict=False):
            cards, parts = views[0].cards, (1 / view.jobs if view.jobs else math.inf for view in views)
            nodes[_Node(cards, tuple(zip(machines, parts, strict=True)))] += 1
            # Each service can spoil at most one of the places in which the largest job fits.
            places += int(min(*(view.jobs for view in views), cards // widest if widest else 1e9) + _ROUNDING)
        for jobs in {tuple((job.width, job.rules.cpus) for job in jobs): jobs for jobs in self._sets.values()}.values():
            if not _always_fit(jobs, nodes):
                needs = f"{count(sum(job.width for job in jobs), 'card')} and processors for {len(jobs)} jobs"
                raise TipcError(
                    f"{_names(jobs)} need {needs} at once, which the cluster's nodes cannot be sure to have"
                )
        return places - 1


def check_order(jobs: Iterable[Job], clients: Counter[str]) -> None:
    """Simulates the whole run, and raises `TipcError` if jobs would wait for each other."""
    scheduler = Scheduler(jobs, Capacity(1, 1, cards_are_remote=True), clients)
    judged: set[str] = set()
    variants: dict[str, list[Node]] = {}  # These have run, and wait for the reference that is their key.
    while decision := scheduler.decide():
        node = decision.node
        if decision.action == "start" and node.job.is_service:
            scheduler.ready(node)
        elif decision.action == "suspend":
            scheduler.suspended(node)
        elif (reference := reference_of(node.job)) and reference not in judged:
            scheduler.exited(node)
            variants.setdefault(reference, []).append(node)
        else:
            ending = [node]
            while ending:
                scheduler.finish(node := ending.pop(), "passed")
                judged.add(node.job.id)
                ending += variants.pop(node.job.id, ())
    waiting = scheduler.waiting()
    if variants.keys() - {job.id for job in waiting}:
        return  # These are only the first jobs of a plan, and a reference comes later.
    for reference, nodes in variants.items():
        if nodes[0].job.rules.file.serial:
            cause = "which in this `serial` file comes after a job that waits for that verdict"
            advice = "put the reference's value first in its axis"
        else:
            cause, advice = "which cannot start before that verdict", "see `builds_on`, `needs` and `after`"
        raise TipcError(f"the verdict of {nodes[0].job.id} waits for its reference {reference}, {cause}; {advice}")
    if waiting:
        advice = "a service ends only after its clients, so none of them can come `after` it"
        raise TipcError(f"these jobs would wait for each other: {listing(job.id for job in waiting)}; {advice}")


def _why_no_cards(demands: Sequence[tuple[Job, Demand]], pool: Sequence[str] | None) -> str:
    names = _names([job for job, _ in demands])
    if pool is None:
        [(card, _)] = Counter(card for _, demand in demands for card in demand.choices).most_common(1)
        return f"{names} must run at once, but both hold the card {card}; name another, or give each a `gpu_memory`"
    needs = count(sum(demand.width for _, demand in demands), "card")
    return f"{names} need {needs} at once, but the pool has {len(pool)}; add cards, or give each a `gpu_memory`"


def _always_fit(jobs: Sequence[Job], nodes: Counter[_Node]) -> bool:
    if not jobs:
        return True
    fitting = {node: left for node in nodes if (left := node.after(jobs[0])).cards >= 0 and left.free > -_ROUNDING}
    return bool(fitting) and all(
        _always_fit(jobs[1:], nodes - Counter([node]) + Counter([left])) for node, left in fitting.items()
    )


def _names(jobs: Sequence[Job]) -> str:
    return f"{jobs[-1].id} and its service{'s' * (len(jobs) > 2)} {listing(job.id for job in jobs[:-1])}"
