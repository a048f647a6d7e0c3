"""Reads `results.jsonl` back, from a run that may be unfinished, or have been killed."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tipc.errors import TipcError
from tipc.model.environment import Facts
from tipc.model.job import JobKey, Target
from tipc.model.key import Key
from tipc.model.results import JobResult, Results, Shard
from tipc.store.folder import JOURNAL
from tipc.store.journal_writer import AS_NOW_PLANNED, FORMAT
from tipc.store.last_runs import LastRuns
from tipc.store.migrations import upgrade_line
from tipc.store.result_lines import decode, follows_of, result_of


class OpenLaunch(NamedTuple):
    """Describes a command whose start is in the journal, but not its end. Its processes may still be running."""

    token: str
    host: str
    executor: str


class ServiceStart(NamedTuple):
    key: Key | None
    started: float


@dataclass(slots=True)
class Entry:
    """Holds a job's latest result."""

    result: JobResult
    moment: float  # This is the result's line number in the journal, or its time in the history.
    follows: tuple[Target, ...] | None  # The result depends on these. The first release did not record them.
    mentioned: float  # This is the last line that recorded or reused the result.


class Start(NamedTuple):
    """Holds what one run wrote to the journal. Each `--resume` adds another `Start` to the same journal."""

    header: dict[str, Any]
    # This maps each job to when its command last started, and to whether that outdates the jobs that follow it.
    launches: dict[str, tuple[float, bool]]
    entries: list[Entry]  # This leaves out the results that the run reused.
    reused: list[str]


def read_results(folder: str | PathLike[str]) -> Results:
    journal = Journal(Path(folder))
    if not journal.header:
        raise TipcError(f"{journal.folder / JOURNAL} records no run")
    return journal.results()


def first_line(folder: Path) -> dict[str, Any] | None:
    """Returns the first record of the folder's journal, or `None` if there is no journal."""
    try:
        record = json.loads(next(_lines_of(folder / JOURNAL), ""))
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and "format" in record else None


def entry_of(record: dict[str, Any], moment: float) -> Entry:
    """Builds an entry from a `finished` record."""
    return Entry(result_of(record), moment, follows_of(record), moment)


def key_of(job_id: str) -> JobKey:
    """Splits a job id such as `nightly:train:amp=True` into a `JobKey`, which names its matrix and step."""
    file, step = f"{job_id}:".split(":", 2)[:2]
    return JobKey(job_id, file, step)


class Journal:
    """Reads a run folder's `results.jsonl`, and holds the state of the folder's runs and jobs."""

    def __init__(self, folder: Path, lines: Iterable[str] | None = None) -> None:
        self.folder = folder.parent if folder.name == JOURNAL and folder.is_file() else folder
        self.header: dict[str, Any] = {}  # This is the latest run's header.
        self.entries: dict[str, Entry] = {}  # They are in the order of the journal.
        self.last_runs = LastRuns()
        self.other_modes = LastRuns()  # A folder has only one mode.
        self.open_launches: dict[str, OpenLaunch] = {}
        self.broke_off: set[str] = set()  # These jobs have not passed since their command last started.
        self.services: dict[str, ServiceStart] = {}  # This has each service's latest start.
        self.environments: dict[str, Facts] = {}
        self.starts: list[Start] = []
        self._times: dict[float, float] = {}  # This maps each result's line number to its time.
        self.sources: dict[str, None] = {}
        self.selections: list[Mapping[str, Any]] = []
        self.obsolete: set[str] = set()  # These jobs have left the plan. Their results are kept, but not reported.
        self.cut_off: set[str] = set()  # An earlier run began these jobs, and was killed.
        self._left_out: dict[str, str] = {}  # This says why each matrix was left out, until a later run includes it.
        self._header_line = self._earlier_total = 0
        self._first = self._latest = self._seconds = 0.0
        self._interrupted = False
        for number, record in self._records(lines):
            try:
                self._apply(number, record)
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else error
                raise TipcError(f"{self.folder / JOURNAL}:{number}: not a line that tipc wrote ({cause})") from None

    def results(self) -> Results:
        """Returns each job's latest result, from the folder's first run and all its resumed runs together."""
        outdated = self._outdated()
        dropped = self.obsolete.union(outdated)
        entries = [entry for job_id, entry in self.entries.items() if job_id not in dropped]
        begun = (self.cut_off | self.open_launches.keys()) - self.entries.keys() - self.obsolete
        total = max(self._earlier_total, sum(self.header.get("planned", {}).values()))
        return self._results(
            entries,
            total=max(total, len(entries) + len(outdated) + len(begun)),
            sources=tuple(self.sources),
            started=self._first,
            seconds=self._seconds,
            outdated=outdated,
            partial={} not in self.selections,
            left_out=self._left_out,
        )

    def latest_results(self) -> Results:
        """Returns the results of the jobs that the latest run selected."""
        latest = {job_id: entry for job_id, entry in self.entries.items() if entry.mentioned > self._header_line}
        outdated = [job_id for job_id in self._outdated() if latest.pop(job_id, None)] if self._header_line > 1 else []
        return self._results(
            list(latest.values()),
            outdated=outdated,
            total=self.header["total"],
            sources=tuple(self.header["sources"]),
            started=float(self.header["time"]),
            seconds=self._latest - self.header["time"],
            partial=self.header["partial"],
            left_out=_left_out_in(self.header),
        )

    def time_of(self, line: float) -> float:
        return self._times[line]

    def _results(self, entries: list[Entry], **facts: Any) -> Results:
        return Results(
            folder=self.folder,
            jobs=sorted((entry.result for entry in entries), key=lambda job: job.position),
            mode=self.header.get("mode", ""),
            pool=tuple(self.header.get("pool", ())),
            commit=str(self.header.get("commit", "")),
            dirty=bool(self.header.get("dirty")),
            plan_size=int(self.header.get("plan_size", 0)),
            branch=str(self.header.get("branch", "")),
            interrupted=self._interrupted,
            environments=self.environments,
            running=tuple(self.open_launches),
            shards=[Shard(*shard) for shard in self.header.get("shards", ())],
            **facts,
        )

    def _outdated(self) -> list[str]:
        """Returns the ids of the jobs whose results no longer hold, as when a job or its prerequisite has changed."""
        changed, moments, found = set(self.header.get("outdated", ())), self.last_runs.copy(), []
        has_failure = any(entry.result.failed for entry in self.entries.values())
        for job_id, entry in self.entries.items():
            result = entry.result
            # A failure stays in the reports until the job runs again, unless it has `allow_failure`.
            if job_id in self.obsolete or (result.failed and not result.allow_failure):
                continue
            is_changed = job_id in changed and entry.mentioned < self._header_line
            is_unblocked = result.status == "blocked" and not has_failure
            if is_changed or is_unblocked or moments.latest(entry.follows or ()) > entry.moment:
                found.append(job_id)
                moments.note_run(key_of(job_id), math.inf)
        return found

    def _records(self, lines: Iterable[str] | None) -> Iterator[tuple[int, Any]]:
        path = self.folder / JOURNAL
        try:
            for number, line in enumerate(_lines_of(path) if lines is None else lines, 1):
                try:
                    record = decode(line)
                except ValueError:
                    if number > 1 or line.startswith('{"format"'):
                        continue  # A crash tore this line, so its job counts as unfinished.
                    record = None
                if number == 1 and not (isinstance(record, dict) and "format" in record):
                    raise TipcError(f"{path} is not a tipc journal")
                yield number, record
        except OSError as error:
            raise TipcError(f"{self.folder} is not a run folder: cannot read {JOURNAL} ({error.strerror})") from None

    def _apply(self, number: int, record: dict[str, Any]) -> None:
        record = upgrade_line(record, self.header.get("format", FORMAT))
        event = record.get("event")
        if "format" in record:
            self._begin(number, record)
        elif event == "started":
            self._launch(number, record)
        elif event == "finished":
            self._finish(number, result_of(record), follows_of(record))
        elif event == "reused" and (entry := self.entries.get(record["id"])):
            entry.mentioned, entry.follows = number, follows_of(record)
            entry.result.reused, entry.result.position = True, int(record["position"])
            entry.result = replace(entry.result, **{name: record[name] for name in AS_NOW_PLANNED if name in record})
            self.starts[-1].reused.append(record["id"])
        elif event == "environment":
            self.environments[record["digest"]] = {name: str(value) for name, value in record["facts"].items()}
        elif event == "run_finished":
            self._interrupted = record["interrupted"]
        self._pass_time(record.get("time", 0))

    def _begin(self, number: int, header: dict[str, Any]) -> None:
        if header["format"] not in range(1, FORMAT + 1):
            raise TipcError(f"{self.folder} has format {header['format']}, which needs a newer tipc")
        self.header, self._header_line, self._interrupted = header, number, False
        self.starts.append(Start(header, {}, [], []))
        self.sources.update(dict.fromkeys(header.get("sources", ())))
        self._update_left_out(header)
        self._latest = header.get("time", 0)
        self._first = self._first or self._latest
        is_partial = header.get("partial")
        self.cut_off = self.cut_off | self.open_launches.keys() if is_partial else set()
        self.open_launches.clear()  # A run ends leftover jobs before it writes its header.
        self._earlier_total = self._earlier_total if is_partial else 0
        if "planned" in header:
            self.selections, self.obsolete = header["selections"], set(header["obsolete"])
            return
        # The first release recorded only how many jobs each run had, and whether that was all of them.
        self._earlier_total = max(self._earlier_total, header.get("total", 0))
        if not is_partial:
            results = (entry.result for entry in self.entries.values())
            elsewhere = {job.id for job in results if job.source not in header.get("sources", ())}
            self.selections, self.obsolete = [{}], self.obsolete & elsewhere | set(header.get("obsolete", ()))

    def _update_left_out(self, header: dict[str, Any]) -> None:
        sources, planned = set(header.get("sources", ())), header.get("planned", {})
        earlier = {path: reason for path, reason in self._left_out.items() if path not in sources}
        # A matrix that this run's selectors miss still has the jobs that an earlier run selected.
        with_jobs = sources.intersection(path for key, path in header.get("files", {}).items() if planned.get(key))
        now = {path: reason for path, reason in _left_out_in(header).items() if path not in with_jobs}
        self._left_out = earlier | now

    def _launch(self, number: int, record: dict[str, Any]) -> None:
        job_id = record["id"]
        self.entries.pop(job_id, None)
        self.open_launches[job_id] = OpenLaunch(record["token"], self.header["host"], self.header["executor"])
        if record.get("key"):
            self.services[job_id] = ServiceStart(Key(*record["key"]), record["time"])
        if not record["probe"]:
            self.broke_off.add(job_id)
            launches = self.starts[-1].launches
            if not (record.get("continues") and job_id in launches):
                launches[job_id] = max(record.get("time", 0), self._latest), not record.get("continues")
            if not record.get("continues"):
                self.last_runs.note_run(key_of(job_id), number)

    def _finish(self, number: int, result: JobResult, follows: tuple[Target, ...] | None) -> None:
        self.entries.pop(result.id, None)
        self.entries[result.id] = Entry(result, number, follows, number)
        self.obsolete.discard(result.id)
        self.open_launches.pop(result.id, None)
        if result.status == "passed":
            self.broke_off.discard(result.id)
        elif result.status == "skipped":
            self.last_runs.note_skip(key_of(result.id), follows or ())
        elif result.failed:
            self.services.pop(result.id, None)
        if result.reused:
            self.starts[-1].reused.append(result.id)
        else:
            self._pass_time((result.started or 0) + result.seconds)
            self._times[number] = self._latest
            self.starts[-1].entries.append(self.entries[result.id])

    def _pass_time(self, now: float) -> None:
        if now > self._latest:
            self._seconds += now - self._latest
            self._latest = now


def _left_out_in(header: dict[str, Any]) -> dict[str, str]:
    """Returns the matrices that the run left out, each with the reason. Older journals list none."""
    return {path: str(reason) for path, reason in header.get("left_out", {}).items()}


def _lines_of(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        yield from lines
