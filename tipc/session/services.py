"""Refuses, before anything runs, services that could never run beside their clients, and jobs that would deadlock."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations

from tipc.errors import TipcError, count, listing
from tipc.execute.executor import Machine
from tipc.execute.references import reference_of
from tipc.model.job import EdgeKind, Job
from tipc.schedule.cards import place
from tipc.schedule.demand import Capacity, Demand, OutputLocks, demand_of
from tipc.schedule.graph import Node
from tipc.schedule.scheduler import Scheduler


class Services:
    """The services of a plan, and the sets of jobs that have to run at once."""

    def __init__(self) -> None:
        self.clients: Counter[str] = Counter()
        self._with_own_services: dict[str, list[Job]] = {}  # each service, after those that it needs
        self._sets: dict[object, list[Job]] = {}  # one client of each kind, after all its services

    def __bool__(self) -> bool:
        return bool(self._with_own_services)

    def add(self, job: Job) -> None:
        needed = job.targets(EdgeKind.READY)
        self.clients.update(needed)
        together = {other.id: other for service in needed for other in self._with_own_services[service]}
        if job.is_service:
            self._with_own_services[job.id] = [*together.values(), job]
        if needed:
            self._sets.setdefault(
                (*needed, job.gpus, job.rules.gpu_memory, job.rules.lock, *job.rules.outputs), [*together.values(), job]
            )

    def check_room(self, capacity: Capacity, output_locks: OutputLocks | None) -> None:
        for jobs in self._sets.values():
            demands = [(job, demand_of(job, capacity, output_locks)) for job in jobs]
            if place([demand for _, demand in demands], [()] * len(jobs), {}, capacity.card_sizes) is None:
                raise TipcError(_why_no_cards(demands, capacity.pool))
            for (one, its_demand), (other, demand) in combinations(demands, 2):
                for kind, name in sorted(its_demand.locks.clashes(demand.locks)):
                    raise TipcError(f"{one.id} and {other.id} must run at once, but both hold the {kind} {name}")

    def most_on_cluster(self, machines: Sequence[Machine], widest: int) -> int:
        """How many can run and still leave room for any job, wherever the engine places them."""
        for jobs in {tuple(job.width for job in jobs): jobs for jobs in self._sets.values()}.values():
            if not _always_fit([job.width for job in jobs], Counter(machines)):
                needs = f"{count(sum(job.width for job in jobs), 'card')} and processors for {len(jobs)} jobs"
                raise TipcError(
                    f"{_names(jobs)} need {needs} at once, which the cluster's nodes cannot be sure to have"
                )
        # Each service can spoil at most one of the places in which the widest job fits.
        places = sum(min(machine.jobs, machine.cards // widest if widest else math.inf) for machine in machines)
        return int(min(places, 1e9)) - 1


def check_order(jobs: Iterable[Job], clients: Counter[str]) -> None:
    """Goes through the whole run in no time, to find jobs that would wait for each other."""
    scheduler = Scheduler(jobs, Capacity(1, 1, cards_are_remote=True), clients)
    judged: set[str] = set()
    variants: dict[str, list[Node]] = {}  # those that have run, by the reference for which they wait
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
        return  # these are only the first jobs of a plan, and a reference lies beyond them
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


def _always_fit(widths: Sequence[int], machines: Counter[Machine]) -> bool:
    if not widths:
        return True
    fitting = [machine for machine in machines if machine.cards >= widths[0] and machine.jobs >= 1]
    return bool(fitting) and all(
        _always_fit(widths[1:], machines - Counter([each]) + Counter([Machine(each.cards - widths[0], each.jobs - 1)]))
        for each in fitting
    )


def _names(jobs: Sequence[Job]) -> str:
    return f"{jobs[-1].id} and its service{'s' * (len(jobs) > 2)} {listing(job.id for job in jobs[:-1])}"
