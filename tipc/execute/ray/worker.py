"""The Ray task that runs one launch. Workers get this module by value, so they do not need tipc.

Ray has no way to talk to a task that is running, and cancelling one does not wait for its processes. So each worker
keeps a connection to tipc, which carries the offer, the command, the output and any order to stop.
"""

import hmac
import os
import re
import socket
from collections.abc import Mapping
from typing import NamedTuple

from tipc.execute.processes.children import Children, free_port
from tipc.execute.processes.command import OFFERED_PORTS, Command
from tipc.execute.processes.spawn import Spawner
from tipc.execute.ray.wire import KEY_BYTES, Wire, tune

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
        self._spawner = Spawner(environment, guarded=connection)
        self._children = Children[str](
            self._spawner,
            run.grace,
            on_start=lambda _: None,
            on_output=lambda _, data: self._wire.send_output(data),
            on_end=lambda _, ending: self._wire.send("exit", *ending),
        )
        self._children.wake_on(connection.fileno())

    def serve(self, token: str, host: str, cards: list[str], wants_port: bool, paths: list[str]) -> None:
        ports = [free_port() for _ in range(OFFERED_PORTS * wants_port)]
        unseen = [path for path in paths if not os.path.exists(path)]
        self._wire.send("offer", token, socket.gethostname(), host, cards, ports, unseen)
        while (answer := self._wire.receive())[0] not in ("run", "decline"):
            pass  # an order for the job before, which had just ended
        if answer[0] == "run":
            self._run(token, Command(*answer[1:]))

    def close(self) -> None:
        """The supervisor then kills whatever is still running."""
        self._spawner.close()
        self._wire.connection.close()

    def _run(self, token: str, command: Command) -> None:
        self._children.start(token, token, command)
        while token in self._children:
            match self._wire.take():
                case ["stop", force]:
                    self._children.stop(token, force)
                case ["pause", paused]:
                    self._children.pause(paused)
                case None if self._children.wait(0.1):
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
    host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
    try:
        _links[run].serve(token, host, [str(card) for card in ray.get_gpu_ids()], wants_port, paths)
    except BaseException:
        _links.pop(run).close()
        raise
    return None
