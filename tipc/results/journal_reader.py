"""Reads `results.jsonl` back, from a run that may be unfinished, or have been killed."""

import json
import math
from collections.abc import Iterator
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from tipc.errors import TipcError
from tipc.matrix.values import TypedFloat
from tipc.results.folder import JOURNAL
from tipc.results.journal_writer import FORMAT
from tipc.results.records import Results
from tipc.runner.events import JobResult, Status
from tipc.runner.resume import History, Straggler

_FIELDS = frozenset(item.name for item in fields(JobResult))
_STATUSES = get_args(Status)
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "source", "step", "command", "reason", "tail"), str),
    **dict.fromkeys(("log", "node", "rerun"), str | None),
    **dict.fromkeys(("params", "metrics", "better"), dict),
    **dict.fromkeys(("attempts", "position"), int),
}


def read_results(folder: str | PathLike[str]) -> Results:
    replay = _Replay(Path(folder))
    if not replay.has_begun:
        raise TipcError(f"{replay.folder / JOURNAL} records no run")
    return replay.results()


def read_history(folder: Path) -> History:
    replay = _Replay(folder)
    return History(replay.finished, replay.last_run, tuple(replay.stragglers.values()))


def _result(record: dict[str, Any]) -> JobResult:
    """Checked here, so that no report trips over a journal that was edited."""
    result = JobResult(**{key: value for key, value in record.items() if key in _FIELDS})
    for name, kind in _TYPES.items():
        if not isinstance(getattr(result, name), kind):
            raise ValueError(f"{name} has the wrong type")
    if result.status not in _STATUSES:
        raise ValueError(f"unknown status {result.status!r}")
    result.gpus = tuple(map(str, result.gpus))
    result.metrics = {
        name: value if value is not None and math.isfinite(value) else None for name, value in result.metrics.items()
    }
    return result


class _Replay:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.parent if folder.name == JOURNAL and folder.is_file() else folder
        self.finished: dict[str, JobResult] = {}
        self.last_run: dict[str, int] = {}
        self.stragglers: dict[str, Straggler] = {}
        self._obsolete: set[str] = set()  # kept for a later plan that has them again, but not reported
        self._cut_off: set[str] = set()
        self._header: dict[str, Any] = {}
        self._sources: dict[str, None] = {}
        self._total = 0
        self._first = self._latest = self._seconds = 0.0
        self._interrupted = False
        for number, record in self._records():
            try:
                self._apply(number, record)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise TipcError(f"{self.folder / JOURNAL}:{number}: not a line that tipc wrote ({error})") from None

    @property
    def has_begun(self) -> bool:
        return bool(self._header)

    def results(self) -> Results:
        jobs = [job for job in self.finished.values() if job.id not in self._obsolete]
        return Results(
            folder=self.folder,
            jobs=sorted(jobs, key=lambda job: job.position),
            total=max(self._total, len(jobs) + len((self._cut_off | self.stragglers.keys()) - self.finished.keys())),
            mode=self._header.get("mode", ""),
            sources=tuple(self._sources),
            pool=tuple(self._header.get("pool", ())),
            started=self._first,
            seconds=self._seconds,
            interrupted=self._interrupted,
            running=tuple(self.stragglers),
        )

    def _records(self) -> Iterator[tuple[int, Any]]:
        path = self.folder / JOURNAL
        decode = json.JSONDecoder(parse_float=TypedFloat, parse_constant=lambda _: None).decode
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as lines:
                for number, line in enumerate(lines, 1):
                    try:
                        record = decode(line)
                    except ValueError:
                        if number > 1 or line.startswith('{"format"'):
                            continue  # torn by a crash; its job counts as unfinished
                        record = None
                    if number == 1 and not (isinstance(record, dict) and "format" in record):
                        raise TipcError(f"{path} is not a tipc journal")
                    yield number, record
        except OSError as error:
            raise TipcError(f"{self.folder} is not a run folder: cannot read {JOURNAL} ({error.strerror})") from None

    def _apply(self, number: int, record: dict[str, Any]) -> None:
        event = record.get("event")
        if "format" in record:
            self._begin(record)
        elif event == "started":
            self.finished.pop(record["id"], None)
            self.stragglers[record["id"]] = Straggler(record["token"], self._header["host"], self._header["executor"])
            if not record["probe"]:
                self.last_run[record["id"]] = number
        elif event == "finished":
            result = _result(record)
            self.finished[result.id] = result
            self._obsolete.discard(result.id)
            self.stragglers.pop(result.id, None)
            self._pass_time((result.started or 0) + result.seconds)
        elif event == "run_finished":
            self._interrupted = record["interrupted"]
        self._pass_time(record.get("time", 0))

    def _begin(self, header: dict[str, Any]) -> None:
        if header["format"] != FORMAT:
            raise TipcError(f"{self.folder} has format {header['format']}, which needs a newer tipc")
        self._header, self._interrupted = header, False
        self._sources.update(dict.fromkeys(header.get("sources", ())))
        self._total = max(self._total if header.get("partial") else 0, header.get("total", 0))
        self._latest = header.get("time", 0)
        self._first = self._first or self._latest
        self._cut_off = self._cut_off | self.stragglers.keys() if header.get("partial") else set()
        if not header.get("partial"):
            elsewhere = {job.id for job in self.finished.values() if job.source not in header.get("sources", ())}
            self._obsolete = self._obsolete & elsewhere | set(header.get("obsolete", ()))
        self.stragglers.clear()  # a run reclaims them before it writes this line

    def _pass_time(self, now: float) -> None:
        if now > self._latest:
            self._seconds += now - self._latest
            self._latest = now
