"""One job from its start to its result: `skip_if`, attempts and checks."""

import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from tipc.matrix.values import BadValue
from tipc.plan.job import Grant, Job
from tipc.plan.recipe import CARDS_VARIABLE
from tipc.runner.checks import Stamp, Verdict, judge, stamps_before
from tipc.runner.events import JobOutput, JobResult, JobRetrying, JobStarted, Launching, Listener, Status
from tipc.runner.executors.base import Began, Ended, Executor, Launch
from tipc.runner.executors.command import TOKEN_VARIABLE, Command
from tipc.runner.logs import Log, file_name, job_folder, write_failure
from tipc.runner.options import Options
from tipc.runner.preflight import width
from tipc.runner.resume import fingerprint

if TYPE_CHECKING:
    from concurrent.futures import Future

MAX_LOST_NODES = 3  # per job, so that one that brings its node down does not go on to all the others
_LARGE_LOG = 1 << 16


class Context(NamedTuple):
    """What all the tasks of a run share."""

    executor: Executor
    options: Options
    root: str
    folder: str
    emit: Listener
    in_background: Callable[[Callable[[], Verdict]], "Future[Verdict]"]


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
    """The runner passes on the executor's reports and calls `advance`, until `result` is set."""

    def __init__(self, job: Job, cards: tuple[str, ...] | None, context: Context) -> None:
        self.job = job
        self.granted = job  # with its real cards, folder and port, once it has them
        self.result: JobResult | None = None
        self.launch: Launch | None = None  # while the executor has it
        self.verdict: Future[Verdict] | None = None  # while a large log is being checked
        self._cards, self._context = cards, context
        self._name = file_name(job.id)
        self._timeout = context.options.timeout or job.rules.timeout
        self._retries = job.rules.retries if context.options.retries is None else context.options.retries
        self._probing = job.rules.skip_if is not None
        self._attempts, self._lost, self._seconds = 0, 0, 0.0
        self._started: float | None = None
        self._began: float | None = None
        self._node: str | None = None
        self._cancelled = self._timed_out = False
        self._stamps: list[Stamp] = []
        self._log: Log | None = None
        self._start()

    def began(self, report: Began) -> None:
        self._began, self._node = time.monotonic(), report.node
        self._started = self._started or time.time()
        if not self._probing:
            self._cards = self._cards if report.cards is None else report.cards
            self._context.emit(JobStarted(self.granted, self._attempts, self._cards_held(), report.node))

    def output(self, data: bytes) -> None:
        assert self._log
        self._log.write(data)
        self._context.emit(JobOutput(self.granted, self._log.path, self._log.size))

    def ended(self, report: Ended) -> None:
        assert self._log
        self.launch, self._ending = None, report
        self._seconds += time.monotonic() - (self._began or time.monotonic())
        if report.lost and self._lost < MAX_LOST_NODES and not (self._cancelled or self._timed_out):
            self._lost += 1
            self._attempts -= not self._probing
            self._try_again(report.problem)
        elif not self._probing:
            self._log.close()
            rules, log, stamps = self.granted.rules, self._log.path, self._stamps
            if self._log.size > _LARGE_LOG:
                self.verdict = self._context.in_background(lambda: judge(rules, log, stamps))
            else:
                self._conclude(judge(rules, log, stamps))
        elif self._cancelled or self._timed_out or report.exit_code is None:
            self._retries = -1
            self._conclude(Verdict({}, []))
        elif report.exit_code == 0:
            self._finish("skipped", "skip_if exited 0", Verdict({}, []))
        else:
            self._probing = False
            self._start()

    def advance(self) -> float:
        """Act on what is due, and return the seconds until more is."""
        if self.verdict is not None:
            if not self.verdict.done():
                return 0.01
            verdict, self.verdict = self.verdict.result(), None
            self._conclude(verdict)
        if not (self.launch and self._began and self._timeout) or self._timed_out or self._cancelled:
            return math.inf
        if (left := self._began + self._timeout - time.monotonic()) <= 0:
            if self._context.executor.has_exited(self.launch):  # tipc itself was held up, as by Ctrl-Z
                return math.inf
            self._timed_out = True
            self._context.executor.stop(self.launch)
        return max(left, 0)

    def cancel(self, force: bool) -> None:
        self._retries = -1
        if self.launch:
            self._cancelled = True
            self._context.executor.stop(self.launch, force)

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _start(self) -> None:
        self.close()
        self._began, self._timed_out = None, False
        self._attempts += not self._probing
        self._log = Log(self._context.folder, f"{self._name}.skip_if" if self._probing else self._name)
        token = os.urandom(8).hex()[1:]
        self._context.emit(Launching(self.job, token, self._probing))
        cards = 0 if self._probing else width(self.job)
        launch = Launch(self.job, token, cards, self._timeout, self._command(token), self._log.path)
        self._context.executor.start(launch)
        self.launch = launch

    def _command(self, token: str) -> Callable[[tuple[str, ...] | None, int | None], Command]:
        def command(cards: tuple[str, ...] | None, port: int | None) -> Command:
            # A cluster grants `skip_if` no card, and the job's expressions may not work without any.
            as_planned = self._probing and cards is not None
            try:
                grant = Grant(self._cards if cards is None or as_planned else cards, self._own_folder(), port)
                job = self.granted = self.job.granted(grant)
            except BadValue as error:  # an expression that works on the plan's cards but not on these
                return Command(
                    'echo "tipc: $TIPC_PROBLEM"; exit 2', self._context.root, {"TIPC_PROBLEM": error.message}
                )
            if job.rules.creates and not self._probing:
                self._stamps = stamps_before(job.rules.creates)
            cwd = self._context.root if job.cwd == "." else os.path.normpath(os.path.join(self._context.root, job.cwd))
            text = job.rules.skip_if if self._probing and job.rules.skip_if else job.command
            env = {**job.env, TOKEN_VARIABLE: token}
            if as_planned:
                env[CARDS_VARIABLE] = ""
            if "setsid" in text:  # in the place of bash, which leads the session, it would fork and exit 0 at once
                text += "\nexit"
            return Command(text, cwd, env)

        return command

    def _own_folder(self) -> str | None:
        if "job.dir" not in self.job.rules.late_names:
            return None
        folder = job_folder(self._context.folder, self.job.id)
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise write_failure(folder, error) from None
        return folder

    def _cards_held(self) -> tuple[str, ...]:
        if self._cards is not None or self._context.executor.is_cluster:
            return self._cards or ()
        return self.job.gpus.cards if self.job.gpus else ()

    def _conclude(self, verdict: Verdict) -> None:
        status: Status = "failed"
        if self._timed_out:
            status, reason = "timeout", f"timed out after {self._timeout:g} s"
        elif self._cancelled:
            status, reason = "cancelled", "the run was stopped"
        elif self._ending.exit_code != 0:
            reason = self._ending.problem or _describe_exit(self._ending.exit_code or 0)
        elif not (reason := "; ".join(verdict.problems)):
            status = "passed"
        if status != "passed" and self._attempts <= self._retries:
            self._try_again(reason)
        else:
            self._finish(status, f"skip_if: {reason}" if self._probing else reason, verdict)

    def _try_again(self, reason: str) -> None:
        self._context.emit(JobRetrying(self.granted, reason))
        self._start()

    def _finish(self, status: Status, reason: str, verdict: Verdict) -> None:
        assert self._log
        self._log.close()
        result = self.result = result_for(self.granted, status, reason)
        result.exit_code = None if self._probing else self._ending.exit_code
        result.attempts, result.seconds = self._attempts, round(self._seconds, 4)
        result.metrics = verdict.metrics
        result.better = {metric.name: metric.better for metric in self.granted.rules.metrics if metric.better}
        result.log = self._log.relative
        result.tail = self._log.tail(5, 200) if status == "passed" else self._log.tail(100, 600)
        result.started, result.node = self._started, self._node
        result.gpus = () if self._probing else self._cards_held()
        result.fingerprint = fingerprint(self.job)


def _describe_exit(code: int) -> str:
    with suppress(ValueError):
        return f"exit status {code} ({signal.Signals(code - 128).name})"
    return f"exit status {code}"
