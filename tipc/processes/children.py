"""Runs commands on this machine. A command counts as finished once every process that it started is gone.

This package's code is pickled and sent to Ray workers, so it must import nothing else from tipc.
"""

import math
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Collection, Generator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tipc.processes.command import Command, Dump, Exit
from tipc.processes.dumps import collect, collect_from_survivors
from tipc.processes.spawn import Spawner, Supervisor
from tipc.processes.table import ProcessTable
from tipc.processes.tree import ProcessTree

_LINGER_SECONDS = 0.5  # Leftover processes, such as a `tee` that is still writing, get this long to end.
_POLL_SECONDS = 0.02
_CHUNK = 1 << 16

Key = TypeVar("Key")


@dataclass(slots=True, eq=False)
class _Child(Generic[Key]):
    key: Key
    token: str
    command: Command
    supervisor: Supervisor
    output: int | None
    tree: ProcessTree | None = None  # This is set once the command has started.
    exit: Exit | None = None
    objection: str = ""
    is_gone: bool = False  # The supervisor has no child left.
    is_surely_gone: bool = False  # The supervisor also adopted all orphans, so no search is needed.
    ask_at: float = math.inf  # SIGTERM is due at this time.
    kill_at: float = math.inf  # SIGKILL is due at this time, and 0 means at once.
    collecting: Generator[None] | None = None  # This collects the stacks, one step at a time.
    is_hung: bool = False  # Processes that outlive the grace period will be aborted for their stacks.
    dumps: dict[int, Dump] = field(default_factory=dict)


class Children(Generic[Key]):
    def __init__(
        self,
        spawner: Spawner,
        grace: float,
        on_start: Callable[[Key], None],
        on_output: Callable[[Key, bytes], None],
        on_end: Callable[[Key, Exit], None],
    ) -> None:
        self._spawner, self._table, self._grace = spawner, ProcessTable(), grace
        self._on_start, self._on_output, self._on_end = on_start, on_output, on_end
        self._poll = select.poll()
        self._children: dict[Key, _Child[Key]] = {}
        self._watched: dict[int, _Child[Key]] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._children

    def start(self, key: Key, token: str, command: Command, fork: Supervisor | None = None) -> None:
        """Starts a command under a supervisor process.

        For a job with `preload`, pass as `fork` the supervisor that has already imported the job's modules.
        """
        output, sink = os.pipe()
        try:
            # The supervisor holds the reading end too, or tipc's death would kill a job that prints, with SIGPIPE.
            supervisor = self._spawner.spawn(token, command, self._grace, [sink, output, *command.held], fork)
        except OSError as error:
            os.close(output)
            self._on_end(key, Exit(None, problem=str(error.strerror)))
            return
        finally:
            os.close(sink)
        child = self._children[key] = _Child(key, token, command, supervisor, output)
        os.set_blocking(output, False)
        self._watch(supervisor.connection.fileno(), child)

    def stop(self, key: Key, force: bool = False) -> None:
        """Asks for a command to be stopped. The signals go out in the next call of `wait`."""
        if child := self._children.get(key):
            child.ask_at, child.kill_at = 0, 0 if force else child.kill_at

    def stop_hung(self, key: Key) -> None:
        """Like `stop`, but first collects the command's Python stack traces, to show where it hangs."""
        if (child := self._children.get(key)) and child.tree and child.kill_at == math.inf:
            child.collecting, child.is_hung = self._collect(child, child.tree, is_last=False), True
        self.stop(key)

    def pause(self, paused: bool) -> None:
        """Pauses or resumes the processes of all commands."""
        while any(not (child.tree or child.exit) for child in self._children.values()):
            self.wait(_POLL_SECONDS)
        for child in self._children.values():
            if child.tree:
                child.tree.signal_all(signal.SIGSTOP if paused else signal.SIGCONT)

    def has_exited(self, key: Key) -> bool:
        """Says whether the command itself has exited, even if processes that it started are still running."""
        if child := self._children.get(key):
            self._hear(child)
        return child is None or child.exit is not None

    def process_ids(self, key: Key) -> list[int]:
        """Returns the ids of a command and its descendants. /proc is read at most once between calls of `wait`."""
        child = self._children.get(key)
        return [process.pid for process in child.tree.processes()] if child and child.tree else []

    def wake_on(self, descriptor: int) -> None:
        """Makes `wait` also watch this file descriptor, and return `True` as soon as there is something to read."""
        self._poll.register(descriptor, select.POLLIN)

    def stop_waking_on(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)

    def wait(self, seconds: float) -> bool:
        """Waits up to `seconds` for commands to start, print or end, and tells the callbacks.

        Returns whether a descriptor that was given to `wake_on` can be read.
        """
        if any(child.exit or not child.ask_at or not child.kill_at for child in self._children.values()):
            seconds = min(seconds, _POLL_SECONDS)
        woken = False
        for descriptor, _ in self._poll.poll(seconds * 1000):
            if (child := self._watched.get(descriptor)) is None:
                woken = True
            elif descriptor == child.output:
                self._read(child)
            else:
                self._hear(child)
        self._table.expire()
        now = time.monotonic()
        for child in list(self._children.values()):
            self._supervise(child, now)
        return woken

    def _hear(self, child: _Child[Key]) -> None:
        if (answers := child.supervisor.answers()) is None:
            self._unwatch(child.supervisor.connection.fileno())
            child.is_gone = False
            lost = Exit(128 + signal.SIGKILL) if child.tree else Exit(None, problem="its supervisor was killed")
            child.exit = child.exit or lost
        for answer in answers or ():
            match answer:
                case ["started", supervisor]:
                    child.tree = ProcessTree(child.token, self._table, int(supervisor))
                    self._on_start(child.key)
                    if child.output is not None:  # Output is read only from now on, so that none precedes the start.
                        self._watch(child.output, child)
                case ["unstarted", number, what]:
                    folder = child.command.cwd if what == "folder" else None
                    child.exit, child.is_gone = Exit(None, problem=os.strerror(int(number)), folder=folder), True
                case ["objects", *words]:
                    child.objection = " ".join(words)
                case ["exited", *_] if child.objection:
                    child.exit = Exit(None, objection=child.objection)
                case ["exited", code, seconds, peak]:
                    child.exit = Exit(int(code), float(seconds), int(peak))
                case ["gone", sure]:
                    child.is_gone, child.is_surely_gone = True, sure == "1"

    def _collect(self, child: _Child[Key], tree: ProcessTree, is_last: bool) -> Generator[None]:
        if child.output is not None:
            self._unwatch(child.output)
        try:
            way = collect_from_survivors if is_last else collect
            yield from way(tree, child.output, lambda data: self._on_output(child.key, data), child.dumps)
            if is_last:
                child.kill_at = 0
        finally:
            if child.output is not None:
                self._watch(child.output, child)

    def _supervise(self, child: _Child[Key], now: float) -> None:
        if child.collecting:
            if now < child.kill_at and next(child.collecting, "done") != "done":
                return
            child.collecting.close()
            child.collecting = None
            self._table.expire()
        if child.exit:
            # A job can kill its supervisor before that has reported anything, and its processes must still be found.
            child.tree = child.tree or (None if child.is_gone else ProcessTree(child.token, self._table))
            if child.is_surely_gone or not (child.tree and child.tree.is_alive()):
                self._finish(child, child.exit)
                return
            if child.kill_at == math.inf:
                child.ask_at = min(child.ask_at, now + _LINGER_SECONDS)
        if child.tree and child.is_hung and now >= child.kill_at > 0:
            child.collecting, child.is_hung = self._collect(child, child.tree, is_last=True), False
            child.ask_at, child.kill_at = 0, math.inf
        elif child.tree and now >= child.kill_at:
            child.tree.end(force=True)
        elif child.tree and now >= child.ask_at:
            child.ask_at, child.kill_at = math.inf, min(child.kill_at, now + self._grace)
            child.tree.end(force=False)

    def _finish(self, child: _Child[Key], ending: Exit) -> None:
        for _ in range(32):  # This empties the pipe, but ends even if some other process keeps writing to it.
            if child.output is None or not self._read(child):
                break
        self._close_output(child)
        self._unwatch(child.supervisor.connection.fileno())
        self._spawner.take_back(child.supervisor, child.is_gone)
        del self._children[child.key]
        self._on_end(child.key, ending._replace(dumps=list(child.dumps.values())))

    def _read(self, child: _Child[Key]) -> bool:
        assert child.output is not None
        try:
            data = os.read(child.output, _CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._on_output(child.key, data)
        else:
            self._close_output(child)
        return bool(data)

    def _close_output(self, child: _Child[Key]) -> None:
        if child.output is not None:
            self._unwatch(child.output)
            os.close(child.output)
            child.output = None

    def _watch(self, descriptor: int, child: _Child[Key]) -> None:
        self._watched[descriptor] = child
        self._poll.register(descriptor, select.POLLIN)

    def _unwatch(self, descriptor: int) -> None:
        if self._watched.pop(descriptor, None):
            self._poll.unregister(descriptor)


def free_port(taken: Collection[int] = ()) -> int:
    """Returns a free port that is not in `taken`.

    `taken` holds the ports given to running jobs, which may not have opened them yet.
    """
    while True:
        with socket.socket() as probe:
            probe.bind(("", 0))
            port: int = probe.getsockname()[1]
        if port not in taken:
            return port
