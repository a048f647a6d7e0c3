"""Appends a run's events to `results.jsonl`."""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from tipc.errors import TipcError, write_failure
from tipc.masking import Masker
from tipc.model.events import Event, JobFinished, Launching, RunFinished, RunStarted
from tipc.model.fingerprint import fingerprint
from tipc.model.job import Target
from tipc.model.results import JobResult
from tipc.model.values import with_params
from tipc.store.folder import JOURNAL
from tipc.store.last_runs import basis_of

FORMAT = 1
AS_NOW_PLANNED = ("allow_failure", "unexpected_pass", "tolerances")  # editing these runs no job again
_FIELDS = [item.name for item in fields(JobResult) if item.name != "params"]
# Most jobs have none of these, so a line holds them only where they are set.
_OPTIONAL = frozenset(_FIELDS[_FIELDS.index("tolerances") :])


class JournalWriter:
    """Holds the folder's lock for as long as it is open. The system lets go of it even after `kill -9`."""

    def __init__(self, folder: Path) -> None:
        self._path, self._mask = folder / JOURNAL, Masker(os.environ)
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
        """All that it holds. This works even where a job has removed the run folder."""
        with open(self._descriptor, encoding="utf-8-sig", errors="replace", closefd=False) as file:
            file.seek(0)
            yield from file

    def __call__(self, event: Event) -> None:
        if isinstance(event, Launching):
            job = event.job
            service = {}
            if job.is_service:
                service = {"service": fingerprint(job), "continues": event.continues, "inputs": event.inputs or {}}
            self._add(event="started", id=job.id, token=event.token, probe=event.probe, time=time.time(), **service)
        elif isinstance(event, JobFinished) and event.result.reused and self._is_resumed:
            now = {name: getattr(event.result, name) for name in ("position", *AS_NOW_PLANNED)}
            self._add(event="reused", id=event.job.id, follows=event.job.follows, **now)
        elif isinstance(event, JobFinished):
            self._write(finished_line(self._masked(event.result), basis_of(event.result, event.job)))
        elif isinstance(event, RunStarted):
            self._mend()
            self._is_resumed = not self.is_empty
            header = {key: value for key, value in event._asdict().items() if key not in ("slots", "scope")}
            header |= event.scope._asdict()
            self._add(format=FORMAT, event="run_started", time=time.time(), host=os.uname().nodename, **header)
        elif isinstance(event, RunFinished):
            self._add(event="run_finished", time=time.time(), interrupted=event.interrupted)

    def _masked(self, result: JobResult) -> JobResult:
        """Tails and tests were masked as they were read, before they were cut short."""
        if not (mask := self._mask):
            return result
        texts = {name: mask(text) for name in ("command", "cwd", "reason", "rerun") if (text := getattr(result, name))}
        return replace(
            result,
            warnings=[*map(mask, result.warnings)],
            agreed=[*map(mask, result.agreed)],
            earlier_attempts=[each._replace(reason=mask(each.reason)) for each in result.earlier_attempts],
            **texts,  # type: ignore[arg-type]
        )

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


def _lock(descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        time.sleep(0.05)  # a reader holds it for an instant, to see whether a run is going on
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def finished_line(result: JobResult, follows: Sequence[Target] = ()) -> str:
    known = {name: value for name in _FIELDS if (value := getattr(result, name)) or name not in _OPTIONAL}
    record = {"event": "finished", **known, "flaky": result.flaky, "follows": follows}
    record |= {
        name: [each._asdict() for each in known[name]] for name in ("tests", "earlier_attempts") if name in known
    }
    return with_params(json.dumps(record), result.params)
