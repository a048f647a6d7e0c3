"""Starts a command under Landlock, and traces the command and its children with ptrace.

This module runs as a separate process. When the command writes to a file, the write is redirected to a copy. When the
recording ends, every traced process is ended.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from typing import NamedTuple, NoReturn

from tipc.script.sandbox import kernel
from tipc.script.sandbox.overlay import DEVICES, HIDDEN, Overlay
from tipc.script.sandbox.redirection import Redirection, Stop, traced

STOPPED = 3  # The supervisor exits with this status after a `Stop`.
# Mark the stops at a call's end; follow fork, vfork, clone and exec; hear from seccomp; kill them all on exit.
_TRACE_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_EXEC_EVENT, _SECCOMP_EVENT, _END_OF_CALL = 4, 7, signal.SIGTRAP | 0x80
_ALL_CHILDREN = 0x40000000


class Task(NamedTuple):
    command: list[str]
    env: dict[str, str]
    folders: list[str]  # The command starts in the first folder.
    root: str  # This folder holds the copies.
    landlock_version: int
    max_processes: int
    parent: int


def main() -> None:
    task = Task(*json.load(sys.stdin))
    kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != task.parent:
        return
    kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)  # A container's first process may never wait for orphans.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        overlay = Overlay(task.root, task.folders)
        # This process follows paths that the script controls, so it is held to the overlay as well.
        rights = {"/": kernel.READ, "/proc": kernel.WRITE, task.root: kernel.ANYTHING}
        kernel.restrict_files(task.landlock_version, rights | dict.fromkeys(DEVICES, kernel.WRITE))
        _supervise(_start(task), task, Redirection(overlay, task.landlock_version))
    except Stop as stop:
        print(stop, file=sys.stderr)
        sys.exit(STOPPED)
    except OSError as error:
        sys.exit(str(error))
    finally:
        _end_all()


def _start(task: Task) -> int:
    reading, writing = os.pipe()
    if not (pid := os.fork()):
        os.close(writing)
        _become_command(task, reading)
    try:
        kernel.ptrace(kernel.SEIZE, pid, 0, _TRACE_OPTIONS)
        os.write(writing, b".")
    except OSError as error:
        raise OSError(f"ptrace is not allowed ({error.strerror})") from None
    finally:
        os.close(writing)
    return pid


def _become_command(task: Task, traced: int) -> NoReturn:
    errors = os.dup(2)
    try:
        if os.read(traced, 1):
            os.setsid()
            os.chdir(task.folders[0])
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(1, 2)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these signals, and bash must not.
                signal.signal(number, signal.SIG_DFL)
            readable = {f"/{name}" for name in os.listdir("/")}.difference(HIDDEN).union(task.folders) - {"/"}
            rights = dict.fromkeys(readable, kernel.READ) | dict.fromkeys(DEVICES, kernel.READ | kernel.WRITE)
            kernel.restrict_files(task.landlock_version, rights | {task.root: kernel.ANYTHING})
            kernel.drop_capabilities()
            kernel.restrict_calls()
            os.execve(task.command[0], task.command, task.env | {"PWD": task.folders[0]})
    except OSError as error:
        os.write(errors, os.fsencode(str(error)))
    finally:
        os._exit(1)


def _supervise(first: int, task: Task, redirection: Redirection) -> None:
    processes: set[int] = set()
    changed: dict[int, kernel.Call] = {}
    while True:
        pid, status = os.waitpid(-1, _ALL_CHILDREN)
        if not os.WIFSTOPPED(status):
            if pid == first:
                return
            changed.pop(pid, None)
            redirection.forget(pid)
            continue
        if pid not in processes:
            _count(pid, processes, task.max_processes)
        event, number = status >> 16, os.WSTOPSIG(status)
        with suppress(ProcessLookupError):  # The process may have been killed meanwhile.
            if event == _SECCOMP_EVENT:
                redirection.handle(call := kernel.Call(pid))
                if call.is_changed:
                    changed[pid] = call
            elif event == _EXEC_EVENT:
                changed.pop(pid, None)
            elif number == _END_OF_CALL:
                changed.pop(pid).restore()
            request = kernel.CONTINUE_TO_RESULT if pid in changed else kernel.CONTINUE
            kernel.ptrace(request, pid, 0, 0 if event or number == _END_OF_CALL else number)


def _count(new: int, processes: set[int], most: int) -> None:
    """Notes a new process, and stops the recording if more than `most` exist at once."""
    processes.add(new)
    if len(processes) > most:
        processes -= {pid for pid in processes if not os.path.exists(f"/proc/{pid}")}
    if len(processes) > most:
        raise Stop(f"has more than {most} processes at once")


def _end_all() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(ChildProcessError):
        os.waitpid(-1, _ALL_CHILDREN | os.WNOHANG)  # Usually no child is left, so this raises and skips the search.
        for pid in traced():
            os.kill(pid, signal.SIGKILL)
        while True:
            pid, status = os.waitpid(-1, _ALL_CHILDREN)
            if os.WIFSTOPPED(status):  # This process began after the search.
                os.kill(pid, signal.SIGKILL)
