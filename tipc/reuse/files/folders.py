"""Finds the last change in a folder that a command names, as in `--data data/`.

Such a folder may hold a large data set. So tipc reads only its files' times, and only when it is about to reuse a pass.
"""

import os
from collections.abc import Callable
from contextlib import suppress

from tipc.reuse.files import project
from tipc.reuse.files.patterns import Pattern
from tipc.stamps import names_in


def last_change(
    folder: Pattern,
    is_skipped: Callable[[str], bool],
    is_known: Callable[[str], bool],
    is_output: Callable[[int], bool],
) -> tuple[float, str]:
    """Returns the time and the path of the user's last change in a folder. Raises `Unknowable` if it is too large.

    Three callbacks say what to ignore. `is_skipped` picks subfolders, such as virtual environments. `is_known` picks
    files, such as those that git tracks. `is_output` picks change times, in nanoseconds, at which jobs were running.
    """
    latest, seen = (0, ""), set[tuple[int, int]]()

    def visit(path: str) -> int:
        """Updates `latest` with the changes at and under `path`. Returns when an ignored file there last changed."""
        nonlocal latest
        known_at = 0
        with suppress(OSError):
            status = os.stat(path)
            changed = max(status.st_ctime_ns, os.lstat(path).st_ctime_ns)
            is_folder = os.path.isdir(path)
            if (folder.excluded and not folder.among([path])) or (not is_folder and is_known(path)):
                return changed
            if (status.st_dev, status.st_ino) in seen or (is_folder and is_skipped(path)):
                return 0
            seen.add((status.st_dev, status.st_ino))
            if len(seen) > project.MOST_FILES:
                raise project.Unknowable(f"{folder.text} has more than {project.MOST_FILES:,} files")
            if is_folder:
                known_at = max((visit(f"{path}/{name}") for name in names_in(path)), default=0)
            # A folder's own time is the only trace of a deletion. But it also changes when git replaces a file.
            if changed > max(known_at, latest[0]) and not is_output(changed):
                latest = changed, path
        return known_at

    visit(folder.text)
    return latest[0] / 1e9, latest[1]
