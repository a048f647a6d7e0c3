"""Runs a job's command on a Ray worker. Ray sends this module's code there, so the worker needs no tipc installed.

Each worker keeps its own connection to tipc, to receive the command, send the output, and be told to stop. Ray cannot
do this for us: it has no way to talk to a running task, and it cancels a task without waiting for its processes.
"""

import hmac
import os
import re
import socket
from collections.abc import Mapping
from typing import NamedTuple

from tipc.executors.ray.wire import KEY_BYTES, Wire, configure
from tipc.processes.children import Children, free_port
from tipc.processes.command import OFFERED_PORTS, Command, Exit, encode
from tipc.processes.spawn import Spawner

_CONNECT_SECONDS = 30
# Ray sets one of these for each kind of accelerator that a task has reserved, and puts it back after the task.
_OF_THE_TASK = re.compile(
    r"(\w+_VISIBLE_(DEVICES|CORES|CHIPS|MODULES)|ZE_AFFINITY_MASK|ONEAPI_DEVICE_SELECTOR|RBLN_DEVICES)$"
)
# These describe a machine or a login, or open the cluster itself. A job gets its node's values, never tipc's.
_OF_THE_MACHINE = re.compile(
    r"(HOSTNAME|DISPLAY|XAUTHORITY|TMPDIR|GPU_DEVICE_ORDINAL)$"
    r"|(SSH|DBUS|XDG_RUNTIME|XDG_SESSION|SLURMD?|KUBERNETES|RAY_AUTH|RAY_TLS|RAY_REDIS)_"
)


class Run(NamedTuple):
    """Tells a Ray task how to connect back to tipc.

    Environment variables are left out on purpose: they may hold secrets, and Ray stores a task's arguments.
    """

    host: str
    port: int
    worker_key: bytes  # With these keys, each end proves to the other that it belongs to this run.
    tipc_key: bytes
    grace: float


def portable(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if not (_OF_THE_MACHINE.match(name) or _OF_THE_TASK.match(name))
    }


def _own_variables(names: re.Pattern[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if names.match(name)}


class _Connection:
    """Connects a Ray worker process to tipc. The worker's later tasks reuse the connection."""

    def __init__(self, run: Run) -> None:
        connection = socket.create_connection((run.host, run.port), _CONNECT_SECONDS)
        configure(connection)
        connection.sendall(run.worker_key)
        connection.settimeout(None)
        if not hmac.compare_digest(connection.recv(KEY_BYTES, socket.MSG_WAITALL), run.tipc_key):
            raise ConnectionRefusedError("something else answered")
        self._wire = Wire(connection)
        _, environment, withheld = self._wire.receive()
        environment |= {name: value for name, value in _own_variables(_OF_THE_MACHINE).items() if name not in withheld}
        self._was_running_when_stopped = False
        self._spawner = Spawner(environment, ray_link=connection)
        self._children = Children[str](
            self._spawner,
            run.grace,
            on_start=lambda _: None,
            on_output=lambda _, data: self._wire.send_output(data),
            on_end=self._on_end,
        )
        self._children.wake_on(connection.fileno())

    def serve(self, token: str, host: str, cards: list[str], wants_port: bool, paths: list[str]) -> None:
        ports = [free_port() for _ in range(OFFERED_PORTS * wants_port)]
        missing = [path for path in paths if not os.path.exists(encode(path))]
        variables = _own_variables(_OF_THE_TASK)
        is_amd = "HIP_VISIBLE_DEVICES" in variables or os.path.exists("/dev/kfd")
        self._wire.send("offer", token, socket.gethostname(), host, cards, cards, is_amd, ports, missing)
        while (answer := self._wire.receive())[0] not in ("run", "decline"):
            pass  # This order was for the job before, which had just ended.
        if answer[0] == "run":
            command = Command(*answer[1:])
            self._run(token, command._replace(env={**variables, **command.env}))

    def close(self) -> None:
        """Closes the connection to tipc. A job that is still running is then ended by its supervisor."""
        self._spawner.close()
        self._wire.connection.close()

    def _run(self, token: str, command: Command) -> None:
        self._was_running_when_stopped = has_told_exit = False
        self._children.start(token, token, command)
        while token in self._children:
            match self._wire.take():
                case ["stop", force]:
                    self._was_running_when_stopped |= not self._children.has_exited(token)
                    self._children.stop(token, force)
                case ["hung"]:
                    self._children.stop_hung(token)
                case ["pause", paused]:
                    self._children.pause(paused)
                    if paused:
                        self._wire.send("paused")
                case None if self._children.wait(0.1):
                    self._wire.fill()
                case None if token in self._children and not (has_told_exit or self._was_running_when_stopped):
                    if has_told_exit := self._children.has_exited(token):  # Its leftover processes may outlast it.
                        self._wire.send("exited")
                        self._children.wait(0)

    def _on_end(self, token: str, ending: Exit) -> None:
        self._wire.send("ended", not self._was_running_when_stopped, *ending)


_connections: dict[Run, _Connection] = {}


def serve(run: Run, token: str, wants_port: bool, paths: list[str]) -> str | None:
    """Runs one job's command on this Ray worker. Returns an error message if the worker cannot connect to tipc."""
    import ray

    if run not in _connections:
        try:
            _connections[run] = _Connection(run)
        except OSError as error:
            return f"node {socket.gethostname()} cannot work for tipc at {run.host}:{run.port}: {error}"
    host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
    cards = sorted(map(str, ray.get_gpu_ids()), key=lambda card: (len(card), card))
    try:
        _connections[run].serve(token, host, cards, wants_port, paths)
    except BaseException:
        _connections.pop(run).close()
        raise
    return None
