"""Runs jobs on this machine."""

import os
from collections.abc import Collection, Sequence

from tipc.errors import TipcError
from tipc.execute.executor import Began, Executor, Launch, Output, Report, ended
from tipc.execute.processes.children import Children, free_port
from tipc.execute.processes.command import Exit
from tipc.execute.processes.spawn import Spawner
from tipc.execute.processes.tree import end_jobs
from tipc.model.job import Job


class LocalExecutor(Executor):
    name = "local"

    def __init__(self, grace: float) -> None:
        self._grace = grace
        self._node = os.uname().nodename
        self._spawner = Spawner(os.environ)
        self._children = Children(self._spawner, grace, self._on_start, self._on_output, self._on_end)
        self._reports: list[Report] = []
        self._ports: dict[Launch, int] = {}

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        if not os.path.exists("/proc/self/stat"):
            raise TipcError("running jobs needs Linux's /proc, by which tipc finds their processes")
        if not os.access(self._spawner.bash, os.X_OK):
            raise TipcError("cannot find bash, which runs the commands")

    def start(self, launch: Launch) -> None:
        if launch.wants_port:
            self._ports[launch] = free_port(self._ports.values())
        self._children.start(launch, launch.token, launch.command(None, self._ports.get(launch)))

    def stop(self, launch: Launch, force: bool = False) -> None:
        self._children.stop(launch, force)

    def pause(self, paused: bool) -> None:
        self._children.pause(paused)

    def has_exited(self, launch: Launch) -> bool:
        return self._children.has_exited(launch)

    def process_ids(self, launch: Launch) -> Sequence[int]:
        return self._children.process_ids(launch)

    def wait(self, seconds: float) -> list[Report]:
        self._children.wait(0 if self._reports else seconds)
        reports, self._reports = self._reports, []
        return reports

    def reclaim(self, tokens: Collection[str]) -> int:
        return end_jobs(tokens, self._grace)

    def close(self) -> None:
        self._spawner.close()

    def _on_start(self, launch: Launch) -> None:
        self._reports.append(Began(launch, self._node, "127.0.0.1"))

    def _on_output(self, launch: Launch, data: bytes) -> None:
        self._reports.append(Output(launch, data))

    def _on_end(self, launch: Launch, ending: Exit) -> None:
        self._ports.pop(launch, None)
        self._reports.append(ended(launch, ending))
