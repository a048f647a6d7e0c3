"""Finds what changed between two runs. Jobs are matched by id."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, variance

from tipc.analysis.final_error import final_error, signatures
from tipc.analysis.verdicts.changes import Change, Comparison, grouped, kind_of_move
from tipc.analysis.verdicts.noise import student_limit
from tipc.analysis.verdicts.one_unit import aligned
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.model.results import JobResult, Results
from tipc.model.units import convert

_CHANCE = 0.005  # This is the chance that any metric with overlapping repeats is called worse by luck.


def compare(base: Results, new: Results, tolerances: Tolerances) -> Comparison:
    tolerances.check_names({name for job in (*base.jobs, *new.jobs) for name in (*job.metrics, *job.better)})
    earlier, changes, judged = {job.id: job for job in base.jobs}, list[Change](), []
    chance = _CHANCE / max(sum(len(job.samples) for job in new.jobs), 1)
    for job in new.jobs:
        before = earlier.pop(job.id, None)
        broken = job.failed_test_names - before.failed_test_names if before else frozenset()
        changes += status_changes(before.status if before else None, job, broken)
        # The numbers of a job that failed are no baseline.
        if before and before.status == "passed" and (job.status == "passed" or job.failed):
            judged.append(job)
            changes += (each._replace(allowed=job.allow_failure) for each in _moves(before, job, tolerances, chance))
    changes += missing_jobs([(job.id, job.status, job.allow_failure) for job in earlier.values()], new)
    moves = [change for change in changes if change.kind in ("worse", "better", "moved")]
    return Comparison(changes, list(grouped(moves, judged, base.as_past, new.as_past)))


def status_changes(before: str | None, new: JobResult, broken_tests: Iterable[str]) -> Iterator[Change]:
    had_failed, change = before in ("failed", "timeout"), Change("", new.id, before, new.status)
    change = change._replace(allowed=new.allow_failure)
    if new.failed:
        tests = tuple(sorted(broken_tests)) if had_failed else ()
        kind = "still_failing" if had_failed and not tests else "newly_failing"
        yield change._replace(kind=kind, error=final_error(new), tests=tests)
    if before is None:
        yield change._replace(kind="added")
    elif had_failed and new.status == "passed":
        yield change._replace(kind="fixed")
    elif before == "passed" and new.status != "passed" and not new.failed:
        yield change._replace(kind="unfinished" if new.status == "cancelled" else "not_run")


def fail_alike(one: JobResult, other: JobResult) -> bool:
    """Tells whether two failures of a job end in the same error, apart from its numbers, paths and addresses."""
    return signatures(final_error(one), ())[0] == signatures(final_error(other), ())[0]


def missing_jobs(earlier: Iterable[tuple[str, str, bool]], new: Results) -> Iterator[Change]:
    """Reports the jobs that an earlier run had and the `new` run lacks, as removed, not selected or unfinished.

    `earlier` lists those jobs, each as `(id, status, allow_failure)`.
    """
    for job_id, status, allowed in earlier:
        # The journal does not name the jobs that an unfinished run never reached.
        if not (new.unfinished or new.gaps):
            yield Change("not_selected" if new.partial else "removed", job_id, status, None)
        elif status == "passed":
            yield Change("unfinished", job_id, status, None, allowed=allowed)


def _moves(base: JobResult, new: JobResult, tolerances: Tolerances, chance: float) -> Iterator[Change]:
    for name, before in base.metrics.items():
        if before is None or (name not in new.metrics and new.failed):
            continue
        if (after := new.metrics.get(name)) is None:
            yield Change("lost", new.id, before, "NaN" if name in new.metrics else None, name)
            continue
        found = aligned([base, new], name)
        if not found.values:
            yield Change("incomparable", new.id, before, after, name, note=found.unit_problem)
            continue
        before, after = found.values
        if found.is_one_digit(before, after) or tolerances.allow(name, before, after, new.tolerances.get(name)):
            continue
        if _differ(_samples(base, name, found.unit) or [before], _samples(new, name, found.unit) or [after], chance):
            kind = found.unless_incomparable(kind_of_move(new.better.get(name) or base.better.get(name), before, after))
            yield Change(
                kind, new.id, before, after, name, note=found.unit_problem or None, resolution=found.resolution
            )


def _samples(job: JobResult, name: str, unit: str) -> list[float]:
    values = (value for value in job.samples.get(name, ()) if value is not None)
    return [each for value in values if (each := convert(value, job.units.get(name, unit), unit)) is not None]


def _differ(one: Sequence[float], other: Sequence[float], chance: float) -> bool:
    """Tells whether two sets of measurements differ by more than noise.

    They do if their ranges do not overlap, or if Welch's t-test finds a difference.
    """
    if max(one) < min(other) or max(other) < min(one):
        return True
    if min(len(one), len(other)) < 2:
        return False
    scale = max(map(abs, (*one, *other)))  # Scaling keeps the squares from overflowing.
    sides = [[value / scale for value in side] for side in (one, other)]
    errors = [variance(side) / len(side) for side in sides]
    freedom = sum(errors) ** 2 / sum(error**2 / (len(side) - 1) for error, side in zip(errors, sides, strict=True))
    return abs(fmean(sides[0]) - fmean(sides[1])) > student_limit(chance, freedom) * math.sqrt(sum(errors))
