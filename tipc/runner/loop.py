"""The run loop: carries decisions from the scheduler to tasks, and reports from the executor back."""

import shlex
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tipc.errors import RunError
from tipc.plan.job import Job
from tipc.runner.events import JobFinished, JobResult, Notice
from tipc.runner.executors.base import Began, Ended, Output
from tipc.runner.resources import Capacity
from tipc.runner.resume import Resumption
from tipc.runner.scheduler import Decision, Scheduler
from tipc.runner.task import Context, Task, result_for

_POLL_SECONDS = 0.1  # how soon a signal is noticed
# Writing a line for each of millions of jobs that never started would keep Ctrl-C waiting.
_MOST_CANCELLATIONS = 20_000


class Loop:
    def __init__(
        self,
        jobs: Iterable[Job],
        capacity: Capacity,
        context: Context,
        resumption: Resumption | None,
        *,
        has_always: bool,
        leasing: bool,
    ) -> None:
        """Under `leasing`, a job that asks for no card is kept from seeing any."""
        self._scheduler = Scheduler(jobs, capacity, resumption.reusable if resumption else None)
        self._context, self._resumption = context, resumption
        self._has_always, self._no_cards = has_always, () if leasing else None
        self._tasks: dict[str, tuple[Task, Decision]] = {}
        self._signals_seen = self._cancellations = 0
        self._stopping = self._leaving = False

    def run(self, signals: Sequence[int]) -> None:
        try:
            self._run(signals)
        finally:
            self._abandon(signals)

    def _run(self, signals: Sequence[int]) -> None:
        next_look, due = 0.0, _POLL_SECONDS
        while self._signals_seen < 3:
            self._heed(signals)
            decision = None if self._leaving else self._scheduler.decide()
            if decision is None and not self._tasks:
                return
            if decision:
                self._carry_out(decision)
            # Reports are read between decisions too, so that a long row of them stalls no running job.
            if decision is None or time.monotonic() >= next_look:
                due = self._listen(0 if decision else due)
                next_look = time.monotonic() + _POLL_SECONDS

    def _heed(self, signals: Sequence[int]) -> None:
        if len(signals) > self._signals_seen:
            self._signals_seen = len(signals)
            self._leaving = force = len(signals) > 1
            self._context.emit(Notice("killing the jobs" if force else "stopping; interrupt again to kill the jobs"))
            self._stop(force)

    def _stop(self, force: bool) -> None:
        self._stopping = True
        self._scheduler.stop()
        for task, _ in self._tasks.values():
            if force or not task.job.rules.always:
                task.cancel(force)

    def _carry_out(self, decision: Decision) -> None:
        job, cards = decision.ticket.job, decision.ticket.cards
        if decision.action == "start":
            self._tasks[job.id] = Task(job, cards or self._no_cards, self._context), decision
        elif decision.action == "reuse":
            assert self._resumption
            self._context.emit(JobFinished(job, self._resumption.history.results[job.id], reused=True))
            self._scheduler.finish(decision, "passed")
        elif decision.action == "block":
            self._record(decision, job, result_for(job, "blocked", f"needs {decision.cause}, which failed"))
        elif self._cancellations < _MOST_CANCELLATIONS:
            self._cancellations += 1
            self._record(decision, job, result_for(job, "cancelled", "the run was stopped"))
        else:
            self._leaving = not self._has_always
            self._scheduler.finish(decision, "cancelled")

    def _listen(self, seconds: float) -> float:
        """Returns how long the next wait may be."""
        reports = self._context.executor.wait(seconds)
        for report in reports:  # first, so that `_abandon` never waits for a launch whose end an error swallowed
            if isinstance(report, Ended):
                self._tasks[report.launch.job.id][0].launch = None
        for report in reports:
            task, _ = self._tasks[report.launch.job.id]
            if isinstance(report, Output):
                task.output(report.data)
            elif isinstance(report, Began):
                task.began(report)
            else:
                task.ended(report)
        due = _POLL_SECONDS
        for task, decision in list(self._tasks.values()):
            due = min(due, task.advance())
            if task.result:
                del self._tasks[task.job.id]
                self._record(decision, task.granted, task.result)
        return due

    def _record(self, decision: Decision, job: Job, result: JobResult) -> None:
        options = self._context.options
        result.position = decision.ticket.position
        if result.failed and options.rerun:
            result.rerun = f"{options.rerun} --only {shlex.quote(job.id)}"
        if self._resumption and result.attempts:
            self._resumption.note_ran(job)
        self._context.emit(JobFinished(job, result))
        if result.failed and options.fail_fast and not result.allow_failure and not self._stopping:
            self._stop(force=False)
        self._scheduler.finish(decision, result.status)

    def _abandon(self, signals: Sequence[int]) -> None:
        """After an error, leave no process behind, and write nothing more."""
        executor, seen = self._context.executor, len(signals)
        launches = {task.launch for task, _ in self._tasks.values() if task.launch}
        for launch in launches:
            executor.stop(launch, force=seen > 1)
        while launches:
            if len(signals) > seen:
                seen = len(signals)
                for launch in launches:
                    executor.stop(launch, force=True)
            launches -= {report.launch for report in executor.wait(_POLL_SECONDS) if isinstance(report, Ended)}
            if seen >= 3:
                break
        for task, _ in self._tasks.values():
            with suppress(RunError):
                task.close()
