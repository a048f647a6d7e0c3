"""Runs a job's command once: builds it, logs its output, and enforces its time limits.

A job's `skip_if` command is run in the same way.
"""

import math
import os
import signal
import sys
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress

from tipc.errors import write_failure
from tipc.execute.context import Context
from tipc.execute.echo import Echo
from tipc.execute.executor import Began, Ended, Launch
from tipc.execute.hangs.stacks import stacks_of
from tipc.execute.hangs.variables import stack_variables
from tipc.execute.logs import Log, mask_own_logs
from tipc.execute.processors import THREADS_VARIABLE, threads_for
from tipc.execute.readiness import DEFAULT_SECONDS, Readiness, asks_nothing
from tipc.judging.earlier import EarlierOutputs
from tipc.model.events import JobOutput, Launching, ServiceReady
from tipc.model.job import CARDS_VARIABLE, Allocation, Job, NeededJob
from tipc.model.key import Key
from tipc.model.paths import file_name
from tipc.model.results import Stack, Status
from tipc.model.values import BadValue
from tipc.processes.command import TOKEN_VARIABLE, Command


class Attempt:
    def __init__(
        self, job: Job, cards: tuple[str, ...] | None, context: Context, *, is_probe: bool, is_cold: bool
    ) -> None:
        """Prepares one run of the job's command.

        With `is_probe`, the job's `skip_if` command runs instead. With `is_cold`, the step's `preload` is ignored.
        """
        self._planned, self._context = job, context
        self.job = job  # `_command` fills in its real cards, folder and port.
        self.cards, self.is_probe = cards, is_probe
        self.launch: Launch | None = None  # This is set only while the executor has the launch.
        self.ending: Ended | None = None
        self.node: str | None = None
        self.started: float | None = None  # This counts seconds since 1970.
        self.seconds = 0.0
        self.peak_gpu_memory: int | None = None
        self.stacks: Sequence[Stack] = ()
        self.earlier: EarlierOutputs | None = None  # `_command` sets this for a job that has checks.
        self.is_ready = self.is_cancelled = self.is_timed_out = False
        modules = () if is_probe or is_cold or job.is_service else (*job.rules.preload, *context.options.preload)
        self._preload = tuple(dict.fromkeys(modules))
        self._token = os.urandom(8).hex()[1:]
        self.timeout = context.options.timeout or job.rules.timeout or (DEFAULT_SECONDS if job.is_service else None)
        self._silence = job.rules.silence
        if job.id == context.interactive:
            self.timeout = self._silence = None
        self._heard = 0.0  # This is when the command began, or last printed something.
        self._seems_silent = self._was_silent = False
        self._began: float | None = None
        self._paused_before = 0.0
        self._host, self._port = "", 0
        self._is_dismissed = False  # tipc has ended this service because its work was done.
        self._twin: str | None = None  # This names another service that `ready` cannot tell from this one.
        context.mask.learn_from(*job.texts)
        self.log = Log(context.folder, file_name(job.id) + ".skip_if" * is_probe, context.mask, context.fail)
        self.log.is_checked = bool(job.rules.metrics or job.rules.fail_on)
        self._echo = Echo(context.mask) if job.id == context.interactive else None
        self._readiness = Readiness(self._token, self.timeout) if job.is_service and not is_probe else None

    def start(self, continues: bool, key: Key) -> None:
        job, context = self._planned, self._context
        context.emit(Launching(job, self._token, self.is_probe, continues, key))
        if context.error and not job.rules.always:  # It has no log, or a later run could not find its processes.
            self.is_cancelled = True
            self.log.close()
            return
        limit = None if job.is_service else self.timeout
        log = self.log.path if self.log.is_whole else None
        cards, cpus = (0, None) if self.is_probe else (job.width, job.rules.cpus)
        self.launch = Launch(job, self._token, cards, limit, self._command, log, cpus)
        context.executor.start(self.launch)

    def began(self, report: Began) -> None:
        self._began, self._paused_before = self._context.now(), self._context.paused_seconds
        self._heard = self._began
        self.started, self.node, self._host = time.time(), report.node, report.host
        if report.cards is not None and not self.is_probe:
            self.cards = report.cards

    def output(self, data: bytes) -> None:
        data = self._readiness.take_messages(data) if self._readiness else data
        if data:
            self._heard, self._seems_silent = self._context.now(), False
        self.log.write(data)
        if self._echo:
            _show(self._echo.feed(data))
        self._context.emit(JobOutput(self.job, self.log.path, self.log.size))
        if self._readiness and not (self.is_ready or self.is_timed_out or self.is_cancelled) and self.is_running():
            self._follow(self._readiness)

    def ended(self, report: Ended) -> None:
        self.launch, self.ending = None, report
        if self._echo:
            _show(self._echo.finish())
        size = self.log.size
        if report.dumps:
            self.stacks = stacks_of(report.dumps, self._context.mask)
            blocks = (f"\n{', '.join(stack.processes)}: {stack.text}\n" for stack in self.stacks)
            self.log.add_note(f"\ntipc: where its Python processes stood\n{''.join(blocks)}")
        self.log.close()
        if self.log.size > size:  # The log grew by the stacks, or by output that the masking had held back.
            self._context.emit(JobOutput(self.job, self.log.path, self.log.size))
        if "job.dir" in self.job.rules.late_names:
            mask_own_logs(self._context.job_folder(self.job.id), self._context.mask)
        if self.is_ready:
            self._context.ready_commands.pop(self._ready_command(), None)
        self.seconds = self._context.now() - self._began if self._began else 0.0
        if report.seconds is not None:
            self.seconds = max(report.seconds - (self._context.paused_seconds - self._paused_before), 0)
            # tipc may have been held up past the limit, as by SIGSTOP.
            self.is_timed_out |= not (self.is_ready or self.is_cancelled) and self.seconds > (self.timeout or math.inf)

    def enforce_timeout(self) -> float:
        """Stops a command that has exceeded its `timeout` or `silence`. Returns the seconds until the next check."""
        if not (self.launch and self._began) or self.is_timed_out or self.is_cancelled or self.is_ready:
            return math.inf
        now = self._context.now()
        in_all, of_silence = (
            self._began + (self.timeout or math.inf) - now,
            self._heard + (self._silence or math.inf) - now,
        )
        if (left := min(in_all, of_silence)) > 0:
            return left
        if not self.is_running():
            return math.inf
        if in_all > 0 and not self._seems_silent:  # tipc may have been held up, so it looks for output once more.
            self._seems_silent = True
            return 0
        self.is_timed_out, self._was_silent = True, in_all > 0
        self.log.mark_end()
        self._context.executor.stop_hung(self.launch)
        return 0

    def cancel(self, force: bool) -> None:
        if self.launch:
            self.is_cancelled |= not self._is_dismissed
            self._context.executor.stop(self.launch, force)

    def dismiss(self) -> None:
        """Stops a service that no job needs any more, without counting that as a failure."""
        if self.launch and not self.is_ready:
            self.cancel(force=False)
        elif self.launch and self.is_running():
            self._is_dismissed = True
            self._context.executor.stop(self.launch)

    def outcome(self) -> tuple[Status, str]:
        """Returns a status and a reason based on how the command ended, without checking its output."""
        if self._twin:
            return "failed", f"`ready` cannot tell it from {self._twin}; use {{{{ job.port }}}}, or give both a `lock`"
        if self._readiness and self._readiness.passes_by_itself and not self.is_cancelled:
            return "failed", "`ready` passed before it had started: an older server answers, or a file is left over"
        if self.is_timed_out and self._readiness and self._readiness.awaits_first_answer:
            return "timeout", "it never started, as `ready` gave no answer; `ready` must ask once and exit, not wait"
        if self._was_silent:
            return "timeout", f"no output for {self._silence:g} s" + ", before it was ready" * bool(self._readiness)
        if self.is_timed_out and self._readiness:
            said = self._context.mask(self._readiness.last_answer)[:300]
            return "timeout", f"not ready after {self.timeout:g} s" + (f"; `ready` said: {said}" if said else "")
        if self.is_timed_out:
            return "timeout", f"timed out after {self.timeout:g} s"
        if self.is_cancelled or self.ending is None:
            return "cancelled", "the run was stopped"
        if self.ending.problem:
            return "failed", self.ending.problem
        if self._is_dismissed or (self.ending.exit_code == 0 and not self._readiness):
            return "passed", ""
        reason = _describe_exit(self.ending.exit_code or 0)
        if self._readiness:
            return "failed", f"{reason}, before {'its clients had ended' if self.is_ready else 'it was ready'}"
        return "failed", reason

    def is_running(self) -> bool:
        return self.launch is not None and not self._context.executor.has_exited(self.launch)

    def _follow(self, readiness: Readiness) -> None:
        assert self.launch
        context = self._context
        if readiness.has_passed and not self._twin:
            self._twin = context.ready_commands.get(self._ready_command())
        if readiness.has_given_up or self._twin:
            context.executor.stop(self.launch)
        elif readiness.has_passed:
            self.is_ready = True
            context.addresses[self.job.id] = self._host, self._port
            if not asks_nothing(self.job.rules.ready or ""):
                context.ready_commands[self._ready_command()] = self.job.id
            context.emit(ServiceReady(self.job))

    def _ready_command(self) -> Hashable:
        """Returns a key for spotting two services that have the same `ready` check.

        If both ran `curl localhost:8000`, for example, both would seem ready as soon as one of them was.
        """
        env = frozenset((name, value) for name, value in self.job.env.items() if name != CARDS_VARIABLE)
        return self.job.rules.ready, self.job.cwd, env, self.node

    def _command(self, cards: tuple[str, ...] | None, port: int | None) -> Command:
        """Builds the command. The executor calls this once it knows the cards and the port."""
        context, planned = self._context, self._planned
        # A cluster grants `skip_if` no card, and the job's expressions may not work without any.
        as_planned = self.is_probe and cards is not None
        self._port = port or 0
        folder = self._folder(planned.id) if "job.dir" in planned.rules.late_names else None
        needs = {
            step: NeededJob(self._folder(job_id), *context.addresses.get(job_id, ("", 0)))
            for step, job_id in planned.named_needs.items()
        }
        try:
            allocation = Allocation(self.cards if cards is None or as_planned else cards, folder, port, needs)
            job = self.job = planned.allocated(allocation)
        except BadValue as error:  # An expression may work on the plan's cards and fail on these.
            return Command('echo "tipc: $TIPC_PROBLEM"; exit 2', context.root, {"TIPC_PROBLEM": error.message})
        if job.rules.has_checks and not self.is_probe:
            self.earlier = EarlierOutputs(job.rules, context.own_paths, not context.executor.runs_here)
        cwd = context.root if job.cwd == "." else os.path.normpath(os.path.join(context.root, job.cwd))
        text = job.rules.skip_if if self.is_probe and job.rules.skip_if else job.command
        if self._readiness and job.rules.ready:
            text = self._readiness.around(text, job.rules.ready, port, job.env)
        env = {**job.env, TOKEN_VARIABLE: self._token}
        if (threads := threads_for(job, context.equal_part)) and not os.environ.get(THREADS_VARIABLE):
            env[THREADS_VARIABLE] = str(threads)
        if job.rules.junit:  # By default, Jest leaves a test file that does not load out of its JUnit report.
            env.setdefault("JEST_JUNIT_REPORT_TEST_SUITE_ERRORS", "true")
        if self.timeout or self._silence:
            added = stack_variables(text, cwd, env, None if context.executor.runs_here else context.folder)
            env, self.log.hides_crash_dumps = env | added, "PYTHONFAULTHANDLER" in added
        if as_planned:
            env[CARDS_VARIABLE] = ""
        elif not context.executor.grants_cards and (self.cards is not None or job.gpus):
            env |= context.accelerator.variables(env[CARDS_VARIABLE].split(",") if env[CARDS_VARIABLE] else [])
        mark = [] if context.run_mark is None or not context.executor.runs_here else [context.run_mark]
        held = mark
        if leases := context.leases:
            env, held = env | leases.variables(job.id), [*mark, *leases.descriptors(job.id)]
        return Command(text, cwd, env, self._preload, held, has_mark=bool(mark))

    def _folder(self, job_id: str) -> str:
        folder = self._context.job_folder(job_id)
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            self._context.fail(write_failure(folder, error))
        return folder


def _show(data: bytes) -> None:
    with suppress(OSError):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _describe_exit(code: int) -> str:
    with suppress(ValueError):
        return f"exit status {code} ({signal.Signals(code - 128).name})"
    return f"exit status {code}"
