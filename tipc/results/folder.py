"""Where run folders are."""

import os
import time
from contextlib import suppress
from pathlib import Path

from tipc.errors import TipcError

JOURNAL = "results.jsonl"
_HOME = Path(".tipc")
_LATEST = _HOME / "latest"


def new_folder() -> Path:
    return _HOME / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def latest_folder() -> Path:
    """The folder of the last run that was started from the current folder."""
    try:
        return Path(os.fsdecode(_LATEST.read_bytes()))
    except OSError:
        raise TipcError("no run has been started from this folder; name a run folder") from None


def remember_as_latest(folder: Path) -> None:
    with suppress(OSError):  # with --out, the current folder need not be writable
        if not (ignore := _HOME / ".gitignore").exists():
            _HOME.mkdir(exist_ok=True)
            ignore.write_text("*\n")
        draft = _HOME / f"latest.{os.urandom(4).hex()}"
        draft.write_bytes(os.fsencode(folder))
        draft.replace(_LATEST)
