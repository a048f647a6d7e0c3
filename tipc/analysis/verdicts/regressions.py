"""Compares a run with the earlier runs in the history."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from tipc.analysis.verdicts.changes import Change, Comparison, Group, grouped, kind_of_move, span
from tipc.analysis.verdicts.comparison import missing_jobs, status_changes
from tipc.analysis.verdicts.news import broken_tests, news
from tipc.analysis.verdicts.noise import FEWEST
from tipc.analysis.verdicts.one_unit import Aligned, aligned
from tipc.analysis.verdicts.shifts import Series, Shift, find_shifts
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.model.past import Past, PastResult, PastRun
from tipc.model.results import JobResult, Results


class _Baseline(NamedTuple):
    job: JobResult
    passes: list[PastResult]  # The job's metrics are compared with these.
    run: PastRun  # For a reused result, this is the run in which the job really ran.


def compare_with_history(run: Results, tolerances: Tolerances) -> Comparison:
    tolerances.check_names({name for job in run.jobs for name in (*job.metrics, *job.better)})
    found, stories = metric_changes(run, tolerances), news(run)
    for job in run.jobs:
        past, story = run.past.get(job.id), stories.get(job.id)
        if past and past.blocked and job.status == "blocked":
            continue
        note = span(story.last_good, run.as_past) if job.failed and story and story.last_good else None
        changes = status_changes(past.results[-1].status if past else None, job, broken_tests(job, past))
        found.changes += (each._replace(note=note) if each.kind == "newly_failing" else each for each in changes)
    # A job that was dropped from the matrix is reported once, and not in every later comparison.
    latest = {job_id: past.results[-1] for job_id, past in run.past.items()}
    newest = max((result.run.started for result in latest.values()), default=0)
    gone = sorted(latest.keys() - {job.id for job in run.jobs})
    last_run = [(job_id, latest[job_id].status, False) for job_id in gone if latest[job_id].run.started == newest]
    found.changes += missing_jobs(last_run, run)
    return found


def metric_changes(run: Results, tolerances: Tolerances) -> Comparison:
    ran = [job for job in run.jobs if job.id in run.past and (job.status == "passed" or job.failed)]
    baselines = {job.id: _baseline(job, run.past[job.id], run) for job in ran}
    nights, found = _nights(list(baselines.values())), Comparison()
    all_series, scales = [], {}
    # These changes have a short history, and are listed by their last good run.
    young: defaultdict[PastRun, list[Change]] = defaultdict(list)
    for job, passes, _ in baselines.values():
        for name in dict.fromkeys([*(passes[-1].metrics if passes else ()), *job.metrics, *job.better]):
            earlier = [each for each in passes if each.metrics.get(name) is not None]
            change = Change("lost", job.id, earlier[-1].metrics[name] if earlier else None, None, name)
            change = change._replace(allowed=job.allow_failure)
            if (now := job.metrics.get(name)) is None:
                if earlier and (name in job.metrics or not job.failed):
                    found.changes.append(change._replace(new="NaN" if name in job.metrics else None))
            elif not (scale := aligned([*earlier, job], name)).values:
                note = f"{scale.unit_problem}; see `tipc history accept`"
                found.changes.append(change._replace(kind="incomparable", new=now, note=note))
            elif len(earlier) >= FEWEST:
                times = [*(nights[job.step][each.run].started for each in earlier), run.started]
                all_series.append(Series(job, name, times, scale.values, scale.resolution))
                scales[job.id, name] = scale
            elif earlier and tolerances.is_set(name, job.tolerances.get(name)):
                level, now = median(scale.values[:-1]), scale.values[-1]
                if not (scale.is_one_digit(level, now) or tolerances.allow(name, level, now, job.tolerances.get(name))):
                    move = _move(kind_of_move(job.better.get(name), level, now), job, name, level, scale)
                    young[nights[job.step][earlier[-1].run]].append(move)
            elif not job.failed:
                found.unjudged.append((job.id, name))
    for before, moves in young.items():
        for group in grouped(moves, ran, before, run.as_past):
            found.add(group)
    runs = {each.started: each for step in nights.values() for each in step.values()}
    for shift in find_shifts(all_series):
        for group in _groups(shift, scales, tolerances, runs, baselines):
            found.add(group)
    return found


def _baseline(job: JobResult, past: Past, run: Results) -> _Baseline:
    """Chooses the earlier passes to compare the job's metrics with.

    If the job's result was reused, the pass that it came from is left out, so that it is not compared with itself.
    """
    passes = [each for each in past.results if each.status == "passed" and not each.on_other_machine]
    passes = [each for each in passes if each.run.started >= past.accepted]
    is_alike = job.reused and passes and passes[-1].metrics == job.metrics
    if is_alike and (job.reused_from or passes[-1].run.folder == os.path.abspath(run.folder)):
        return _Baseline(job, passes[:-1], passes[-1].run)
    return _Baseline(job, passes, run.as_past)


def _nights(baselines: Sequence[_Baseline]) -> dict[str, dict[PastRun, PastRun]]:
    """Works out which runs belong together as one "night", such as the shards of a nightly suite.

    Consecutive runs belong together if they ran different jobs at the same commit.

    Returns a table for each step, which maps every run to the first run of its night.
    """
    jobs: defaultdict[str, defaultdict[PastRun, set[str]]] = defaultdict(lambda: defaultdict(set))
    for job, passes, _ in baselines:
        for each in passes:
            jobs[job.step][each.run].add(job.id)
    nights: dict[str, dict[PastRun, PastRun]] = {step: {} for step in jobs}
    for step, by_run in jobs.items():
        first, seen = min(by_run), set[str]()
        for run in sorted(by_run):
            if run.commit != first.commit or not seen.isdisjoint(by_run[run]):
                first, seen = run, set()
            seen |= by_run[run]
            nights[step][run] = first
    return nights


def _move(kind: str, job: JobResult, name: str, level: float, scale: Aligned) -> Change:
    change = Change(scale.unless_incomparable(kind), job.id, level, scale.values[-1], name, allowed=job.allow_failure)
    return change._replace(note=scale.unit_problem or None, resolution=scale.resolution)


def _groups(
    shift: Shift,
    scales: Mapping[tuple[str, str], Aligned],
    tolerances: Tolerances,
    runs: Mapping[float, PastRun],
    baselines: Mapping[str, _Baseline],
) -> Iterator[Group]:
    """Turns a move in a metric (`shift`) into groups of jobs to report, leaving out jobs within their tolerance."""
    by_kind: defaultdict[str, list[Change]] = defaultdict(list)
    for series, level, now in shift.moves:
        job, name = series.job, series.metric
        own = job.tolerances.get(name)
        if not (tolerances.is_set(name, own) and tolerances.allow(name, level, now, own)):
            # A job with an uncertain unit may get another kind of change, and so a group of its own.
            move = _move(shift.kind, job, name, level, scales[job.id, name])
            by_kind[move.kind].append(move)
    for moves in by_kind.values():
        first_bad = runs.get(shift.first_bad) or max(baselines[move.id].run for move in moves)
        yield Group(
            shift.conditions, [baselines[move.id].job for move in moves], moves, runs[shift.last_good], first_bad
        )
