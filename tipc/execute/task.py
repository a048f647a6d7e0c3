"""One job from its start to its result: `skip_if`, attempts and checks."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tipc.execute.attempt import Attempt
from tipc.execute.checks.verdict import Evidence, Verdict, has_checks, judge
from tipc.execute.context import Context
from tipc.execute.executor import Began, Ended
from tipc.execute.logs import keep_copies
from tipc.model.events import JobRetrying, JobStarted
from tipc.model.fingerprint import fingerprint
from tipc.model.job import Job
from tipc.model.results import JobResult, Status

if TYPE_CHECKING:
    from concurrent.futures import Future

MAX_LOST_NODES = 3  # per job, so that one that brings its node down does not go on to all the others
_CHECK_POLL_SECONDS = 0.005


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
        allow_failure=job.rules.allow_failure,
    )


class Task:
    """The loop passes on the executor's reports and calls `advance`, until `result` is set."""

    attempt: Attempt  # the latest

    def __init__(self, job: Job, cards: tuple[str, ...] | None, context: Context, *, continues: bool = False) -> None:
        """`continues` is for a service that starts again, the same as when earlier clients passed with it."""
        self.job = job
        self.result: JobResult | None = None
        self._cards, self._context, self._continues = cards, context, continues
        self._retries = job.rules.retries if context.options.retries is None else context.options.retries
        self._attempts, self._lost, self._seconds = 0, 0, 0.0
        self._started: float | None = None
        self._is_abandoned = False
        self._warm_failure = ""
        # Checks and copies run in a thread, since they may take long. This is that work, and what comes after it.
        self._waiting: tuple[Future[Any], Callable[[Any], None]] | None = None
        self._start(is_probe=job.rules.skip_if is not None and context.reuse.may_skip(job))

    def began(self, report: Began) -> None:
        attempt = self.attempt
        attempt.began(report)
        self._started = self._started or attempt.started
        if not attempt.is_probe:
            self._context.emit(JobStarted(attempt.job, self._attempts, self._cards_held(), report.node))

    def ended(self, report: Ended) -> None:
        attempt = self.attempt
        attempt.ended(report)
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
            self._finish("skipped", "skip_if exited 0", Verdict({}, [], []))
        elif status == "failed" and report.exit_code is not None:
            self._start(is_probe=False)
        else:
            self._finish(status, f"skip_if: {reason}", Verdict({}, [], []))

    def advance(self) -> float:
        """Act on what is due, and return the seconds until more is."""
        if self._waiting and self._waiting[0].done():
            (work, then), self._waiting = self._waiting, None
            then(work.result())
        return 0 if self.result else _CHECK_POLL_SECONDS if self._waiting else self.attempt.enforce_timeout()

    def cancel(self, force: bool) -> None:
        self._retries = -1
        self._is_abandoned = True
        self.attempt.cancel(force)

    def _start(self, is_probe: bool) -> None:
        self.attempt = Attempt(
            self.job, self._cards, self._context, is_probe=is_probe, is_cold=bool(self._warm_failure)
        )
        self.attempt.start(self._continues)
        if self.attempt.launch:
            self._attempts += not is_probe
        else:
            self._finish(*self.attempt.outcome(), Verdict({}, [], []))

    def _try_again(self, reason: str) -> None:
        self._context.emit(JobRetrying(self.attempt.job, reason))
        self._start(self.attempt.is_probe)

    def _check(self, status: Status, reason: str) -> None:
        attempt, context = self.attempt, self._context
        rules = attempt.job.rules
        if not has_checks(rules):
            self._conclude(status, reason, Verdict({}, [], []))
        elif not attempt.log.is_whole:
            self._conclude(status, reason, Verdict({}, ["its output could not be written, and so not checked"], []))
        else:
            evidence = Evidence(
                rules, attempt.log.path, attempt.before, context.own_paths, context.mask, lambda: self._is_abandoned
            )
            self._in_background(lambda: judge(evidence), lambda verdict: self._conclude(status, reason, verdict))

    def _conclude(self, status: Status, reason: str, verdict: Verdict) -> None:
        attempt = self.attempt
        if status == "passed" and verdict.is_partial:
            status, reason = "cancelled", "the run was stopped before its output had been checked"
        elif status == "passed" and verdict.problems:
            status, reason = "failed", "; ".join(verdict.problems)
        if status in ("failed", "timeout") and attempt.ending and attempt.ending.was_warm and not self._is_abandoned:
            self._warm_failure = reason
            self._attempts -= 1  # the fork may be to blame, so this one does not count
            self._try_again(f"{reason}; confirming that with a cold start")
            return
        if status == "passed" and self._warm_failure:
            verdict.warnings.append(f"it passed with a cold start, after a warm one had failed ({self._warm_failure})")
        if status in ("failed", "timeout") and self._attempts <= self._retries and not attempt.is_ready:
            self._try_again(reason)
            return

        def finish(problem: str | None) -> None:
            is_spoilt = status == "passed" and problem
            self._finish("failed" if is_spoilt else status, problem if is_spoilt and problem else reason, verdict)

        # Where the job's folder is missing, making one for the log would hide that from the next job.
        rules = attempt.job.rules
        if (rules.log or rules.show) and os.path.isdir(attempt.job.cwd):
            self._in_background(lambda: keep_copies(rules, attempt.log.path), finish)
        else:
            finish(None)

    def _in_background(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        future = self._context.in_background(work)
        self._waiting = future, then
        with suppress(TimeoutError):  # most checks are over at once, and the next job need not wait for a poll
            future.exception(_CHECK_POLL_SECONDS)

    def _cards_held(self) -> tuple[str, ...]:
        if self.attempt.cards is not None or self._context.executor.is_cluster:
            return self.attempt.cards or ()
        return self.job.gpus.cards if self.job.gpus else ()

    def _finish(self, status: Status, reason: str, verdict: Verdict) -> None:
        attempt = self.attempt
        result = self.result = result_for(attempt.job, status, reason)
        if attempt.ending and not attempt.is_probe:
            result.exit_code, result.peak_memory = attempt.ending.exit_code, attempt.ending.peak_memory
            result.gpus = self._cards_held()
        result.attempts, result.seconds = self._attempts, round(self._seconds, 4)
        result.metrics, result.warnings, result.created = verdict.metrics, verdict.warnings, verdict.created
        result.better = {metric.name: metric.direction for metric in attempt.job.rules.metrics if metric.direction}
        result.log = attempt.log.relative
        lines, width = (5, 200) if status == "passed" else (100, 600)
        result.tail = attempt.log.tail(lines, width, self._context.mask)
        result.started, result.node = self._started, attempt.node
        result.fingerprint = fingerprint(self.job, skipped=status == "skipped")
