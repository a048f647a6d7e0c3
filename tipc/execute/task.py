"""One job from its start to its result: `skip_if`, attempts with their repeats, checks, and the comparison."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tipc.execute.attempt import Attempt
from tipc.execute.checks.evidence import Evidence, Verdict
from tipc.execute.checks.files import Abandoned
from tipc.execute.checks.verdict import examine, over_repeats, tests_problem
from tipc.execute.context import Context
from tipc.execute.executor import Began, Ended
from tipc.execute.gpu_memory import says_out_of_memory
from tipc.execute.logs import keep_copies
from tipc.execute.references import Reference, reference_of
from tipc.model.events import JobRetrying, JobStarted
from tipc.model.fingerprint import fingerprint
from tipc.model.job import Job
from tipc.model.results import FailedAttempt, JobResult, Status

if TYPE_CHECKING:
    from concurrent.futures import Future

MAX_LOST_NODES = 3  # per job, so that one that brings its node down does not go on to all the others
_CHECK_POLL_SECONDS = 0.005
_SECONDS_AFTER_A_STOP = 1  # a stopped run still waits this long, so that a job that has ended gets its verdict
_LONG_TAIL, _SHORT_TAIL = (100, 600), (5, 200)  # lines, and their width
_FATES = {"timeout": "timed out", "failed": "failed"}


def result_for(job: Job, status: Status, reason: str = "") -> JobResult:
    return JobResult(
        id=job.id,
        source=job.source,
        step=job.step,
        params=job.params,
        command=job.command,
        cwd=job.cwd,
        status=status,
        reason=reason,
        reference=reference_of(job),
    )


class Task:
    """The loop passes on the executor's reports and calls `advance`, until `result` is set.

    A variant that has passed its own checks sets `awaited`, and goes on once the loop calls `compare`.
    """

    attempt: Attempt  # the latest run of the command

    def __init__(self, job: Job, cards: tuple[str, ...] | None, context: Context, *, continues: bool = False) -> None:
        """`continues` is for a service that starts again, the same as when earlier clients passed with it."""
        self.job = job
        self.result: JobResult | None = None
        self.awaited: str | None = None  # the id of its reference
        self.has_room = True  # without its slot, cards and locks, it cannot be tried again
        self.is_crowded: Callable[[], bool] = lambda: False  # whether it shares its card
        self.needs_card_alone = ""  # why; it goes on once the loop calls `run_alone`
        self._cards, self._context, self._continues = cards, context, continues
        self._retries = job.rules.retries if context.options.retries is None else context.options.retries
        self._retries *= job.id != context.interactive
        self._attempts, self._lost, self._seconds = 0, 0, 0.0
        self._started: float | None = None
        self._repeats: list[Verdict] = []  # of this attempt so far
        self._verdict = Verdict()
        self._failed_attempts: list[FailedAttempt] = []
        self._stopped_at = math.inf
        self._warm_failure = ""
        self._snapshot = context.inputs.before(job)
        self._inputs = self._snapshot.digests
        # Checks and copies run in a thread, since they may take long. This is that work, and what comes after it.
        self._waiting: tuple[Future[Any], Callable[[Any], None]] | None = None
        self._start(is_probe=job.rules.skip_if is not None and context.reuse.may_skip(job))

    @property
    def has_retries_left(self) -> bool:
        return self._is_owed_a_retry and self._may_start_again

    def began(self, report: Began) -> None:
        attempt = self.attempt
        attempt.began(report)
        self._started = self._started or attempt.started
        if not attempt.is_probe:
            repeat = len(self._repeats) + 1
            self._context.emit(JobStarted(attempt.job, self._attempts, self._cards_held(), report.node, repeat))

    def ended(self, report: Ended) -> None:
        attempt = self.attempt
        attempt.ended(report)
        self._inputs = self._context.inputs.after(self._snapshot)
        self._seconds += attempt.seconds
        status, reason = attempt.outcome()
        # The clients of a service that was ready have its address, so it cannot move.
        if report.lost and status == "failed" and self._lost < MAX_LOST_NODES and not attempt.is_ready:
            self._lost += 1
            self._attempts -= not attempt.is_probe
            self._try_again(reason)
        elif not attempt.is_probe:
            self._check(status, reason)
        elif status == "passed":
            self._finish("skipped", "skip_if exited 0")
        elif status == "failed" and report.exit_code is not None:
            self._start(is_probe=False)
        else:
            self._finish(status, f"skip_if: {reason}")

    def advance(self) -> float:
        """Act on what is due, and return the seconds until more is."""
        if self._waiting and self._waiting[0].done():
            (work, then), self._waiting = self._waiting, None
            then(work.result())
        return 0 if self.result else _CHECK_POLL_SECONDS if self._waiting else self.attempt.enforce_timeout()

    def compare(self, reference: Reference | None) -> None:
        """`None` stands for a reference that will never have a result."""
        from tipc.execute.checks.against import compare_metrics
        from tipc.execute.checks.agree.reference import compare_files

        awaited, self.awaited = self.awaited, None
        job, verdict = self.attempt.job, self._verdict
        if reference is None or reference.result.status == "cancelled":
            self._finish("cancelled", f"the run was stopped before its reference {awaited} had a result")
        elif (status := reference.result.status) != "passed":
            fate = _FATES.get(status, f"was {status}")
            reason = f"its reference {awaited} {fate}, so there is nothing to compare with"
            self._finish("failed", reason).lacks_reference = True
        else:
            compare_metrics(job, verdict, reference)
            if not job.rules.compared:
                self._compared()
                return
            evidence = self._evidence()
            work = self._context.in_background(lambda: compare_files(job, evidence, verdict, reference), "comparisons")
            self._waiting = work, lambda _: self._compared()

    def run_alone(self, cards: tuple[str, ...] | None) -> None:
        reason, self.needs_card_alone, self._cards = self.needs_card_alone, "", cards
        self._attempts -= 1  # its neighbours may be to blame, so that one does not count
        self._try_again(f"{reason}; it ran out of memory on a shared card, and now has one to itself")

    def cancel(self, force: bool) -> None:
        self._stopped_at = min(self._stopped_at, time.monotonic())
        self.attempt.cancel(force)

    @property
    def _is_owed_a_retry(self) -> bool:
        """If it fails. A warm failure is confirmed cold, whatever `retries` says."""
        return self._attempts <= self._retries or bool(self.attempt.ending and self.attempt.ending.was_warm)

    @property
    def _may_start_again(self) -> bool:
        return self.has_room and self._stopped_at == math.inf and not self.attempt.is_ready

    def _start(self, is_probe: bool) -> None:
        self.attempt = Attempt(
            self.job, self._cards, self._context, is_probe=is_probe, is_cold=bool(self._warm_failure)
        )
        self.attempt.start(self._continues, self._inputs)
        if self.attempt.launch:
            self._attempts += not (is_probe or self._repeats)
        else:
            self._finish(*self.attempt.outcome())

    def _try_again(self, reason: str) -> None:
        """From the first repeat on."""
        attempt, mask = self.attempt, self._context.mask
        if attempt.ending and not attempt.is_probe:
            tail = attempt.log.tail(*_LONG_TAIL, mask)
            self._failed_attempts.append(FailedAttempt(reason, attempt.ending.exit_code, attempt.log.relative, tail))
        self._repeats, self._verdict = [], Verdict()
        self._context.emit(JobRetrying(attempt.job, reason))
        self._start(attempt.is_probe)

    def _check(self, status: Status, reason: str) -> None:
        attempt = self.attempt
        if attempt.earlier is None:  # it has no checks, or its command never started
            self._examined(status, reason, Verdict())
        elif not attempt.log.is_whole:
            self._examined(status, reason, Verdict(["its output could not be written, and so not checked"]))
        else:
            evidence = self._evidence()
            self._in_background(
                lambda: examine(evidence, status == "passed"), lambda found: self._examined(status, reason, found)
            )

    def _examined(self, status: Status, reason: str, found: Verdict) -> None:
        rules = self.attempt.job.rules
        self._repeats.append(found)
        failed_tests = tests_problem(found)
        is_sound = status == "passed" and not (found.problems or failed_tests or found.is_partial)
        if is_sound and len(self._repeats) < rules.repeat:
            if self._stopped_at == math.inf:
                self._start(is_probe=False)
                return
            status, reason = "cancelled", "the run was stopped"
        verdict = self._verdict = over_repeats(rules, self._repeats) if rules.has_checks else found
        if status == "passed" and verdict.is_partial:
            status, reason = "cancelled", "the run was stopped before its output had been checked"
        elif status == "passed" and (verdict.problems or failed_tests):
            status, reason = "failed", "; ".join(verdict.problems)
        if status in ("failed", "timeout"):
            if reason and rules.repeat > 1 and not is_sound:
                reason += f" (in repeat {len(self._repeats)} of {rules.repeat})"
            reason = "; ".join(filter(None, [reason, failed_tests]))
            if self._has_tried_again(reason):
                return

        def copied(problem: str | None) -> None:
            if status == "passed" and problem:
                self._finish("failed", problem)
            elif status == "passed" and (reference := reference_of(self.job)):
                self.awaited = reference
            else:
                self._finish(status, reason)

        # Where the job's folder is missing, making one for the log would hide that from the next job.
        if (rules.log or rules.show) and os.path.isdir(self.attempt.job.cwd):
            self._in_background(lambda: keep_copies(rules, self.attempt.log.path), copied)
        else:
            copied(None)

    def _compared(self) -> None:
        verdict = self._verdict
        if verdict.is_partial:
            self._finish("cancelled", "the run was stopped before its files had been compared")
        elif not verdict.problems:
            self._finish("passed", "")
        elif not self._has_tried_again(reason := "; ".join(verdict.problems)):
            is_owed_a_retry = self._is_owed_a_retry and not self.has_room
            self._finish("failed", reason + " (not tried again, as it ran before its reference)" * is_owed_a_retry)

    def _has_tried_again(self, reason: str) -> bool:
        """After a failure, where it may be."""
        if self._may_start_again and self._ran_out_of_shared_memory():
            self.needs_card_alone = reason
        elif self._may_start_again and self.attempt.ending and self.attempt.ending.was_warm:
            self._warm_failure = reason
            self._attempts -= 1  # the fork may be to blame, so this one does not count
            self._try_again(f"{reason}; confirming that with a cold start")
        elif self.has_retries_left:
            self._try_again(reason)
        else:
            return False
        return True

    def _ran_out_of_shared_memory(self) -> bool:
        if self.job.is_service or self.job.width != 1:
            return False
        return says_out_of_memory(self.attempt.log.tail(*_LONG_TAIL, str)) and self.is_crowded()

    def _evidence(self) -> Evidence:
        attempt, context = self.attempt, self._context
        assert attempt.earlier
        folder = context.job_folder(self.job.id)
        return Evidence(
            attempt.job.rules,
            attempt.log.path,
            folder,
            attempt.earlier,
            context.own_paths,
            context.mask,
            self._checkpoint,
        )

    def _checkpoint(self) -> None:
        if self._stopped_at < math.inf and time.monotonic() > self._stopped_at + _SECONDS_AFTER_A_STOP:
            raise Abandoned

    def _in_background(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        future = self._context.in_background(work)
        self._waiting = future, then
        with suppress(TimeoutError):  # most checks are over at once, and the next job need not wait for a poll
            future.exception(_CHECK_POLL_SECONDS)

    def _cards_held(self) -> tuple[str, ...]:
        if self.attempt.cards is not None or self._context.executor.is_cluster:
            return self.attempt.cards or ()
        return self.job.gpus.cards if self.job.gpus else ()

    def _finish(self, status: Status, reason: str) -> JobResult:
        attempt, verdict = self.attempt, self._verdict
        result = self.result = result_for(attempt.job, status, reason)
        if attempt.ending and not attempt.is_probe:
            result.exit_code, result.peak_memory = attempt.ending.exit_code, attempt.ending.peak_memory
            result.gpus, result.peak_gpu_memory = self._cards_held(), attempt.peak_gpu_memory
        if status == "passed" and self._warm_failure:
            verdict.warnings.append(f"it passed with a cold start, after a warm one had failed ({self._warm_failure})")
        result.attempts, result.seconds = self._attempts, round(self._seconds, 4)
        verdict.copy_to(result)
        result.better = {metric.name: metric.direction for metric in attempt.job.rules.metrics if metric.direction}
        result.inputs = self._inputs if self._attempts else {}
        result.earlier_attempts = self._failed_attempts
        result.log = attempt.log.relative
        result.tail = attempt.log.tail(*(_SHORT_TAIL if status == "passed" else _LONG_TAIL), self._context.mask)
        result.started, result.node = self._started, attempt.node
        result.fingerprint = fingerprint(self.job, skipped=status == "skipped")
        return result
