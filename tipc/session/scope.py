"""Works out all that a run folder stands for, so that a partial resume cannot make the whole look passed."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from tipc.errors import TipcError, listing
from tipc.model.job import Job
from tipc.model.results import Scope, Shard
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.store.folder import recent_folders
from tipc.store.journal_reader import Journal, first_line, key_of
from tipc.store.resume import Resume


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
    """Why the run with this first line is not one that the suite can go on with."""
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
    return Scope([_record(suite.selection)], dict(planned), files, _shards([suite]))


def resumed_scope(suite: Suite, journal: Journal, resume: Resume) -> Scope:
    """The selectors of every run in the folder are applied to the matrices as they are now."""
    files = {planner.key: planner.source for planner in suite.planners}
    selections = _selections(suite, journal)
    suites = [suite if each == suite.selection else suite.reselected(each) for each in selections]
    keys = {key for planner in suite.planners for step in planner.spec.steps.values() for key in step}
    has_origins = any(entry.result.reused_from for entry in journal.entries.values())
    looks_ahead = has_origins or not keys.isdisjoint(("after", "always", "against"))
    planned: Counter[str] = Counter()
    seen, outdated, kept = set[str](), list[str](), list[Job]()
    for job in _jobs(suites):
        if job.id not in seen:
            seen.add(job.id)
            planned[job.key.file] += 1
            kept += [job] if looks_ahead else []
            if (entry := journal.entries.get(job.id)) and not resume.is_as_planned(entry, job):
                outdated.append(job.id)
    if looks_ahead:
        resume.look_ahead(kept, seen if len(suites) == 1 and suites[0] is suite else {job.id for job in suite.jobs()})
    # Matrices that are not named this time keep their results, for as long as their files exist.
    others = {key: source for key, source in journal.header.get("files", {}).items() if key not in files}
    gone = {key for key, source in others.items() if source and not os.path.exists(source)}
    known = [*journal.entries, *journal.cut_off, *journal.open_launches]
    obsolete = {
        job_id for job_id in known if job_id not in seen and ((key := key_of(job_id).file) in files or key in gone)
    }
    obsolete |= {job_id for job_id in journal.obsolete if key_of(job_id).file not in files}
    outdated += [job_id for job_id in journal.header.get("outdated", ()) if key_of(job_id).file not in files]
    planned.update({key: journal.header["planned"].get(key, 0) for key in others.keys() - gone})
    files |= {key: source for key, source in others.items() if key not in gone}
    return Scope(list(map(_record, selections)), dict(planned), files, _shards(suites), sorted(obsolete), outdated)


def _selections(suite: Suite, journal: Journal) -> list[Selection]:
    earlier = [Selection.of(**record) for record in journal.selections]
    if not earlier and (ids := [*journal.entries, *journal.cut_off, *journal.open_launches]):
        earlier = [Selection(only=tuple(ids))]  # the first release did not record its selectors
    selections = list(dict.fromkeys([*earlier, suite.selection]))
    return [Selection()] if Selection() in selections else selections


def _jobs(suites: list[Suite]) -> Iterator[Job]:
    for suite in suites:
        try:
            yield from suite.jobs()
        except TipcError as error:
            raise TipcError(f"cannot resume, as the earlier run's jobs can no longer be planned: {error}") from None


def _shards(suites: list[Suite]) -> list[Shard]:
    return [Shard(*each.selection.shard, each.shard_digest() or "") for each in suites if each.selection.shard]


def _record(selection: Selection) -> dict[str, object]:
    return {name: value for name, value in asdict(selection).items() if value}
