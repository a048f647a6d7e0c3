"""The Ray task that runs one launch. Workers get this module by value, so they do not need tipc.

Ray has no way to talk to a task that is running, and cancelling one does not wait for its processes. So each worker
keeps a connection to tipc, which carries the offer, the command, the output and any order to stop.
"""

import hmac
import os
import re
import socket
import subprocess
from collections.abc import Mapping
from typing import Any, NamedTuple

from tipc.runner.executors.children import Children, free_port
from tipc.runner.executors.command import OFFERED_PORTS, Command
from tipc.runner.executors.ray_wire import KEY_BYTES, Wire, tune

_CONNECT_SECONDS = 30
# These describe a machine or a login, or open the cluster itself. A job gets its node's values, never tipc's.
_OF_THE_MACHINE = re.compile(
    r"(HOSTNAME|DISPLAY|XAUTHORITY|TMPDIR|GPU_DEVICE_ORDINAL|\w+_VISIBLE_DEVICES)$"
    r"|(SSH|DBUS|XDG_RUNTIME|XDG_SESSION|SLURMD?|KUBERNETES|RAY_AUTH|RAY_TLS|RAY_REDIS)_"
)


class Run(NamedTuple):
    """What all the tasks of a run are told. The environment is not, since Ray would store it."""

    host: str
    port: int
    worker_key: bytes  # each end proves to the other that it belongs to this run
    tipc_key: bytes
    grace: float
    guard: str  # bash


def portable(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _OF_THE_MACHINE.match(name)}


class _Link:
    """A worker's connection to tipc. It lasts from task to task."""

    def __init__(self, run: Run) -> None:
        connection = socket.create_connection((run.host, run.port), _CONNECT_SECONDS)
        tune(connection)
        connection.sendall(run.worker_key)
        connection.settimeout(None)
        if not hmac.compare_digest(connection.recv(KEY_BYTES, socket.MSG_WAITALL), run.tipc_key):
            raise ConnectionRefusedError("something else answered")
        self._wire = Wire(connection)
        _, environment = self._wire.receive()
        environment |= {name: value for name, value in os.environ.items() if _OF_THE_MACHINE.match(name)}
        self._children = Children[str](
            environment,
            run.grace,
            on_output=lambda _, data: self._wire.send_output(data),
            on_end=lambda _, exit_code: self._wire.send("exit", exit_code),
        )
        self._children.wake_on(connection.fileno())
        lifeline, self._lifeline = os.pipe()
        self._token_file = os.memfd_create("token")  # a pipe would wake the guard for every job
        subprocess.run(
            [self._children.bash, "--norc", "-p", "-c", run.guard, "tipc", str(self._token_file)],
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[connection.fileno(), self._token_file],
            start_new_session=True,
            check=True,
        )
        os.close(lifeline)

    def serve(self, token: str, cards: list[str], wants_port: bool, paths: list[str]) -> None:
        """Runs this launch, and any more that tipc has ready for the same cards."""
        while True:
            ports = [free_port() for _ in range(OFFERED_PORTS * wants_port)]
            unseen = [path for path in paths if not os.path.exists(path)]
            self._wire.send("offer", token, socket.gethostname(), cards, ports, unseen)
            if (answer := self._answer())[0] != "run":
                return
            self._run(token, Command(*answer[1:]))
            if (answer := self._answer())[0] != "next":
                return
            _, token, wants_port, paths = answer

    def _answer(self) -> Any:
        while (answer := self._wire.receive())[0] == "stop":
            pass  # meant for a job that has ended or not begun
        return answer

    def close(self) -> None:
        """The guard then ends whatever is still running."""
        os.close(self._lifeline)
        os.close(self._token_file)
        self._wire.connection.close()

    def _run(self, token: str, command: Command) -> None:
        os.pwrite(self._token_file, f"{token}\n".encode(), 0)
        try:
            self._children.start(token, token, command, sole_parent=True)
        except OSError as error:
            self._wire.send("unstarted", error.strerror, command.cwd if error.filename == command.cwd else None)
        while token in self._children:
            if order := self._wire.take():
                self._children.stop(token, force=order[1])
            elif self._children.wait(0.1):
                self._wire.fill()


_links: dict[Run, _Link] = {}


def serve(run: Run, token: str, wants_port: bool, paths: list[str]) -> str | None:
    """Returns a message only if the run cannot go on."""
    import ray

    if run not in _links:
        try:
            _links[run] = _Link(run)
        except OSError as error:
            return f"node {socket.gethostname()} cannot work for tipc at {run.host}:{run.port}: {error}"
    try:
        _links[run].serve(token, [str(card) for card in ray.get_gpu_ids()], wants_port, paths)
    except BaseException:
        _links.pop(run).close()
        raise
    return None
