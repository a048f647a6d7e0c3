"""Keeps a pool of supervisor processes, one for each running job, and hands commands to them."""

import array
import marshal
import os
import shutil
import socket
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tipc.processes.command import DEFAULT_ENVIRONMENT, Command, bash_words, encode
from tipc.shell.words import PLAIN_COMMAND

# A cluster node may not see tipc's files, so the supervisor's source goes through the socket to a small loader.
_SUPERVISOR = Path(__file__).with_name("supervisor.py").read_bytes()
_LOADER = (
    f"import os\ns=b''\nwhile len(s)<{len(_SUPERVISOR)}:s+=os.read(0,{len(_SUPERVISOR)}-len(s)) or os._exit(0)\nexec(s)"
)
_connections: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_connections() -> None:
    """Closes a forked child's copies of tipc's connections to its supervisors.

    A supervisor notices tipc's death when its connection closes. A child's copy would keep the connection open.
    """
    for connection in _connections:
        connection.close()


os.register_at_fork(after_in_child=_close_connections)


class Supervisor:
    """Talks to one supervisor process. `supervisor.py` describes the messages."""

    def __init__(self, connection: socket.socket, is_reusable: bool = True) -> None:
        self.connection, self.is_reusable = connection, is_reusable
        self._unread = b""
        _connections.add(connection)

    def send(self, request: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
        body = marshal.dumps(request, 2)
        data = len(body).to_bytes(4, "big") + body
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        if (sent := self.connection.sendmsg([data], rights, socket.MSG_NOSIGNAL)) < len(data):
            self.connection.sendall(data[sent:], socket.MSG_NOSIGNAL)

    def answers(self) -> list[list[str]] | None:
        """Returns the supervisor's new messages, each split into words, or `None` if it has died. It does not block."""
        try:
            data = self.connection.recv(4096, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except OSError:
            return None
        *lines, self._unread = (self._unread + data).split(b"\n")
        return [line.decode().split() for line in lines] if data else None


class Spawner:
    def __init__(self, environment: Mapping[str, str], ray_link: socket.socket | None = None) -> None:
        """Creates an empty pool of supervisors. On a Ray worker, `ray_link` is the worker's socket to tipc."""
        self.bash = os.path.abspath(shutil.which("bash") or "/bin/bash")
        self._environment = encode_environment({**DEFAULT_ENVIRONMENT, **environment})
        self._bash_is_customised = any(name.startswith(("BASH_ENV", "BASH_FUNC_")) for name in environment)
        # Each supervisor holds this open too. If the worker dies, tipc then sees it close only once the job has ended.
        self._ray_link = ray_link
        self._idle: list[Supervisor] = []
        self._supervisors: list[Supervisor] = []
        self._processes: list[subprocess.Popen[bytes]] = []

    def spawn(
        self, token: str, command: Command, grace: float, descriptors: Sequence[int], fork: Supervisor | None = None
    ) -> Supervisor:
        """Asks a supervisor process to start the command, and returns that supervisor. Can raise `OSError`.

        The command's output goes to `descriptors[0]`. For a warm start, pass as `fork` a supervisor that was forked
        from the warm process.
        """
        request: dict[str, Any] = {"token": token, "grace": grace, "has_mark": command.has_mark, "cwd": None}
        if fork:
            fork.send(request, descriptors)
            return fork
        env = encode_environment({"PWD": command.cwd, **command.env})
        request |= {"cwd": encode(command.cwd), "env": env, "ways": self._ways(command)}
        while True:
            is_new = not self._idle
            supervisor = self._new_supervisor() if is_new else self._idle.pop()
            try:
                supervisor.send(request, descriptors)
            except OSError:  # An idle supervisor may have been killed.
                supervisor.connection.close()
                if is_new:
                    raise
            else:
                return supervisor

    def needs_bash(self, command: Command) -> bool:
        is_customised = self._bash_is_customised or "BASH_ENV" in command.env
        return is_customised or not PLAIN_COMMAND.fullmatch(command.text)

    def take_back(self, supervisor: Supervisor, is_idle: bool) -> None:
        if is_idle and supervisor.is_reusable:
            self._idle.append(supervisor)
        else:
            supervisor.connection.close()

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.connection.close()
        for process in self._processes:
            with suppress(subprocess.TimeoutExpired):  # It may have a process that tipc cannot signal.
                process.wait(0.1)

    def _ways(self, command: Command) -> list[list[bytes]]:
        """Returns the ways to start the command, as argument lists to try in order.

        A simple command such as `python train.py` is first tried without a shell. The last way is always through bash,
        which prints its usual error if the program cannot start.
        """
        direct = [] if self.needs_bash(command) else [command.text.encode().split()]
        return [*direct, [encode(word) for word in (self.bash, *bash_words(command.text))]]

    def _new_supervisor(self) -> Supervisor:
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        with theirs:
            theirs.setblocking(True)
            process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-c", _LOADER],
                stdin=theirs.fileno(),
                stdout=self._ray_link.fileno() if self._ray_link else subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        self._processes.append(process)
        ours.sendall(_SUPERVISOR, socket.MSG_NOSIGNAL)
        self._supervisors.append(supervisor := Supervisor(ours))
        supervisor.send({"env": self._environment, "detaches": self._ray_link is not None})
        return supervisor


def encode_environment(environment: Mapping[str, str]) -> dict[bytes, bytes]:
    return {encode(name): encode(value) for name, value in environment.items()}
