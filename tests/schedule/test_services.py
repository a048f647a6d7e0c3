"""Random matrices with services, on a simulated clock: whatever is not refused comes to an end, by the rules."""

import heapq
import itertools
import math
import random

import pytest

from tipc import Matrix, Step, TipcError
from tipc.model.job import EdgeKind
from tipc.schedule import scheduler as scheduler_module
from tipc.schedule.demand import Capacity
from tipc.schedule.scheduler import Scheduler
from tipc.session.services import Services, check_order


def random_jobs(rng):
    steps = {}
    for name in (f"s{number}" for number in range(rng.randint(2, 6))):
        steps[name] = Step(
            "true",
            over=rng.sample("ab", rng.randint(0, 1)),
            needs=rng.sample(list(steps), min(len(steps), rng.choice([0, 1, 1, 2]))),
            after=rng.sample(list(steps), min(len(steps), rng.random() < 0.15)),
            ready=rng.choice([None, "true"]),
            gpus=rng.choice([-1, 0, 0, "0,1"]),
            cpus=rng.choice(["", "", 1, 2, 4]),
            lock=rng.choice([None] * 5 + ["x"]),
            always=rng.random() < 0.1,
        )
    steps["all"] = Step("true")
    return list(Matrix(axes={"a": range(3), "b": range(2)}, steps=steps, serial=rng.random() < 0.2).plan())


def acceptable_plan(rng):
    while True:
        jobs, services = random_jobs(rng), Services()
        slots = rng.choice([1, 2, 8])
        capacity = Capacity(slots, slots, tuple("wxyz"[: rng.randint(2, 4)]), most_services=rng.choice([None, 0, 2]))
        capacity = capacity._replace(processors=rng.choice([None, 4]), equal_part=rng.choice([None, 2]))
        for job in jobs:
            services.add(job)
        try:
            services.check_room(capacity, None)
            check_order(jobs, services.clients)
        except TipcError:
            continue
        return jobs, capacity, services.clients


@pytest.mark.parametrize("seed", range(300))
def test_every_job_gets_a_result_and_no_client_runs_without_its_services(seed, monkeypatch):
    rng = random.Random(seed)
    jobs, capacity, clients = acceptable_plan(rng)
    if seed % 3 == 0:
        monkeypatch.setattr(scheduler_module, "LOOK_AHEAD_JOBS", rng.randint(1, 5))
    failure_rate, stop_at = rng.choice([0, 0.15]), rng.choice([None, None, None, rng.randint(1, 20)])
    scheduler = Scheduler(jobs, capacity, clients)
    results, running, ready, events, order, now = {}, {}, set(), [], itertools.count(), 0

    def later(what, node):
        heapq.heappush(events, (now + rng.randint(1, 5), next(order), what, node, running[node]))

    def finish(node, status):
        assert node.job.id not in results
        results[node.job.id] = status
        scheduler.finish(node, status)

    while True:
        while decision := scheduler.decide():
            node, job = decision.node, decision.node.job
            if decision.action == "start":
                assert node not in running
                assert ready >= set(job.targets(EdgeKind.READY))
                assert all(results[need] == "passed" for need in job.targets(EdgeKind.PASSED))
                running[node] = next(order)
                cards = [card for other in running for card in other.cards or ()]
                assert len(set(cards)) == len(cards) == sum(other.job.width for other in running)
                assert sum(not other.job.is_service for other in running) <= capacity.slots
                assert sum(other.job.rules.lock is not None for other in running) <= 1
                assert sum(other.job.rules.cpus or 0 for other in running) <= (capacity.processors or math.inf)
                if job.is_service:
                    later("ready", node)
                if (fails := rng.random() < failure_rate) or not job.is_service:
                    later("failed" if fails else "passed", node)
            elif decision.action in ("stop", "suspend") and node in running:
                assert not any(job.id in other.job.needs and not other.job.is_service for other in running)
                ready.discard(job.id)
                later("passed" if decision.action == "stop" else "suspended", node)
            else:
                finish(
                    node,
                    {"block": "blocked", "cancel": "cancelled", "skip": "skipped", "stop": "passed"}[decision.action],
                )
        if not events:
            break
        now, _, what, node, launch = heapq.heappop(events)
        if running.get(node) != launch:
            continue
        if what == "ready":
            ready.add(node.job.id)
            scheduler.ready(node)
        else:
            del running[node]
            ready.discard(node.job.id)
            scheduler.suspended(node) if what == "suspended" else finish(node, what)
        if stop_at and now >= stop_at:
            scheduler.stop()
    assert results.keys() == {job.id for job in jobs}
    assert failure_rate or stop_at or set(results.values()) == {"passed"}
