"""What all the tasks of a run share."""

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
# A reference may set off many long comparisons at once, behind which no other job's checks should have to queue.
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
        """`own_paths` are those that tipc writes itself, which must not count as a job's output."""
        self.executor, self.options, self.reuse, self.own_paths = executor, options, reuse, own_paths
        self.root, self.folder = os.getcwd(), os.path.abspath(folder)
        self.keys = keys
        self.run_mark: int | None = None  # a descriptor that shows when the jobs of a killed run ended
        self.origins: dict[str, str] = {}  # the run folder of each job that is reused from another
        self.mask = mask
        self.addresses: dict[str, tuple[str, int]] = {}  # the host and port of each service that is ready
        self.ready_commands: dict[Hashable, str] = {}  # the id of the service for which each has passed
        self.leases: Leases | None = None  # where jobs use this machine's cards
        self.equal_part: int | None = None  # the threads of a job without `cpus`, in a parallel run
        self.interactive: str | None = None  # the id of the job that has the terminal
        self.error: RunError | None = None  # the first write that failed
        self.paused_seconds = 0.0
        self.accelerator = Accelerator(options.accelerator)
        self._listeners = listeners
        self._environments: set[str] = set()
        self._remarks: set[str] = set()
        self._pools: dict[Pool, ThreadPoolExecutor] = {}

    def job_folder(self, job_id: str) -> str:
        return job_folder(self.origins.get(job_id, self.folder), job_id)

    def now(self) -> float:
        """By a clock that stands still while the run is paused."""
        return time.monotonic() - self.paused_seconds

    def emit(self, event: Event) -> None:
        """Listeners store and show what they get, so it is masked here for all of them."""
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
        """The run stops, but only after its clean-up steps, which may be what frees the disk."""
        self.error = self.error or error

    def in_background(self, work: Callable[[], Value], pool: Pool = "checks") -> "Future[Value]":
        if pool not in self._pools:
            from concurrent.futures import ThreadPoolExecutor

            self._pools[pool] = ThreadPoolExecutor(_THREADS[pool])
        return self._pools[pool].submit(work)

    def close(self) -> None:
        for threads in self._pools.values():
            threads.shutdown(cancel_futures=True)
