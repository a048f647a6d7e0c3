"""Takes one job from its start to its result. Start reading at `Task._run`.

A task must never block the run loop, which serves all jobs from one thread. So its steps are generators: each yields
what it waits for, and is resumed once that has happened.
"""

import math
import os
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from tipc.execute.attempt import Attempt
from tipc.execute.context import Context, Pool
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

Value = TypeVar("Value")
Wait = Literal["command", "own card", "reference"]
Steps = Generator["Wait | Future[Any]", Any, Value]  # A future stands for work in a background thread.

_MAX_LOST_NODES = 3  # A job that brings its node down must not go on to all the others.
_CHECK_POLL_SECONDS = 0.005
_SECONDS_AFTER_A_STOP = 1  # A stopped run still waits this long, so that a job that has ended gets its verdict.
_LONG_TAIL, _SHORT_TAIL, _UNCUT_TAIL = (100, 600), (5, 200), (1000, 1 << 20)  # Each is (lines, width).
_PAST_TENSE = {"timeout": "timed out", "failed": "failed"}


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
    """Takes one job through its attempts and checks, until `result` is set.

    Meanwhile, `waits_for` tells the run loop what the task needs next:

    - "command": the loop calls `ended` once the command has ended.
    - "own card": the loop calls `run_alone` once the job has a card to itself.
    - "reference": the loop calls `compare` with the result of the job's `against` reference.
    - A future: the loop calls `advance` until the background work is done.
    """

    attempt: Attempt  # This is the latest launch.

    def __init__(
        self,
        job: Job,
        cards: tuple[str, ...] | None,
        context: Context,
        shares_card: Callable[[], bool],
        *,
        continues: bool,
    ) -> None:
        """Starts the job.

        Pass `continues=True` to restart a service that has not changed. Earlier passes of its clients then still count.
        """
        self.job = job
        self.waits_for: Wait | Future[Any] | None = None
        self.result: JobResult | None = None
        self._cards, self._context, self._shares_card, self._continues = cards, context, shares_card, continues
        self._retries = job.rules.retries if context.options.retries is None else context.options.retries
        if job.id == context.interactive:
            self._retries = 0
        self._attempts, self._lost_nodes, self._seconds = 0, 0, 0.0
        self._started: float | None = None
        self._repeats: list[Verdict] = []  # These are the verdicts of the current attempt's finished repeats.
        self._verdict = Verdict()
        self._failed_attempts: list[FailedAttempt] = []
        self._stopped_at = math.inf
        self._warm_failure = ""  # Once a warm start has failed, the job starts cold.
        self._unknown_error = ""  # This is the first error that `allow_failure` does not excuse.
        self._to_update = updated_files(job.rules) if context.options.update_golden else []
        self._key = context.keys.key(job)
        context.record_environment(self._key)
        self._steps = self._run()
        self._resume()

    @property
    def has_retries_left(self) -> bool:
        return self._attempts <= self._retries and self._may_start_again

    def began(self, report: Began) -> None:
        attempt = self.attempt
        attempt.began(report)
        self._started = self._started or attempt.started
        if not attempt.is_probe:
            repeat = len(self._repeats) + 1
            self._context.emit(JobStarted(attempt.job, self._attempts, self._cards_held(), report.node, repeat))

    def ended(self, report: Ended) -> None:
        self.attempt.ended(report)
        self._resume()

    def run_alone(self, cards: tuple[str, ...] | None) -> None:
        self._resume(cards)

    def compare(self, reference: Reference | None, *, was_parked: bool) -> None:
        """Compares this job with its `against` reference, which is `None` if the reference will never have a result."""
        # A parked job gave up its cards and locks while it waited for the reference, so it cannot be retried.
        self._resume((reference, was_parked))

    def advance(self) -> float:
        """Resumes the task if its background work is done, and enforces the time limits.

        Returns the seconds until it should be called again.
        """
        if (work := self._background_work) and work.done():
            self._resume(work.result())
        if self.result:
            return 0
        return _CHECK_POLL_SECONDS if self._background_work else self.attempt.enforce_timeout()

    def cancel(self, force: bool) -> None:
        self._stopped_at = min(self._stopped_at, time.monotonic())
        self.attempt.cancel(force)

    def _resume(self, answer: object = None) -> None:
        try:
            self.waits_for = self._steps.send(answer)
        except StopIteration as end:
            self.waits_for, self.result = None, end.value

    def _run(self) -> Steps[JobResult]:
        """Runs the job, with its repeats, retries and checks, and returns its result."""
        job = self.job
        may_skip = job.rules.skip_if is not None and self._context.reuse.may_skip(job)
        if may_skip and (result := (yield from self._ask_skip_if())):
            return result
        while True:
            status, reason = yield from self._launch(is_probe=False)
            if not (ending := self.attempt.ending):  # The run broke down before the command could start.
                return self._result(status, reason)

            # A lost node, or a warm start that was given up, says nothing about the job. Neither counts as an attempt.
            if self._may_move_to_another_node():
                self._lost_nodes += 1
                self._attempts -= 1
                self._prepare_retry(reason)
                continue
            if ending.was_warm and ending.exit_code is None and status == "failed" and self._may_start_again:
                self._attempts -= 1
                self._prepare_cold_start(reason)
                continue

            # Repeat the command until a repeat fails or there are enough, and then judge them together.
            repeat_passed = yield from self._check_repeat(status)
            if repeat_passed and len(self._repeats) < job.rules.repeat:
                if not self._is_stopped:
                    continue
                status, reason = "cancelled", "the run was stopped"
            status, reason = yield from self._judge_attempt(status, reason, repeat_passed)

            # Try a failed job again. That costs it no retry if its neighbours or its warm start may be to blame.
            if has_failed := status in ("failed", "timeout"):
                if (yield from self._ran_out_of_memory_on_shared_card()):
                    self._cards = yield "own card"
                    self._attempts -= 1
                    self._prepare_retry(f"{reason}; it ran out of memory on a shared card, and now has one to itself")
                    continue
                yield from self._match_failure_to_allowed_error()
                if ending.was_warm and ending.exit_code and not self.attempt.is_timed_out and self._may_start_again:
                    self._retries += 1
                    self._prepare_cold_start(reason)
                    continue
                if self.has_retries_left:
                    self._prepare_retry(reason)
                    continue

            problem = yield from self._keep_copies()
            if problem and status == "passed":
                return self._failure([problem])

            # A variant waits for its reference. If the two differ, it may be tried again, unless it was parked.
            own_failure = reason if has_failed and self._is_compared_despite_failure() else ""
            if (status == "passed" or own_failure) and reference_of(job):
                reference, was_parked = yield "reference"
                if not (reference and reference.result.status == "passed"):
                    return self._result(status, reason) if own_failure else self._result_without(reference)
                status, reason = yield from self._compare(reference, own_failure)
                if status == "failed" and was_parked and self._attempts <= self._retries:
                    reason += " (not tried again, as it ran before its reference)"
                elif status == "failed" and self.has_retries_left:
                    self._prepare_retry(reason)
                    continue

            # Nothing is left that could fail the job, so only now may its results become the stored ones.
            if status == "passed" and self._to_update:
                return (yield from self._update_stored_files())
            return self._result(status, reason)

    def _ask_skip_if(self) -> Steps[JobResult | None]:
        """Runs `skip_if`. Returns `None` if the job should run, and otherwise the job's result."""
        status, reason = yield from self._launch(is_probe=True)
        while self._may_move_to_another_node():
            self._lost_nodes += 1
            self._prepare_retry(reason)
            status, reason = yield from self._launch(is_probe=True)
        if not (ending := self.attempt.ending):
            return self._result(status, reason)
        if status == "passed":
            return self._result("skipped", "skip_if exited 0")
        if status == "failed" and ending.exit_code is not None:
            return None
        self._match_to_allowed_error([f"skip_if: {reason}"])
        return self._result(status, f"skip_if: {reason}")

    def _launch(self, *, is_probe: bool) -> Steps[tuple[Status, str]]:
        """Runs the job's command once, and returns a status and a reason. The output is not checked here.

        With `is_probe`, the job's `skip_if` command runs instead.
        """
        attempt = Attempt(self.job, self._cards, self._context, is_probe=is_probe, is_cold=bool(self._warm_failure))
        self.attempt = attempt
        attempt.start(self._continues, self._key)
        if attempt.launch:
            if not is_probe and not self._repeats:
                self._attempts += 1
            yield "command"
            self._seconds += attempt.seconds
        return attempt.outcome()

    def _may_move_to_another_node(self) -> bool:
        """Says whether to run the job again because the cluster lost its node.

        A service that was already ready is not moved, since its clients have its old address.
        """
        attempt = self.attempt
        if not (attempt.ending and attempt.ending.lost):
            return False
        return attempt.outcome()[0] == "failed" and self._lost_nodes < _MAX_LOST_NODES and not attempt.is_ready

    def _prepare_retry(self, reason: str) -> None:
        """Records the failed attempt, and forgets what its checks found, so that the retry starts afresh."""
        attempt = self.attempt
        if attempt.ending and not attempt.is_probe:
            tail = attempt.log.tail(*_LONG_TAIL, self._context.mask)
            self._failed_attempts.append(FailedAttempt(reason, attempt.ending.exit_code, attempt.log.relative, tail))
        self._repeats, self._verdict = [], Verdict()
        self._context.emit(JobRetrying(attempt.job, reason))

    def _prepare_cold_start(self, reason: str) -> None:
        self._warm_failure = reason
        self._prepare_retry(f"{reason}; confirming that with a cold start")

    def _check_repeat(self, status: Status) -> Steps[bool]:
        """Checks the output of one run of the job's command, and says whether that run passed."""
        if self.attempt.earlier is None:  # The job has no checks, or its command never started.
            found = Verdict()
        elif not self.attempt.log.is_whole:
            found = Verdict(["its output could not be written, and so not checked"])
        else:
            evidence, repeat = self._evidence(), len(self._repeats) + 1
            found = yield from self._in_background(lambda: examine(evidence, status == "passed", repeat))
        self._repeats.append(found)
        return status == "passed" and not (found.problems or tests_problem(found) or found.is_partial)

    def _judge_attempt(self, status: Status, reason: str, last_repeat_passed: bool) -> Steps[tuple[Status, str]]:
        """Decides whether an attempt passed, after the command's last `repeat`. Returns the status and the reason.

        This includes comparing the results with any `golden` values, which were saved from an earlier run.
        """
        attempt, rules = self.attempt, self.attempt.job.rules
        if attempt.earlier and (rules.golden or any(each.curves for each in self._repeats)):
            facts = self._evidence(), self._repeats, last_repeat_passed and status == "passed", attempt.log.path
            verdict = yield from self._in_background(lambda: with_stored_values(*facts))
        else:
            verdict = over_repeats(rules, self._repeats) if rules.has_checks else self._repeats[-1]
        self._verdict, failed_tests = verdict, tests_problem(verdict)
        if status == "passed" and verdict.is_partial:
            return "cancelled", "the run was stopped before its output had been checked"
        if status == "passed" and (verdict.problems or failed_tests):
            status, reason = "failed", "; ".join(verdict.problems)
        if status not in ("failed", "timeout"):
            return status, reason
        if reason and rules.repeat > 1 and not last_repeat_passed:
            reason += f" (in repeat {len(self._repeats)} of {rules.repeat})"
        return status, "; ".join(filter(None, [reason, failed_tests]))

    def _ran_out_of_memory_on_shared_card(self) -> Steps[bool]:
        """Says whether the job ran out of memory on a shared card, and so should run again on a card of its own."""
        if not self._may_start_again or self.job.is_service or self.job.width != 1 or not self._shares_card():
            return False
        log = self.attempt.log.path
        was_crowded = yield from self._in_background(lambda: says_card_was_crowded(log, lambda: self._is_stopped))
        return was_crowded and self._may_start_again  # The run may have been stopped during the search.

    def _match_failure_to_allowed_error(self) -> Steps[None]:
        """Checks whether the attempt failed with the error that `allow_failure` expects.

        Any other error is remembered, so that the job counts as a real failure.
        """
        attempt = self.attempt
        if not (pattern := attempt.job.rules.allowed_error):
            return
        from tipc.judging.allowance import Ending, unknown_error

        exit_code = attempt.ending.exit_code if attempt.ending and not attempt.is_timed_out else None
        ending = Ending(attempt.outcome()[1], exit_code, attempt.log.tail(*_UNCUT_TAIL, str))
        facts = ending, self._repeats[-1], self._verdict, self._evidence() if attempt.earlier else None
        error = yield from self._in_background(lambda: unknown_error(pattern, *facts))
        self._unknown_error = self._unknown_error or error

    def _match_to_allowed_error(self, problems: list[str]) -> None:
        """Checks `problems` against the error that `allow_failure` expects.

        The first problem that does not match is remembered, so that the job counts as a real failure.
        """
        if pattern := self.attempt.job.rules.allowed_error:
            from tipc.judging.allowance import unknown_problem

            self._unknown_error = self._unknown_error or unknown_problem(pattern, problems)

    def _is_compared_despite_failure(self) -> bool:
        """Says whether a job that failed its own checks is still worth comparing with its `against` reference.

        It is worth it in two cases, provided that the command exited 0:
        - `allow_failure` expects this failure. The comparison may find another, unexpected one.
        - A curve, such as the loss, has a bad point. The comparison may show that the trouble began earlier.
        """
        has_bad_point = any(curve.first_bad for curve in self._verdict.curves.values())
        is_allowed = bool(self.attempt.job.rules.allowed_error) and not self._unknown_error
        return (has_bad_point or is_allowed) and self.attempt.outcome()[0] == "passed"

    def _keep_copies(self) -> Steps[str | None]:
        """Saves the files that the step's `log` and `show` keys ask for. Returns an error message if that fails."""
        job, log = self.attempt.job, self.attempt.log.path
        # If the job's folder is missing, copying the log might create it, and so hide the fault from the next job.
        if not (job.rules.log or job.rules.show) or not os.path.isdir(job.cwd):
            return None
        return (yield from self._in_background(lambda: keep_copies(job.rules, log, self._context.mask)))

    def _result_without(self, reference: Reference | None) -> JobResult:
        """Returns the result of a job that cannot be compared, because its `against` reference did not pass."""
        name, status = reference_of(self.job), reference.result.status if reference else "cancelled"
        if status == "cancelled":
            return self._result("cancelled", f"the run was stopped before its reference {name} had a result")
        ended_how = _PAST_TENSE.get(status, f"was {status}")
        result = self._failure([f"its reference {name} {ended_how}, so there is nothing to compare with"])
        result.lacks_reference = True
        return result

    def _compare(self, reference: Reference, own_failure: str) -> Steps[tuple[Status, str]]:
        """Compares the job with its `against` reference, and returns its status and reason.

        If the job has already failed its own checks, `own_failure` says why.
        """
        verdict = self._verdict
        verdict.problems = []  # The problems so far are in `own_failure`.
        if self.attempt.job.rules.compared or verdict.curves:
            yield from self._in_background(lambda: self._add_differences(reference, bool(own_failure)), "comparisons")
        else:
            self._add_differences(reference, bool(own_failure))
        self._match_to_allowed_error(verdict.problems)
        if verdict.is_partial:
            return "cancelled", "the run was stopped before its files had been compared"
        reason = "; ".join(filter(None, [own_failure, *verdict.problems]))
        return "failed" if reason else "passed", reason

    def _add_differences(self, reference: Reference, has_failed: bool) -> None:
        """Compares the job's metrics and files with its reference's, and records each difference as a problem."""
        from tipc.judging.against import Expected, compare_metrics, with_values
        from tipc.judging.agree.reference import Side, compare_files
        from tipc.judging.curves import keep_curves

        job, verdict, context = self.attempt.job, self._verdict, self._context
        other, result = reference
        name = differing_values(other.params, job.params)
        metrics = with_values(job.rules.metrics, verdict) if has_failed else job.rules.metrics
        expected = Expected.of(name, result, os.path.join(context.folder, result.log or ""))
        try:
            compare_metrics(metrics, verdict, expected, self._checkpoint)
        except Abandoned:
            verdict.is_partial = True
            return
        if verdict.problems:  # The curves now have a point to mark.
            keep_curves(verdict, self.attempt.log.path)
        if job.rules.compared:
            evidence = self._evidence()
            ours = Side("it", job.rules, evidence.folder, len(self._repeats), verdict.compared)
            theirs = Side(name, other.rules, context.job_folder(other.id), other.rules.repeat, result.compared)
            compare_files(ours, theirs, evidence, verdict)

    def _update_stored_files(self) -> Steps[JobResult]:
        from tipc.judging.golden import update_stored

        evidence, verdict = self._evidence(), self._verdict
        yield from self._in_background(lambda: update_stored(evidence, verdict))
        if verdict.is_partial:
            return self._result("cancelled", "the run was stopped before its stored files had been written")
        if verdict.problems:
            return self._failure(verdict.problems)
        self._context.remark(f"wrote {', '.join(self._to_update)}")
        return self._result("passed", "")

    def _in_background(self, work: Callable[[], Value], pool: Pool = "checks") -> Steps[Value]:
        """Runs `work` in a thread, so that it does not block the run loop, and returns its value."""
        future = self._context.in_background(work, pool)
        if pool == "checks":  # Most checks are over at once, and the next job need not wait for a poll.
            with suppress(TimeoutError):
                future.exception(_CHECK_POLL_SECONDS)
        value: Value = yield future
        return value

    @property
    def _background_work(self) -> "Future[Any] | None":
        return None if isinstance(self.waits_for, str) else self.waits_for

    @property
    def _is_stopped(self) -> bool:
        return self._stopped_at < math.inf

    @property
    def _may_start_again(self) -> bool:
        return not self._is_stopped and not self.attempt.is_ready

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
        """Ends a slow check by raising `Abandoned`, if the run has been stopped. Slow checks call this now and then."""
        # A check gets one more second after the stop, so that a quick one can still finish.
        if self._is_stopped and time.monotonic() > self._stopped_at + _SECONDS_AFTER_A_STOP:
            raise Abandoned

    def _cards_held(self) -> tuple[str, ...]:
        if self.attempt.cards is not None or self._context.executor.grants_cards:
            return self.attempt.cards or ()
        return self.job.gpus.cards if self.job.gpus else ()

    def _failure(self, problems: list[str]) -> JobResult:
        self._match_to_allowed_error(problems)
        return self._result("failed", "; ".join(problems))

    def _result(self, status: Status, reason: str) -> JobResult:
        attempt, verdict = self.attempt, self._verdict
        result = result_for(attempt.job, status, reason)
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
