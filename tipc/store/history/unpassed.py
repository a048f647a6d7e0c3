"""Finds the jobs that have not passed, for `--failed`, and the known run folders, for `tipc clean`."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tipc.store.history.database import from_blob, opened, to_blob
from tipc.store.settings import Settings, settings_in_line

_UNPASSED = """SELECT name, status, unpassed.run, started, folder, settings, line FROM jobs
    JOIN unpassed ON job = jobs.id JOIN runs ON runs.id = unpassed.run WHERE jobs.mode = ? AND file = ?"""
_LATEST_RUN = "SELECT max(started) FROM jobs JOIN runs ON runs.id = run WHERE jobs.mode = ? AND file = ?"


class Unpassed(NamedTuple):
    """Describes a job whose latest result is not a pass, and the run that gave it."""

    id: str
    status: str
    started: float
    folder: str
    settings: Settings


def unpassed(mode: str, files: Iterable[str]) -> tuple[list[Unpassed], float]:
    """Returns the jobs of the matrix files `files` that did not pass last time.

    The second result is the time when the latest run of any of these files started, or 0 if none has run.
    """
    with opened() as database:
        keys = [(mode, to_blob(file)) for file in files]
        rows = [row for key in keys for row in database.execute(_UNPASSED, key)]
        latest = max(database.execute(_LATEST_RUN, key).fetchone()[0] or 0 for key in keys)
        settings: dict[int, Settings] = {}
        for _, _, run, _, _, stored, line in rows:
            if not settings.get(run):
                settings[run] = json.loads(stored) or settings_in_line(json.loads(line or "{}").get("rerun"))
    return [
        Unpassed(from_blob(name), status, started, from_blob(folder), settings[run])
        for name, status, run, started, folder, *_ in rows
    ], latest


def known_folders() -> list[Path]:
    with opened() as database:
        return [Path(from_blob(folder)) for (folder,) in database.execute("SELECT DISTINCT folder FROM runs")]
