"""Runs jobs on this machine."""

import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from tipc.errors import TipcError
from tipc.execute.executor import Began, Ended, Executor, Launch, Output, Remark, Report, ended
from tipc.model.job import Job
from tipc.processes.children import Children, free_port
from tipc.processes.command import DEFAULT_ENVIRONMENT, Exit
from tipc.processes.spawn import Spawner
from tipc.processes.tree import end_jobs

if TYPE_CHECKING:
    from tipc.warm.pool import Pool


class LocalExecutor(Executor):
    name = "local"

    def __init__(self, grace: float, options: Sequence[str] = ()) -> None:
        if options:
            raise TipcError(f"--executor-option is for a cluster, and the executor is {self.name}; see --executor")
        self._grace = grace
        self._node = os.uname().nodename
        self._spawner = Spawner(os.environ)
        self._children = Children(self._spawner, grace, self._on_start, self._on_output, self._on_end)
        self._reports: list[Report] = []
        self._ports: dict[Launch, int] = {}
        self._warm: Pool | None = None  # The first job with `preload` creates it.

    def connect(self, folders: Collection[str], widest: Job | None) -> None:
        if not os.path.exists("/proc/self/stat"):
            raise TipcError("running jobs needs Linux's /proc, by which tipc finds their processes")
        if not os.access(self._spawner.bash, os.X_OK):
            raise TipcError("cannot find bash, which runs the commands")

    def start(self, launch: Launch) -> None:
        if launch.wants_port:
            self._ports[launch] = free_port(self._ports.values())
        command = launch.command(None, self._ports.get(launch))
        if not command.preload:
            self._children.start(launch, launch.token, command)
            return
        if self._warm is None:
            from tipc.warm.pool import Pool

            self._warm = Pool(self._children, {**DEFAULT_ENVIRONMENT, **os.environ}, self._on_remark)
        self._warm.start(launch, command, self._spawner.needs_bash(command))

    def stop(self, launch: Launch, force: bool = False) -> None:
        if self._warm and launch in self._warm:
            self._warm.withdraw(launch)
            self._ports.pop(launch, None)
            self._reports.append(Ended(launch, None, "it was stopped before it had started"))
        else:
            self._children.stop(launch, force)

    def stop_hung(self, launch: Launch) -> None:
        self._children.stop_hung(launch)

    def pause(self, paused: bool) -> None:
        self._children.pause(paused)

    def has_exited(self, launch: Launch) -> bool:
        return not (self._warm and launch in self._warm) and self._children.has_exited(launch)

    def process_ids(self, launch: Launch) -> Sequence[int]:
        return self._children.process_ids(launch)

    def wait(self, seconds: float) -> list[Report]:
        self._children.wait(0 if self._reports else seconds)
        if self._warm:
            self._warm.advance()
        reports, self._reports = self._reports, []
        return reports

    def reclaim(self, tokens: Collection[str]) -> int:
        return end_jobs(tokens, self._grace)

    def close(self) -> None:
        if self._warm:
            self._warm.close()
        self._spawner.close()

    def _on_start(self, launch: Launch) -> None:
        self._reports.append(Began(launch, self._node, "127.0.0.1"))

    def _on_output(self, launch: Launch, data: bytes) -> None:
        self._reports.append(Output(launch, data))

    def _on_remark(self, launch: Launch, text: str) -> None:
        self._reports.append(Remark(launch, text))

    def _on_end(self, launch: Launch, ending: Exit) -> None:
        self._ports.pop(launch, None)
        was_warm = self._warm is not None and self._warm.finish(launch, ending.objection)
        self._reports.append(ended(launch, ending)._replace(was_warm=was_warm))
