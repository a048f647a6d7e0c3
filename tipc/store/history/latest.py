"""Reads from the history what a new run needs: each job's latest result, and how long the job usually takes."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from tipc.model.environment import Facts
from tipc.model.job import Job
from tipc.store.history.database import HistoryError, exists, from_blob, opened, to_blob
from tipc.store.journal_reader import Entry, ServiceStart, entry_of, first_line, key_of
from tipc.store.last_runs import LastRuns
from tipc.store.result_lines import decode

if TYPE_CHECKING:
    from sqlite3 import Connection

_LATEST = "SELECT line, name, launched, broke_off, moment, run FROM jobs WHERE mode = ? AND file = ?"
_IN_OTHER_MODES = "SELECT file, name, launched FROM jobs WHERE mode != ?"
_LENGTHS = """SELECT seconds FROM results WHERE job = (SELECT id FROM jobs WHERE mode = ? AND name = ?)
    AND status != 'failed' ORDER BY started DESC LIMIT 3"""


class Latest:
    """Holds each job's latest result in one mode, from whichever earlier run produced it."""

    def __init__(self, mode: str, files: Sequence[str], jobs: Sequence[Job]) -> None:
        """Reads the latest result of every job in the matrices `files`. `jobs` are the jobs of the new run."""
        self.entries: dict[str, Entry] = {}
        self.last_runs = LastRuns()
        self.broke_off: set[str] = set()
        has_edges = any(job.edges or job.is_service for job in jobs)  # Only dependencies need the times of last runs.
        with opened() as database:
            origin = cache(partial(_origin, database))
            for file in files:
                for line, name, launched, broke_off, moment, run in database.execute(_LATEST, (mode, to_blob(file))):
                    if has_edges:
                        self.last_runs.note_run(key_of(from_blob(name)), launched)
                    if broke_off:
                        self.broke_off.add(from_blob(name))
                    if line is not None:
                        self._add(entry_of(decode(line), moment), origin(run))
            self.other_modes = _in_other_modes(database, mode, files) if has_edges else LastRuns()
            named = {entry.result.key.environment for entry in self.entries.values() if entry.result.key}
            self.environments = environments(database, {digest for each in named for digest in each.split()})
        skipped = [entry for entry in self.entries.values() if entry.result.status == "skipped"]
        for entry in sorted(skipped, key=lambda entry: entry.moment):
            self.last_runs.note_skip(key_of(entry.result.id), entry.follows or ())
        self.services: dict[str, ServiceStart] = {}  # The history does not record how a service was started.

    def _add(self, entry: Entry, folder: str) -> None:
        result = entry.result
        result.reused_from, result.log = folder, result.log and f"{folder}/{result.log}"
        if result.earlier_attempts:
            result.earlier_attempts = [each._replace(log=f"{folder}/{each.log}") for each in result.earlier_attempts]
        self.entries[result.id] = entry


def _in_other_modes(database: "Connection", mode: str, files: Sequence[str]) -> LastRuns:
    """Returns when each job of these matrix files last ran in any mode other than `mode`."""
    runs, wanted = LastRuns(), set(map(to_blob, files))
    for file, name, launched in database.execute(_IN_OTHER_MODES, (mode,)):
        if file in wanted:
            runs.note_run(key_of(from_blob(name)), launched)
    return runs


def last_launches() -> dict[str, float]:
    """Returns when each matrix last started a job, in any mode, such as `{"nightly": 1700000000.0}`."""
    with opened() as database:
        rows = database.execute("SELECT file, max(launched) FROM jobs GROUP BY file")
        return {from_blob(file): launched for file, launched in rows}


def _origin(database: "Connection", run: int) -> str:
    """Returns the path of a run's folder. Adds " (removed)" if the folder is gone, or now holds a newer run."""
    folder, journal = database.execute("SELECT folder, journal FROM runs WHERE id = ?", (run,)).fetchone()
    header = first_line(Path(path := from_blob(folder)))
    return path if header and header.get("time") == journal else f"{path} (removed)"


def lengths(mode: str, jobs: Sequence[Job]) -> list[float | None]:
    """Returns each job's median duration in recent runs. Failed runs are ignored, as they may have ended early."""
    with suppress(HistoryError):  # The end of the run reports the error.
        if exists():
            import statistics

            with opened(patience=0.2) as database:
                found = (database.execute(_LENGTHS, (mode, to_blob(job.id))).fetchall() for job in jobs)
                return [statistics.median(row[0] for row in rows) if rows else None for rows in found]
    return [None] * len(jobs)


def environments(database: "Connection", digests: Iterable[str]) -> dict[str, Facts]:
    rows = (database.execute("SELECT * FROM environments WHERE digest = ?", (each,)).fetchone() for each in digests)
    return {digest: json.loads(facts) for digest, facts in filter(None, rows)}
