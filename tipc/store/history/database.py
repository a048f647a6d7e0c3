"""The history's file and its tables."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tipc.errors import TipcError
from tipc.store.folder import HOME

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT = 1
_APPLICATION = int.from_bytes(b"tipc")
_TABLES = """
CREATE TABLE runs (  -- one for each time that tipc was started, so a resumed folder has several
    id INTEGER PRIMARY KEY, started REAL NOT NULL, host TEXT NOT NULL,
    journal REAL NOT NULL,  -- when the first run in its folder started, which tells the folder wherever it is moved
    folder BLOB NOT NULL, mode TEXT NOT NULL, git_commit TEXT NOT NULL, dirty INTEGER NOT NULL,
    UNIQUE (started, host));
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, mode TEXT NOT NULL, name BLOB NOT NULL, file BLOB NOT NULL,
    launched REAL NOT NULL DEFAULT 0,  -- when its command last started
    broke_off INTEGER NOT NULL DEFAULT 0,  -- it has not passed since then
    moment REAL NOT NULL DEFAULT 0,  -- when it got its latest result, or lost it by starting again
    run INTEGER REFERENCES runs, line TEXT,  -- the run and the journal line of that result
    UNIQUE (mode, name));
CREATE INDEX jobs_of_file ON jobs (mode, file);
CREATE TABLE results (  -- of jobs that really ran, and passed, failed or timed out
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL, seconds REAL NOT NULL, flaky INTEGER NOT NULL, fingerprint TEXT NOT NULL, metrics TEXT,
    PRIMARY KEY (job, started, run)) WITHOUT ROWID;
CREATE TABLE baselines (  -- `tipc history accept`: a job's metrics are compared with runs from `started` on
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, PRIMARY KEY (job, started)) WITHOUT ROWID;
CREATE TABLE files (  -- so that an input need not be read again while its size, times and inode are the same
    path BLOB PRIMARY KEY, signature TEXT NOT NULL, digest TEXT NOT NULL) WITHOUT ROWID
"""
# This came later. It is a table of its own, so that earlier releases can share a history with this one.
_UNITS = """units (  -- of the metrics of a result, where any has one
    job INTEGER NOT NULL, run INTEGER NOT NULL, units TEXT NOT NULL, PRIMARY KEY (job, run)) WITHOUT ROWID"""


class HistoryError(TipcError):
    """The history is locked, damaged or read-only. A run goes on without it."""


def history_path() -> str | None:
    """`None` where the history is switched off."""
    path = os.environ.get("TIPC_HISTORY") or str(HOME / "history.sqlite")
    return None if path == os.devnull else path


def exists() -> bool:
    return os.path.exists(history_path() or "")


def to_blob(text: str) -> bytes:
    """Ids and paths may hold bytes that are no text, which SQLite's text columns refuse."""
    return text.encode(errors="surrogatepass")


def from_blob(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


@contextmanager
def opened(write: bool = False, patience: float = 2.0) -> Iterator["Connection"]:
    """One transaction. A missing file reads as an empty history. `patience` is how long to wait for a lock."""
    import sqlite3

    path = history_path()
    try:
        if path and write:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        is_on_disk = path and (write or os.path.exists(path))
        # Unlike WAL, the default journal works on NFS, and keeps the history one file that CI can cache.
        name = os.path.abspath(path or "") if is_on_disk else ":memory:"
        with closing(sqlite3.connect(name, timeout=patience, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _prepare(database, write)
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'units'").fetchone():
                database.execute(f"CREATE {'' if write else 'TEMP'} TABLE {_UNITS}")
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, OSError, ValueError, TypeError, KeyError) as error:  # the last three: rows that were edited
        raise HistoryError(f"cannot {'write' if write else 'read'} the history {path}: {error}") from None


def _prepare(database: "Connection", write: bool) -> None:
    application, version = (
        database.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version")
    )
    if application == _APPLICATION and version != FORMAT:
        raise ValueError(f"it has format {version}, which needs a newer tipc")
    if application == _APPLICATION:
        return
    if application or version or database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise ValueError("it is some other program's database")
    for statement in _TABLES.split(";\n"):
        database.execute(statement if write else statement.replace("CREATE TABLE", "CREATE TEMP TABLE"))
    if write:
        database.execute(f"PRAGMA application_id = {_APPLICATION}")
        database.execute(f"PRAGMA user_version = {FORMAT}")
