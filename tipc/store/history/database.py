"""Opens the history's database, and defines its tables."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tipc.errors import TipcError
from tipc.store.folder import HOME
from tipc.store.migrations import upgrade_history

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT = 2
_APPLICATION = int.from_bytes(b"tipc")
_TABLES = """
CREATE TABLE runs (  -- one for each time that tipc was started, so a resumed folder has several
    id INTEGER PRIMARY KEY, started REAL NOT NULL, host TEXT NOT NULL,
    journal REAL NOT NULL,  -- when the first run in its folder started, which tells the folder wherever it is moved
    folder BLOB NOT NULL, mode TEXT NOT NULL, git_commit TEXT NOT NULL, dirty INTEGER NOT NULL,
    settings TEXT NOT NULL,  -- the options that --failed takes again
    branch TEXT NOT NULL,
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
    units TEXT, environment TEXT NOT NULL, resolutions TEXT,
    failed_tests TEXT,  -- NULL for a pass, and where an earlier release did not keep them
    PRIMARY KEY (job, started, run)) WITHOUT ROWID;
CREATE TABLE blocked (
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    PRIMARY KEY (job, started, run)) WITHOUT ROWID;
CREATE TABLE baselines (  -- `tipc history accept`: a job's metrics are compared with runs from `started` on
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, PRIMARY KEY (job, started)) WITHOUT ROWID;
CREATE TABLE environments (digest TEXT PRIMARY KEY, facts TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE unpassed (  -- the jobs whose latest result is no pass: they failed, were blocked or were cut off
    job INTEGER PRIMARY KEY REFERENCES jobs, moment REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL)
"""


class HistoryError(TipcError):
    """The history is locked, damaged or read-only. A run goes on without it."""


def history_path() -> str | None:
    """Returns the path of the history, or `None` if it is switched off."""
    path = os.environ.get("TIPC_HISTORY") or str(HOME / "history.sqlite")
    return None if path == os.devnull else path


def exists() -> bool:
    """Says whether there is a history. Raises `HistoryError` if access is denied, as in another user's `.tipc`."""
    try:
        os.stat(history_path() or "")
    except PermissionError as error:
        raise HistoryError(f"cannot read the history {history_path()}: {error.strerror}") from None
    except OSError:
        return False
    return True


def to_blob(text: str) -> bytes:
    """Encodes an id or a path as a blob, since it may hold invalid UTF-8, which SQLite's text columns refuse."""
    return text.encode(errors="surrogatepass")


def from_blob(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


@contextmanager
def opened(write: bool = False, patience: float = 2.0) -> Iterator["Connection"]:
    """Opens the history for one transaction, waiting `patience` seconds for a lock. A missing file reads as empty."""
    import sqlite3

    path = history_path()
    try:
        if path and write:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            is_on_disk = path and (exists() or write)
            database = stack.enter_context(
                _connect(os.path.abspath(path or "") if is_on_disk else ":memory:", patience)
            )
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if (version := _format_of(database)) != FORMAT and not write:
                # Reading must not change the file, so upgrade a copy in memory.
                original, database = database, stack.enter_context(_connect(":memory:", patience))
                original.backup(database)
                database.execute("BEGIN")
            if version:
                upgrade_history(database, version)
            else:
                _create(database)
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, OSError, ValueError, TypeError, KeyError) as error:  # Edited rows raise the last three.
        raise HistoryError(f"cannot {'write' if write else 'read'} the history {path}: {error}") from None


def _connect(name: str, patience: float) -> "closing[Connection]":
    import sqlite3

    # Unlike WAL, the default journal works on NFS, and keeps the history one file that CI can cache.
    return closing(sqlite3.connect(name, timeout=patience, isolation_level=None))


def _format_of(database: "Connection") -> int:
    """Returns the database's format number, or 0 if it is empty."""
    application, version = (
        database.execute(f"PRAGMA {key}").fetchone()[0] for key in ("application_id", "user_version")
    )
    if application == _APPLICATION and not 1 <= version <= FORMAT:
        raise ValueError(f"it has format {version}, which needs a newer tipc")
    has_content = application or version or database.execute("SELECT 1 FROM sqlite_master").fetchone()
    if application != _APPLICATION and has_content:
        raise ValueError("it is some other program's database")
    return int(version)


def _create(database: "Connection") -> None:
    for statement in _TABLES.split(";\n"):
        database.execute(statement)
    database.execute(f"PRAGMA application_id = {_APPLICATION}")
    database.execute(f"PRAGMA user_version = {FORMAT}")
