"""Removes old run folders, and nothing that tipc did not make."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tipc.errors import TipcError
from tipc.store.folder import HOME, JOURNAL, check_home_is_readable
from tipc.store.journal_reader import Journal, first_line

_DEFAULT_NAME = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{4}").fullmatch
_OWN_ENTRIES = {JOURNAL, "logs", "jobs"}


def own_folders() -> list[Path]:
    """Returns the run folders under `.tipc/runs`, oldest first. Links and renamed folders are left out."""
    check_home_is_readable()
    found = []
    for folder in (HOME / "runs").glob("*"):
        header = None if folder.is_symlink() or (folder / JOURNAL).is_symlink() else first_line(folder)
        if header and header.get("event") == "run_started":
            with suppress(FileNotFoundError):  # Another `tipc clean` has just removed it.
                if header["name"] == folder.name if "name" in header else _DEFAULT_NAME(folder.name):
                    found.append(((folder / JOURNAL).stat().st_mtime_ns, str(header.get("time")), folder))
    return [folder for *_, folder in sorted(found)]


def pointed_to(kept: Iterable[Path]) -> dict[str, Path]:
    """Finds the run folders that must stay because one of the `kept` runs reused their results.

    Returns a map from each such folder's name to the run that needs it.
    """
    found: dict[str, Path] = {}
    for folder in kept:
        with suppress(TipcError):  # A journal that is gone or damaged points to nothing.
            origins = {entry.result.reused_from for entry in Journal(folder).entries.values()}
            # Unlike paths, names stay the same when the project is moved.
            found |= {os.path.basename(origin): folder for origin in origins if origin}
    return found


def remove(folder: Path, *, pretend: bool = False) -> str | None:
    """Removes a run folder, or returns the reason why it was kept."""
    try:
        if others := sorted(set(os.listdir(folder)) - _OWN_ENTRIES):
            return f"it holds {others[0]}, which the run did not make"
        with (folder / JOURNAL).open("rb+") as journal:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not pretend:
                _empty(folder)
    except BlockingIOError:
        return "it is in use"
    if not pretend:
        folder.rmdir()  # NFS cannot do this while the journal is open.
    return None


def _empty(folder: Path) -> None:
    """Deletes a run folder's contents. The journal goes last, so that a half-deleted folder is still recognised."""
    for path in (folder / "jobs", folder / "logs"):
        if path.is_symlink():
            path.unlink()
        elif path.exists():
            shutil.rmtree(path)
    (folder / JOURNAL).unlink()
