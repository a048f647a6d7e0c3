"""What reports ask the history: the course of each job."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tipc.model.past import Past, PastResult, PastRun
from tipc.model.results import Results
from tipc.store.history.database import exists, from_blob, opened, to_blob
from tipc.store.history.latest import environments
from tipc.store.journal_reader import key_of

if TYPE_CHECKING:
    from sqlite3 import Connection

RECENT = 30
_BEFORE = "FROM results WHERE job = ? AND started < ?"


class KnownJob(NamedTuple):
    number: int
    mode: str
    id: str


class Reader:
    def __init__(self, database: "Connection") -> None:
        self._database = database
        self._run = cache(self._read_run)

    def jobs(self) -> list[KnownJob]:
        rows = self._database.execute("SELECT id, mode, name FROM jobs ORDER BY mode, file, id")
        return [KnownJob(number, mode, from_blob(name)) for number, mode, name in rows]

    def jobs_of(self, mode: str, job_ids: Iterable[str]) -> dict[str, int]:
        """The numbers of all the jobs that are in the same matrices as these."""
        files = {key_of(job_id).file for job_id in job_ids}
        query = "SELECT name, id FROM jobs WHERE mode = ? AND file = ?"
        rows = (row for file in files for row in self._database.execute(query, (mode, to_blob(file))))
        return {from_blob(name): number for name, number in rows}

    def results(self, job: int, most: int, before: float = math.inf, since: float = 0) -> list[PastResult]:
        """The latest ones, oldest first."""
        query = f"SELECT run, status, seconds, metrics, flaky, fingerprint, units {_BEFORE} AND started >= ?"
        rows = self._database.execute(f"{query} ORDER BY started DESC LIMIT ?", (job, before, since, most)).fetchall()
        return [
            PastResult(self._run(run), status, seconds, _table(metrics), bool(flaky), digest, _table(units))
            for run, status, seconds, metrics, flaky, digest, units in reversed(rows)
        ]

    def past(self, job: int, most: int, before: float = math.inf) -> Past | None:
        if not (results := self.results(job, most, before)):
            return None
        if results[-1].status == "passed":
            return Past(results, results[-1].run)
        query = f"SELECT run {_BEFORE} AND status = 'passed' ORDER BY started DESC LIMIT 1"
        good = self._run(row[0]) if (row := self._database.execute(query, (job, before)).fetchone()) else None
        query = f"SELECT run, min(started), count(*) {_BEFORE} AND started > ?"
        bad, _, failures = self._database.execute(query, (job, before, good.started if good else 0)).fetchone()
        return Past(results, good, self._run(bad), failures)

    def good_environment(self, job: int, before: float) -> str:
        query = f"SELECT environment {_BEFORE} AND status = 'passed' ORDER BY started DESC LIMIT 1"
        return str(row[0]) if (row := self._database.execute(query, (job, before)).fetchone()) else ""

    def accepted(self, job: int, before: float) -> float:
        """When the run started whose metrics were last accepted as the new normal, or 0."""
        query = "SELECT max(started) FROM baselines WHERE job = ? AND started <= ?"
        return float(self._database.execute(query, (job, before)).fetchone()[0] or 0)

    def _read_run(self, number: int) -> PastRun:
        query = "SELECT started, git_commit, dirty, folder FROM runs WHERE id = ?"
        started, commit, dirty, folder = self._database.execute(query, (number,)).fetchone()
        return PastRun(started, commit, bool(dirty), from_blob(folder))


def _table(text: str | None) -> Any:
    return json.loads(text) if text else {}


def with_past(results: Results, *, trends: bool = False) -> Results:
    """Adds what came before this run. Without `trends`, only as much as it takes to tell what is new."""
    if not exists():
        return results
    with opened(patience=0.5) as database:
        past = dict(_pasts(Reader(database), results, trends))
        tables = environments(database, {digest for each in past.values() for digest in each.good_environment.split()})
        return replace(results, past=past, environments={**tables, **results.environments})


def _pasts(reader: Reader, results: Results, trends: bool) -> Iterator[tuple[str, Past]]:
    jobs = [job for job in results.jobs if trends or (job.attempts and not job.reused)]
    numbers = reader.jobs_of(results.mode, (job.id for job in jobs))
    for job in jobs:
        most = RECENT if trends or job.failed else 1
        if job.id in numbers and (past := reader.past(numbers[job.id], most, results.started)):
            if job.failed:
                past = past._replace(good_environment=reader.good_environment(numbers[job.id], results.started))
            yield job.id, past._replace(accepted=reader.accepted(numbers[job.id], results.started)) if trends else past
