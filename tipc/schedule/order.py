"""Chooses the order in which jobs start, so that a parallel run ends soon.

Jobs with the most cards go first, so that small jobs can fill the idle cards at the end. Among equals, the job that
starts the longest chain of dependent jobs goes first.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, islice

from tipc.model.job import EdgeKind, Job, Target
from tipc.schedule.demand import Capacity, OutputLocks
from tipc.schedule.graph import Node

BATCH = 10_000  # This many jobs are ranked together. It bounds the memory, and the wait for the first start.
Lengths = Callable[[Sequence[Job]], Sequence[float | None]]  # This gives each job's last duration, if known.


def ranked_batches(
    jobs: Iterable[Job], capacity: Capacity, lengths: Lengths | None, output_locks: OutputLocks | None
) -> Iterator[list[Node]]:
    """Yields the jobs in batches, in plan order, and gives each job a rank. Lower ranks should start first."""
    nodes = (Node(position, position, job) for position, job in enumerate(jobs))
    if capacity.cardless_slots == 1:  # With one slot or one card, reordering gains nothing.
        yield from ([node] for node in nodes)
        return
    while batch := list(islice(nodes, BATCH)):
        chosen = [node.job for node in batch]
        keys = _keys(chosen, filled_in(chosen, lengths(chosen) if lengths else ()), capacity, output_locks)
        for rank, index in enumerate(sorted(range(len(batch)), key=keys.__getitem__), batch[0].position):
            batch[index].rank = rank
        yield batch


def filled_in(jobs: Sequence[Job], known: Sequence[float | None]) -> list[float]:
    """Fills in unknown durations with the median of the job's step, or else of all steps."""
    by_step = defaultdict(list)
    for job, seconds in zip(jobs, known, strict=False):
        if seconds is not None:
            by_step[job.step].append(seconds)
    if not by_step:
        return [1.0] * len(jobs)
    import statistics

    usual = {step: statistics.median(seconds) for step, seconds in by_step.items()}
    overall = statistics.median(usual.values())
    return [usual.get(job.step, overall) if each is None else each for job, each in zip(jobs, known, strict=True)]


def _keys(
    jobs: Sequence[Job], seconds: Sequence[float], capacity: Capacity, output_locks: OutputLocks | None
) -> list[tuple[int, float]]:
    """Returns a sort key for each job, which puts jobs with more cards and longer chains of dependents first."""
    chains = _chains(jobs, seconds)
    cards = len(capacity.pool or ())
    work: defaultdict[int, float] = defaultdict(float)
    for job, length in zip(jobs, seconds, strict=True):
        work[job.width] += job.width * length / (cards or 1)
    widths = sorted(work)
    # This estimates how long the run has left when the jobs of each width begin.
    time_left = list(zip(widths, accumulate(work[width] for width in widths), strict=True))
    keys = []
    for job, (width, chain) in zip(jobs, chains, strict=True):
        # A long chain of narrow jobs would end last if it waited for all wider jobs, so it moves up among those that it
        # can run beside.
        for wider, left in time_left:
            if wider >= width and wider + job.width <= cards:
                width = wider
                if chain <= left:
                    break
        keys.append((-width, -chain))
    # Some jobs keep the plan's order among themselves, by all taking the best key of their group.
    groups = [_group(job, output_locks) for job in jobs]
    in_order = {group for group in groups if isinstance(group, str)}
    groups = [job.key.file if job.key.file in in_order else group for job, group in zip(jobs, groups, strict=True)]
    best: dict[Hashable, tuple[int, float]] = {}
    for group, key in zip(groups, keys, strict=True):
        best[group] = min(key, best.get(group, key))
    return [key if group is None else best[group] for group, key in zip(groups, keys, strict=True)]


def _group(job: Job, output_locks: OutputLocks | None) -> Hashable:
    # Jobs that share a lock or a file may pass data through it, so their whole matrix stays in order.
    if job.rules.lock is not None or (output_locks and any(output_locks(job)[0])):
        return job.key.file
    # The clients of a service stay together, so that it need not run for long.
    return tuple(job.targets(EdgeKind.READY)) or None


def _chains(jobs: Sequence[Job], seconds: Sequence[float]) -> list[tuple[int, float]]:
    """Returns `(cards, seconds)` for each job, as a measure of how much work is waiting on it.

    Take a 60-second, one-card job that is needed by a 30-second, four-card job. It gets `(4, 90)`: the most cards that
    any of these jobs uses, and the length of the longest chain.
    """
    behind: dict[Target, tuple[int, float]] = {}
    chains = []
    for job, length in zip(reversed(jobs), reversed(seconds), strict=True):
        later = [behind[target] for target in job.key.targets if target in behind] if behind else []
        width = max([job.width, *(each for each, _ in later)])
        chain = length + max((each for _, each in later), default=0)
        chains.append((width, chain))
        for edge in job.edges:
            if edge.kind is not EdgeKind.REFERENCE:
                so_far = behind.get(edge.target, (0, 0.0))
                behind[edge.target] = max(so_far[0], width), max(so_far[1], chain)
    return chains[::-1]
