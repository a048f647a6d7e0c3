"""Tracks the runs that are not in the history yet: they are still running, were killed, or found the history locked.

Every run leaves a note in `.tipc/pending` as it starts. Without the notes, `--changed` could reuse a job's old pass
even though the job has since failed in one of these runs.
"""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tipc.errors import TipcError
from tipc.stamps import names_in
from tipc.store.folder import HOME, is_in_use
from tipc.store.history.database import FORMAT, exists, history_path, opened
from tipc.store.history.writing import add_journal, forget_passes
from tipc.store.journal_reader import Journal

_FOLDER = HOME / "pending"


class Note(NamedTuple):
    history: str
    folder: str
    mode: str
    files: list[str]
    written: float  # This is later than the first line of the run's journal.


def leave_note(folder: Path, mode: str, files: Iterable[str]) -> Path | None:
    """Writes a file in `.tipc/pending` to say that this run is not in the history yet.

    Returns the file's path, or `None` if it cannot be written.
    """
    path = _FOLDER / f"{os.urandom(8).hex()}.json"
    note = Note(os.path.abspath(history_path() or ""), os.path.abspath(folder), mode, list(files), time.time())
    try:
        _FOLDER.mkdir(exist_ok=True)
        path.write_text(json.dumps(note._asdict()))
    except OSError:  # A run that writes elsewhere, with `--out`, must work even in a read-only folder.
        return None
    return path


def check_runs_are_remembered() -> None:
    """Raises `HistoryError` if tipc has nowhere to record runs, as when `.tipc` is read-only.

    Reuse is unsafe in that case: the history could show an old pass for a job that later failed in an unrecorded run.
    """
    nearest = next(path for path in (_FOLDER, HOME, Path()) if os.path.exists(path))
    if exists() and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        with opened(write=True) as database:
            database.execute(f"PRAGMA user_version = {FORMAT}")  # SQLite refuses only once something is written.


def drop_note(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def catch_up(*, even_running: bool = False) -> None:
    """Adds the runs noted in `.tipc/pending`, such as killed ones, to the history. May raise `HistoryError`."""
    for path, note in _notes():
        if (is_running := is_in_use(Path(note.folder))) and not even_running:
            continue
        journal = None
        with suppress(TipcError):
            journal = Journal(Path(note.folder))
        with opened(write=True) as database:
            if journal and journal.starts:
                add_journal(database, journal)
            if not (journal and journal.starts and journal.starts[0].header["time"] <= note.written):
                # The run's folder is gone, or holds a newer run.
                forget_passes(database, note.mode, note.files, time.time())
        if not is_running:
            drop_note(path)


def _notes() -> list[tuple[Path, Note]]:
    notes = []
    for path in (_FOLDER / name for name in names_in(str(_FOLDER)) if name.endswith(".json")):
        with suppress(OSError, ValueError, TypeError):  # The note is still being written, so no job has started.
            notes.append((path, Note(**json.loads(path.read_bytes()))))
    return [(path, note) for path, note in notes if note.history == os.path.abspath(history_path() or "")]
