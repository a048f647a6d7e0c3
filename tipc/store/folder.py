"""Names, finds and locks run folders."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tipc.errors import TipcError

JOURNAL = "results.jsonl"
HOME = Path(".tipc")
_LATEST = HOME / "latest"


def new_folder() -> Path:
    return HOME / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def check_home_is_readable() -> None:
    """Raises `TipcError` if `.tipc` exists but cannot be read, as when it belongs to another user."""
    try:
        os.listdir(HOME)
    except PermissionError as error:
        raise TipcError(f"cannot read {HOME}: {error.strerror}") from None
    except OSError:
        return


def latest_folder() -> Path:
    """Returns the folder of the last run that was started from the current folder."""
    try:
        folder = Path(os.fsdecode(_LATEST.read_bytes()))
    except PermissionError as error:
        raise TipcError(f"cannot read {_LATEST}: {error.strerror}; name a run folder") from None
    except OSError:
        raise TipcError("no run has been started from this folder; name a run folder") from None
    if not folder.exists():
        raise TipcError(f"the latest run's folder, {folder}, has been removed; name a run folder")
    return folder


def recent_folders() -> Iterator[Path]:
    """Yields run folders, newest first: the latest run's, wherever it is, and then all those in `.tipc/runs`."""
    check_home_is_readable()
    with suppress(TipcError):
        yield latest_folder()
    journals = (HOME / "runs").glob(f"*/{JOURNAL}")
    yield from (path.parent for path in sorted(journals, key=lambda path: path.stat().st_mtime_ns, reverse=True))


def is_in_use(folder: Path) -> bool:
    """Says whether a run is using the folder."""
    # A run holds a lock on its journal. The lock is released however the run ends, even by `kill -9`.
    try:
        with (folder / JOURNAL).open("rb") as journal:
            fcntl.flock(journal, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def kept_from_cleaning(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with suppress(OSError):  # The folder is gone already, or its own run still holds the lock.
            fcntl.flock(stack.enter_context((folder / JOURNAL).open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
        yield


def remember_as_latest(folder: Path) -> None:
    with suppress(OSError):  # With --out, the current folder need not be writable.
        if not (ignore := HOME / ".gitignore").exists():
            HOME.mkdir(exist_ok=True)
            ignore.write_text("*\n")
        draft = HOME / f"latest.{os.urandom(4).hex()}"
        draft.write_bytes(os.fsencode(folder))
        draft.replace(_LATEST)
