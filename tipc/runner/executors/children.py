"""Runs commands as child processes, each until all that it started is gone.

Ray workers get this module by value, so of tipc it may import only what `ray_driver` sends along.
"""

import math
import os
import select
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from tipc.runner.executors.census import Census
from tipc.runner.executors.command import OWN_THREADS, Command
from tipc.runner.executors.family import Family, marking_children
from tipc.runner.executors.spawn import Spawner, exit_status

_LINGER_SECONDS = 0.5  # for what outlives a job's command, such as a `tee` that is still writing
_POLL_SECONDS = 0.02
_CHUNK = 1 << 16

Key = TypeVar("Key")


@dataclass(slots=True, eq=False)
class _Child(Generic[Key]):
    key: Key
    pid: int
    family: Family
    output: int | None
    exit_notice: int | None
    status: int | None = None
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
        self._spawner, self._census = Spawner(environment), Census()
        self.bash = self._spawner.bash
        self._grace, self._on_output, self._on_end = grace, on_output, on_end
        self._poll = select.poll()
        self._children: dict[Key, _Child[Key]] = {}
        self._watched: dict[int, _Child[Key]] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._children

    def start(self, key: Key, token: str, command: Command, *, sole_parent: bool = False) -> None:
        """Raises `OSError` if it cannot. `sole_parent` promises that no other thread starts processes."""
        others = (thread for thread in threading.enumerate() if not thread.name.startswith(OWN_THREADS))
        sole_parent = sole_parent or all(thread is threading.current_thread() for thread in others)
        output, sink = os.pipe()
        try:
            with marking_children(token) if sole_parent else nullcontext():
                pid = self._spawner.spawn(command, sink)
        except OSError:
            os.close(output)
            raise
        finally:
            os.close(sink)
        child = self._children[key] = _Child(key, pid, Family(token, self._census, pid), output, None)
        if not sole_parent:
            child.family.mark_leader()
        os.set_blocking(output, False)
        self._watch(output, child)
        with suppress(AttributeError, OSError):  # before Linux 5.3, exits are noticed by polling
            child.exit_notice = os.pidfd_open(pid)
            self._watch(child.exit_notice, child)

    def stop(self, key: Key, force: bool = False) -> None:
        """The next `wait` sends the signals, for all that are stopped together."""
        if child := self._children.get(key):
            child.ask_at, child.kill_at = 0, 0 if force else child.kill_at

    def has_exited(self, key: Key) -> bool:
        """Whether the command itself has, whatever it left behind."""
        child = self._children[key]
        if child.status is None:
            child.status = exit_status(child.pid)
        return child.status is not None

    def wake_on(self, descriptor: int) -> None:
        """Have `wait` return true as soon as this can be read."""
        self._poll.register(descriptor, select.POLLIN)

    def wait(self, seconds: float) -> bool:
        """Pass on output and ends, waiting at most this long for some."""
        if any(child.exit_notice is None or not child.ask_at or not child.kill_at for child in self._children.values()):
            seconds = min(seconds, _POLL_SECONDS)
        woken = False
        for descriptor, _ in self._poll.poll(seconds * 1000):
            if (child := self._watched.get(descriptor)) is None:
                woken = True
            elif descriptor == child.output:
                self._read(child)
            else:
                self._forget(descriptor)
                child.exit_notice = None
        # Exits are collected before the count, so that it holds all that those commands left behind.
        for child in self._children.values():
            if child.exit_notice is None:
                self.has_exited(child.key)
        self._census.expire()
        now = time.monotonic()
        for child in list(self._children.values()):
            self._supervise(child, now)
        return woken

    def _supervise(self, child: _Child[Key], now: float) -> None:
        if child.status is not None:
            if not child.family.is_alive():
                self._bury(child, child.status)
                return
            if child.kill_at == math.inf:
                child.ask_at = min(child.ask_at, now + _LINGER_SECONDS)
        if now >= child.kill_at:
            child.family.end(force=True)
        elif now >= child.ask_at:
            child.ask_at, child.kill_at = math.inf, min(child.kill_at, now + self._grace)
            child.family.end(force=False)

    def _bury(self, child: _Child[Key], exit_code: int) -> None:
        for _ in range(32):  # more than a pipe holds, yet bounded in case an outsider has its other end
            if child.output is None or not self._read(child):
                break
        for descriptor in (child.output, child.exit_notice):
            if descriptor is not None:
                self._forget(descriptor)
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


def free_port(taken: Collection[int] = ()) -> int:
    """`taken` are promised to running jobs, which may not have opened them yet."""
    import socket

    while True:
        with socket.socket() as probe:
            probe.bind(("", 0))
            port: int = probe.getsockname()[1]
        if port not in taken:
            return port
