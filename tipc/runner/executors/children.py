"""Runs commands as child processes, each until all that it started is gone.

Ray workers get this module by value, so of tipc it may import only what `ray_driver` sends along.
"""

import math
import os
import re
import select
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from tipc.runner.executors.command import BASH_FLAGS, DEFAULT_ENVIRONMENT, Command
from tipc.runner.executors.family import Family, marking_children

_PLAIN_COMMAND = re.compile(r"[\w./-]+( +[\w@%+=:,./-]+)*", re.ASCII)
# Words that bash takes as its own, although a program of that name may exist.
_SHELL_WORDS = re.compile(
    r"(\.|alias|bg|cd|command|echo|exec|fc|fg|getopts|hash|jobs|kill|printf|pwd|read|test|time|type|ulimit|umask"
    r"|unalias|wait)( |$)"
)
_LINGER_SECONDS = 0.5  # for what outlives a job's command, such as a `tee` that is still writing
_POLL_SECONDS = 0.02
_CHUNK = 1 << 16

Key = TypeVar("Key")


@dataclass(slots=True, eq=False)
class _Child(Generic[Key]):
    key: Key
    process: "subprocess.Popen[bytes]"
    family: Family
    output: int | None
    exit_notice: int | None
    ask_at: float = math.inf
    kill_at: float = math.inf


class Children(Generic[Key]):
    def __init__(
        self,
        environment: Mapping[str, str],
        grace: float,
        on_output: Callable[[Key, bytes], None],
        on_end: Callable[[Key, int], None],
    ) -> None:
        self.bash = shutil.which("bash") or "/bin/bash"
        self._environment = _encoded({**DEFAULT_ENVIRONMENT, **environment})
        self._grace, self._on_output, self._on_end = grace, on_output, on_end
        self._bash_is_customised = any(name.startswith(("BASH_ENV", "BASH_FUNC_")) for name in environment)
        self._poll = select.poll()
        self._children: dict[Key, _Child[Key]] = {}
        self._watched: dict[int, _Child[Key]] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._children

    def start(self, key: Key, token: str, command: Command, *, sole_parent: bool = False) -> None:
        """Raises `OSError` if it cannot. `sole_parent` promises that no other thread starts processes."""
        output, sink = os.pipe()
        try:
            with marking_children(token) if sole_parent or threading.active_count() == 1 else nullcontext():
                process = self._spawn(command, sink)
        except OSError:
            os.close(output)
            raise
        finally:
            os.close(sink)
        child = self._children[key] = _Child(key, process, Family(token, process.pid), output, None)
        os.set_blocking(output, False)
        self._watch(output, child)
        with suppress(AttributeError, OSError):  # before Linux 5.3, exits are noticed by polling
            child.exit_notice = os.pidfd_open(process.pid)
            self._watch(child.exit_notice, child)

    def stop(self, key: Key, force: bool = False) -> None:
        if child := self._children.get(key):
            child.ask_at = math.inf
            child.kill_at = min(child.kill_at, time.monotonic() + (0 if force else self._grace))
            child.family.end(force)

    def wake_on(self, descriptor: int) -> None:
        """Have `wait` return true as soon as this can be read."""
        self._poll.register(descriptor, select.POLLIN)

    def wait(self, seconds: float) -> bool:
        """Pass on output and ends, waiting at most this long for some."""
        unwatched = any(child.exit_notice is None for child in self._children.values())
        woken = False
        for descriptor, _ in self._poll.poll((min(seconds, _POLL_SECONDS) if unwatched else seconds) * 1000):
            if (child := self._watched.get(descriptor)) is None:
                woken = True
            elif descriptor == child.output:
                self._read(child)
            else:
                self._forget(descriptor)
                child.exit_notice = None
        for child in list(self._children.values()):
            self._supervise(child)
        return woken

    def _spawn(self, command: Command, sink: int) -> "subprocess.Popen[bytes]":
        added = {"PWD": command.cwd, **command.env}
        environment = self._environment | _encoded(added)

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
        return spawn(self.bash, *BASH_FLAGS, command.text)

    def _supervise(self, child: _Child[Key]) -> None:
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
            self.stop(child.key)

    def _bury(self, child: _Child[Key], exit_code: int) -> None:
        for _ in range(32):  # more than a pipe holds, yet bounded in case an outsider has its other end
            if child.output is None or not self._read(child):
                break
        if child.output is not None:
            self._forget(child.output)
        del self._children[child.key]
        self._on_end(child.key, exit_code)

    def _read(self, child: _Child[Key]) -> bool:
        assert child.output is not None
        try:
            data = os.read(child.output, _CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._on_output(child.key, data)
        else:
            self._forget(child.output)
            child.output = None
        return bool(data)

    def _watch(self, descriptor: int, child: _Child[Key]) -> None:
        self._watched[descriptor] = child
        self._poll.register(descriptor, select.POLLIN)

    def _forget(self, descriptor: int) -> None:
        del self._watched[descriptor]
        self._poll.unregister(descriptor)
        os.close(descriptor)


def _encoded(environment: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}


def free_port(taken: Collection[int] = ()) -> int:
    """`taken` are promised to running jobs, which may not have opened them yet."""
    import socket

    while True:
        with socket.socket() as probe:
            probe.bind(("", 0))
            port: int = probe.getsockname()[1]
        if port not in taken:
            return port
