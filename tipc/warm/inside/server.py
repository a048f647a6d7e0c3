"""Runs the warm process, which does the imports and then forks a supervisor for each job. The supervisor forks the job.

Its command line gives three file descriptors: a socket to tipc, a file of settings, and a pipe with what Python printed
at start-up.

After the imports, this process sends tipc one of these lines:

    ready
    unfit REASON      jobs cannot be forked after these imports
    missing REASON    a module to preload is not installed

tipc then sends a request for each job, with the socket that the job's supervisor will use. The answer is one of:

    forked
    differs NAME...   the imports depend on something that is different for this job
    outdated          a file that the imports read has changed
    refused REASON    this job must start without `preload`

Each NAME says what is different. It is an environment variable's name, or `(folder)`, `(script)` or `(arguments)`.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket
import ctypes
import marshal
import mmap
import os
import select
import sys
import time

from tipc.processes import supervisor
from tipc.warm.inside import hazards, variables
from tipc.warm.inside.preloaded import Preloaded
from tipc.warm.inside.program import Program, libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class _InJob(BaseException):
    """Raised in a newly forked job, to leave the supervisor's code and go on to the job's own program."""


def serve_forks(started_with: set[str]) -> Program:
    """Does the imports, and then forks a job for each of tipc's requests.

    Only the forked jobs return from this call. Each gets the program that it should run.
    """
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    link, capture, pipe = map(int, sys.argv[1:])
    connection = _socket.socket(fileno=link)
    for descriptor in (link, capture):
        os.set_inheritable(descriptor, False)
    settings = marshal.loads(os.pread(capture, os.fstat(capture).st_size, 0))
    forks = _Forks(_capture_output(capture, pipe))  # The settings file is reused for the imports' output.
    guard = _start_guard(connection)
    preloaded = Preloaded(settings, started_with)
    try:
        answer = preloaded.load(capture)
    except Exception as error:
        answer = f"unfit the imports could not be examined ({error!r})"
    if answer:
        preloaded.clean_up()
        _tell(connection, answer)
        os._exit(0)
    os.write(guard, b"!")
    for descriptor in (guard, capture):
        os.close(descriptor)
    forks.imports_are_done(link)
    _tell(connection, "ready")
    while True:
        request, descriptors = supervisor.receive(connection)
        supervisor.has_children()  # This reaps the supervisors that have ended.
        if request is None:
            _leave(preloaded)
        try:
            os.chdir(request["cwd"])  # A job may have deleted and recreated the folder.
            program = Program(request)
            answer = preloaded.judge(program)
            pid = -1 if answer else os.fork()
        except OSError as error:
            answer, pid = f"refused {error.strerror}", -1
        if not pid:
            connection.close()
            forks.supervise(descriptors[0])
            try:
                preloaded.become(program, forks.give_up)
            except Exception as error:
                forks.give_up(f"its fork could not be prepared ({error!r})")
            forks.restore_signals()
            return program
        os.close(descriptors[0])
        _tell(connection, answer or "forked")


class _Forks:
    """Forks twice for each job: the warm process forks a supervisor, and the supervisor forks the job."""

    def __init__(self, first_output: bytes) -> None:
        self._first_output = first_output
        self._token_address = variables.token_address()

    def imports_are_done(self, link: int) -> None:
        self._kept = set(hazards.descriptors()) - {link}
        with open("/proc/self/comm", "rb") as file:
            self._name = os.fsdecode(file.read().rstrip(b"\n"))
        # A supervisor needs the default for SIGCHLD. An import may have set a handler in Python or in C.
        self._handler, self._action = signal.getsignal(signal.SIGCHLD), ctypes.create_string_buffer(256)
        libc.sigaction(signal.SIGCHLD, None, self._action)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        supervisor.adopt_orphans(False)

    def supervise(self, link: int) -> None:
        """Turns this process into the job's supervisor, which then forks the job.

        Only the forked job returns from this call. The supervisor exits when its work is done.
        """
        os.setsid()
        self._supervisor = os.getpid()
        self._objection = mmap.mmap(-1, 1024)  # The job writes its reason for giving up here, and needs no descriptor.
        connection = _socket.socket(fileno=link)
        try:
            supervisor.serve(connection, self._start, lambda: self._objection[:].rstrip(b"\0").decode(errors="replace"))
        except _InJob:
            connection.close()
        else:
            os._exit(0)
        for descriptor in set(hazards.descriptors()) - self._kept:
            os.close(descriptor)
        self._job = os.getpid()
        supervisor.rename(self._name)
        os.write(1, self._first_output)

    def restore_signals(self) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGCHLD, self._handler)
        libc.sigaction(signal.SIGCHLD, self._action, None)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def give_up(self, reason: str) -> NoReturn:
        """Kills the job, and has tipc run it again without `preload`. Any of the job's processes may call this."""
        text = _one_line(reason)[: len(self._objection)]
        self._objection[: len(text)] = text
        try:
            if os.getsid(self._job) in (self._supervisor, self._job):
                os.kill(self._job, signal.SIGKILL)
        finally:
            os._exit(1)

    def _start(self, request: dict[str, Any], output: int) -> int:
        variables.set_token(self._token_address, request["token"].encode())
        pid = os.fork()
        if pid:
            return pid
        os.dup2(output, 1)
        os.dup2(output, 2)
        raise _InJob


def _capture_output(capture: int, pipe: int) -> bytes:
    """Sends all further output to the file `capture`. Returns what Python printed at start-up, read from `pipe`."""
    sys.stdout.flush()
    sys.stderr.flush()
    printed = os.read(pipe, 1 << 16) if _is_ready({pipe: select.POLLIN}, 0) else b""
    os.close(pipe)
    os.dup2(capture, 1)
    os.dup2(capture, 2)
    return printed


def _start_guard(connection: Any) -> int:
    """Makes sure that a hung import, and any process that it started, is killed if tipc dies.

    Returns a file descriptor. Write to it once the imports are done, to end this protection.
    """
    readable, writable = os.pipe()
    supervisor.adopt_orphans(True)
    # The child returns and does the imports. The parent stays as a guard, and kills the child if tipc goes away.
    pid = os.fork()
    if not pid:
        os.close(readable)
        supervisor.adopt_orphans(True)  # This way, a daemon that an import starts is noticed.
        return writable
    ready: list[int] = []
    while not ready and not os.waitpid(pid, os.WNOHANG)[0]:
        ready = _is_ready({readable: select.POLLIN, connection.fileno(): select.POLLRDHUP}, 0.05)
    if ready == [readable]:
        supervisor.adopt_orphans(False)
        connection.close()
        os.waitpid(pid, 0)
        os._exit(0)
    supervisor.kill_descendants()
    os._exit(0)


def _is_ready(events: dict[int, int], seconds: float) -> list[int]:
    poll = select.poll()
    for descriptor, event in events.items():
        poll.register(descriptor, event)
    return [descriptor for descriptor, _ in poll.poll(seconds * 1000)]


def _leave(preloaded: Preloaded) -> NoReturn:
    for _ in range(100):  # The last job's supervisor is just ending, and a container may have no init to reap it.
        if supervisor.has_children():
            time.sleep(0.002)
    preloaded.clean_up()
    os._exit(0)


def _tell(connection: Any, answer: str) -> None:
    supervisor.tell(connection, _one_line(answer).decode())


def _one_line(text: str) -> bytes:
    return " ".join(text.split()).encode(errors="replace")
