"""Notices changes in a folder that a command names, as in `--data data/`.

Such a folder may hold a large data set, so tipc never opens its files. Every run lists the folder, to notice deleted
and replaced files. To notice edits, tipc reads each file's change time, but only when it is about to reuse a pass.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from tipc.model.key import digest
from tipc.reuse.files import project
from tipc.reuse.files.patterns import Pattern


def walk(top: str, excluded: tuple[str, ...], is_skipped: Callable[[str], bool]) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder at or under `top` with the paths of its files, such as `("data/", ["data/a.csv"])`.

    Follows symbolic links, and raises `Unknowable` if there are too many files.
    """
    pending, seen, count, wanted = [top], set[str](), 0, Pattern("", excluded=excluded)
    while pending:
        folder, files, inner = pending.pop(), list[str](), list[str]()
        if (real := os.path.realpath(folder)) in seen or is_skipped(folder) or not wanted.among([folder]):
            continue
        seen.add(real)
        for entry in _entries(folder):
            if (count := count + 1) > project.MOST_FILES:
                raise project.Unknowable(f"{top} has more than {project.MOST_FILES:,} files")
            (inner if _is_folder(entry) else files).append(entry.path)
        pending += sorted(inner)
        yield f"{folder}/", [*wanted.among(sorted(files))] if excluded else files


def listing_digest(folder: str, is_ignored: Callable[[str], bool]) -> str:
    """Returns a digest that changes when a file directly in `folder` is added, deleted or replaced, as by `mv`.

    Returns "" if the folder has only subfolders, or files that `is_ignored` picks.
    """
    if not (entries := [*_entries(folder)]):
        return digest("empty")  # An empty folder counts too, since a data loader may take it for a class.
    files = [
        (each.name, os.path.realpath(each) if each.is_symlink() else each.inode())
        for each in entries
        if not (each.is_dir(follow_symlinks=False) or is_ignored(each.path))
    ]
    return digest((os.path.realpath(folder), sorted(files))) if files else ""


def change_times(paths: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yields when each file last changed, in nanoseconds, with its path."""
    for path in paths:
        with suppress(OSError):
            yield os.stat(path).st_ctime_ns, path


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from entries


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
