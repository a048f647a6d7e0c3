"""What a new run asks the history: each job's latest result, and how long it takes."""

import statistics
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tipc.inputs.contents import Known
from tipc.model.job import Job
from tipc.store.history.database import HistoryError, exists, from_blob, opened, to_blob
from tipc.store.journal_reader import Entry, ServiceStart, entry_of, first_line, key_of
from tipc.store.last_runs import LastRuns

_LATEST = """SELECT name, launched, broke_off, moment, line, folder, journal FROM jobs JOIN runs ON run = runs.id
    WHERE jobs.mode = ? AND file = ? ORDER BY moment"""
_LENGTHS = """SELECT seconds FROM results WHERE job = (SELECT id FROM jobs WHERE mode = ? AND name = ?)
    AND status != 'failed' ORDER BY started DESC LIMIT 3"""


class Latest:
    """All earlier runs of some matrices in one mode, as if they had shared a folder. Moments are times."""

    def __init__(self, mode: str, files: Iterable[str]) -> None:
        self.entries: dict[str, Entry] = {}
        self.last_runs = LastRuns()
        self.broke_off: set[str] = set()
        self.services: dict[str, ServiceStart] = {}
        origin = cache(_origin)
        with opened() as database:
            rows = [row for file in files for row in database.execute(_LATEST, (mode, to_blob(file)))]
            for name, launched, broke_off, moment, line, folder, journal in rows:
                job_id = from_blob(name)
                self.last_runs.note_run(key_of(job_id), launched)
                if broke_off:
                    self.broke_off.add(job_id)
                if line:
                    self._add(entry_of(line, moment), origin(folder, journal))
        for job_id, entry in self.entries.items():
            if entry.result.status == "skipped":
                self.last_runs.note_skip(key_of(job_id), entry.follows or ())

    def _add(self, entry: Entry, folder: str) -> None:
        result = entry.result
        result.reused_from, result.log = folder, result.log and f"{folder}/{result.log}"
        if result.earlier_attempts:
            result.earlier_attempts = [each._replace(log=f"{folder}/{each.log}") for each in result.earlier_attempts]
        self.entries[result.id] = entry
        if result.status == "passed":
            self.services[result.id] = ServiceStart(result.fingerprint, result.inputs)


def _origin(folder: bytes, journal: float) -> str:
    """Another run may have the name by now, or take it soon, and its files must not be mistaken for these."""
    header = first_line(Path(path := from_blob(folder)))
    return path if header and header.get("time") == journal else f"{path} (removed)"


def lengths(mode: str, jobs: Sequence[Job]) -> list[float | None]:
    """A job that failed may have ended early, so that does not count."""
    with suppress(HistoryError):  # the end of the run will say so
        if exists():
            with opened(patience=0.2) as database:
                found = (database.execute(_LENGTHS, (mode, to_blob(job.id))).fetchall() for job in jobs)
                return [statistics.median(row[0] for row in rows) if rows else None for rows in found]
    return [None] * len(jobs)


def known_files() -> dict[str, Known]:
    with suppress(HistoryError), opened(patience=0.2) as database:
        return {from_blob(path): (seen, digest) for path, seen, digest in database.execute("SELECT * FROM files")}
    return {}
