"""Decides which earlier results a run reuses. `--resume` looks in the run folder, and `--changed` in the history."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tipc.errors import count, listing
from tipc.execute.options import Options
from tipc.model.job import EdgeKind, Job
from tipc.model.results import Scope
from tipc.model.reuse import Reuse
from tipc.plan.golden import check_update
from tipc.plan.suite import Suite
from tipc.reuse.decided import Decided
from tipc.reuse.keys import Keys
from tipc.reuse.records import Inspector
from tipc.session.debug import log_reuse
from tipc.session.preflight import Survey
from tipc.session.scope import fresh_scope, jobs_of, resumed_scope, suites_of_folder
from tipc.store.folder import new_folder
from tipc.store.history.database import HistoryError, history_path
from tipc.store.history.latest import Latest
from tipc.store.history.pending import catch_up, check_runs_are_remembered
from tipc.store.journal_reader import Journal


class Earlier(NamedTuple):
    """Holds what a run learns from earlier runs, above all which results it can reuse."""

    keys: Keys
    reuse: Reuse
    scope: Scope
    notes: list[str]


def look_back(suite: Suite, options: Options, survey: Survey, folder: Path, journal: Journal | None) -> Earlier:
    """Decides which earlier results the run reuses. Pass the folder's `journal` if the run is resumed."""
    if options.update_golden:
        check_update(suite)
    if journal:
        return _resumed(suite, options, survey, folder, journal)
    keys, scope = Keys(survey.jobs, options, survey.own_paths), fresh_scope(suite, survey.planned)
    if not options.changed:
        return Earlier(keys, Reuse(options.broke_off), scope, [])
    try:
        decided = _from_history(suite, options, survey, folder, keys)
    except HistoryError as error:
        return Earlier(keys, Reuse(options.broke_off), scope, [f"warning: {error}; so --changed runs every job"])
    log_reuse(survey.jobs(), decided)
    return Earlier(keys, decided, scope, decided.explanation())


def plan_changed(suite: Suite, options: Options) -> tuple[list[Job], dict[str, str]]:
    """Works out which jobs `--changed` would run, and why.

    Returns all the planned jobs, and `{job id: reason}` for those that would run.
    """
    survey = Survey(suite, None, keeps_all=True)
    jobs, keys = list(survey.jobs()), Keys(survey.jobs, options, survey.own_paths)
    try:
        reasons = _from_history(suite, options, survey, new_folder(), keys).reasons
    except HistoryError as error:
        return jobs, {job.id: str(error) for job in jobs}
    found = {}
    for job in reversed(jobs):
        if job.id in reasons:
            found[job.id] = reasons[job.id].text + ", unless its skip_if says otherwise" * bool(job.rules.skip_if)
        for service in job.targets(EdgeKind.READY) if job.id in found else ():
            found[service] = "a job that runs needs this service"
    return jobs, found


def _resumed(suite: Suite, options: Options, survey: Survey, folder: Path, journal: Journal) -> Earlier:
    suites, selected = suites_of_folder(suite, journal), list(survey.jobs())
    of_folder = selected if suites == [suite] else jobs_of(suites)
    keys = Keys(lambda: of_folder, options, survey.own_paths)
    inspector = Inspector(journal, keys, str(folder), survey.own_paths)
    decided = Decided(suite, selected, journal, inspector, options.broke_off)
    log_reuse(selected, decided)
    scope = resumed_scope(suites, of_folder, journal, inspector)
    notes = [*_dropped_failures(journal, scope.obsolete), *decided.explanation()]
    notes += ["a resumed run reuses only what its own folder holds, despite --changed"] * options.changed
    return Earlier(keys, decided, scope, notes)


def _from_history(suite: Suite, options: Options, survey: Survey, folder: Path, keys: Keys) -> Decided:
    """Decides which jobs can reuse a result from the history.

    Raises `HistoryError` if the history is switched off or read-only, since it could then have missed a failure.
    """
    if history_path() is None:
        raise HistoryError("the history is switched off")
    check_runs_are_remembered()
    catch_up(even_running=True)
    jobs = list(survey.jobs())
    latest = Latest(suite.mode, [planner.key for planner in suite.planners], jobs)
    return Decided(suite, jobs, latest, Inspector(latest, keys, str(folder), survey.own_paths), options.broke_off)


def _dropped_failures(journal: Journal, obsolete: Sequence[str]) -> list[str]:
    """Returns a warning if jobs that failed earlier are no longer in the plan.

    Without the warning, resuming with a `--set` that drops the failed jobs would silently make the run pass.
    """
    entries = (journal.entries.get(job_id) for job_id in obsolete if job_id not in journal.obsolete)
    failed = [entry.result.id for entry in entries if entry and entry.result.failed]
    text = f"warning: the plan no longer has {count(len(failed), 'job')} that failed, and reports now leave out"
    return [f"{text} {listing(failed)}"] if failed else []
