"""`--failed`: selects the jobs that have not passed."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from tipc.errors import TipcError, count, listing
from tipc.model.job import EdgeKind
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.reports.merge import read_merged
from tipc.session.scope import latest_run_of
from tipc.store.journal_reader import key_of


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
