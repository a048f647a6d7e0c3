"""Makes this machine see what a node has written on a network file system.

An NFS client answers `stat` from its cache for up to a minute, and for as long remembers that a name does not exist.
All that it promises is that opening a file fetches the state in which its writer closed it. Opening a folder does the
same for the folder, and if that has changed, the client forgets the names in it.
"""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path


def refresh(paths: Iterable[str], own: Collection[str]) -> None:
    """Opens each path, the folders above it and all that is in it, except tipc's `own` folders."""
    for path in map(os.path.abspath, paths):
        _open_from_the_top(path)
        if (target := os.path.realpath(path)) != path:
            _open_from_the_top(target)
        for folder, folders, files in os.walk(path):  # which opens each folder to list it
            folders[:] = [name for name in folders if os.path.join(folder, name) not in own]
            for name in files:  # rewriting a file leaves its folder unchanged
                _open(os.path.join(folder, name))


def _open_from_the_top(path: str) -> None:
    for each in (*reversed(Path(path).parents), Path(path)):
        _open(each)


def _open(path: str | Path) -> None:
    with suppress(OSError):  # the check that reads it says what is wrong
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode):  # opening a pipe or a device would have effects
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
