"""Compares one run with the runs before it."""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from tipc.model.past import PastResult
from tipc.model.results import JobResult, Results
from tipc.reports.comparison import Change, kind_of_move, missing_jobs, status_changes
from tipc.reports.noise import FEWEST, best_level, recent_level
from tipc.reports.one_unit import aligned
from tipc.reports.tolerance import Tolerances
from tipc.store.history.database import opened
from tipc.store.history.reading import Reader

_MOST_RUNS = 1000


class Comparison(NamedTuple):
    changes: list[Change]
    unjudged: list[tuple[str, str]]  # each job and metric that has too little history
    known_jobs: int  # how many of the run's jobs have an earlier result


def compare_with_history(run: Results, tolerances: Tolerances) -> Comparison:
    tolerances.check_names({name for job in run.jobs for name in (*job.metrics, *job.better)})
    changes, unjudged, known = list[Change](), list[tuple[str, str]](), 0
    with opened() as database:
        reader = Reader(database)
        numbers = reader.jobs_of(run.mode, [job.id for job in run.jobs] + list(run.running))
        latest = {job_id: last[0] for job_id, n in numbers.items() if (last := reader.results(n, 1, run.started))}
        for job in run.jobs:
            before = latest[job.id].status if job.id in latest else None
            known += before is not None
            found = list(status_changes(before, job))
            if before and (job.status == "passed" or job.failed) and (job.metrics or latest[job.id].metrics):
                since = reader.accepted(numbers[job.id], run.started)
                earlier = reader.results(numbers[job.id], _MOST_RUNS, run.started, since)
                # The latest result of a job that was reused from another folder is this very one.
                found += metric_changes(job, earlier[:-1] if job.reused_from else earlier, tolerances, unjudged)
            changes += [change._replace(allowed=job.allow_failure) for change in found]
    # A job that was dropped from the matrix is told once, and not in every later comparison.
    newest = max((result.run.started for result in latest.values()), default=0)
    gone = latest.keys() - {job.id for job in run.jobs}
    last_run = [
        (job_id, latest[job_id].status, False) for job_id in sorted(gone) if latest[job_id].run.started == newest
    ]
    return Comparison(changes + list(missing_jobs(last_run, run)), unjudged, known)


def metric_changes(
    job: JobResult, earlier: Sequence[PastResult], tolerances: Tolerances, unjudged: list[tuple[str, str]]
) -> Iterator[Change]:
    passes = [result for result in earlier if result.status == "passed"]  # the numbers of a failure are no baseline
    alike = [result for result in passes if job.key and result.fingerprint == job.key.job]
    passes = alike if len(alike) >= FEWEST else passes  # a trial with other settings is no baseline either
    for name in {**(passes[-1].metrics if passes else {}), **job.metrics}:
        values = [value for result in passes if (value := result.metrics.get(name)) is not None]
        if (now := job.metrics.get(name)) is None:
            if values and (name in job.metrics or not job.failed):
                yield Change("lost", job.id, values[-1], "NaN" if name in job.metrics else None, name)
            continue
        converted, doubt = aligned([*passes, job], name)
        last = values[-1] if values else None
        refusal = Change("incomparable", job.id, last, now, name, note=f"{doubt}; see `tipc history accept`")
        if not converted:
            yield refusal
            continue
        *values, now = converted
        tolerance = job.tolerances.get(name)
        if len(values) >= FEWEST:
            levels = [("", recent_level(values)), ("slow drift, ", best_level(values, job.better.get(name)))]
            limits = [(words, *level) for words, level in levels if level]
        elif values and tolerances.is_set(name, tolerance):
            limits = [("", median(values), 0.0)]
        else:
            unjudged.append((job.id, name))
            continue
        moves = []
        for words, level, limit in limits:
            is_noise = abs(now - level) <= limit or math.isclose(now, level, rel_tol=1e-12)
            kind = kind_of_move(job.better.get(name), level, now)
            if not (is_noise or tolerances.allow(name, level, now, tolerance) or (words and kind == "better")):
                note = f"{words}noise allows ±{limit:.3g}" if len(values) >= FEWEST else "beyond its tolerance"
                moves.append(refusal if doubt else Change(kind, job.id, _shortened(level, now), now, name, note=note))
        yield from sorted(moves, key=lambda change: not change.regression)[:1]


def _shortened(level: float, now: float) -> float:
    short = float(f"{level:.6g}")
    return short if abs(short - level) < abs(now - level) / 100 else level
