"""One job from its start to its result: `skip_if`, attempts with their repeats, checks, and the comparison."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from tipc.execute.attempt import Attempt
from tipc.execute.context import Context
from tipc.execute.executor import Began, Ended
from tipc.execute.gpu_memory import says_card_was_crowded
from tipc.execute.logs import keep_copies
from tipc.execute.references import Reference, reference_of
from tipc.judging.evidence import Evidence, Verdict
from tipc.judging.files import Abandoned
from tipc.judging.verdict import examine, over_repeats, tests_problem, with_stored_values
from tipc.model.events import JobRetrying, JobStarted
from tipc.model.job import Job
from tipc.model.paths import updated_files
from tipc.model.results import FailedAttempt, JobResult, Status, differing_values

if TYPE_CHECKING:
    from concurrent.futures import Future

MAX_LOST_NODES = 3  # per job, so that one that brings its node down does not go on to all the others
_CHECK_POLL_SECONDS = 0.005
_SECONDS_AFTER_A_STOP = 1  # a stopped run still waits this long, so that a job that has ended gets its verdict
_LONG_TAIL, _SHORT_TAIL = (100, 600), (5, 200)  # lines, and their width
_UNCUT_TAIL = 1000, 1 << 20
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
        self._warm_failure = ""  # once there is one, the job starts cold
        self._unknown_error = ""  # the first, in any attempt, that the `error` of `allow_failure` does not match
        self._known_failure = ""  # of its own checks, while it waits for its reference
        self._to_update = updated_files(job.rules) if context.options.update_golden else []
        self._key = context.keys.key(job)
        context.record_environment(self._key)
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
        self._seconds += attempt.seconds
        status, reason = attempt.outcome()
        # The clients of a service that was ready have its address, so it cannot move.
        if report.lost and status == "failed" and self._lost < MAX_LOST_NODES and not attempt.is_ready:
            self._lost += 1
            self._attempts -= not attempt.is_probe
            self._try_again(reason)
        elif report.was_warm and report.exit_code is None and status == "failed" and self._may_start_again:
            self._attempts -= 1  # it gave up its warm start, and has done nothing wrong
            self._start_cold(reason)
        elif not attempt.is_probe:
            self._check(status, reason)
        elif status == "passed":
            self._finish("skipped", "skip_if exited 0")
        elif status == "failed" and report.exit_code is not None:
            self._start(is_probe=False)
        else:
            self._note_problems([f"skip_if: {reason}"])
            self._finish(status, f"skip_if: {reason}")

    def advance(self) -> float:
        """Act on what is due, and return the seconds until more is."""
        if self._waiting and self._waiting[0].done():
            (work, then), self._waiting = self._waiting, None
            then(work.result())
        return 0 if self.result else _CHECK_POLL_SECONDS if self._waiting else self.attempt.enforce_timeout()

    def compare(self, reference: Reference | None) -> None:
        """`None` stands for a reference that will never have a result."""
        awaited, self.awaited = self.awaited, None
        job, verdict = self.attempt.job, self._verdict
        if self._known_failure and not (reference and reference.result.status == "passed"):
            self._finish("failed", self._known_failure)
        elif reference is None or reference.result.status == "cancelled":
            self._finish("cancelled", f"the run was stopped before its reference {awaited} had a result")
        elif (status := reference.result.status) != "passed":
            fate = _FATES.get(status, f"was {status}")
            reason = f"its reference {awaited} {fate}, so there is nothing to compare with"
            self._note_problems([reason])
            self._finish("failed", reason).lacks_reference = True
        else:
            verdict.problems = []  # any so far are in `_known_failure`
            if job.rules.compared or verdict.curves:
                work = self._context.in_background(lambda: self._hold_to(reference), "comparisons")
                self._waiting = work, lambda _: self._compared()
            else:
                self._hold_to(reference)
                self._compared()

    def run_alone(self, cards: tuple[str, ...] | None) -> None:
        reason, self.needs_card_alone, self._cards = self.needs_card_alone, "", cards
        self._attempts -= 1  # its neighbours may be to blame, so that one does not count
        self._try_again(f"{reason}; it ran out of memory on a shared card, and now has one to itself")

    def cancel(self, force: bool) -> None:
        self._stopped_at = min(self._stopped_at, time.monotonic())
        self.attempt.cancel(force)

    @property
    def _is_owed_a_retry(self) -> bool:
        return self._attempts <= self._retries

    @property
    def _may_start_again(self) -> bool:
        return self.has_room and self._stopped_at == math.inf and not self.attempt.is_ready

    def _start(self, is_probe: bool) -> None:
        self.attempt = Attempt(
            self.job, self._cards, self._context, is_probe=is_probe, is_cold=bool(self._warm_failure)
        )
        self.attempt.start(self._continues, self._key)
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

    def _start_cold(self, reason: str) -> None:
        self._warm_failure = reason
        self._try_again(f"{reason}; confirming that with a cold start")

    def _check(self, status: Status, reason: str) -> None:
        attempt = self.attempt
        if attempt.earlier is None:  # it has no checks, or its command never started
            self._examined(status, reason, Verdict())
        elif not attempt.log.is_whole:
            self._examined(status, reason, Verdict(["its output could not be written, and so not checked"]))
        else:
            evidence, repeat = self._evidence(), len(self._repeats) + 1
            self._in_background(
                lambda: examine(evidence, status == "passed", repeat),
                lambda found: self._examined(status, reason, found),
            )

    def _examined(self, status: Status, reason: str, found: Verdict) -> None:
        rules = self.attempt.job.rules
        self._repeats.append(found)
        is_sound = status == "passed" and not (found.problems or tests_problem(found) or found.is_partial)
        if is_sound and len(self._repeats) < rules.repeat:
            if self._stopped_at == math.inf:
                self._start(is_probe=False)
                return
            status, reason = "cancelled", "the run was stopped"
        if self.attempt.earlier and (rules.golden or any(each.curves for each in self._repeats)):
            facts = self._evidence(), self._repeats, is_sound and status == "passed", self.attempt.log.path
            self._in_background(lambda: with_stored_values(*facts), partial(self._judged, status, reason, is_sound))
        else:
            self._judged(status, reason, is_sound, over_repeats(rules, self._repeats) if rules.has_checks else found)

    def _judged(self, status: Status, reason: str, is_sound: bool, verdict: Verdict) -> None:
        """`verdict` is on the whole attempt, and `is_sound` says that its last repeat had no fault of its own."""
        rules, failed_tests = self.attempt.job.rules, tests_problem(verdict)
        self._verdict = verdict
        if status == "passed" and verdict.is_partial:
            status, reason = "cancelled", "the run was stopped before its output had been checked"
        elif status == "passed" and (verdict.problems or failed_tests):
            status, reason = "failed", "; ".join(verdict.problems)
        if status not in ("failed", "timeout"):
            self._conclude(status, reason)
            return
        if reason and rules.repeat > 1 and not is_sound:
            reason += f" (in repeat {len(self._repeats)} of {rules.repeat})"
        self._failed(status, "; ".join(filter(None, [reason, failed_tests])))

    def _failed(self, status: Status, reason: str) -> None:
        """Its command or its own checks have failed."""

        def searched(was_crowded: bool) -> None:
            if was_crowded and self._may_start_again:
                self.needs_card_alone = reason
            else:
                self._retry_or_conclude(status, reason)

        if self._may_start_again and not self.job.is_service and self.job.width == 1 and self.is_crowded():
            log = self.attempt.log.path
            self._in_background(lambda: says_card_was_crowded(log, lambda: self._stopped_at < math.inf), searched)
        else:
            searched(False)

    def _retry_or_conclude(self, status: Status, reason: str) -> None:
        attempt, pattern = self.attempt, self.attempt.job.rules.allowed_error

        def go_on(unknown_error: str) -> None:
            self._unknown_error = self._unknown_error or unknown_error
            ending = attempt.ending
            has_failed_warm = ending and ending.was_warm and ending.exit_code and not attempt.is_timed_out
            if has_failed_warm and self._may_start_again:
                self._retries += 1  # the fork may be to blame, so this one is free
                self._start_cold(reason)
            elif self.has_retries_left:
                self._try_again(reason)
            else:
                # An allowed error must not hide a failed comparison, nor a bad point an earlier drift.
                has_bad_point = any(curve.first_bad for curve in self._verdict.curves.values())
                if (has_bad_point or (pattern and not self._unknown_error)) and attempt.outcome()[0] == "passed":
                    self._known_failure = reason
                self._conclude(status, reason)

        if not pattern:
            go_on("")
            return
        from tipc.judging.allowance import Ending, unknown_error

        exit_code = attempt.ending.exit_code if attempt.ending and not attempt.is_timed_out else None
        ending = Ending(attempt.outcome()[1], exit_code, attempt.log.tail(*_UNCUT_TAIL, str))
        facts = ending, self._repeats[-1], self._verdict, self._evidence() if attempt.earlier else None
        self._in_background(lambda: unknown_error(pattern, *facts), go_on)

    def _conclude(self, status: Status, reason: str) -> None:
        """The last attempt is over, and only a comparison may be left."""
        rules = self.attempt.job.rules

        def copied(problem: str | None) -> None:
            if status == "passed" and problem:
                self._note_problems([problem])
                self._finish("failed", problem)
            elif (status == "passed" or self._known_failure) and (reference := reference_of(self.job)):
                self.awaited = reference
            elif status == "passed":
                self._pass()
            else:
                self._finish(status, reason)

        # Where the job's folder is missing, making one for the log would hide that from the next job.
        if (rules.log or rules.show) and os.path.isdir(self.attempt.job.cwd):
            self._in_background(lambda: keep_copies(rules, self.attempt.log.path, self._context.mask), copied)
        else:
            copied(None)

    def _hold_to(self, reference: Reference) -> None:
        from tipc.judging.against import Expected, compare_metrics, with_values
        from tipc.judging.agree.reference import Side, compare_files
        from tipc.judging.curves import keep_curves

        job, verdict, context = self.attempt.job, self._verdict, self._context
        other, result = reference
        name = differing_values(other.params, job.params)
        metrics = with_values(job.rules.metrics, verdict) if self._known_failure else job.rules.metrics
        expected = Expected.of(name, result, os.path.join(context.folder, result.log or ""))
        try:
            compare_metrics(metrics, verdict, expected, self._checkpoint)
        except Abandoned:
            verdict.is_partial = True
            return
        if verdict.problems:  # they now have a point to mark
            keep_curves(verdict, self.attempt.log.path)
        if job.rules.compared:
            evidence = self._evidence()
            ours = Side("it", job.rules, evidence.folder, len(self._repeats), verdict.compared)
            theirs = Side(name, other.rules, context.job_folder(other.id), other.rules.repeat, result.compared)
            compare_files(ours, theirs, evidence, verdict)

    def _pass(self) -> None:
        """Nothing is left that could fail it, so only now may its results become the stored ones."""
        if not self._to_update:
            self._finish("passed", "")
            return
        from tipc.judging.golden import update_stored

        evidence, verdict = self._evidence(), self._verdict

        def updated(_: None) -> None:
            if verdict.is_partial:
                self._finish("cancelled", "the run was stopped before its stored files had been written")
            elif verdict.problems:
                self._note_problems(verdict.problems)
                self._finish("failed", "; ".join(verdict.problems))
            else:
                self._context.remark(f"wrote {', '.join(self._to_update)}")
                self._finish("passed", "")

        self._in_background(lambda: update_stored(evidence, verdict), updated)

    def _compared(self) -> None:
        verdict = self._verdict
        self._note_problems(verdict.problems)
        reason = "; ".join(filter(None, [self._known_failure, *verdict.problems]))
        if verdict.is_partial:
            self._finish("cancelled", "the run was stopped before its files had been compared")
        elif not reason:
            self._pass()
        elif self.has_retries_left:
            self._try_again(reason)
        else:
            is_owed_a_retry = self._is_owed_a_retry and not self.has_room
            self._finish("failed", reason + " (not tried again, as it ran before its reference)" * is_owed_a_retry)

    def _note_problems(self, problems: list[str]) -> None:
        """Holds them to the `error` of `allow_failure`."""
        if pattern := self.attempt.job.rules.allowed_error:
            from tipc.judging.allowance import unknown_problem

            self._unknown_error = self._unknown_error or unknown_problem(pattern, problems)

    def _evidence(self) -> Evidence:
        attempt, context = self.attempt, self._context
        assert attempt.earlier
        folder = context.job_folder(self.job.id)
        return Evidence(
            attempt.job.rules,
            attempt.log.unmasked_path,
            folder,
            attempt.earlier,
            context.own_paths,
            context.mask,
            self._checkpoint,
            self._to_update,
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
        if self.attempt.cards is not None or self._context.executor.grants_cards:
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
        if attempt.job.rules.allowed_error and result.failed:
            result.allow_failure = not self._unknown_error
            if self._unknown_error:
                verdict.warnings.append(f"the `error` of allow_failure does not match: {self._unknown_error[:300]}")
        result.attempts, result.seconds = self._attempts, round(self._seconds, 4)
        verdict.copy_to(result)
        result.better = {metric.name: metric.direction for metric in attempt.job.rules.metrics if metric.direction}
        result.key, result.time_limit = self._key, attempt.timeout
        result.earlier_attempts = self._failed_attempts
        result.log = attempt.log.relative
        result.tail = attempt.log.tail(*(_SHORT_TAIL if status == "passed" else _LONG_TAIL), self._context.mask)
        result.started, result.node, result.stacks = self._started, attempt.node, attempt.stacks
        return result
