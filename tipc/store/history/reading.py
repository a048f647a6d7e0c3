"""Reads each job's past results from the history, for reports."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tipc import git
from tipc.model.environment import own_facts
from tipc.model.past import Past, PastResult, PastRun
from tipc.model.results import Results
from tipc.store.history.database import exists, from_blob, opened, to_blob
from tipc.store.history.latest import environments
from tipc.store.journal_reader import key_of

if TYPE_CHECKING:
    from sqlite3 import Connection

RECENT = 30
# Metrics are compared with the latest passes, and with a few short stretches sampled from all earlier ones.
_LATEST_PASSES, _STRETCHES, _STRETCH = 48, 6, 8
_EARLIER = "WHERE job = :job AND started < :before AND NOT is_unrelated(run)"
_ALIKE = "(:machine = '' OR machine_of(environment) IN ('', :machine))"
_RESULTS = f"SELECT run, status, seconds, flaky, failed_tests, {_ALIKE}, metrics, units, resolutions FROM results"
_GIT_SECONDS = 30


class KnownJob(NamedTuple):
    number: int
    mode: str
    id: str


class Reader:
    def __init__(self, database: "Connection", run: Results | None = None) -> None:
        """Pass a `run` to read only what led up to it: earlier runs at its commit, or at that commit's ancestors."""
        self._database = database
        self._run = cache(self._read_run)
        self._before = run.started if run else math.inf
        database.create_function("is_unrelated", 1, (_unrelated_runs(database, run) if run else set()).__contains__)
        database.create_function("machine_of", 1, cache(self._read_machine))

    def jobs(self) -> list[KnownJob]:
        rows = self._database.execute("SELECT id, mode, name FROM jobs ORDER BY mode, file, id")
        return [KnownJob(number, mode, from_blob(name)) for number, mode, name in rows]

    def jobs_of(self, mode: str, job_ids: Iterable[str]) -> dict[str, int]:
        """Maps job ids to their row numbers in the database. The map also has the other jobs of the same matrices."""
        files = {key_of(job_id).file for job_id in job_ids}
        query = "SELECT name, id FROM jobs WHERE mode = ? AND file = ?"
        rows = (row for file in files for row in self._database.execute(query, (mode, to_blob(file))))
        return {from_blob(name): number for name, number in rows}

    def past(self, job: int, most: int, machine: str = "") -> Past | None:
        latest = f"{_RESULTS} {_EARLIER} ORDER BY started DESC LIMIT {most}"
        if not (results := self._results(latest, job, machine)[::-1]):
            return None
        if results[-1].status == "passed":
            return Past(results, results[-1].run)
        query = f"SELECT run FROM results {_EARLIER} AND status = 'passed' ORDER BY started DESC LIMIT 1"
        good = next((self._run(run) for (run,) in self._rows(query, job)), None)
        query = f"SELECT run, min(started), count(*) FROM results {_EARLIER} AND started > :since"
        [(bad, _, failures)] = self._rows(query, job, since=good.started if good else 0)
        return Past(results, good, self._run(bad), failures)

    def good_environment(self, job: int) -> str:
        query = f"SELECT environment FROM results {_EARLIER} AND status = 'passed' ORDER BY started DESC LIMIT 1"
        return next((str(text) for (text,) in self._rows(query, job)), "")

    def with_blocked(self, job: int, past: Past) -> Past:
        query = f"SELECT run FROM blocked {_EARLIER} AND started > :since ORDER BY started DESC LIMIT {RECENT}"
        rows = self._rows(query, job, since=past.results[-1].run.started)
        return past._replace(blocked=[self._run(run) for (run,) in reversed(rows)])

    def with_passes(self, job: int, past: Past, machine: str) -> Past:
        """Adds to `past` the earlier passes that serve as the baseline for the job's metrics.

        These are the latest passes on this kind of machine, and a sample of older ones. Passes from before the last
        `tipc history accept` are left out.
        """
        accepted = self._accepted(job, machine)
        query = f"{_RESULTS} {_EARLIER} AND started >= :since AND status = 'passed' AND {_ALIKE} ORDER BY started"
        passes = self._results(f"{query} DESC LIMIT {_LATEST_PASSES}", job, machine, accepted)
        if len(passes) == _LATEST_PASSES:
            end = passes[-1].run.started
            start = self._results(f"{query} LIMIT 1", job, machine, accepted)[0].run.started
            for since in (start + (end - start) * part / _STRETCHES for part in range(_STRETCHES)):
                passes += self._results(f"{query} LIMIT {_STRETCH}", job, machine, since)
        by_run = {each.run: each for each in (*passes, *past.results)}
        return past._replace(results=[by_run[run] for run in sorted(by_run)], accepted=accepted)

    def _accepted(self, job: int, machine: str) -> float:
        """Returns the start time of the run that `tipc history accept` made the job's baseline, or 0 if there is none.

        Runs on other branches and other kinds of machine do not count.
        """
        counts = f"""SELECT NOT is_unrelated(run) AND {_ALIKE} FROM results
            WHERE job = :job AND started >= baselines.started ORDER BY started LIMIT 1"""
        query = f"SELECT max(started) FROM baselines WHERE job = :job AND started <= :before AND ifnull(({counts}), 1)"
        return float(self._rows(query, job, machine)[0][0] or 0)

    def _rows(self, query: str, job: int, machine: str = "", since: float = 0) -> list[Any]:
        values = {"job": job, "before": self._before, "machine": machine, "since": since}
        return self._database.execute(query, values).fetchall()

    def _results(self, query: str, job: int, machine: str, since: float = 0) -> list[PastResult]:
        found = []
        for run, status, seconds, flaky, tests, is_alike, *tables in self._rows(query, job, machine, since):
            metrics, units, resolutions = map(_table, tables if is_alike else (None,) * 3)
            rest = units, resolutions, json.loads(tests) if tests else None, not is_alike
            found.append(PastResult(self._run(run), status, seconds, metrics, bool(flaky), *rest))
        return found

    def _read_machine(self, environment: str) -> str:
        """Looks up the kind of machine that a job ran on. `environment` is the job's `Key.environment`."""
        digests = environment.split()[:1]
        # Earlier releases recorded no machine. Their results give "", which matches every machine.
        return own_facts("".join(digests), environments(self._database, set(digests))).get("machine", "")

    def _read_run(self, number: int) -> PastRun:
        query = "SELECT started, git_commit, dirty, folder FROM runs WHERE id = ?"
        started, commit, dirty, folder = self._database.execute(query, (number,)).fetchone()
        return PastRun(started, commit, bool(dirty), from_blob(folder))


def _table(text: str | None) -> Any:
    return json.loads(text) if text else {}


def with_past(results: Results, *, trends: bool = False, absent: bool = False) -> Results:
    """Returns the results with each job's earlier results added from the history.

    By default it reads only enough to tell new failures from old ones. `trends` adds every job's recent results.
    `absent` adds the jobs that earlier runs of these matrices had, but this run lacks.
    """
    if not exists():
        return results
    with opened(patience=2 if absent else 0.5) as database:
        past = dict(_pasts(Reader(database, results), results, trends, absent))
        tables = environments(database, {digest for each in past.values() for digest in each.good_environment.split()})
        return replace(results, past=past, environments={**tables, **results.environments})


def _pasts(reader: Reader, results: Results, trends: bool, absent: bool) -> Iterator[tuple[str, Past]]:
    jobs = [job for job in results.jobs if trends or absent or job.metrics or (job.attempts and not job.reused)]
    numbers = reader.jobs_of(results.mode, [*(job.id for job in jobs), *results.running])
    for job in jobs:
        number = numbers.pop(job.id, None)
        machine = own_facts(job.key.environment, results.environments).get("machine", "") if job.key else ""
        if number is not None and (past := reader.past(number, RECENT if trends or job.failed else 1, machine)):
            if job.failed:
                past = past._replace(good_environment=reader.good_environment(number))
            last = past.results[-1]
            if job.metrics or last.metrics or (absent and (job.better or last.on_other_machine)):
                past = reader.with_passes(number, past, machine)
            yield job.id, reader.with_blocked(number, past) if trends or job.status == "blocked" else past
    for job_id, number in numbers.items() if absent else ():
        if past := reader.past(number, 1):
            yield job_id, past


def _unrelated_runs(database: "Connection", run: Results) -> set[int]:
    """Returns the ids of the runs whose commit is not an ancestor of this run's commit.

    In a shallow clone git cannot tell, so this returns the runs on other branches instead.
    """
    query = "SELECT id, git_commit, branch FROM runs WHERE mode = ? AND git_commit NOT IN ('', ?)"
    if not run.commit.isalnum() or not (others := database.execute(query, (run.mode, run.commit)).fetchall()):
        return set()
    ancestors = set(git.answer("rev-list", run.commit, "--", seconds=_GIT_SECONDS).split())
    others = [row for row in others if row[1] not in ancestors]
    if others and ancestors and git.answer("rev-parse", "--is-shallow-repository") == "false":
        return {number for number, _, _ in others}
    return {number for number, _, branch in others if branch and run.branch and branch != run.branch}
