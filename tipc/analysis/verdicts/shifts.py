"""Finds the metrics that have moved since earlier runs, in single jobs or in groups that share axis values."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean, median
from typing import NamedTuple

from tipc.analysis.contrast import JobIndex, named_sets
from tipc.analysis.findings import AxisValues, Clause
from tipc.analysis.verdicts.noise import (
    FEWEST,
    Rise,
    Scatter,
    pooled,
    rise_of,
    scatter_of,
    start_of,
    student_limit,
    tail_limit,
    tries,
)
from tipc.model.results import JobResult

_CHANCE = 0.005  # Single jobs have this chance of a false alarm each night, and groups have it again.
_SMALLEST_GROUP = 4
_RECENT = 30
_GROSS_FACTOR, _GROSS_SCORE = 3, 10


class Series(NamedTuple):
    """Holds one metric of one job over time. The last value is from this run."""

    job: JobResult
    metric: str
    nights: Sequence[float]  # These are the times at which the runs started.
    values: Sequence[float]
    resolution: float  # It is 0.01 for a value printed as `1.25`.


class Move(NamedTuple):
    series: Series
    level: float
    now: float


class Shift(NamedTuple):
    """Describes a metric that has moved, in one job or in several jobs of a step together."""

    kind: str  # It is "worse" or "better", or "moved" if the good direction is not known.
    conditions: Clause | None  # They are empty for a whole step, and `None` for a single job.
    moves: list[Move]
    last_good: float
    first_bad: float


@dataclass(eq=False)
class _Cell:
    """Holds the history of one metric of one job, rescaled for the statistical tests.

    The tests look only for rises, so the values are negated when looking for a fall.
    """

    series: Series
    values: list[float]
    resolution: float
    scatter: Scatter

    def median_on(self, nights: set[float], values: Sequence[float]) -> float | None:
        found = [value for night, value in zip(self.series.nights, values, strict=True) if night in nights]
        return median(found) if found else None


class _Limits(NamedTuple):
    """Holds the thresholds for reporting that a metric has moved."""

    cell: float  # This is the accepted chance of a false alarm for one job.
    group: float  # This is that chance for a group, judged by the noise of its jobs.
    own_mean: float  # This is that chance for a group, judged by the noise of its mean.
    tail: float  # A single job's score must also exceed this, which comes from earlier outliers.


def find_shifts(all_series: Sequence[Series]) -> list[Shift]:
    families: defaultdict[tuple[str, str, str | None], list[Series]] = defaultdict(list)
    for series in all_series:
        assert len(series.values) > FEWEST
        families[series.metric, series.job.step, series.job.better.get(series.metric)].append(series)
    found: list[Shift] = []
    for kind, sign in (("worse", 1), ("better", -1)):
        scaled = {key: _scaled(each, -sign if key[2] == "higher" else sign) for key, each in families.items()}
        groups = {key: _groups(cells) for key, cells in scaled.items()}
        chance, group_count = _CHANCE / max(len(all_series), 1), sum(map(len, groups.values()))
        scores: defaultdict[str, list[float]] = defaultdict(list)
        for (metric, _, _), cells in scaled.items():
            scores[metric] += _earlier_scores(cells)
        of_all = tail_limit(chance, [score for each in scores.values() for score in each])
        tails = {metric: tail_limit(chance, each) or of_all for metric, each in scores.items()}
        for key, cells in scaled.items():
            # Whole nights shift together, so the groups of a step are worth only a few independent ones.
            limits = _Limits(chance, _CHANCE / max(group_count, 1), _CHANCE / len(families) / 10, tails[key[0]])
            name = kind if key[2] else "moved"
            found += _shifts_in(cells, groups[key], limits, name)
    return found


def _scaled(family: Sequence[Series], sign: int) -> list[_Cell]:
    """Prepares one metric for the statistical tests: rescales each job's values, and estimates their noise.

    `sign` is 1 to look for a rise, and -1 to look for a fall.
    """
    # Logarithms are used where possible, so that jobs with small and large values have similar noise.
    is_positive = all(value > 0 for series in family for value in series.values)
    cells = []
    for series in family:
        values = [sign * (math.log(value) if is_positive else value) for value in series.values]
        resolution = series.resolution
        if is_positive:  # One digit down from the earlier level is the larger step, unless it would reach zero.
            resolution = math.log1p(resolution / (max(median(series.values[:-1]) - resolution, resolution) or 1))
        # The margin keeps a change of exactly one digit from counting, whichever way floats round.
        cells.append(_Cell(series, values, resolution * 1.001 + 1e-12, scatter_of(values[:-1], resolution)))
    for cell, scatter in zip(cells, pooled([cell.scatter for cell in cells]), strict=True):
        cell.scatter = scatter
    return cells


def _earlier_scores(cells: Sequence[_Cell]) -> Iterator[float]:
    """Yields how far each earlier value lay above its job's median, in standard deviations."""
    for cell in cells:
        earlier, deviation = cell.values[-_RECENT - 1 : -1], math.sqrt(cell.scatter.variance)
        level = median(earlier)
        for score in ((value - level - cell.resolution) / deviation for value in earlier if deviation):
            # Unlike tonight's value, this one has widened the scatter that it is measured by.
            yield score / math.sqrt(max(1 - 0.7 * score**2 / cell.scatter.freedom, 0.4))


def _groups(cells: Sequence[_Cell]) -> dict[Clause, list[_Cell]]:
    """Lists the groups of jobs in which to look for a shared change.

    One group holds all the jobs of the step. Each other group holds the jobs that share one or two axis values, such as
    `model=vit`, or `model=vit and batch=8`.
    """
    found: defaultdict[Clause, list[_Cell]] = defaultdict(list)
    for cell in cells:
        values = [AxisValues(axis, (str(value),)) for axis, value in cell.series.job.params.items()]
        for size in range(3):
            for clause in combinations(values, size):
                found[clause].append(cell)
    distinct: dict[tuple[_Cell, ...], Clause] = {}
    # If several clauses select the same jobs, only the shortest is kept.
    for clause in sorted(found, key=len):
        if len(found[clause]) >= _SMALLEST_GROUP:
            distinct.setdefault(tuple(found[clause]), clause)
    return {clause: list(members) for members, clause in distinct.items()}


def _shifts_in(cells: list[_Cell], groups: dict[Clause, list[_Cell]], limits: _Limits, kind: str) -> Iterator[Shift]:
    """Finds the jobs of a step in which a metric has changed.

    It looks first for groups of jobs that changed together, and then tests the remaining jobs one by one.
    """
    left = set(cells)
    while groups:
        found = {clause: each for clause, members in groups.items() if (each := _of_group(members, limits, kind))}
        if not found:
            break
        best = max(found, key=lambda clause: found[clause][0])
        yield found[best][1]._replace(conditions=best)
        left.difference_update(groups[best])
        rest = {clause: [cell for cell in groups[clause] if cell in left] for clause in groups}
        groups = {clause: members for clause, members in rest.items() if len(members) >= _SMALLEST_GROUP}
    lone = [shift for cell in cells if cell in left and (shift := _of_cell(cell, limits, kind))]
    moved = {shift.moves[0].series.job.id for shift in lone}
    yield from _joined(lone, [cell.series.job for cell in cells if cell in left and cell.series.job.id not in moved])


def _of_cell(cell: _Cell, limits: _Limits, kind: str) -> Shift | None:
    rise = rise_of(cell.values, math.sqrt(cell.scatter.variance), cell.resolution, kind == "worse")
    if not rise:
        return None
    limit = student_limit(limits.cell / tries(len(cell.values)), cell.scatter.freedom)
    values = cell.series.values
    low, high = sorted((median(values[place] for place in rise.before), values[-1]))
    # A few nights say so little about the scatter that Student's limit would let any change pass.
    if min(values) >= 0 and high >= _GROSS_FACTOR * low:
        limit = min(limit, _GROSS_SCORE)
    return _shift([cell], cell.series.nights, cell.values, rise, kind) if rise.score > max(limit, limits.tail) else None


def _of_group(cells: Sequence[_Cell], limits: _Limits, kind: str) -> tuple[float, Shift] | None:
    """Tests whether a metric's mean over a group of jobs has risen by more than noise.

    If so, returns `(score, shift)`, where a higher score means a clearer rise. Otherwise returns `None`.
    """
    nights, means = _mean_series(cells)
    if len(means) <= FEWEST or nights[-1] != cells[0].series.nights[-1]:
        return None
    resolution = fmean([cell.resolution for cell in cells])
    deviation = math.sqrt(math.fsum(cell.scatter.variance for cell in cells)) / len(cells)
    rise = rise_of(means, deviation, resolution, kind == "worse")
    freedom = min(math.fsum(cell.scatter.freedom for cell in cells), 100)
    if not rise or rise.score <= student_limit(limits.group / tries(len(means)), freedom):
        return None
    # The rise stands out from the noise of the single jobs. It must also stand out from the noise of their mean.
    own = scatter_of(means[:-1], 0)
    if rise.score * deviation <= student_limit(limits.own_mean, own.freedom) * math.sqrt(own.variance):
        return None
    shift = _shift(cells, nights, means, rise, kind) if _is_shared(cells, nights, rise) else None
    return (rise.score, shift) if shift else None


def _mean_series(cells: Sequence[_Cell]) -> tuple[list[float], list[float]]:
    """Returns the nights on which most of the jobs ran, and the metric's mean over the jobs on each of those nights.

    Each job's median is subtracted first, so that the mean does not jump when a job is missing.
    """
    by_night: defaultdict[float, list[float]] = defaultdict(list)
    for cell in cells:
        middle = median(cell.values)
        for night, value in zip(cell.series.nights, cell.values, strict=True):
            by_night[night].append(value - middle)
    nights = sorted(night for night, values in by_night.items() if len(values) >= 0.75 * len(cells))
    return nights, [sum(by_night[night]) / len(by_night[night]) for night in nights]


def _is_shared(cells: Sequence[_Cell], nights: Sequence[float], rise: Rise) -> bool:
    """Says whether a rise in a group's mean comes from most of its jobs, and not from just a few."""
    before, after, half = {nights[i] for i in rise.before}, {nights[i] for i in rise.after}, (rise.now - rise.level) / 2
    moved = stayed = 0
    for cell in cells:
        level, now = cell.median_on(before, cell.values), cell.median_on(after, cell.values)
        if level is not None and now is not None:
            moved += now - level > half
            noise = math.sqrt(cell.scatter.variance)
            stayed += now - level < min(2 * noise, 2 * half - 4 * noise)
    return moved >= 0.7 * len(cells) and stayed <= 0.1 * len(cells)


def _shift(
    cells: Sequence[_Cell], nights: Sequence[float], values: Sequence[float], rise: Rise, kind: str
) -> Shift | None:
    before, start = {nights[place] for place in rise.before}, start_of(values, rise)
    levels = ((cell.series, cell.median_on(before, cell.series.values)) for cell in cells)
    moves = [Move(series, level, series.values[-1]) for series, level in levels if level is not None]
    if all(abs(now - level) <= series.resolution * 1.001 for series, level, now in moves):
        return None
    return Shift(kind, None, moves, nights[start - 1], nights[start])


def _joined(lone: Sequence[Shift], unmoved: Sequence[JobResult]) -> Iterator[Shift]:
    """Merges changes that seem to have one cause, as when every job with `model=vit` got slower on the same night.

    `lone` holds the changes of single jobs, and `unmoved` the jobs that did not change. A change that fits no group is
    yielded as it is.
    """
    by_night: defaultdict[float, dict[str, Shift]] = defaultdict(dict)
    for shift in lone:
        by_night[shift.first_bad][shift.moves[0].series.job.id] = shift
    others = JobIndex(unmoved) if len(lone) > 1 else None
    for left in by_night.values():
        jobs = [shift.moves[0].series.job for shift in left.values()]
        for clause, named in named_sets(jobs, others) if others and len(jobs) > 1 else ():
            shifts = [left.pop(job.id) for job in named]
            yield shifts[0]._replace(conditions=clause, moves=[shift.moves[0] for shift in shifts])
        yield from left.values()
