"""Joins several runs, such as the shards of one matrix, into one set of results."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from pathlib import Path

from tipc.errors import listing
from tipc.model.results import JobResult, Results
from tipc.reports.outcomes import OUTCOMES, outcome
from tipc.store.folder import JOURNAL
from tipc.store.journal_reader import read_results

_MOST_NAMED = 100  # At most this many missing shards are listed.


def read_merged(folders: Sequence[Path], *, allow_partial: bool = False) -> Results:
    """Merges the results of several run folders, such as shards. A folder of run folders is accepted too.

    The result's `gaps` lists problems such as "shard 2/4 is missing". With `allow_partial`, `gaps` is left empty.
    """
    found = (each for folder in folders for each in run_folders(folder))
    runs = [read_results(folder) for folder in {os.path.realpath(folder): folder for folder in found}.values()]
    return replace(merge(runs), gaps=() if allow_partial else list(_why_incomplete(runs)))


def run_folders(folder: Path) -> list[Path]:
    inside = [] if (folder / JOURNAL).exists() else sorted(path.parent for path in folder.glob(f"*/{JOURNAL}"))
    return inside or [folder]


def merge(runs: Sequence[Results]) -> Results:
    """Joins the runs. A job that is in several of them counts once, with its worst outcome."""
    if len(runs) == 1:
        return runs[0]
    modes = dict.fromkeys(run.mode for run in runs)
    jobs: dict[str, JobResult] = {}
    running: dict[str, None] = {}
    for run in runs:
        # An id leaves the mode out, but the same id in another mode is another job.
        mode = run.mode if len(modes) > 1 else ""
        suffix, extra = (f"@{mode}", {"mode": mode}) if mode else ("", {})
        running |= dict.fromkeys(job_id + suffix for job_id in run.running)
        for job in run.jobs:
            job = replace(job, id=job.id + suffix, params={**extra, **job.params}, log=run.log_path(job))
            job.reference = job.reference and job.reference + suffix
            job.blocked_by = job.blocked_by and job.blocked_by + suffix
            job.earlier_attempts = [each._replace(log=str(run.folder / each.log)) for each in job.earlier_attempts]
            jobs[job.id] = min(jobs.get(job.id, job), job, key=lambda each: OUTCOMES.index(outcome(each)))
    not_begun = sum(run.unfinished - len(run.running) for run in runs)
    return Results(
        folder=Path(),
        merged_from=[run.folder for run in runs],
        jobs=sorted(jobs.values(), key=lambda job: job.position),
        total=len(jobs.keys() | running.keys()) + not_begun,
        plan_size=runs[0].plan_size if len({(run.mode, run.plan_size, *run.sources) for run in runs}) == 1 else 0,
        mode=", ".join(filter(None, modes)),
        sources=tuple(dict.fromkeys(source for run in runs for source in run.sources)),
        pool=tuple(dict.fromkeys(card for run in runs for card in run.pool)),
        started=min(run.started for run in runs),
        commit=runs[0].commit if len({run.commit for run in runs}) == 1 else "",
        branch=runs[0].branch,
        dirty=any(run.dirty for run in runs),
        seconds=_time_covered(runs),
        interrupted=any(run.interrupted for run in runs),
        running=tuple(running),
        environments={digest: facts for run in runs for digest, facts in run.environments.items()},
        left_out=_left_out(runs),
        partial=any(run.partial and not run.shards for run in runs) or any(_why_incomplete(runs)),
    )


def _left_out(runs: Sequence[Results]) -> dict[str, str]:
    """Returns the paths of the matrices that are missing from the merged results, each with the reason.

    If one run left a matrix out but another run ran it, the matrix is not missing.
    """
    # A shard has only some of the jobs, so it does not count as having run a matrix.
    ran = {
        (run.mode, job.source) for run in runs if not run.shards for job in run.jobs if job.source not in run.left_out
    }
    reasons: dict[str, dict[str, None]] = {}
    for run in runs:
        for path, reason in run.left_out.items():
            if (run.mode, path) not in ran:
                reasons.setdefault(path, {})[reason] = None
    return {path: "; ".join(texts) for path, texts in reasons.items()}


def _time_covered(runs: Sequence[Results]) -> float:
    seconds = reached = 0.0
    for run in sorted(runs, key=lambda run: run.started):
        end = max(reached, run.started + run.seconds)
        seconds, reached = seconds + end - max(reached, run.started), end
    return seconds


def _why_incomplete(runs: Sequence[Results]) -> Iterator[str]:
    """Yields each reason why the runs do not make one whole run, such as "shard 2/4 is missing"."""
    plans: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    for run in runs:
        for shard in run.shards:
            plans[shard.plan, shard.of].add(shard.number)
    for (plan, count), numbers in plans.items():
        missing = [f"{n}/{count}" for n in islice((n for n in range(1, count + 1) if n not in numbers), _MOST_NAMED)]
        if missing:
            text = f"shard {missing[0]} is missing" if len(missing) == 1 else f"shards {listing(missing)} are missing"
            folders = [run.folder for run in runs if any(shard.plan == plan for shard in run.shards)]
            yield text if len(plans) == 1 else f"{text} for {listing(folders)}, as the others are from another plan"
        # Two nights of one suite have the same plan, so last night's shard could stand in for a missing one.
        commits = {run.commit: run for run in runs if run.commit and any(shard.plan == plan for shard in run.shards)}
        if len(commits) > 1:
            places = (f"{run.folder} at {commit[:8]}" for commit, run in commits.items())
            yield f"the shards ran at different commits: {listing(places)}"
    pairs = combinations([(run, {job.id for job in run.jobs}) for run in runs], 2)
    repeats = [run.folder for one, other in pairs if _repeat_each_other(*one, *other) for run in (one[0], other[0])]
    if repeats:
        yield f"{listing(dict.fromkeys(repeats))} repeat the same jobs, so they are not parts of one run"


def _repeat_each_other(one: Results, its_ids: set[str], other: Results, other_ids: set[str]) -> bool:
    if one.mode != other.mode or its_ids.isdisjoint(other_ids):
        return False
    if one.shards and other.shards:
        is_one_plan = {shard[1:] for shard in one.shards} == {shard[1:] for shard in other.shards}
        return not is_one_plan or not set(one.shards).isdisjoint(other.shards)
    # Parts that were selected by hand may share the jobs that they need.
    return not (one.partial and other.partial) or its_ids == other_ids
