"""Finds the latest changes in `site-packages`, so that jobs run again after someone patches an installed library.

`last_changes` reads the times of every installed file, so tipc calls it only when it is about to reuse a pass.
"""

import csv
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tipc.stamps import names_in

_CODE = (".py", ".pth", ".so")
# Every environment of uv or virtualenv has the first two, and `tipc ab` writes the third while it runs.
_OF_NO_PACKAGE = ("_virtualenv.py", "_virtualenv.pth", "zz-tipc-")


class LastChanges(NamedTuple):
    """Says when a `site-packages` folder was last changed, and in which file. Each field is a (time, path) pair."""

    by_hand: tuple[float, str]  # This leaves out what an installer such as pip wrote.
    by_anyone: tuple[float, str]


def last_changes(site: str) -> LastChanges:
    by_hand = by_anyone = (0.0, "")
    installed_at = _install_times(site)
    for name in {*installed_at, *_code_in(site)}:
        path = f"{site}/{name}"
        try:
            status = os.stat(path)
        except OSError:
            if name.endswith(_CODE):  # Installers move other files, such as scripts, without updating RECORD.
                by_hand = max(by_hand, (_deleted_at(path), path))
            continue
        # Both uv and conda share files between environments by hard links, and each new link changes the ctime.
        changed = status.st_ctime if status.st_nlink == 1 else status.st_mtime
        by_anyone = max(by_anyone, (max(changed, installed_at.get(name, 0)), path))
        if name not in installed_at:  # If it came with a container image, only its mtime is older than the container.
            by_hand = max(by_hand, (status.st_mtime, path))
        elif status.st_mtime > installed_at[name]:
            by_hand = max(by_hand, (changed, path))
    return LastChanges(by_hand, by_anyone)


def added_by_hand(site: str) -> list[str]:
    """Lists the code files directly in `site-packages` that belong to no package, such as `sitecustomize.py`."""
    entries = names_in(site)
    names = [name for name in entries if name.endswith(_CODE) and not name.startswith(_OF_NO_PACKAGE)]
    for record in (f"{site}/{name}/RECORD" for name in entries if names and name.endswith(".dist-info")):
        with suppress(OSError), open(record, "rb") as file:
            rows = b"\n" + file.read()
            names = [name for name in names if os.fsencode(f"\n{name},") not in rows]
    return names


def _install_times(site: str) -> dict[str, float]:
    """Returns when each file in `site-packages` was installed, going by the time of its package's RECORD file."""
    times: dict[str, float] = {}
    for record in (f"{site}/{name}/RECORD" for name in names_in(site) if name.endswith(".dist-info")):
        with suppress(OSError, csv.Error), open(record, errors="surrogateescape", newline="") as file:
            # Installers write the RECORD last.
            written = os.fstat(file.fileno()).st_mtime
            for name, *_ in filter(None, csv.reader(file)):
                if not (name.endswith(".pyc") or ".dist-info/" in name):
                    times[name] = max(written, times.get(name, 0))
    return times


def _code_in(site: str) -> Iterator[str]:
    """Yields the code files in the `site-packages` folder `site`, and skips the rest, such as caches and logs."""
    for folder, folders, files in os.walk(site):
        folders[:] = [name for name in folders if name != "__pycache__"]
        start = f"{folder}/"[len(site) + 1 :]
        yield from (start + name for name in files if name.endswith(_CODE) and not name.startswith(_OF_NO_PACKAGE))


def _deleted_at(path: str) -> float:
    """Estimates when a missing file was deleted, by the time at which its folder last changed."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return os.stat(path).st_ctime
