"""Searches for axis values, such as `model=vit`, that the failed jobs of a step have and the passed jobs lack."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations, islice
from operator import and_, or_

from tipc.analysis.findings import AxisValues, Clause, Finding
from tipc.model.results import JobResult

_MOST_VALUES = 4  # A condition lists at most this many values of its axis.
_MOST_CONDITIONS = 4  # This limits a clause that covers only some of the failures.
_MOST_CLAUSES = 4
_MOST_TRIES = 3000  # A search is exponential in the number of axes.


class JobIndex:
    """Finds the jobs that have given axis values. A set of jobs is an integer with one bit for each job."""

    def __init__(self, jobs: Sequence[JobResult]) -> None:
        self.size = len(jobs)
        self.all = (1 << self.size) - 1
        self.places: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        # They are made on demand, as an axis may have a value for every job.
        self._masks: dict[tuple[str, str], int] = {}
        for place, job in enumerate(jobs):
            for axis, value in job.params.items():
                self.places[axis][str(value)].append(place)

    def meeting(self, clause: Iterable[AxisValues]) -> int:
        either = (reduce(or_, (self._mask(axis, value) for value in values)) for axis, values in clause)
        return reduce(and_, either, self.all)

    def has_others(self, condition: AxisValues) -> bool:
        """Given a condition such as `model=vit`, says whether any job has a different `model`."""
        return any(value not in condition.values for value in self.places.get(condition.axis, ()))

    def _mask(self, axis: str, value: str) -> int:
        if (axis, value) not in self._masks:
            bits = bytearray(self.size // 8 + 1)
            for place in self.places[axis].get(value, ()):
                bits[place >> 3] |= 1 << (place & 7)
            self._masks[axis, value] = int.from_bytes(bits, "little")
        return self._masks[axis, value]


def contrast(failures: Sequence[JobResult], passes: JobIndex) -> list[Finding]:
    """Finds the axis values that set the failed jobs apart from the passed ones, such as `model=vit and amp=True`.

    If no single combination explains all the failures, it may return several findings that each explain some.
    """
    blank = Finding(failures[0].step, len(failures), passes.size)
    if not passes.size:
        return [blank]
    failed = JobIndex(failures)
    shared = [condition for condition in _shared(failed) if passes.has_others(condition)]
    constant = [condition for condition in shared if len(condition.values) == 1]
    for candidates in (constant, shared):
        if not passes.meeting(candidates):
            best, *others = _smallest(candidates, passes)
            return [replace(blank, conditions=best, matching_failures=failed.size, alternatives=tuple(others))]
    if causes := list(islice(_causes(blank, failed, passes), _MOST_CLAUSES)):
        return causes
    matching = passes.meeting(constant).bit_count() if constant else 0
    return [replace(blank, conditions=tuple(constant), matching_failures=failed.size, matching_passes=matching)]


def named_sets(moved: Sequence[JobResult], others: JobIndex) -> Iterator[tuple[Clause, list[JobResult]]]:
    """Groups the jobs whose metrics have changed (`moved`) by axis values that none of the `others` have.

    For example, if only the `model=vit` jobs got slower, this yields `model=vit` together with those jobs. Each group
    has two or more jobs, and no job is in two groups.
    """
    left = list(moved)
    for finding in contrast(moved, others):
        clause = finding.conditions
        named = [job for job in left if meets(job, clause)]
        if len(named) > 1 and (clause or not others.size) and not finding.matching_passes:
            yield clause, named
            left = [job for job in left if not meets(job, clause)]


def meets(job: JobResult, clause: Clause) -> bool:
    return all(axis in job.params and str(job.params[axis]) in values for axis, values in clause)


def _shared(failed: JobIndex) -> Iterator[AxisValues]:
    """Yields short conditions that every failed job meets, such as `amp=True` or `model=vit or model=swin`."""
    for axis, values in failed.places.items():
        if len(values) <= _MOST_VALUES and sum(map(len, values.values())) == failed.size:
            yield AxisValues(axis, tuple(values))


def _smallest(conditions: Sequence[AxisValues], passes: JobIndex) -> list[Clause]:
    """Finds small sets of conditions that no passed job meets all at once, such as `model=vit and amp=True`.

    The smallest set comes first.
    """
    masks = {condition: passes.meeting([condition]) for condition in conditions}
    subsets = (subset for size in range(1, len(masks) + 1) for subset in combinations(masks, size))
    found: list[Clause] = []
    for subset in islice(subsets, _MOST_TRIES):
        if found and (len(subset) > len(found[0]) + 1 or len(found) > 8):
            break
        if not reduce(and_, map(masks.__getitem__, subset)) and not any(set(old) <= set(subset) for old in found):
            found.append(subset)
    return found or [_trimmed(conditions, passes)]


def _trimmed(conditions: Sequence[AxisValues], passes: JobIndex) -> Clause:
    kept = tuple(conditions)
    for condition in reversed(conditions):
        if not passes.meeting(rest := tuple(other for other in kept if other != condition)):
            kept = rest
    return kept


def _causes(blank: Finding, failed: JobIndex, passes: JobIndex) -> Iterator[Finding]:
    """Yields combinations of axis values that only failed jobs have, such as `model=vit and amp=True`.

    It picks the combination that explains the most failures, and then does the same for the remaining failures.
    """
    least = max(2, failed.size // 20)  # A clause for a stray failure or two would be chance.
    candidates = [
        condition
        for axis, values in failed.places.items()
        for value, places in values.items()
        if len(places) >= least and passes.has_others(condition := AxisValues(axis, (value,)))
    ]
    left = failed.all
    while clause := _widest(candidates, failed, left, passes, least):
        covered = failed.meeting(clause)
        shared = [condition for condition in candidates if not covered & ~failed.meeting([condition])]
        best, *others = _smallest(shared, passes)
        covered = failed.meeting(best)
        others = [other for other in others if failed.meeting(other) == covered]
        yield replace(blank, conditions=best, matching_failures=covered.bit_count(), alternatives=tuple(others))
        left &= ~covered


def _widest(candidates: Sequence[AxisValues], failed: JobIndex, left: int, passes: JobIndex, least: int) -> Clause:
    masks = [(each, failed.meeting([each]) & left, passes.meeting([each])) for each in candidates]
    masks.sort(key=lambda entry: -entry[1].bit_count())
    best: Clause = ()
    level: list[tuple[Clause, int, int, int]] = [((), 0, left, passes.all)]
    for _ in range(_MOST_CONDITIONS):
        tries = ((entry, index) for entry in level for index in range(entry[1], len(masks)))
        longer = []
        for (clause, _, in_failures, in_passes), index in islice(tries, _MOST_TRIES):
            condition, its_failures, its_passes = masks[index]
            if (size := (covered := in_failures & its_failures).bit_count()) < least:
                continue
            if matching := in_passes & its_passes:
                longer.append(((*clause, condition), index + 1, covered, matching))
            else:
                best, least = (*clause, condition), size + 1
        # The most promising clauses go first, in case the tries run out.
        level = sorted(longer, key=lambda entry: -(entry[2].bit_count() ** 2) / entry[3].bit_count())
    return best
