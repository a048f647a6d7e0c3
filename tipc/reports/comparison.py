"""What changed between two runs. Jobs are matched by id."""

from collections.abc import Iterator
from typing import NamedTuple

from tipc.model.results import JobResult, Results
from tipc.reports.final_error import final_error
from tipc.reports.tolerance import Tolerances

# Each kind of change, with its heading, in the order shown.
KINDS = {
    "newly_failing": "newly failing",
    "lost": "metrics that vanished or are no longer a number",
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
_REGRESSIONS = ("newly_failing", "lost", "worse", "unfinished")


class Change(NamedTuple):
    kind: str
    id: str
    base: str | float | None  # a status, or a metric's value; None where there is none
    new: str | float | None
    metric: str | None = None
    error: str | None = None
    allowed: bool = False  # its step allows failure

    @property
    def regression(self) -> bool:
        return self.kind in _REGRESSIONS and not self.allowed


def compare(base: Results, new: Results, tolerances: Tolerances) -> list[Change]:
    tolerances.check_names({name for job in (*base.jobs, *new.jobs) for name in (*job.metrics, *job.better)})
    earlier = {job.id: job for job in base.jobs}
    changes = [
        change._replace(allowed=job.allow_failure)
        for job in new.jobs
        for change in _changes(earlier.pop(job.id, None), job, tolerances)
    ]
    for job in earlier.values():
        # The journal does not name the jobs that an unfinished run never reached.
        if not (new.unfinished or new.gaps):
            changes.append(Change("not_selected" if new.partial else "removed", job.id, job.status, None))
        elif job.status == "passed":
            changes.append(Change("unfinished", job.id, job.status, None, allowed=job.allow_failure))
    return changes


def _changes(base: JobResult | None, new: JobResult, tolerances: Tolerances) -> Iterator[Change]:
    if new.failed:
        kind = "still_failing" if base and base.failed else "newly_failing"
        yield Change(kind, new.id, base.status if base else None, new.status, error=final_error(new))
    if base is None:
        yield Change("added", new.id, None, new.status)
    elif base.failed and new.status == "passed":
        yield Change("fixed", new.id, base.status, new.status)
    elif base.status == "passed":  # the numbers of a job that failed are no baseline
        if new.status == "passed" or new.failed:
            yield from _metric_changes(base, new, tolerances)
        else:
            yield Change("unfinished" if new.status == "cancelled" else "not_run", new.id, base.status, new.status)


def _metric_changes(base: JobResult, new: JobResult, tolerances: Tolerances) -> Iterator[Change]:
    for name, before in base.metrics.items():
        if before is None or (name not in new.metrics and new.failed):
            continue
        if (after := new.metrics.get(name)) is None:
            yield Change("lost", new.id, before, "NaN" if name in new.metrics else None, name)
        elif not tolerances.allow(name, before, after, new.tolerances.get(name)):
            direction = new.better.get(name) or base.better.get(name)
            kind = "moved" if not direction else "better" if (after > before) == (direction == "higher") else "worse"
            yield Change(kind, new.id, before, after, name)
