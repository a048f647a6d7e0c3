"""Starts and talks to one warm process. `inside/server.py` describes the messages."""

import marshal
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from tipc.processes.command import TOKEN_VARIABLE, Command, encode
from tipc.processes.spawn import Supervisor, encode_environment
from tipc.warm.python_command import PythonCommand

_PROGRAM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "inside", "boot.py")
_EXIT_SECONDS = 2


class WarmProcess:
    def __init__(self, command: Command, python: PythonCommand, inherited: Mapping[str, str]) -> None:
        """Starts the process with this job's interpreter, folder and variables. Raises `OSError`."""
        job, base = _job(command, python), encode_environment(inherited)
        settings = {"modules": list(command.preload), "inherited": base, "began": time.time_ns(), "job": job}
        # The token is overwritten in place for each job, so it has a real one's length.
        env = {**base, **job["env"], encode(TOKEN_VARIABLE): encode(os.urandom(8).hex()[1:])}
        with ExitStack() as stack:
            # Python must see a pipe on its output, as a cold job's does. The imports then write to the file.
            pipe = os.pipe()
            for end in pipe:
                stack.callback(os.close, end)
            capture = stack.enter_context(tempfile.TemporaryFile())
            # The settings go through the file, because the socket may be too small and nobody reads it yet.
            capture.write(marshal.dumps(settings, 2))
            capture.flush()
            ours, theirs = _socket_pair()
            self.link = Supervisor(stack.enter_context(ours).dup())
            passed = [stack.enter_context(theirs).fileno(), capture.fileno(), pipe[0]]
            self._process = subprocess.Popen(
                [*map(encode, (python.words[0], *python.options)), _PROGRAM, *map(str, passed)],
                executable=encode(python.executable),
                stdin=subprocess.DEVNULL,
                stdout=pipe[1],
                stderr=pipe[1],
                pass_fds=passed,
                cwd=encode(command.cwd),
                env=env,
                start_new_session=True,
            )

    def ask_for_fork(self, command: Command, python: PythonCommand) -> Supervisor:
        """Asks the warm process to fork for a job. Raises `OSError` if the request cannot be sent.

        Returns a connection to the new process, which will supervise the job. Before you use this connection, wait for
        the warm process to reply `forked`.
        """
        ours, theirs = _socket_pair()
        with ours, theirs:
            self.link.send(_job(command, python), [theirs.fileno()])
            return Supervisor(ours.dup(), is_reusable=False)

    def dismiss(self) -> None:
        """Tells the warm process to exit. Jobs that were already forked from it keep running."""
        self.link.connection.close()

    def is_gone(self) -> bool:
        return self._process.poll() is not None

    def await_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        if not self.is_gone():
            os.killpg(self._process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)
    return pair


def _job(command: Command, python: PythonCommand) -> dict[str, Any]:
    return {
        "cwd": encode(command.cwd),
        "words": [*map(encode, python.words)],
        "is_module": python.is_module,
        "target": encode(python.target),
        "arguments": [*map(encode, python.arguments)],
        "env": encode_environment(python.env),
    }
