"""The main loop of a run: starts the jobs that the scheduler picks, follows them, and records their results."""

import shlex
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from tipc.execute.context import Context
from tipc.execute.executor import Began, Ended, Output, Remark
from tipc.execute.gpu_memory import MemoryWatch
from tipc.execute.references import References, reference_of
from tipc.execute.signals import Signals
from tipc.execute.task import Task, result_for
from tipc.model.events import JobFinished, JobWaiting, Notice
from tipc.model.job import Job
from tipc.model.paths import in_folders
from tipc.model.results import JobResult
from tipc.schedule.graph import Node
from tipc.schedule.scheduler import Decision, Scheduler

_POLL_SECONDS = 0.1  # A signal is noticed within this time.
_LEASE_POLL_SECONDS = 0.05
# Writing a line for each of millions of jobs that never started would keep Ctrl-C waiting.
_MOST_CANCELLATIONS = 20_000


class Loop:
    def __init__(
        self,
        scheduler: Scheduler,
        context: Context,
        variants: Mapping[str, int],
        watch: MemoryWatch | None,
        *,
        has_always: bool,
    ) -> None:
        """Sets up the loop.

        `variants` maps a job's id to the number of jobs that are compared `against` it. `has_always` says whether the
        run has any `always` jobs, which run even after Ctrl-C.
        """
        self._scheduler, self._context = scheduler, context
        self._watch, self._has_always = watch, has_always
        # With a pool of cards, a job that asks for none must see none.
        self._no_cards = None if context.options.gpus is None else ()
        self._requeued: dict[str, Task] = {}  # These jobs ran out of memory, and wait for a card of their own.
        self._tasks: dict[str, tuple[Task, Node]] = {}
        self._references = References(variants)
        # A parked variant has given up its slot, cards and locks while it waits for its reference.
        self._parked: dict[str, tuple[Task, Node]] = {}
        self._parked_for: dict[str, list[str]] = {}  # This lists the parked variants of each reference.
        self._has_unparked = False
        self._suspending: set[str] = set()
        self._suspended: dict[str, tuple[Job, JobResult]] = {}  # These services are off until a client needs them.
        self._signals_seen = self._cancellations = 0
        self._stopping = self._leaving = False

    def run(self, signals: Signals) -> None:
        try:
            self._run(signals)
        finally:
            self._abandon(signals)
        if self._context.error:
            raise self._context.error

    def _run(self, signals: Signals) -> None:
        next_look, due = 0.0, _POLL_SECONDS
        while self._signals_seen < 3:
            self._handle_signals(signals)
            decision = None if self._leaving else self._scheduler.decide()
            if decision is None and not self._tasks and (self._leaving or not self._scheduler.waits_for_other_runs):
                if not self._parked:
                    return
                for reference in list(self._parked_for):  # The run is ending before these references have a result.
                    self._unpark(reference)
            if decision:
                self._carry_out(decision)
            # Reports are read between decisions too, so that a long run of decisions stalls no running job.
            if decision is None or time.monotonic() >= next_look:
                due = self._listen(0 if decision or self._has_unparked else due)
                next_look = time.monotonic() + _POLL_SECONDS

    def _handle_signals(self, signals: Signals) -> None:
        if signals.wants_pause:
            self._pause(signals)
        if len(signals.stops) > self._signals_seen:
            self._signals_seen = len(signals.stops)
            self._leaving = force = self._signals_seen > 1
            self._context.emit(Notice("killing the jobs" if force else "stopping; interrupt again to kill the jobs"))
            self._stop(force)
        if self._context.error and not self._stopping:
            self._stop(force=False)

    def _pause(self, signals: Signals) -> None:
        since = time.monotonic()
        self._context.executor.pause(True)
        signals.suspend_self()
        self._context.executor.pause(False)
        self._context.paused_seconds += time.monotonic() - since

    def _stop(self, force: bool) -> None:
        self._stopping = True
        self._scheduler.stop()
        for task, _ in (*self._tasks.values(), *self._parked.values()):
            if force or not task.job.rules.always:
                task.cancel(force)

    def _carry_out(self, decision: Decision) -> None:
        node, job, reuse = decision.node, decision.node.job, self._context.reuse
        match decision.action:
            case "start" if job.id in self._requeued:
                task, _ = self._tasks[job.id] = self._requeued.pop(job.id), node
                task.run_alone(node.cards)
            case "start":
                continues = job.is_service and (job.id in self._suspended or reuse.continues(job))
                shares_card = partial(self._shares_card, node)
                task = Task(job, node.cards or self._no_cards, self._context, shares_card, continues=continues)
                self._tasks[job.id] = task, node
            case "stop" if job.id not in self._tasks:
                self._record(node, *self._suspended[job.id])
            case "stop" | "suspend":
                self._tasks[job.id][0].attempt.dismiss()
                if decision.action == "suspend":
                    self._suspending.add(job.id)
                    self._context.emit(Notice(f"stopping {job.id} to make room; it starts again for its next client"))
            case "reuse":
                assert decision.earlier
                decision.earlier.reused = True
                self._context.record_environment(decision.earlier.key)
                if origin := decision.earlier.reused_from:
                    self._context.origins[job.id] = origin
                self._record(node, job, decision.earlier)
            case "block":
                blocked = result_for(job, "blocked", f"needs {decision.cause}, which failed")
                self._record(node, job, replace(blocked, blocked_by=decision.cause))
            case "skip":
                self._record(node, job, result_for(job, "skipped", "no job that needs it could run"))
            case "cancel" if self._cancellations < _MOST_CANCELLATIONS:
                self._cancellations += 1
                self._record(node, job, result_for(job, "cancelled", "the run was stopped"))
            case "cancel":
                self._leaving = not self._has_always
                self._scheduler.finish(node, "cancelled")

    def _listen(self, seconds: float) -> float:
        """Waits up to `seconds` for the executor's reports, and acts on them. Returns how long to wait next time."""
        reports = self._context.executor.wait(seconds)
        # Ends are noted first. If handling a report raises, `_abandon` must not wait for a launch that has ended.
        for report in reports:
            if isinstance(report, Ended):
                self._tasks[report.launch.job.id][0].attempt.launch = None
        for report in reports:
            task, _ = self._tasks[report.launch.job.id]
            if isinstance(report, Output):
                task.attempt.output(report.data)
            elif isinstance(report, Began):
                task.began(report)
            elif isinstance(report, Remark):
                self._context.remark(report.text)
            else:
                task.ended(report)
        due, self._has_unparked = _POLL_SECONDS, False
        for task, node in list(self._tasks.values()):
            wait = task.advance()
            if task.waits_for == "reference":
                self._seek_reference(task, node)
                wait = task.advance()
            if task.waits_for == "own card":
                self._requeued[task.job.id] = self._tasks.pop(task.job.id)[0]
                self._scheduler.run_alone(node)
                continue
            if task.result:
                del self._tasks[task.job.id]
                self._task_ended(node, task.attempt.job, task.result)
                continue
            due = min(due, wait)
            if task.attempt.is_ready:
                self._scheduler.ready(node, task.attempt.is_running())
        if self._watch:
            self._watch.sample(task.attempt for task, _ in self._tasks.values())
        return min(due, _LEASE_POLL_SECONDS) if self._scheduler.waits_for_other_runs else due

    def _shares_card(self, node: Node) -> bool:
        if node.must_be_alone or not node.may_share:  # A job that is alone may still be beside its own services.
            return False
        leases = self._context.leases
        return node.has_shared or bool(leases and leases.is_shared_with_others(node))

    def _seek_reference(self, task: Task, node: Node) -> None:
        """Compares a finished job with its `against` reference. If the reference has no result yet, the job waits."""
        reference = reference_of(task.job)
        assert reference
        if known := self._references.get(reference):
            task.compare(known, was_parked=False)
        # A retry needs the job's slot, cards and locks. It may keep them only if its reference can end without them.
        elif not (task.has_retries_left and self._is_under_way(reference)):
            self._parked[task.job.id] = self._tasks.pop(task.job.id)
            self._parked_for.setdefault(reference, []).append(task.job.id)
            self._context.emit(JobWaiting(task.attempt.job, reference))
            # While this job waits, other jobs can have its cards, its locks and its place under `-j`.
            self._scheduler.exited(node)

    def _is_under_way(self, job_id: str | None) -> bool:
        """Says whether this job and every job in its chain of `against` references have started."""
        while job_id and not self._references.get(job_id):
            if not (entry := self._tasks.get(job_id) or self._parked.get(job_id)):
                return False
            job_id = reference_of(entry[0].job)
        return True

    def _unpark(self, reference: str) -> None:
        for job_id in self._parked_for.pop(reference, ()):
            task, _ = self._tasks[job_id] = self._parked.pop(job_id)
            task.compare(self._references.get(reference), was_parked=True)
            self._has_unparked = True

    def _task_ended(self, node: Node, job: Job, result: JobResult) -> None:
        if earlier := self._suspended.pop(job.id, None):
            result.seconds += earlier[1].seconds
            result.attempts = max(result.attempts, earlier[1].attempts)
        was_suspended = job.id in self._suspending
        self._suspending.discard(job.id)
        if was_suspended and result.status == "passed":
            self._suspended[job.id] = job, result
            self._scheduler.suspended(node)
        else:
            self._record(node, job, result)

    def _record(self, node: Node, job: Job, result: JobResult) -> None:
        options = self._context.options
        result.position = node.position
        if job.rules.allowed_error:  # The task has already matched the failure to the `error` pattern.
            result.allow_failure &= result.failed
        else:
            result.allow_failure = job.rules.allow_failure
        result.unexpected_pass = job.rules.expects_failure and result.status == "passed" and not result.flaky
        result.tolerances = {metric.name: metric.tolerance for metric in job.rules.metrics if metric.tolerance}
        has_failed = result.failed
        if has_failed and options.rerun:
            result.rerun = f"{options.rerun} --only {shlex.quote(job.id)}"
        if not result.reused:
            self._context.reuse.note(node.job, result)
        self._context.emit(JobFinished(job, result))
        if has_failed and options.fail_fast and not result.allow_failure and not self._stopping:
            self._stop(force=False)
        self._scheduler.finish(node, result.status)
        if self._references.is_wanted(job.id):
            self._references.add(in_folders(job, self._context.job_folder) if result.reused else job, result)
            self._unpark(job.id)
        if reference := reference_of(job):
            self._references.release(reference)

    def _abandon(self, signals: Signals) -> None:
        """Stops any jobs that are still running after an error in the loop, without recording their results."""
        executor, seen = self._context.executor, len(signals.stops)
        launches = {task.attempt.launch for task, _ in self._tasks.values() if task.attempt.launch}
        for task, _ in self._tasks.values():
            task.cancel(force=seen > 1)
        while launches:
            if len(signals.stops) > seen:
                seen = len(signals.stops)
                for launch in launches:
                    executor.stop(launch, force=True)
            launches -= {report.launch for report in executor.wait(_POLL_SECONDS) if isinstance(report, Ended)}
            if seen >= 3:
                break
        for task, _ in self._tasks.values():
            task.attempt.log.close()
