"""Runs the scheduler on a simulated clock, with seeded random graphs, widths, locks and failures."""

import heapq
import itertools
import random
from dataclasses import dataclass

import pytest

from tipc import Job
from tipc.model.job import Edge, EdgeKind, GpuRequest, Group
from tipc.model.rules import FileRules, Rules
from tipc.schedule import scheduler as scheduler_module
from tipc.schedule.demand import Capacity
from tipc.schedule.order import BATCH
from tipc.schedule.scheduler import Scheduler

FILE = FileRules("f", "f", "")
POOL = tuple("abcdefgh")


def job(name, cards=0, needs=(), file=FILE, step="s", edges=(), **rules):
    request = GpuRequest(tuple(map(str, range(cards) if isinstance(cards, int) else cards)))
    facts = {"source": "", "params": {}, "command": "", "cwd": ".", "env": {}, "render": None, "named_needs": {}}
    facts["edges"] = (*(Edge(EdgeKind.PASSED, need) for need in needs), *edges)
    return Job(id=name, step=step, needs=tuple(needs), gpus=request, rules=Rules(file, **rules), **facts)


@dataclass
class Span:
    job: Job
    status: str
    start: float
    end: float
    cards: tuple = ()

    def overlaps(self, other):
        return max(self.start, other.start) < min(self.end, other.end)


def simulate(jobs, capacity, seconds=lambda job: 1, fails=(), stop_at=None, lengths=None):
    scheduler, now, running, spans = Scheduler(jobs, capacity, lengths=lengths), 0, [], {}
    while True:
        while decision := scheduler.decide():
            node = decision.node
            assert node.job.id not in spans
            if decision.action == "start":
                status, end = "failed" if node.job.id in fails else "passed", now + seconds(node.job)
                heapq.heappush(running, (end, node.position, decision))
            else:
                status, end = {"block": "blocked", "cancel": "cancelled"}[decision.action], now
                scheduler.finish(decision.node, status)
            spans[node.job.id] = Span(node.job, status, now, end, node.cards or ())
        if not running:
            return spans
        now, _, decision = heapq.heappop(running)
        if stop_at is not None and now >= stop_at:
            scheduler.stop()
        scheduler.finish(decision.node, spans[decision.node.job.id].status)


def random_jobs(rng, most_cards):
    jobs = []
    for key in range(rng.randint(1, 4)):
        file = FileRules(f"f{key}", "", "", serial=rng.random() < 0.2, lock=rng.choice([None, None, "x", "y"]))
        mine = []
        ahead = [other.rules.file.key for other in jobs if file.lock and other.rules.file.lock == file.lock][-1:]
        for step in range(rng.randint(1, 4)):
            after = tuple(f"s{other}" for other in range(step) if rng.random() < 0.2)
            for _ in range(rng.randint(1, 6)):
                needs = [other.id for other in rng.sample(mine, min(len(mine), rng.choice([0, 1, 1, 2])))]
                cards = rng.sample(range(most_cards), min(most_cards, rng.choice([0, 1, 1, 2, most_cards])))
                rules = {"lock": rng.choice([None, None, "p", "q"]), "always": rng.random() < 0.1}
                edges = [Edge(EdgeKind.ENDED, Group(file.key, other)) for other in after]
                edges += [Edge(EdgeKind.ENDED, Group(other), order_only=True) for other in ahead]
                edges += [Edge(EdgeKind.ENDED, other.id, order_only=True) for other in mine[-1:] if file.serial]
                mine.append(job(f"{file.key}:{len(mine)}", cards, needs, file, f"s{step}", edges, **rules))
        jobs += mine
    return jobs


@pytest.mark.parametrize("seed", range(400))
def test_every_rule_holds_on_a_random_graph(seed, monkeypatch):
    rng = random.Random(seed)
    if seed % 4 == 0:
        monkeypatch.setattr(scheduler_module, "LOOK_AHEAD_JOBS", rng.randint(1, 5))
    size, slots = rng.randint(1, 8), rng.choice([1, 2, 4, 100])
    pool = rng.choice([None, POOL[:size], POOL[:size]])
    jobs = random_jobs(rng, size)
    fails = {job.id for job in jobs if rng.random() < 0.15}
    stop_at = rng.choice([None, None, rng.randint(1, 20)])
    spans = simulate(jobs, Capacity(slots, slots, pool), lambda _: rng.randint(1, 5), fails, stop_at)

    assert spans.keys() == {job.id for job in jobs}
    ordered = [spans[job.id] for job in jobs]
    ran = [span for span in ordered if span.status in ("passed", "failed")]
    for span in ordered:
        needed = {spans[need].status for need in span.job.needs}
        assert (span.status == "blocked") == bool(needed & {"failed", "blocked"})
        if span.status == "cancelled":
            assert stop_at is not None
            assert not span.job.rules.always or "cancelled" in needed
    for span in ran:
        assert {spans[need].status for need in span.job.needs} <= {"passed"}
        assert sum(other.start <= span.start < other.end for other in ran) <= slots
        assert len(set(span.cards) & set(pool or ())) == (len(span.job.gpus.cards) if pool else 0)
    for first, second in itertools.combinations(ran, 2):
        one, two = first.job.rules, second.job.rules
        if one.file == two.file:
            in_order = not set(first.job.key.targets).isdisjoint(second.job.follows) or one.file.serial
        else:
            in_order = one.file.lock is not None and one.file.lock == two.file.lock
        assert first.end <= second.start or not (in_order or slots == 1)
        if first.overlaps(second):
            assert one.lock is None or one.lock != two.lock
            assert not set(first.cards or first.job.gpus.cards) & set(second.cards or second.job.gpus.cards)


@pytest.mark.parametrize("pool", [POOL[:4], None])
@pytest.mark.parametrize("seed", range(30))
def test_a_wide_job_waits_for_two_generations_of_small_ones_at_most(seed, pool):
    rng = random.Random(seed)
    jobs = [job(f"small{number}", [number % 4]) for number in range(200)]
    jobs.insert(4, job("wide", 4))
    spans = simulate(jobs, Capacity(8, 8, pool), lambda _: rng.uniform(0.5, 1))
    assert spans["wide"].start <= 2


def test_small_jobs_fill_the_gap_while_a_wide_one_cannot_start_anyway():
    small = (job(f"small{number}", 1, ["gate"]) for number in range(27))
    jobs = [job("long", 1), job("gate"), job("wide", 4, ["gate"]), *small]
    spans = simulate(jobs, Capacity(8, 8, POOL[:4]), lambda job: {"long": 10, "gate": 0}.get(job.id, 1))
    assert (spans["wide"].start, max(span.end for span in spans.values())) == (10, 11)


def length_of(spans):
    return max(span.end for span in spans.values())


@pytest.mark.parametrize(("known", "most"), [(False, 1.12), (True, 1.06)])
@pytest.mark.parametrize("seed", range(15))
def test_mixed_widths_end_close_to_the_bound(seed, known, most):
    rng = random.Random(seed)
    jobs = [job(str(number), rng.choice([1, 2, 4, 8])) for number in range(48)]
    seconds = {each.id: rng.uniform(0.3, 1.5) for each in jobs}
    lengths = (lambda batch: [seconds[each.id] for each in batch]) if known else None
    spans = simulate(jobs, Capacity(16, 8, POOL), lambda job: seconds[job.id], lengths=lengths)
    assert length_of(spans) <= most * sum(each.width * seconds[each.id] for each in jobs) / 8


@pytest.mark.parametrize("width", [0, 1, 2])
def test_a_long_chain_at_the_end_of_the_plan_starts_first_even_among_wider_jobs(width):
    jobs = [job(str(number), width) for number in range(28)]
    jobs += [job("build", min(width, 1)), job("long", min(width, 1), ["build"])]
    seconds = {"long": 9}
    spans = simulate(
        jobs,
        Capacity(8, 4, POOL) if width else Capacity(4, 4),
        lambda job: seconds.get(job.id, 1),
        lengths=lambda batch: [seconds.get(each.id, 1) for each in batch],
    )
    assert spans["long"].start == 1


@pytest.mark.parametrize(
    ("capacity", "lock"), [(Capacity(1, 1, POOL), None), (Capacity(2, 1, POOL[:1]), None), (Capacity(8, 8, POOL), "x")]
)
def test_the_plans_order_is_kept_with_one_slot_or_one_card_and_under_a_lock(capacity, lock):
    jobs = [
        job(name, 1, needs, lock=lock)
        for n in "12"
        for name, needs in ((f"train{n}", []), (f"infer{n}", [f"train{n}"]))
    ]
    assert list(simulate(jobs, capacity)) == [each.id for each in jobs]


@pytest.mark.parametrize("pool", [("0", "1"), None])
@pytest.mark.parametrize("seed", range(20))
def test_jobs_that_share_never_overfill_a_card_and_others_have_theirs_alone(seed, pool):
    rng = random.Random(seed)
    jobs = [
        job(str(n), rng.choice([[0], [1], [0, 1]]), gpu_memory=rng.choice([None, 10, 10, 30, 70])) for n in range(40)
    ]
    spans = simulate(jobs, Capacity(20, 20, pool, card_sizes={"0": 80, "1": 80}), lambda _: rng.uniform(1, 3))
    assert len(spans) == 40
    for span, card in itertools.product(spans.values(), "01"):
        there = [other.job for other in spans.values() if card in other.cards and other.start <= span.start < other.end]
        assert sum((each.width == 1 and each.rules.gpu_memory) or 80 for each in there) <= 80


def test_sharing_fills_the_cards_and_does_not_starve_a_job_that_needs_one_whole():
    capacity = Capacity(20, 2, ("0", "1"), card_sizes={"0": 80, "1": 80})
    small = [job(str(number), 1, gpu_memory=10) for number in range(64)]
    assert length_of(simulate(small, capacity)) == 4
    rng = random.Random(0)
    spans = simulate([job("gate"), job("whole", 2, ["gate"]), *small], capacity, lambda _: rng.uniform(0.5, 1))
    assert spans["whole"].start <= 3


@pytest.mark.parametrize("seed", range(30))
def test_jobs_of_one_or_two_cards_keep_eight_cards_busy(seed):
    rng = random.Random(seed)
    jobs = [job(str(number), rng.randint(1, 2)) for number in range(64)]
    spans = simulate(jobs, Capacity(16, 8, POOL), lambda _: rng.uniform(1, 1.01))
    assert max(span.end for span in spans.values()) <= 1.15 * sum(len(job.gpus.cards) for job in jobs) / 8


def test_jobs_with_no_card_never_keep_a_card_idle():
    jobs = [*(job(f"cpu{number}") for number in range(20)), job("gpu", 2)]
    assert simulate(jobs, Capacity(4, 2, POOL[:2]))["gpu"].start == 0


def test_the_plan_is_read_only_as_far_as_needed():
    numbers = itertools.count()
    scheduler = Scheduler((job(str(number)) for number in numbers), Capacity(3, 3))
    assert (len(list(iter(scheduler.decide, None))), next(numbers)) == (3, BATCH)


def test_no_card_is_kept_for_a_job_that_waits_for_a_lock():
    jobs = [job(f"locked{width}", width, lock="db") for width in (1, 2, 3)]
    jobs += [job(f"small{number}", 1) for number in range(24)]
    spans = simulate(jobs, Capacity(8, 4, POOL[:4]), lambda job: 4 if job.rules.lock else 1)
    assert max(span.end for span in spans.values()) == 12


@pytest.mark.parametrize("seed", range(100))
def test_jobs_never_ask_for_more_processors_than_there_are(seed):
    rng = random.Random(seed)
    jobs = random_jobs(rng, 2)
    for each in jobs:
        each.rules = each.rules._replace(cpus=rng.choice([None, None, 1, 3, 8]))
    spans = simulate(jobs, Capacity(6, 6, POOL[:4], processors=8, equal_part=2), lambda _: rng.randint(1, 5))
    assert [span.status for span in spans.values()] == ["passed"] * len(jobs)
    for span in spans.values():
        together = [other.job for other in spans.values() if other.start <= span.start < other.end]
        if any(each.rules.cpus for each in together):
            assert sum(each.rules.cpus or 2 * max(1, each.width) for each in together) <= 8


@pytest.mark.parametrize("cpus", [None, 1])
def test_a_job_that_needs_all_processors_is_not_starved(cpus):
    jobs = [job("first", cpus=cpus), job("wide", cpus=4), *(job(f"small{n}", cpus=cpus) for n in range(100))]
    capacity = Capacity(4, 4, processors=4, equal_part=1)
    spans = simulate(jobs, capacity, lambda job: 3 if job.id == "first" else 2)
    assert spans["wide"].start == 4
