"""Holds the state that all jobs of a run share, such as the executor, the clock and the event listeners."""

import os
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Literal, TypeVar

from tipc.errors import RunError
from tipc.execute.accelerators import Accelerator
from tipc.execute.executor import Executor
from tipc.execute.options import Options
from tipc.masking import Masker
from tipc.model.events import EnvironmentSeen, Event, Listener, Notice, masked
from tipc.model.key import Key
from tipc.model.paths import job_folder
from tipc.model.reuse import KeySource, Reuse

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

    from tipc.execute.leases.queue import Leases

Value = TypeVar("Value")
# Comparisons have their own threads. One reference may set off many long ones, which would hold up other jobs' checks.
Pool = Literal["checks", "comparisons"]
_THREADS = {"checks": 4, "comparisons": 2}


class Context:
    def __init__(
        self,
        executor: Executor,
        options: Options,
        folder: str,
        listeners: Sequence[Listener],
        reuse: Reuse,
        own_paths: Collection[str],
        keys: KeySource,
        mask: Masker,
    ) -> None:
        """Sets up the state that a run's jobs share.

        `own_paths` lists the files that tipc itself writes, so that they are not mistaken for a job's output.
        """
        self.executor, self.options, self.reuse, self.own_paths = executor, options, reuse, own_paths
        self.root, self.folder = os.getcwd(), os.path.abspath(folder)
        self.keys = keys
        self.run_mark: int | None = None  # Supervisors touch this file, to show when a killed run's jobs ended.
        self.origins: dict[str, str] = {}  # This gives the run folder of each job that is reused from another run.
        self.mask = mask
        self.addresses: dict[str, tuple[str, int]] = {}  # This gives the host and port of each ready service.
        self.ready_commands: dict[Hashable, str] = {}  # This gives the service for which each `ready` command passed.
        self.leases: Leases | None = None  # This is set where jobs use this machine's cards.
        self.equal_part: int | None = None  # Without `cpus`, a job gets this many threads for each card.
        self.interactive: str | None = None  # The job with this id has the terminal.
        self.error: RunError | None = None  # This is the first write that failed.
        self.paused_seconds = 0.0
        self.accelerator = Accelerator(options.accelerator)
        self._listeners = listeners
        self._environments: set[str] = set()
        self._remarks: set[str] = set()
        self._pools: dict[Pool, ThreadPoolExecutor] = {}

    def job_folder(self, job_id: str) -> str:
        return job_folder(self.origins.get(job_id, self.folder), job_id)

    def now(self) -> float:
        """Returns the time in seconds, by a clock that stands still while Ctrl-Z has paused the run."""
        return time.monotonic() - self.paused_seconds

    def emit(self, event: Event) -> None:
        """Masks the secrets in an event, and sends it to the listeners, which store and show it."""
        event = masked(event, self.mask)
        for listener in self._listeners:
            try:
                listener(event)
            except RunError as error:
                self.fail(error)

    def record_environment(self, key: Key | None) -> None:
        for digest, facts in self.keys.tables(key).items() if key else ():
            if digest not in self._environments:
                self._environments.add(digest)
                self.emit(EnvironmentSeen(digest, facts))

    def remark(self, text: str) -> None:
        if text not in self._remarks:
            self._remarks.add(text)
            self.emit(Notice(text))

    def fail(self, error: RunError) -> None:
        """Stops the run because tipc could not write a file, as on a full disk.

        Jobs marked `always` still run, since they may be clean-ups that free some space.
        """
        self.error = self.error or error

    def in_background(self, work: Callable[[], Value], pool: Pool = "checks") -> "Future[Value]":
        if pool not in self._pools:
            from concurrent.futures import ThreadPoolExecutor

            self._pools[pool] = ThreadPoolExecutor(_THREADS[pool])
        return self._pools[pool].submit(work)

    def close(self) -> None:
        for threads in self._pools.values():
            threads.shutdown(cancel_futures=True)
