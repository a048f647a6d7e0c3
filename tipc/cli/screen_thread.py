"""Shows events from a separate thread, so that a slow or paused terminal or pipe delays no job and no time-out."""

import os
import threading

from tipc.cli.exits import Exit
from tipc.cli.progress import Progress
from tipc.model.events import Event, JobOutput, RunStarted

_SECONDS_PER_BATCH = 0.08


class ScreenThread:
    def __init__(self, progress: Progress, *, has_debugger: bool = False) -> None:
        """Starts the thread. Pass `has_debugger` if the job writes straight to the terminal, so nothing shows twice."""
        self._progress, self._has_debugger = progress, has_debugger
        self._events: list[Event] = []
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._streaming = False
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def __call__(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, JobOutput):
                if not self._streaming:
                    return
                last = self._events[-1] if self._events else None
                if isinstance(last, JobOutput) and last.log == event.log:
                    self._events.pop()  # The output waits in the log, so only its latest size matters.
            elif isinstance(event, RunStarted):
                self._streaming = event.is_serial and not self._has_debugger
            self._events.append(event)

    def close(self) -> None:
        self._closed.set()
        try:
            self._thread.join()
        except KeyboardInterrupt:
            os._exit(Exit.INTERRUPTED)  # The thread is stuck in a write, so a normal exit would hang.

    def _deliver(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(_SECONDS_PER_BATCH)
            with self._lock:
                events, self._events = self._events, []
            self._progress.show(events)
        self._progress.close()
