"""What changed between two runs. Jobs are matched by id."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tipc.model.results import JobResult, Results
from tipc.reports.final_error import final_error
from tipc.reports.one_unit import aligned
from tipc.reports.tolerance import Tolerances

# Each kind of change, with its heading, in the order shown.
KINDS = {
    "newly_failing": "newly failing",
    "lost": "metrics that vanished or are no longer a number",
    "incomparable": "metrics whose units cannot be compared",
    "worse": "metrics that got worse",
    "unfinished": "passed before, and did not finish now",
    "not_run": "passed before, and blocked or skipped now",
    "still_failing": "still failing",
    "fixed": "fixed",
    "better": "metrics that got better",
    "moved": "metrics that moved, with no known good direction",
    "added": "added",
    "removed": "removed",
    "not_selected": "not selected now",
}
_REGRESSIONS = ("newly_failing", "lost", "incomparable", "worse", "unfinished")


class Change(NamedTuple):
    kind: str
    id: str
    base: str | float | None  # a status, or a metric's value; None where there is none
    new: str | float | None
    metric: str | None = None
    error: str | None = None
    allowed: bool = False  # its step allows failure
    note: str | None = None  # what a metric was held to

    @property
    def regression(self) -> bool:
        return self.kind in _REGRESSIONS and not self.allowed


def compare(base: Results, new: Results, tolerances: Tolerances) -> list[Change]:
    tolerances.check_names({name for job in (*base.jobs, *new.jobs) for name in (*job.metrics, *job.better)})
    earlier, changes = {job.id: job for job in base.jobs}, []
    for job in new.jobs:
        before = earlier.pop(job.id, None)
        found = list(status_changes(before.status if before else None, job))
        # The numbers of a job that failed are no baseline.
        if before and before.status == "passed" and (job.status == "passed" or job.failed):
            found += _metric_changes(before, job, tolerances)
        changes += [change._replace(allowed=job.allow_failure) for change in found]
    return changes + list(missing_jobs([(job.id, job.status, job.allow_failure) for job in earlier.values()], new))


def status_changes(before: str | None, new: JobResult) -> Iterator[Change]:
    had_failed = before in ("failed", "timeout")
    if new.failed:
        kind = "still_failing" if had_failed else "newly_failing"
        yield Change(kind, new.id, before, new.status, error=final_error(new))
    if before is None:
        yield Change("added", new.id, None, new.status)
    elif had_failed and new.status == "passed":
        yield Change("fixed", new.id, before, new.status)
    elif before == "passed" and new.status != "passed" and not new.failed:
        yield Change("unfinished" if new.status == "cancelled" else "not_run", new.id, before, new.status)


def missing_jobs(earlier: Iterable[tuple[str, str, bool]], new: Results) -> Iterator[Change]:
    """Takes the id, the status and `allow_failure` of each earlier job that has no result now."""
    for job_id, status, allowed in earlier:
        # The journal does not name the jobs that an unfinished run never reached.
        if not (new.unfinished or new.gaps):
            yield Change("not_selected" if new.partial else "removed", job_id, status, None)
        elif status == "passed":
            yield Change("unfinished", job_id, status, None, allowed=allowed)


def kind_of_move(direction: str | None, before: float, after: float) -> str:
    return "moved" if not direction else "better" if (after > before) == (direction == "higher") else "worse"


def _metric_changes(base: JobResult, new: JobResult, tolerances: Tolerances) -> Iterator[Change]:
    for name, before in base.metrics.items():
        if before is None or (name not in new.metrics and new.failed):
            continue
        if (after := new.metrics.get(name)) is None:
            yield Change("lost", new.id, before, "NaN" if name in new.metrics else None, name)
            continue
        values, doubt = aligned([base, new], name)
        before, after = values or (before, after)
        if not (values and tolerances.allow(name, before, after, new.tolerances.get(name))):
            kind = kind_of_move(new.better.get(name) or base.better.get(name), before, after)
            yield Change("incomparable" if doubt else kind, new.id, before, after, name, note=doubt or None)
