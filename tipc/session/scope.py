"""Works out a run folder's *scope*: all the jobs that any run in the folder has selected.

A folder passes only if its whole scope has passed. Otherwise, resuming just a few jobs could hide the other failures.
"""

import os
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from tipc.errors import TipcError, listing
from tipc.model.job import Job
from tipc.model.results import MOST_COUNTED, Scope, Shard
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.reuse.records import Inspector
from tipc.store.folder import recent_folders
from tipc.store.journal_reader import Journal, first_line, key_of


def latest_run_of(suite: Suite, option: str) -> Path:
    reasons = []
    for folder in recent_folders():
        if (header := first_line(folder)) is not None:
            if (reason := why_another_run(header, suite)) is None:
                return folder
            reasons.append(f"{folder}, is {reason}")
    if not reasons:
        raise TipcError("no run has been started from this folder; name a run folder")
    raise TipcError(f"{option}: no run of these paths in this mode was started here; the latest, {reasons[0]}")


def why_another_run(header: dict[str, object], suite: Suite) -> str | None:
    """Checks whether `--resume` was pointed at a run of other matrices, or of another mode.

    If so, returns words for the error message, such as "a run in mode 'x'". Otherwise returns `None`.
    """
    sources, files = header.get("sources"), header.get("files")
    if isinstance(files, dict):
        is_related = any(planner.key in files for planner in suite.planners)
    else:
        is_related = not isinstance(sources, list) or any(planner.source in sources for planner in suite.planners)
    if not is_related:
        names = [source or key for key, source in files.items()] if isinstance(files, dict) else sources
        return f"a run of {listing(names if isinstance(names, list) else ())}"
    return None if header.get("mode", "") == suite.mode else f"a run in mode {header.get('mode')!r}"


def fresh_scope(suite: Suite, planned: Counter[str]) -> Scope:
    files = {planner.key: planner.source for planner in suite.planners}
    return Scope(
        [_record(suite.selection)], dict(planned), files, _shards([suite]), plan_size=_plan_size([suite], planned)
    )


def suites_of_folder(suite: Suite, journal: Journal) -> list[Suite]:
    """Returns a version of `suite` for each selection of jobs that has been run in this run folder.

    For example, after a run with `--only a` is resumed with `--only b`, one version plans `a` and the other plans `b`.
    """
    return [suite if each == suite.selection else suite.reselected(each) for each in _selections(suite, journal)]


def jobs_of(suites: list[Suite]) -> list[Job]:
    try:
        return list({job.id: job for suite in suites for job in suite.jobs()}.values())
    except TipcError as error:
        raise TipcError(f"cannot resume, as the earlier run's jobs can no longer be planned: {error}") from None


def resumed_scope(suites: list[Suite], jobs: list[Job], journal: Journal, inspector: Inspector) -> Scope:
    """Works out which jobs must pass for a resumed run to pass, and which earlier results are out of date.

    `suites` has a suite for each selection, such as `--only a`, ever run in this folder. `jobs` has all their jobs.
    """
    files = {planner.key: planner.source for planner in suites[0].planners}
    planned, seen = Counter(job.key.file for job in jobs), {job.id for job in jobs}
    outdated = [job.id for job in jobs if (entry := journal.entries.get(job.id)) and inspector.difference(job, entry)]
    # Matrices that are not named this time keep their results, for as long as their files exist.
    others = {key: source for key, source in journal.header.get("files", {}).items() if key not in files}
    gone = {key for key, source in others.items() if source and not os.path.exists(source)}
    known = [*journal.entries, *journal.cut_off, *journal.open_launches]
    obsolete = {
        job_id for job_id in known if job_id not in seen and ((key := key_of(job_id).file) in files or key in gone)
    }
    obsolete |= {job_id for job_id in journal.obsolete if key_of(job_id).file not in files}
    outdated += [job_id for job_id in journal.header.get("outdated", ()) if key_of(job_id).file not in files]
    plan_size = 0 if others.keys() - gone else _plan_size(suites, planned)
    planned.update({key: journal.header["planned"].get(key, 0) for key in others.keys() - gone})
    files |= {key: source for key, source in others.items() if key not in gone}
    selections = [_record(each.selection) for each in suites]
    return Scope(selections, dict(planned), files, _shards(suites), sorted(obsolete), outdated, plan_size)


def _plan_size(suites: list[Suite], planned: Counter[str]) -> int:
    """Counts the jobs that the plan would have with no selectors.

    A huge plan is only estimated, since listing it may take too long.
    """
    if not all(suite.selection.is_partial for suite in suites):
        return planned.total()
    try:
        whole = suites[0].reselected(Selection())
        most = int(whole.size(sampled=False))
        return most if most > MOST_COUNTED else sum(1 for _ in whole.selected_ids())
    except (TipcError, OverflowError):  # A fault in an unselected job must not stop the run.
        return 0


def _selections(suite: Suite, journal: Journal) -> list[Selection]:
    earlier = [Selection.of(**record) for record in journal.selections]
    if not earlier and (ids := [*journal.entries, *journal.cut_off, *journal.open_launches]):
        earlier = [Selection(only=tuple(ids))]  # The first release did not record its selectors.
    selections = list(dict.fromkeys([*earlier, suite.selection]))
    return [Selection()] if Selection() in selections else selections


def _shards(suites: list[Suite]) -> list[Shard]:
    return [Shard(*each.selection.shard, each.shard_digest() or "") for each in suites if each.selection.shard]


def _record(selection: Selection) -> dict[str, object]:
    return {name: value for name, value in asdict(selection).items() if value}
