"""Copies a folder for the script to change, when bubblewrap cannot put an overlay on it."""

import os
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

HOST_VIEW = "/.tipc/host"  # The sandbox has the real files here, read-only.
_MOST_ENTRIES = 10_000
_LARGEST_FILE = 200_000


def copy_folder(folder: str, copy: Path, *, keep: Sequence[str], is_main: bool, skip: str) -> None:
    """Makes a cheap copy of a folder, in which the script can write.

    To save time, large files and hidden folders are not copied: they become read-only links to the originals. Once too
    many entries have been copied, the rest become links too.
    """
    left = _MOST_ENTRIES if is_main else 0
    waiting = deque([(folder, copy)])
    while waiting:
        source, target = waiting.popleft()
        target.mkdir()
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):
            entries = [entry for entry in os.scandir(source) if entry.path != skip]
        left -= len(entries)
        for entry in entries:
            with suppress(OSError):  # The entry has gone, or cannot be read.
                path = target / entry.name
                if entry.is_symlink():
                    path.symlink_to(os.readlink(entry))
                elif entry.is_dir() and any(Path(kept).is_relative_to(entry.path) for kept in keep):
                    # The script is known to write in the folders in `keep`, so they never become links.
                    path.mkdir() if entry.path in keep else waiting.append((entry.path, path))
                elif entry.is_dir() and left > len(waiting) * 20 and not entry.name.startswith("."):
                    waiting.append((entry.path, path))
                elif entry.is_file() and entry.stat().st_size <= _LARGEST_FILE and left > -_MOST_ENTRIES // 10:
                    shutil.copy2(entry, path)
                elif entry.is_file() or entry.is_dir():
                    path.symlink_to(HOST_VIEW + entry.path)
