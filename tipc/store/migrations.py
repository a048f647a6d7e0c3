"""Converts journals and histories from earlier releases of tipc to the present formats.

`tests/released/` has a sample from each release.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlite3 import Connection

# What format 1 knew of a job's inputs was too little for a key, so its results are reported but never reused.
_NO_LONGER_READ = ("fingerprint", "inputs", "service")
# Each entry takes the history from that format to the next.
_HISTORY = {
    1: """
ALTER TABLE runs ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
ALTER TABLE runs ADD COLUMN branch TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN units TEXT;
ALTER TABLE results ADD COLUMN environment TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD COLUMN resolutions TEXT;
ALTER TABLE results ADD COLUMN failed_tests TEXT;
CREATE TABLE blocked (
    job INTEGER NOT NULL REFERENCES jobs, started REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    PRIMARY KEY (job, started, run)) WITHOUT ROWID;
CREATE TABLE environments (digest TEXT PRIMARY KEY, facts TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE unpassed (
    job INTEGER PRIMARY KEY REFERENCES jobs, moment REAL NOT NULL, run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL);
INSERT INTO unpassed SELECT id, moment, run, CASE WHEN line IS NULL THEN 'cancelled' ELSE 'failed' END
    FROM jobs WHERE broke_off AND run IS NOT NULL;
DROP TABLE files
""",
}


def upgrade_line(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Converts a journal record from format `version` to the present one."""
    if version == 1:
        return {name: value for name, value in record.items() if name not in _NO_LONGER_READ}
    return record


def upgrade_history(database: "Connection", version: int) -> None:
    while version in _HISTORY:
        for statement in _HISTORY[version].split(";\n"):
            database.execute(statement)
        version += 1
        database.execute(f"PRAGMA user_version = {version}")
