"""Works out how many jobs, cards and processors a run may use at once, and refuses jobs that could never fit."""

import os
import resource
from pathlib import Path

from tipc.errors import TipcError, count
from tipc.execute.cards import MachineCards
from tipc.execute.debug import masked_logger
from tipc.execute.executor import Executor
from tipc.execute.options import Options
from tipc.execute.processors import usable_processors
from tipc.model.job import Job
from tipc.schedule.demand import Capacity, demand_of, whole_cards
from tipc.session.preflight import Survey
from tipc.session.services import check_order
from tipc.text import size_text

log = masked_logger("tipc.run")

MOST_JOBS_ON_A_CARD = 16  # This holds without `-j`. Each job also needs a processor, and its own context on the card.


class Resources:
    """Works out what a run may use at once, from its options and its executor: cards, processors and job slots."""

    def __init__(self, options: Options, executor: Executor, machine: MachineCards) -> None:
        """Checks the card options. This needs no jobs, so a mistake shows before the slower planning."""
        for name in ("gpus", "gpu_memory", "card_memory", "accelerator") if executor.grants_cards else ():
            if getattr(options, name) is not None:
                what = f"--{name.replace('_', '-')} is for this machine's cards"
                raise TipcError(f"{what}; with --executor {executor.name}, the cluster grants them")
        self._options, self._executor, self._machine = options, executor, machine
        self._pool = None if executor.grants_cards else machine.pool(options.gpus)
        self.cards: list[str] = []  # The jobs might use these of this machine's cards.
        self.notes = list(machine.notes)

    def fit(self, survey: Survey, folder: Path) -> Capacity:
        """Returns how many jobs and cards the run may use at once, and connects to the cluster if there is one.

        Raises `TipcError` if a job needs more than is available.
        """
        executor, services, widest = self._executor, survey.services, survey.widest
        if widest and not executor.grants_cards:
            self.cards = list(self._pool if self._pool is not None else survey.named_cards)
            self._check_pool(widest, survey.cards_used_together)
        capacity = self._capacity(survey)
        _allow_descriptors(min(capacity.slots * (2 if services else 1), survey.total))
        if services:
            services.check_room(capacity, survey.output_locks)
            check_order(survey.jobs(), services.clients)
        nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        executor.connect([os.getcwd(), str(nearest)], widest)
        for job in survey.most_cpus.values():
            executor.check_cpus(job)
        if services and executor.grants_cards:
            machines = {cpus: executor.machines(cpus) for cpus in survey.cpus}
            most = services.most_on_cluster(machines, widest.width if widest else 0)
            capacity = capacity._replace(most_services=most)
        log.debug("%s on the %s executor, with %s", count(survey.total, "job"), executor.name, capacity)
        return capacity

    def _capacity(self, survey: Survey) -> Capacity:
        options, pool, grants_cards = self._options, self._pool, self._executor.grants_cards
        slots = options.jobs or self._executor.default_slots
        capacity = Capacity(slots, slots, pool, grants_cards, gpu_memory=options.gpu_bytes)
        sharing = [
            (job, demand) for job in survey.one_card_jobs.values() if (demand := demand_of(job, capacity)).memory
        ]
        sizes = self._machine.sizes(self.cards) if sharing else {}
        for job, demand in sharing:
            largest = max(sizes.get(card, float("inf")) for card in demand.choices)
            if demand.memory and demand.memory > largest:
                raise TipcError(f"{job.id} needs {size_text(demand.memory)} on a card, which has {size_text(largest)}")
        if grants_cards and any(job.rules.gpu_memory for job in survey.one_card_jobs.values()):
            self.notes.append("`gpu_memory` has no effect on a cluster: each job has its cards alone there")
        if sharing and not sizes:
            self.notes.append(
                "jobs will not share cards, since tipc cannot tell their size; give it with --card-memory"
            )
        if exclusive := [card for card in sizes if not self._machine.can_be_shared(card)]:
            self.notes.append(f"jobs will not share cards in exclusive-process mode: {','.join(exclusive)}")
            sizes = {card: size for card, size in sizes.items() if card not in exclusive}
        least = min((demand.memory for _, demand in sharing if demand.memory), default=1)
        on_each = [max(1, sizes.get(card, 0) // least) for card in pool or self.cards]
        if options.jobs is None and options.gpus is not None and pool:
            on_each = [min(jobs, MOST_JOBS_ON_A_CARD) for jobs in on_each]
            # Jobs with no card get slots of their own, so that they never keep a card idle.
            capacity = capacity._replace(slots=sum(on_each) + len(pool), cardless_slots=len(pool))
        capacity = capacity._replace(card_sizes=sizes)
        return _with_processors(capacity, survey, sum(on_each)) if self._executor.runs_here else capacity

    def _check_pool(self, widest: Job, used_together: set[str]) -> None:
        pool, accelerator = self._pool, self._machine.accelerator
        if pool is None:
            self._machine.require(self.cards, used_together)
            return
        if widest.width > len(pool):
            name = f"the inherited {accelerator.inherited_variable}" if self._options.gpus is None else "the pool"
            advice = (
                "add cards, or leave such jobs out with --where" if pool else "for a legacy config, --cpu needs none"
            )
            advice = "; ".join(self._machine.notes) or advice
            raise TipcError(f"{widest.id} needs {count(widest.width, 'card')}, but {name} has {len(pool)}; {advice}")
        if widest.width > max(whole := len(whole_cards(pool)), 1):
            why = "a job can use only one MIG instance"
            raise TipcError(f"{widest.id} needs {widest.width} whole cards, but the pool has {whole}; {why}")
        if self._options.gpus not in (None, "all", "free") and not self._machine.has_inherited(pool):
            self.notes.append(f"--gpus names cards outside the inherited {accelerator.inherited_variable}")


def _with_processors(capacity: Capacity, survey: Survey, places: int) -> Capacity:
    """Divides the processors among the jobs that can run at once."""
    processors = usable_processors()
    for job in survey.most_cpus.values():
        if job.rules.cpus and job.rules.cpus > processors:
            advice = "lower `cpus`, or leave such jobs out with --where"
            raise TipcError(f"{job.id} needs {job.rules.cpus} processors, but tipc may use {processors} here; {advice}")
    widths = {width: jobs for width, jobs in survey.widths.items() if width}
    cardless = min(survey.widths[0], capacity.cardless_slots)
    # `places` is how many one-card jobs fit on the cards at once.
    with_cards = min(sum(widths.values()), places // min(widths, default=1))
    jobs = min(capacity.slots, survey.most_at_once, cardless + with_cards)
    # A job with several cards is taken to have a worker for each, and each worker gets a part.
    cards_in_use = min(places, sum(width * number for width, number in widths.items()))
    workers = min(cardless + cards_in_use, jobs * max(widths, default=1))
    equal_part = max(1, processors // workers) if jobs > 1 else None
    return capacity._replace(processors=processors if survey.most_cpus else None, equal_part=equal_part)


def _allow_descriptors(jobs_at_once: int) -> None:
    """Raises the limit on open files, which on many systems is 1,024 unless a program asks for more."""
    needed, (allowed, most) = 100 + 5 * jobs_at_once, resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= most < needed:
        raise TipcError(f"{jobs_at_once} jobs at once need {needed} open files, and `ulimit -Hn` is {most}; lower -j")
    if 0 <= allowed < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, most))
