"""Starts the helper process that joins the Ray cluster (`driver.py`), and talks to it."""

import importlib.util
import json
import math
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tipc.errors import TipcError
from tipc.executors.ray.wire import Wire

SILENCE_SECONDS = 120
_CONNECT_SECONDS = 10
_OPTIONS = "--num-cpus=N, --resources='{\"NAME\": N}' and --port=N"
_NO_RAY = "Ray is not installed: add tipc's extra, as in pip install 'tipc[ray]'"
_DRIVER_ENVIRONMENT = {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}  # Under `uv run`, Ray would upload the project.
_DRIVER = "import sys; sys.path[:] = sys.argv[2:]; from tipc.executors.ray.driver import main; main(int(sys.argv[1]))"


class RayOptions(NamedTuple):
    needs: dict[str, float]  # Each job reserves these besides its cards.
    port: int  # The workers connect to this port, and 0 means any free one.


def parse_options(options: Sequence[str]) -> RayOptions:
    cpus, resources, port = 1.0, dict[str, float](), 0
    for option in options:
        name, _, text = option.partition("=")
        value = None
        with suppress(ValueError):
            value = json.loads(text)
        match name, value:
            case "--num-cpus", int() | float() if _is_amount(value):
                cpus = float(text)
            case "--resources", dict(more) if all(map(_is_amount, more.values())) and not {"CPU", "GPU"} & set(more):
                resources |= more
            case "--port", int(number) if _is_amount(number) and number < 65536:
                port = number
            case _:
                raise TipcError(f"--executor-option: cannot use {option!r}; Ray takes {_OPTIONS}")
    return RayOptions({"CPU": cpus, **resources}, port)


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def cluster_address() -> str:
    address = os.environ.get("RAY_ADDRESS", "")
    advice = "set RAY_ADDRESS to the head's HOST:PORT, or to auto, and run tipc on a node of the cluster"
    if not address:
        missing = "" if importlib.util.find_spec("ray") else f"; also, {_NO_RAY}"
        raise TipcError(f"--executor ray has no cluster to join; {advice}{missing}")
    host, _, port = address.rpartition(":")
    if address != "auto" and ("/" in host or not (host and port.isdecimal() and int(port) < 65536)):
        raise TipcError(f"cannot join RAY_ADDRESS={address}; {advice}")
    if importlib.util.find_spec("ray") is None:
        raise TipcError(_NO_RAY)
    return address


class RayClient:
    def __init__(self, address: str) -> None:
        if address != "auto":
            _check_reachable(address)
        ours, theirs = socket.socketpair()
        ours.settimeout(SILENCE_SECONDS)
        self.wire = Wire(ours)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _DRIVER, str(theirs.fileno()), *map(os.path.abspath, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                cwd="/",  # Ray puts the driver's folder on every worker's import path.
                env={**os.environ, **_DRIVER_ENVIRONMENT},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def send(self, *message: Any) -> None:
        with suppress(OSError):  # If the driver has ended, the next read notices.
            self.wire.send(*message)

    def last_error(self) -> str:
        """Returns the last line that the Ray driver process printed, to explain why it ended."""
        size = os.fstat(self._log.fileno()).st_size
        lines = os.pread(self._log.fileno(), 4096, max(size - 4096, 0)).decode(errors="replace").strip().splitlines()
        return lines[-1][:300] if lines and " INFO " not in lines[-1] else "Ray ended its driver"

    def close(self) -> None:
        self.wire.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
        self._process.wait()
        self._log.close()


def _check_reachable(address: str) -> None:
    """Raises `TipcError` if the address takes no connection. Ray itself would keep retrying for many minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise TipcError(
            f"cannot reach the Ray cluster at {address}: {getattr(error, 'strerror', 0) or error}"
        ) from None
