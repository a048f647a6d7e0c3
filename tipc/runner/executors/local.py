"""Runs jobs on this machine."""

import os
from collections.abc import Collection

from tipc.errors import TipcError
from tipc.plan.job import Job
from tipc.runner.executors.base import Began, Ended, Executor, Launch, Output, Report, not_started
from tipc.runner.executors.children import Children, free_port
from tipc.runner.executors.family import end_families


class LocalExecutor(Executor):
    name = "local"

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._node = os.uname().nodename
        self._children = Children(os.environ, grace, self._on_output, self._on_end)
        self._reports: list[Report] = []
        self._ports: dict[Launch, int] = {}

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        if not os.path.exists("/proc/self/stat"):
            raise TipcError("running jobs needs Linux's /proc, by which tipc finds their processes")
        if not os.access(self._children.bash, os.X_OK):
            raise TipcError("cannot find bash, which runs the commands")

    def start(self, launch: Launch) -> None:
        if launch.wants_port:
            self._ports[launch] = free_port(self._ports.values())
        command = launch.command(None, self._ports.get(launch))
        self._reports.append(Began(launch, self._node))
        try:
            self._children.start(launch, launch.token, command)
        except OSError as error:
            self._ports.pop(launch, None)
            folder = command.cwd if error.filename == command.cwd else None
            self._reports.append(not_started(launch, str(error.strerror), folder))

    def stop(self, launch: Launch, force: bool = False) -> None:
        self._children.stop(launch, force)

    def has_exited(self, launch: Launch) -> bool:
        return launch not in self._children or self._children.has_exited(launch)

    def wait(self, seconds: float) -> list[Report]:
        if not self._reports:
            self._children.wait(seconds)
        reports, self._reports = self._reports, []
        return reports

    def reclaim(self, tokens: Collection[str]) -> int:
        return end_families(tokens, self._grace)

    def _on_output(self, launch: Launch, data: bytes) -> None:
        self._reports.append(Output(launch, data))

    def _on_end(self, launch: Launch, exit_code: int) -> None:
        self._ports.pop(launch, None)
        self._reports.append(Ended(launch, exit_code))
