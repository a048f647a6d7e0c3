"""Appends a run's events to `results.jsonl`."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tipc.errors import TipcError, write_failure
from tipc.model.events import EnvironmentSeen, Event, JobFinished, Launching, RunFinished, RunStarted
from tipc.model.job import Job
from tipc.model.results import JobResult
from tipc.store.folder import JOURNAL
from tipc.store.last_runs import basis_of
from tipc.store.result_lines import finished_line

FORMAT = 2
# A reused result gets today's values of these fields.
AS_NOW_PLANNED = ("allow_failure", "unexpected_pass", "tolerances")


class JournalWriter:
    """Appends events to a run's journal. It locks the run folder until it is closed or the process dies."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        try:
            (folder / "logs").mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise TipcError(f"cannot use {folder} as the run folder: {error.strerror}") from None
        try:
            _lock(self._descriptor)
        except OSError as error:
            self.close()
            busy = f"another tipc is running in {folder}; wait for it, or choose another --out"
            raise TipcError(busy if isinstance(error, BlockingIOError) else f"cannot lock {folder}: {error}") from None
        self._size = os.fstat(self._descriptor).st_size
        self._is_resumed = False

    @property
    def is_empty(self) -> bool:
        return self._size == 0

    def close(self) -> None:
        os.close(self._descriptor)

    def lines(self) -> Iterator[str]:
        """Yields the journal's lines from the open descriptor, which works even if a job has removed the run folder."""
        with open(self._descriptor, encoding="utf-8-sig", errors="replace", closefd=False) as file:
            file.seek(0)
            yield from file

    def __call__(self, event: Event) -> None:
        if isinstance(event, JobFinished):
            self._finish(*event)
        elif isinstance(event, Launching):
            job = event.job
            service = {"key": event.key, "continues": event.continues} if job.is_service else {}
            self._add(event="started", id=job.id, token=event.token, probe=event.probe, time=time.time(), **service)
        elif isinstance(event, EnvironmentSeen):
            self._add(event="environment", digest=event.digest, facts=event.facts)
        elif isinstance(event, RunStarted):
            self._mend()
            self._is_resumed = not self.is_empty
            header = {key: value for key, value in event._asdict().items() if key not in ("slots", "scope")}
            header |= event.scope._asdict()
            self._add(format=FORMAT, event="run_started", time=time.time(), host=os.uname().nodename, **header)
        elif isinstance(event, RunFinished):
            self._add(event="run_finished", time=time.time(), interrupted=event.interrupted)

    def _finish(self, job: Job, result: JobResult) -> None:
        if result.reused and self._is_resumed:
            now = {name: getattr(result, name) for name in ("position", *AS_NOW_PLANNED)}
            self._add(event="reused", id=job.id, follows=job.follows, **now)
        else:
            self._write(finished_line(result, basis_of(result, job)))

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
                os.ftruncate(self._descriptor, self._size)  # Leave no half line.
            raise write_failure(self._path, error) from None
        self._size += len(data)

    def _mend(self) -> None:
        """Drops the half-written line that a killed run may have left at the end of the journal."""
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
            self._write("")  # Only the line break was lost.


def _lock(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        time.sleep(0.05)  # A reader takes the lock for an instant, to see whether a run is going.
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
