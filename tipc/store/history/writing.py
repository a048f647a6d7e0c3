"""Adds a journal to the history. Journals can be added twice, or in any order, with the same result."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tipc.model.key import Key
from tipc.model.results import Results
from tipc.store.history.database import to_blob
from tipc.store.journal_reader import Journal, Start, key_of
from tipc.store.result_lines import finished_line

if TYPE_CHECKING:
    from sqlite3 import Connection

_JOB = "(SELECT id FROM jobs WHERE mode = ? AND name = ?)"
_FATES = ("passed", "failed", "timeout")


def add_journal(database: "Connection", journal: Journal) -> int:
    """Adds a journal's runs to the history, and returns the number of job results added."""
    tables = [(digest, json.dumps(facts)) for digest, facts in journal.environments.items()]
    database.executemany("INSERT OR IGNORE INTO environments VALUES (?, ?)", tables)
    total = 0
    for start in journal.starts:
        run, mode = _add_run(database, journal, start), start.header.get("mode", "")
        _add_jobs(database, mode, [*start.launches, *(entry.result.id for entry in start.entries)])
        database.executemany(
            f"UPDATE jobs SET launched = max(launched, ?3 * ?4), broke_off = 1, moment = ?3, line = NULL, run = {run} "
            "WHERE mode = ?1 AND name = ?2 AND moment <= ?3",
            [(mode, to_blob(job_id), *launch) for job_id, launch in start.launches.items()],
        )
        # The durations of an interactive run mean nothing, and a debugger may have changed its results.
        if not start.header.get("interactive"):
            total += _add_results(database, journal, start, run)
            _update_unpassed(database, journal, start, run)
    return total


def _add_results(database: "Connection", journal: Journal, start: Start, run: int) -> int:
    mode, started = start.header.get("mode", ""), start.header["time"]
    latest, rows, blocked = [], [], []
    for entry in start.entries:
        job, name = entry.result, to_blob(entry.result.id)
        if job.attempts or job.status == "skipped":
            line = finished_line(job, entry.follows or ())
            latest.append((mode, name, journal.time_of(entry.moment), line, job.status != "passed"))
        if job.attempts and job.status in _FATES:
            key, numbers = job.key or Key("", "", ""), (_json(job.metrics), _json(job.units))
            tests = json.dumps(sorted(job.failed_test_names)) if job.failed else None
            facts = job.status, job.seconds, job.flaky, key.job, *numbers, key.environment
            rows.append((mode, name, started, *facts, _json(job.resolutions), tests))
        elif job.status == "blocked":
            blocked.append((mode, name, started))
    database.executemany(
        f"UPDATE jobs SET broke_off = broke_off AND ?5, moment = ?3, line = ?4, run = {run} "
        "WHERE mode = ?1 AND name = ?2 AND moment <= ?3",
        latest,
    )
    database.executemany(f"INSERT OR REPLACE INTO results VALUES ({_JOB}, ?, {run}, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    database.executemany(f"INSERT OR IGNORE INTO blocked VALUES ({_JOB}, ?, {run})", blocked)
    return len(rows)


def _update_unpassed(database: "Connection", journal: Journal, start: Start, run: int) -> None:
    mode = start.header.get("mode", "")
    # A job that was started and has no result was cut off.
    fates: dict[str, tuple[float, str]] = {job_id: (time, "cancelled") for job_id, (time, _) in start.launches.items()}
    fates |= dict.fromkeys(start.reused, (start.header["time"], "passed"))
    fates |= {each.result.id: (journal.time_of(each.moment), each.result.status) for each in start.entries}
    known = {name for (name,) in database.execute("SELECT name FROM unpassed JOIN jobs ON job = id")}
    for job_id, (moment, status) in fates.items():
        if status not in ("passed", "skipped"):
            database.execute(
                "INSERT INTO unpassed SELECT id, ?3, ?4, ?5 FROM jobs WHERE mode = ?1 AND name = ?2 AND moment <= ?3 "
                "ON CONFLICT (job) DO UPDATE SET moment = ?3, run = ?4, status = ?5 WHERE moment <= ?3",
                (mode, to_blob(job_id), moment, run, status),
            )
        elif known and to_blob(job_id) in known:
            database.execute(
                f"DELETE FROM unpassed WHERE job = {_JOB} AND moment <= ?", (mode, to_blob(job_id), moment)
            )


def forget_passes(database: "Connection", mode: str, files: Iterable[str], before: float) -> None:
    """Forgets the latest results of these matrices, so that none of them is reused.

    This is needed when a run's journal is lost, since any of the jobs may have failed in that run.
    """
    database.executemany(
        "UPDATE jobs SET line = NULL, moment = ?3 WHERE mode = ?1 AND file = ?2 AND moment < ?3",
        [(mode, to_blob(file), before) for file in files],
    )


def accept(database: "Connection", run: Results, job_ids: Iterable[str]) -> None:
    rows = [(run.mode, to_blob(job_id), run.started) for job_id in job_ids]
    database.executemany("INSERT OR IGNORE INTO baselines SELECT id, ?3 FROM jobs WHERE mode = ?1 AND name = ?2", rows)


def _add_run(database: "Connection", journal: Journal, start: Start) -> int:
    header = start.header
    key = header["time"], header.get("host", "")
    facts = header.get("mode", ""), header.get("commit", ""), header.get("dirty", False)
    later = json.dumps(header.get("settings", {})), header.get("branch", "")
    database.execute(
        "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (started, host) DO UPDATE SET folder = excluded.folder",
        (*key, journal.starts[0].header["time"], to_blob(os.path.abspath(journal.folder)), *facts, *later),
    )
    return int(database.execute("SELECT id FROM runs WHERE started = ? AND host = ?", key).fetchone()[0])


def _add_jobs(database: "Connection", mode: str, job_ids: Iterable[str]) -> None:
    rows = [(mode, to_blob(job_id), to_blob(key_of(job_id).file)) for job_id in dict.fromkeys(job_ids)]
    database.executemany("INSERT OR IGNORE INTO jobs (mode, name, file) VALUES (?, ?, ?)", rows)


def _json(metrics: Mapping[str, object]) -> str | None:
    return json.dumps(metrics) if metrics else None
