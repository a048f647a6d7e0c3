"""Runs jobs as child processes."""

import math
import os
import re
import select
import shutil
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from tipc.errors import TipcError
from tipc.plan.job import Job
from tipc.runner.executors.base import BASH_FLAGS, Began, Command, Ended, Executor, Launch, Output, Report
from tipc.runner.executors.family import Family, end_families

_PLAIN_COMMAND = re.compile(r"[\w./-]+( +[\w@%+=:,./-]+)*", re.ASCII)
# Words that bash takes as its own, although a program of that name may exist.
_SHELL_WORDS = re.compile(
    r"(\.|alias|bg|cd|command|echo|exec|fc|fg|getopts|hash|jobs|kill|printf|pwd|read|test|time|type|ulimit|umask"
    r"|unalias|wait)( |$)"
)
_LINGER_SECONDS = 0.5  # for what outlives a job's command, such as a `tee` that is still writing
_POLL_SECONDS = 0.02
_CHUNK = 1 << 16


@dataclass(slots=True, eq=False)
class _Child:
    launch: Launch
    process: "subprocess.Popen[bytes]"
    family: Family
    output: int | None
    exit_notice: int | None
    ask_at: float = math.inf
    kill_at: float = math.inf


class LocalExecutor(Executor):
    name = "local"

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._bash = shutil.which("bash") or "/bin/bash"
        self._node = os.uname().nodename
        # Python holds its output back when that is a pipe, which would spoil live logs and lose a hung job's.
        self._environment = {b"PYTHONUNBUFFERED": b"1", **os.environb}
        self._bash_is_customised = any(name.startswith((b"BASH_ENV", b"BASH_FUNC_")) for name in self._environment)
        self._poll = select.poll()
        self._children: dict[Launch, _Child] = {}
        self._watched: dict[int, _Child] = {}
        self._reports: list[Report] = []
        self._ports: dict[Launch, int] = {}

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        if not os.access(self._bash, os.X_OK):
            raise TipcError("cannot find bash, which runs the commands")

    def start(self, launch: Launch) -> None:
        if "job.port" in launch.job.rules.late_names:
            self._ports[launch] = self._free_port()
        command = launch.command(None, self._ports.get(launch))
        self._reports.append(Began(launch, self._node))
        output, sink = os.pipe()
        try:
            process = self._spawn(command, sink)
        except OSError as error:
            os.close(output)
            self._ports.pop(launch, None)
            where = f" in {os.path.relpath(command.cwd)}" if error.filename == command.cwd else ""
            self._reports.append(Ended(launch, None, f"cannot start{where}: {error.strerror}"))
            return
        finally:
            os.close(sink)
        child = self._children[launch] = _Child(launch, process, Family(launch.token, process.pid), output, None)
        os.set_blocking(output, False)
        self._watch(output, child)
        with suppress(AttributeError, OSError):  # before Linux 5.3, exits are noticed by polling
            child.exit_notice = os.pidfd_open(process.pid)
            self._watch(child.exit_notice, child)

    def stop(self, launch: Launch, force: bool = False) -> None:
        if child := self._children.get(launch):
            child.ask_at = math.inf
            child.kill_at = min(child.kill_at, time.monotonic() + (0 if force else self._grace))
            child.family.end(force)

    def wait(self, seconds: float) -> list[Report]:
        unwatched = any(child.exit_notice is None for child in self._children.values())
        seconds = 0 if self._reports else min(seconds, _POLL_SECONDS) if unwatched else seconds
        for descriptor, _ in self._poll.poll(seconds * 1000):
            child = self._watched[descriptor]
            if descriptor == child.output:
                self._read(child)
            else:
                self._forget(descriptor)
                child.exit_notice = None
        for child in list(self._children.values()):
            self._supervise(child)
        reports, self._reports = self._reports, []
        return reports

    def reclaim(self, tokens: Collection[str]) -> int:
        return end_families(tokens, self._grace)

    def _spawn(self, command: Command, sink: int) -> "subprocess.Popen[bytes]":
        added = {"PWD": command.cwd, **command.env}
        environment = self._environment | {os.fsencode(name): os.fsencode(value) for name, value in added.items()}

        def spawn(*words: str) -> "subprocess.Popen[bytes]":
            return subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                cwd=command.cwd,
                env=environment,
                start_new_session=True,
            )

        needs_bash = self._bash_is_customised or "BASH_ENV" in added or _SHELL_WORDS.match(command.text)
        if not needs_bash and _PLAIN_COMMAND.fullmatch(command.text):
            with suppress(OSError):  # bash knows what to make of, and say about, whatever cannot be started directly
                return spawn(*command.text.split())
        return spawn(self._bash, *BASH_FLAGS, command.text)

    def _supervise(self, child: _Child) -> None:
        now = time.monotonic()
        if child.exit_notice is None and (status := child.process.poll()) is not None:
            if not child.family.is_alive():
                self._bury(child, status if status >= 0 else 128 - status)
                return
            if child.kill_at == math.inf:
                child.ask_at = min(child.ask_at, now + _LINGER_SECONDS)
        if now >= child.kill_at:
            child.family.end(force=True)
        elif now >= child.ask_at:
            self.stop(child.launch)

    def _bury(self, child: _Child, exit_code: int) -> None:
        for _ in range(32):  # more than a pipe holds, yet bounded in case an outsider has its other end
            if child.output is None or not self._read(child):
                break
        if child.output is not None:
            self._forget(child.output)
        del self._children[child.launch]
        self._ports.pop(child.launch, None)
        self._reports.append(Ended(child.launch, exit_code))

    def _read(self, child: _Child) -> bool:
        assert child.output is not None
        try:
            data = os.read(child.output, _CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._reports.append(Output(child.launch, data))
        else:
            self._forget(child.output)
            child.output = None
        return bool(data)

    def _watch(self, descriptor: int, child: _Child) -> None:
        self._watched[descriptor] = child
        self._poll.register(descriptor, select.POLLIN)

    def _forget(self, descriptor: int) -> None:
        del self._watched[descriptor]
        self._poll.unregister(descriptor)
        os.close(descriptor)

    def _free_port(self) -> int:
        import socket

        while True:
            with socket.socket() as probe:
                probe.bind(("", 0))
                port: int = probe.getsockname()[1]
            if port not in self._ports.values():  # a running job may not have opened its own yet
                return port
