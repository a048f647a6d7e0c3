"""Lays jobs out in time, with a lane for each card of each node."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from tipc.model.results import JobResult

_LONGEST_PAUSE = 60.0  # seconds with no job running, as before a resume; a longer one is cut out
_SLACK = 0.002  # a start is read from one clock and a length from another


class Bar(NamedTuple):
    job: int  # its place in the sequence given
    start: float  # seconds since the first job began
    row: int  # jobs that overlap in a lane lie in different rows


class Lane(NamedTuple):
    node: str
    card: str  # empty for the jobs that held none
    bars: list[Bar]


def lanes(jobs: Sequence[JobResult]) -> list[Lane]:
    bars: defaultdict[tuple[str, str], list[Bar]] = defaultdict(list)
    rows: defaultdict[tuple[str, str], list[tuple[float, int]]] = defaultdict(list)  # heaps of (free from, row)
    origin = busy_until = 0.0
    for started, place in sorted((job.started, place) for place, job in enumerate(jobs) if job.started):
        job = jobs[place]
        if started - busy_until > _LONGEST_PAUSE:
            origin += started - busy_until
        busy_until = max(busy_until, end := started + job.seconds)
        for card in job.gpus or ("",):
            taken = rows[lane := (job.node or "", card)]
            row = heappop(taken)[1] if taken and taken[0][0] <= started + _SLACK else len(taken)
            heappush(taken, (end, row))
            bars[lane].append(Bar(place, round(started - origin, 4), row))
    order = sorted(bars, key=lambda lane: (lane[0], not lane[1], len(lane[1]), lane[1]))
    return [Lane(node, card, bars[node, card]) for node, card in order]
