"""Adds a journal to the history. Adding it again, or out of order, gives the same history."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tipc.inputs.contents import Known
from tipc.model.results import Results
from tipc.store.history.database import to_blob
from tipc.store.journal_reader import Journal, Start, key_of
from tipc.store.result_lines import short_line

if TYPE_CHECKING:
    from sqlite3 import Connection

_JOB = "(SELECT id FROM jobs WHERE mode = ? AND name = ?)"
_FATES = ("passed", "failed", "timeout")


def add_journal(database: "Connection", journal: Journal) -> int:
    """Returns how many results it holds."""
    runs = [_add_run(database, journal, start) for start in journal.starts]
    total = 0
    for run, start in zip(runs, journal.starts, strict=True):
        mode, started = start.header.get("mode", ""), start.header["time"]
        _add_jobs(database, mode, [*start.launches, *(entry.result.id for entry in start.entries)])
        database.executemany(
            f"UPDATE jobs SET launched = max(launched, ?3 * ?4), broke_off = 1, moment = ?3, line = NULL, run = {run} "
            "WHERE mode = ?1 AND name = ?2 AND moment <= ?3",
            [(mode, to_blob(job_id), *launch) for job_id, launch in start.launches.items()],
        )
        if start.header.get("interactive"):  # its lengths mean nothing, and a debugger may have changed its outcome
            continue
        entries = [entry for entry in start.entries if entry.result.attempts or entry.result.status == "skipped"]
        database.executemany(
            f"UPDATE jobs SET broke_off = broke_off AND ?5, moment = ?3, line = ?4, run = {run} "
            "WHERE mode = ?1 AND name = ?2 AND moment <= ?3",
            [
                (
                    mode,
                    to_blob(job.id),
                    journal.time_of(moment),
                    short_line(job, follows or ()),
                    job.status != "passed",
                )
                for job, moment, follows in ((each.result, each.moment, each.follows) for each in entries)
            ],
        )
        rows = [
            (mode, to_blob(job.id), started, job.status, job.seconds, job.flaky, job.fingerprint, _json(job.metrics))
            for job in (entry.result for entry in entries)
            if job.status in _FATES
        ]
        database.executemany(f"INSERT OR REPLACE INTO results VALUES ({_JOB}, ?, {run}, ?, ?, ?, ?, ?)", rows)
        units = [(mode, to_blob(job.id), json.dumps(job.units)) for job in (e.result for e in entries) if job.units]
        database.executemany(f"INSERT OR REPLACE INTO units VALUES ({_JOB}, {run}, ?)", units)
        total += len(rows)
    return total


def add_files(database: "Connection", files: Mapping[str, Known]) -> None:
    rows = [(to_blob(path), *known) for path, known in files.items()]
    database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", rows)


def forget_passes(database: "Connection", mode: str, files: Iterable[str], before: float) -> None:
    """For a run that left no record, and may have run any job of these matrices."""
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
    database.execute(
        "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (started, host) DO UPDATE SET folder = excluded.folder",
        (*key, journal.starts[0].header["time"], to_blob(os.path.abspath(journal.folder)), *facts),
    )
    return int(database.execute("SELECT id FROM runs WHERE started = ? AND host = ?", key).fetchone()[0])


def _add_jobs(database: "Connection", mode: str, job_ids: Iterable[str]) -> None:
    rows = [(mode, to_blob(job_id), to_blob(key_of(job_id).file)) for job_id in dict.fromkeys(job_ids)]
    database.executemany("INSERT OR IGNORE INTO jobs (mode, name, file) VALUES (?, ?, ?)", rows)


def _json(metrics: Mapping[str, float | None]) -> str | None:
    return json.dumps(metrics) if metrics else None
