"""Chooses the warm process from which to fork each job, and starts new ones as needed.

A job that cannot be forked safely is started cold, in the usual way.
"""

import os
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field

from tipc.execute.executor import Launch
from tipc.processes.children import Children
from tipc.processes.command import Command
from tipc.processes.spawn import Supervisor
from tipc.warm.process import WarmProcess
from tipc.warm.python_command import Cold, PythonCommand, parse

MOST_PROCESSES = 16
LONGEST_WAIT = 300.0
# An import that takes this much longer than the job's whole time-out is assumed to hang.
WAIT_BEYOND_TIMEOUT = 20.0
_MOST_RESTARTS = 2  # A job starts cold once this many warm processes have become unusable while it waited.
_TRAIT_NAMES = {"(folder)": "their script's folder", "(script)": "their script", "(arguments)": "their arguments"}

_Traits = Mapping[str, str]  # These are a job's variables, plus its `(folder)`, `(script)` and `(arguments)`.


@dataclass
class _Kind:
    """Holds what tipc has learned about a group of jobs that share an interpreter, folder and `preload` list."""

    decisive: set[str] = field(default_factory=set)  # The imports are known to depend on these traits.
    cold_targets: set[str] = field(default_factory=set)  # These scripts and modules must start cold.


@dataclass
class _Absence:
    """Remembers that a module in `preload` is not installed.

    A job may install it later, so tipc tries the import again after 1, 2, 4, 8... more jobs.
    """

    reason: str = ""
    jobs: int = 0  # This many jobs have asked for the module since it was found missing.


@dataclass(eq=False)
class _Job:
    launch: Launch
    command: Command
    python: PythonCommand
    kind: _Kind
    traits: _Traits
    restarts: int = 0
    waits_for: "_Member | None" = None
    since: float = 0.0

    @property
    def imports(self) -> Hashable:
        return self.python.executable, tuple(self.command.preload)

    @property
    def search(self) -> Hashable:
        """Returns the settings that decide where Python looks for modules, as a dict key."""
        return id(self.kind), self.traits["(folder)"], self.traits.get("PYTHONPATH")


@dataclass(eq=False)
class _Member:
    """Tracks one warm process of the pool."""

    process: WarmProcess
    first: _Job  # The process was started with this job's settings.
    is_ready: bool = False
    is_outdated: bool = False
    asked: tuple[_Job, Supervisor] | None = None
    running: int = 0
    last_used: float = 0.0

    def may_suit(self, job: _Job) -> bool:
        is_alike = all(job.traits.get(name) == self.first.traits.get(name) for name in job.kind.decisive)
        return job.kind is self.first.kind and is_alike and not self.is_outdated


class Pool:
    """Assigns jobs to warm processes without blocking.

    A job may have to wait for its warm process to finish the imports. To start such jobs, call `advance` each time
    that `children.wait()` returns.
    """

    def __init__(
        self, children: Children[Launch], inherited: Mapping[str, str], remark: Callable[[Launch, str], None]
    ) -> None:
        self._children, self._inherited, self._remark = children, inherited, remark
        self._kinds: dict[Hashable, _Kind] = {}
        self._failures: dict[Hashable, str] = {}
        self._absences: dict[Hashable, _Absence] = {}
        self._members: list[_Member] = []
        self._dismissed: list[WarmProcess] = []
        self._waiting: dict[Launch, _Job] = {}
        self._running: dict[Launch, tuple[_Job, _Member]] = {}
        self._said: set[str] = set()

    def __contains__(self, launch: Launch) -> bool:
        """Says whether the launch is still waiting to start."""
        return launch in self._waiting

    def start(self, launch: Launch, command: Command, needs_bash: bool) -> None:
        try:
            python = parse(command, self._inherited, needs_bash)
            key = (python.words[0], python.executable, tuple(python.options), command.cwd, tuple(command.preload))
            job = _Job(launch, command, python, self._kinds.setdefault(key, _Kind()), _traits(python, command.cwd))
            job.command = command._replace(held=[os.dup(descriptor) for descriptor in command.held])
        except (Cold, OSError) as reason:
            self._explain(launch, str(reason))
            self._children.start(launch, launch.token, command)
            return
        # Assume that the imports depend on the cards. Learning that from the first warm process would delay the others.
        job.kind.decisive.update(name for name in python.env if name.endswith("_VISIBLE_DEVICES"))
        if absence := self._absences.get(job.search):
            absence.jobs += 1
            if absence.jobs.bit_count() == 1:
                absence.reason = ""
        self._waiting[launch] = job
        self.advance()

    def withdraw(self, launch: Launch) -> None:
        for descriptor in self._waiting.pop(launch).command.held:
            os.close(descriptor)

    def finish(self, launch: Launch, objection: str) -> bool:
        """Records that a job has ended, and returns whether it was a warm job.

        If the job could not use the preloaded imports, `objection` says why. Later jobs that run the same script then
        start cold.
        """
        if launch not in self._running:
            return False
        job, member = self._running.pop(launch)
        member.running -= 1
        if objection:
            job.kind.cold_targets.add(job.python.target)
            self._explain(launch, objection)
        return True

    def advance(self) -> None:
        for member in list(self._members):
            self._hear(member)
            if member.is_outdated and not member.running and member in self._members:
                self._dismiss(member)
        for job in list(self._waiting.values()):
            try:
                self._place(job)
            except (Cold, OSError) as reason:
                self._start_cold(job, str(reason))
        self._dismissed = [process for process in self._dismissed if not process.is_gone()]

    def close(self) -> None:
        for member in list(self._members):
            self._dismiss(member)
        for process in self._dismissed:
            process.await_exit()

    def _place(self, job: _Job) -> None:
        if job.python.target in job.kind.cold_targets:
            raise Cold
        if reason := self._failures.get(job.imports) or self._absences.get(job.search, _Absence()).reason:
            raise Cold(reason)
        if job.restarts > _MOST_RESTARTS:
            raise Cold("the preloaded files keep changing, or their process keeps ending")
        member = next((member for member in self._members if member.may_suit(job)), None) or self._add_member(job)
        now = member.last_used = time.monotonic()
        if job.waits_for is not member:
            job.waits_for, job.since = member, now
        patience = min(LONGEST_WAIT, (job.launch.timeout or LONGEST_WAIT) + WAIT_BEYOND_TIMEOUT)
        is_behind_another = member.asked and member.asked[0] is not job and member.asked[0].launch in self._waiting
        if member.is_ready and not member.asked:
            job.since = now
            try:
                member.asked = job, member.process.ask_for_fork(job.command, job.python)
            except ConnectionError:
                return  # The warm process has just ended, which `_hear` finds out next.
        elif now - job.since > patience and not is_behind_another:
            self._fail(member, f"importing {', '.join(job.command.preload)} did not end in time")
            self._place(job)

    def _add_member(self, job: _Job) -> _Member:
        if len(self._members) >= MOST_PROCESSES:
            awaited = {each.waits_for for each in self._waiting.values() if each is not job}
            if not (idle := [each for each in self._members if not each.running and each not in awaited]):
                raise Cold(f"all {MOST_PROCESSES} warm processes are in use by jobs that differ from it")
            self._dismiss(min(idle, key=lambda member: member.last_used))
        member = _Member(WarmProcess(job.command, job.python, self._inherited), job)
        self._members.append(member)
        self._children.wake_on(member.process.link.connection.fileno())
        return member

    def _hear(self, member: _Member) -> None:
        if (answers := member.process.link.answers()) is None:
            if not member.is_ready:
                self._fail(member, f"Python ended while importing {', '.join(member.first.command.preload)}")
                return
            if member.asked:
                member.asked[0].restarts += 1
            self._dismiss(member)
        for verdict, *words in answers or ():
            if verdict == "ready":
                member.is_ready = True
            elif verdict == "unfit":
                self._fail(member, " ".join(words))
            elif verdict == "missing":
                self._absences.setdefault(member.first.search, _Absence()).reason = " ".join(words)
                self._dismiss(member)
            elif member.asked:
                (job, fork), member.asked = member.asked, None
                self._heed(member, job, fork, verdict, words)

    def _heed(self, member: _Member, job: _Job, fork: Supervisor, verdict: str, words: list[str]) -> None:
        is_wanted = job.launch in self._waiting
        if verdict == "forked" and is_wanted:
            self._running[job.launch] = job, member
            member.running += 1
            self._children.start(job.launch, job.launch.token, job.command, fork)
            self.withdraw(job.launch)
            return
        fork.connection.close()
        if verdict == "outdated":
            member.is_outdated = True
            job.restarts += 1
        elif verdict == "differs":
            job.restarts += job.kind.decisive.issuperset(words)  # A link to the script may have been moved.
            job.kind.decisive.update(words)
            for name in words:
                what = _TRAIT_NAMES.get(name, name)
                self._say(job.launch, name, f"preload: jobs that differ in {what} each need their own warm process")
        elif verdict == "refused" and is_wanted:
            self._start_cold(job, " ".join(words))

    def _fail(self, member: _Member, reason: str) -> None:
        self._failures[member.first.imports] = reason
        self._dismiss(member)

    def _dismiss(self, member: _Member) -> None:
        if member.asked:
            member.asked[1].connection.close()
        self._children.stop_waking_on(member.process.link.connection.fileno())
        member.process.dismiss()
        self._members.remove(member)
        self._dismissed.append(member.process)

    def _start_cold(self, job: _Job, reason: str) -> None:
        self._explain(job.launch, reason)
        self._children.start(job.launch, job.launch.token, job.command)
        self.withdraw(job.launch)

    def _explain(self, launch: Launch, reason: str) -> None:
        if reason:
            self._say(launch, reason, f"preload: {launch.job.id} and jobs like it start cold: {reason}")

    def _say(self, launch: Launch, topic: str, text: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._remark(launch, text)


def _traits(python: PythonCommand, cwd: str) -> _Traits:
    folder = cwd if python.is_module else os.path.dirname(os.path.realpath(os.path.join(cwd, python.target)))
    script = f"-m {python.target}" if python.is_module else python.target
    return {**python.env, "(folder)": folder, "(script)": script, "(arguments)": repr(python.arguments)}
