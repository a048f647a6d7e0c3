"""Finds the jobs for `--failed`, which are those whose latest result is not a pass."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tipc.errors import TipcError, count, listing
from tipc.model.job import EdgeKind
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.reports.merge import run_folders
from tipc.session.scope import latest_run_of
from tipc.store.history.database import HistoryError
from tipc.store.history.pending import catch_up
from tipc.store.history.unpassed import Unpassed, unpassed
from tipc.store.journal_reader import Journal, key_of
from tipc.store.settings import settings_of


class Failures(NamedTuple):
    jobs: list[Unpassed]
    unfinished: list[str]  # Each text tells of jobs that never ended, which also keep a run from passing.
    latest: float = 0.0  # The latest run started at this time. A job of an earlier run may have left the plan since.


def failures_of(suite: Suite, folder: Path | None) -> Failures:
    """Returns the jobs that did not pass in the runs in `folder`.

    If `folder` is `None`, it looks in the history and the latest run instead.
    """
    if folder is not None:
        found = [_in_folder(suite, each) for each in run_folders(folder)]
        return Failures(
            [job for each in found for job in each.jobs], [text for each in found for text in each.unfinished]
        )
    jobs, latest = list[Unpassed](), 0.0
    with suppress(HistoryError):  # The end of the run reports the error.
        catch_up()
        jobs, latest = unpassed(suite.mode, [planner.key for planner in suite.planners])
    try:
        last = _in_folder(suite, latest_run_of(suite, "--failed"))
    except TipcError:
        if not latest:
            raise
        return Failures(jobs, [], latest)
    if last.latest < latest:
        return Failures(jobs, [], latest)
    return last._replace(jobs=list({job.id: job for job in (*last.jobs, *jobs)}.values()))


def select_among(suite: Suite, ids: Collection[str]) -> Suite | None:
    """Narrows the suite to the jobs in `ids`, or returns `None` if it has none of them.

    If one of them is a service, its clients are kept too, since a client may have made it fail.
    """
    chosen: dict[str, None] = {}
    for job in suite.jobs():
        if job.id in ids or any(service in chosen for service in job.targets(EdgeKind.READY)):
            chosen[job.id] = None
    # The other selectors are already applied. Sharding these few jobs again would leave most of them out.
    return suite.reselected(Selection(only=tuple(chosen))) if chosen else None


def _in_folder(suite: Suite, folder: Path) -> Failures:
    journal, keys = Journal(folder), {planner.key for planner in suite.planners}
    if not journal.header:
        raise TipcError(f"--failed: {folder} records no run")
    run, settings, started = journal.results(), settings_of(journal), journal.header["time"]
    if run.mode != suite.mode:
        raise TipcError(f"--failed: {folder} holds a run in mode {run.mode!r}")
    if run.jobs and not keys & {*journal.header.get("files", ()), *(key_of(job.id).file for job in run.jobs)}:
        raise TipcError(f"--failed: {folder} holds a run of {listing(run.sources or ['another matrix'])}")
    cut_off = (journal.cut_off | journal.open_launches.keys()) - journal.entries.keys() - journal.obsolete
    statuses = dict.fromkeys(sorted(cut_off), "cancelled") | {job.id: job.status for job in run.jobs}
    jobs = [
        Unpassed(job_id, status, started, str(folder), settings)
        for job_id, status in statuses.items()
        if status not in ("passed", "skipped") and key_of(job_id).file in keys
    ]
    rest = run.unfinished - len(cut_off)
    text = f"{folder} has {count(rest, 'job')} that never ended, which only --resume takes up"
    return Failures(jobs, [text] if rest > 0 else [], started)
