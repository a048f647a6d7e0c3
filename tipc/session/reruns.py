"""`--changed` and `--failed`: runs that take only part of the plan, going by earlier ones."""

from collections.abc import Collection, Iterator, Sequence
from os import PathLike
from pathlib import Path

from tipc.errors import TipcError, count, listing
from tipc.inputs.tracker import Tracker
from tipc.model.job import EdgeKind, Job
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.reports.merge import read_merged
from tipc.session.preflight import Survey
from tipc.session.scope import latest_run_of
from tipc.store.changed import Changed
from tipc.store.folder import new_folder
from tipc.store.history.database import HistoryError, history_path
from tipc.store.history.latest import Latest
from tipc.store.history.pending import catch_up, check_runs_are_remembered
from tipc.store.journal_reader import key_of


def from_history(
    suite: Suite,
    jobs: list[Job],
    folder: Path,
    own_paths: Collection[str],
    inputs: Tracker,
    timeout: float | None,
) -> Changed:
    """Raises `HistoryError` where the history cannot be trusted to know every earlier run."""
    if history_path() is None:
        raise HistoryError("the history is switched off")
    check_runs_are_remembered()
    catch_up(even_running=True)
    latest = Latest(suite.mode, [planner.key for planner in suite.planners], jobs)
    changed = Changed(latest, str(folder), own_paths, inputs, timeout)
    changed.look_ahead(jobs, {job.id for job in jobs})
    return changed


def plan_changed(suite: Suite, patterns: Sequence[str], timeout: float | None) -> tuple[list[Job], dict[str, str]]:
    """All the jobs, and by id, why each would run that would."""
    survey = Survey(suite, None, patterns, keeps_all=True)
    survey.inputs.check_patterns()
    jobs = list(survey.jobs())
    try:
        changed = from_history(suite, jobs, new_folder(), survey.own_paths, survey.inputs, timeout)
    except HistoryError as error:
        return jobs, {job.id: str(error) for job in jobs}
    found = {}
    for job in jobs:
        if job.is_service:
            changed.consider_service(job)
        if reason := changed.why_run(job):
            found[job.id] = reason + ", unless its skip_if says otherwise" * bool(job.rules.skip_if)
            changed.suppose_run(job)
    for job in reversed(jobs):
        for service in job.targets(EdgeKind.READY) if job.id in found else ():
            found.setdefault(service, "a job that runs needs this service")
    return jobs, found


class Failures:
    """The jobs that failed or were blocked in an earlier run."""

    def __init__(self, suite: Suite, folder: bool | str | PathLike[str]) -> None:
        self.folder = latest_run_of(suite, "--failed") if isinstance(folder, bool) else Path(folder)
        run = read_merged([self.folder], accept_gaps=True)
        keys = {planner.key for planner in suite.planners}
        if run.mode != suite.mode:
            raise TipcError(f"--failed: {self.folder} holds a run in mode {run.mode!r}")
        if run.jobs and not any(key_of(job.id).file in keys for job in run.jobs):
            raise TipcError(f"--failed: {self.folder} holds a run of {listing(run.sources or ['another matrix'])}")
        self.broke_off = {job.id for job in run.jobs if job.failed}
        bad = self.broke_off | {job.id for job in run.jobs if job.status == "blocked"}
        ids = _among(suite, bad) if bad else ()
        self.notes = list(self._gaps(sorted(bad.difference(ids)), run.unfinished + run.counts["cancelled"]))
        if not ids and self.notes:
            raise TipcError(f"--failed: there is no job to run: {'; '.join(self.notes)}")
        # The other selectors have had their say. A shard of these few jobs would leave most of them out.
        self.suite = suite.reselected(Selection(only=ids)) if ids else None

    def _gaps(self, left_out: list[str], unfinished: int) -> Iterator[str]:
        if left_out:
            jobs = count(len(left_out), "failed or blocked job")
            yield f"{jobs} of {self.folder} cannot run, not being planned or selected now: {listing(left_out, 3)}"
        if unfinished:
            yield f"{self.folder} has {count(unfinished, 'job')} that never ended, which only --resume takes up"


def _among(suite: Suite, bad: set[str]) -> tuple[str, ...]:
    """A service may have failed because of what its clients asked, so without them its pass would prove nothing."""
    ids: dict[str, None] = {}
    for job in suite.jobs():
        if job.id in bad or any(service in ids for service in job.targets(EdgeKind.READY)):
            ids[job.id] = None
    return tuple(ids)
