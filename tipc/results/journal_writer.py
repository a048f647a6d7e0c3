"""Appends a run's events to `results.jsonl`."""

import fcntl
import json
import os
import time
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

from tipc.errors import TipcError
from tipc.matrix.values import with_params
from tipc.results.folder import JOURNAL
from tipc.runner.events import Event, JobFinished, JobResult, Launching, RunFinished, RunStarted
from tipc.runner.logs import write_failure

FORMAT = 1
_FIELDS = [item.name for item in fields(JobResult) if item.name != "params"]


class JournalWriter:
    """Holds the folder's lock for as long as it is open. The system lets go of it even after `kill -9`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        try:
            (folder / "logs").mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise TipcError(f"cannot use {folder} as the run folder: {error.strerror}") from None
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            busy = f"another tipc is running in {folder}; wait for it, or choose another --out"
            raise TipcError(busy if isinstance(error, BlockingIOError) else f"cannot lock {folder}: {error}") from None
        self._size = os.fstat(self._descriptor).st_size

    @property
    def is_empty(self) -> bool:
        return self._size == 0

    def close(self) -> None:
        os.close(self._descriptor)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Launching):
            facts = f'"id": {json.dumps(event.job.id)}, "token": "{event.token}", "probe": {str(event.probe).lower()}'
            self._write(f'{{"event": "started", {facts}, "time": {time.time():.3f}}}')
        elif isinstance(event, JobFinished) and not event.reused:
            self._write(finished_line(event.result))
        elif isinstance(event, RunStarted):
            self._mend()
            header = {key: value for key, value in event._asdict().items() if key != "slots"}
            self._add(format=FORMAT, event="run_started", time=time.time(), host=os.uname().nodename, **header)
        elif isinstance(event, RunFinished):
            self._add(event="run_finished", time=time.time(), interrupted=event.interrupted)

    def _add(self, **record: object) -> None:
        self._write(json.dumps(record))

    def _write(self, line: str) -> None:
        data = f"{line}\n".encode()
        try:
            written = 0
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size)  # leave no half line
            raise write_failure(self._path, error) from None
        self._size += len(data)

    def _mend(self) -> None:
        """Drop the torn line that a killed run may have left at the end."""
        end = self._size
        while end:
            start = max(end - 65536, 0)
            whole = os.pread(self._descriptor, end - start, start).rfind(b"\n") + 1
            end = start + whole
            if whole:
                break
        if end == self._size:
            return
        try:
            json.loads(os.pread(self._descriptor, self._size - end, end))
        except ValueError:
            os.ftruncate(self._descriptor, end)
            self._size = end
        else:
            self._write("")  # only its line break was lost


def finished_line(result: JobResult) -> str:
    record = {"event": "finished", **{name: getattr(result, name) for name in _FIELDS}, "flaky": result.flaky}
    return with_params(json.dumps(record), result.params)
