"""Tells a run which jobs to reuse, and tells the user why other jobs must run again."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from tipc.errors import count
from tipc.matrix.spec import waited_for
from tipc.model.job import Group, Job
from tipc.model.results import JobResult
from tipc.model.reuse import Reuse
from tipc.plan.suite import Suite
from tipc.reuse.decision import StepOrder, decide
from tipc.reuse.records import Inspector, Records
from tipc.store.last_runs import LastRuns, basis_of

_MOST_REASONS = 3


class Decided(Reuse):
    """Tells the run which earlier results it may reuse.

    The results to reuse are chosen before any job starts. But if a job such as `train` later runs unexpectedly, the
    jobs that depend on `train` are no longer reused.
    """

    def __init__(
        self, suite: Suite, jobs: Sequence[Job], records: Records, inspector: Inspector, broke_off: Collection[str] = ()
    ) -> None:
        super().__init__({*records.broke_off, *broke_off})
        self._entries, self._standings = records.entries, inspector.standings(jobs)
        self.reasons, self._continuing = decide(jobs, _step_orders(suite), records, self._standings)
        self._this_run = LastRuns()

    def earlier_pass(self, job: Job) -> JobResult | None:
        watched = (*job.follows, *job.key.groups) if job.rules.always else job.follows
        return None if job.id in self.reasons or self._this_run.latest(watched) else self._entries[job.id].result

    def continues(self, service: Job) -> bool:
        return service.id in self._continuing and not self._this_run.latest(service.follows)

    def origins(self) -> set[Path]:
        folders = {self._entries[job_id].result.reused_from for job_id in self._standings.keys() & self._entries.keys()}
        return set(map(Path, filter(None, folders)))

    def note(self, job: Job, result: JobResult) -> None:
        if result.attempts and not self.continues(job):
            self._this_run.note_run(job.key, math.inf)
        elif result.status == "skipped":
            self._this_run.note_skip(job.key, basis_of(result, job))

    def explanation(self) -> list[str]:
        """Returns lines for the user: why some earlier passes cannot be reused, and how to reuse more next time."""
        lost = {job_id: self.reasons[job_id] for job_id in self._standings if job_id in self.reasons}
        lost = {job_id: reason for job_id, reason in lost.items() if job_id in self._entries}
        # A job that runs only because another does says nothing new.
        causes = [reason for job_id, reason in lost.items() if self._standings[job_id].difference or reason.advice]
        if not causes:
            return []
        texts = [text for text, _ in Counter(reason.text for reason in causes).most_common()]
        more = f"; and {count(len(texts) - _MOST_REASONS, 'other reason')}" if len(texts) > _MOST_REASONS else ""
        passes = "1 earlier pass does" if len(lost) == 1 else f"{len(lost):,} earlier passes do"
        advice = [text for text, _ in Counter(reason.advice for reason in causes if reason.advice).most_common(2)]
        why = f"{passes} not count: {'; '.join(texts[:_MOST_REASONS])}{more}"
        return [why, f"to keep more: {'; '.join(advice)}"] if advice else [why]


def _step_orders(suite: Suite) -> dict[Group, StepOrder]:
    orders: dict[Group, StepOrder] = {}
    for planner in suite.planners:
        ahead: list[Group] = []
        for name in planner.spec.order:
            step = planner.spec.steps[name]
            direct = [Group(planner.key, other) for other in waited_for(step)]
            earlier = frozenset(direct).union(*(orders[other].earlier for other in direct))
            may_clean_up = any(map(step.get, ("after", "after_matching", "always")))
            may_undo = may_clean_up or any(orders[other].may_undo for other in direct)
            # A clean-up that names no step is taken to be for all those ahead of it.
            orders[Group(planner.key, name)] = StepOrder(earlier or frozenset(ahead if may_undo else ()), may_undo)
            ahead.append(Group(planner.key, name))
    return orders
