"""Lays out the HTML report's timeline, which shows when each GPU was running which job."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from tipc.model.results import JobResult

_LONGEST_PAUSE = 60.0  # More seconds than this with no job running, as before a resume, are cut out.
# A job's start time is recorded a little late. Without this slack, in seconds, consecutive jobs on one card would
# seem to overlap.
_LEAST_SLACK, _MOST_SLACK = 0.002, 0.5


class Bar(NamedTuple):
    job: int  # This is an index into the jobs.
    start: float  # This is in seconds since the first job began.
    row: int  # Jobs that overlap in a lane lie in different rows.


class Lane(NamedTuple):
    node: str
    card: str  # It is empty for the lane of the jobs without a card.
    bars: list[Bar]


def lanes(jobs: Sequence[JobResult], pool: Sequence[str] = ()) -> list[Lane]:
    """Returns a lane of the timeline for each GPU of each node, with a bar for each job that ran on it.

    A GPU of the `pool` that no job used gets an empty lane. Results that were reused from other runs are left out.
    """
    bars: defaultdict[tuple[str, str], list[Bar]] = defaultdict(list)
    rows: defaultdict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)  # Heaps hold (end time, row).
    origin = busy_until = 0.0
    starts = [(job.started, place) for place, job in enumerate(jobs) if job.started and not job.reused_from]
    for started, place in sorted(starts):
        job = jobs[place]
        if started - busy_until > _LONGEST_PAUSE:
            origin += started - busy_until
        busy_until = max(busy_until, end := started + job.seconds)
        slack = min(max(job.seconds / 3, _LEAST_SLACK), _MOST_SLACK)
        for card in job.gpus or ("",):
            taken = rows[lane := (job.node or "", card)]
            row = heappop(taken)[1] if taken and taken[0][0] <= started else len(taken)
            heappush(taken, (end - slack, row))
            bars[lane].append(Bar(place, round(started - origin, 4), row))
    nodes = {node for node, _ in bars}
    for card in set(pool) - {card for _, card in bars} if bars else ():
        bars[min(nodes) if len(nodes) == 1 else "", card] = []  # With several nodes, the card's node is unknown.
    order = sorted(bars, key=lambda lane: (lane[0], not lane[1], len(lane[1]), lane[1]))
    return [Lane(node, card, bars[node, card]) for node, card in order]
