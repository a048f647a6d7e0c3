"""Finds the files that a pattern of `inputs` stands for.

The standard `glob` would follow a loop of symbolic links for ever, and cannot be kept out of run folders.
"""

import fnmatch
import os
import re
from collections.abc import Collection, Iterator
from operator import attrgetter

has_wildcard = re.compile(r"[*?[]").search
_NEVER_INPUTS = frozenset({"__pycache__", ".git", ".tipc"})


def files_matching(pattern: str, own: Collection[str]) -> list[str]:
    """A folder stands for all that is in it. `own` are the absolute paths that tipc writes, which are left out."""
    if os.path.isfile(pattern):
        return [pattern]
    found: dict[str, None] = {}  # unlike a set, it stays nearly in order, and so is quick to sort
    for path, is_folder in _expand("/" if os.path.isabs(pattern) else "", list(filter(None, pattern.split("/"))), own):
        if is_folder:
            found |= {each: None for each, is_inner in _all_below(path, own, set(), hidden=True) if not is_inner}
        else:
            found[path] = None
    return sorted(found)


def _expand(folder: str, parts: list[str], own: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Each path, and whether it is a folder."""
    if not parts or parts == ["**"]:
        if os.path.exists(folder or "."):
            yield folder, os.path.isdir(folder or ".")
    elif parts[0] == "**":
        below = [path for path, is_folder in _all_below(folder, own, set(), hidden=False) if is_folder]
        for path in (folder, *below):
            yield from _expand(path, parts[1:], own)
    elif os.path.exists(literal := os.path.join(folder, parts[0])):
        yield from _expand(literal, parts[1:], own)
    elif has_wildcard(parts[0]):
        matches = re.compile(fnmatch.translate(parts[0])).match
        start, rest = os.path.join(folder, ""), parts[1:]
        for entry in _entries(folder, own, hidden=parts[0].startswith(".")):
            if matches(name := entry.name):
                yield from _expand(start + name, rest, own) if rest else [(start + name, _is_folder(entry))]


def _all_below(folder: str, own: Collection[str], seen: set[str], hidden: bool) -> Iterator[tuple[str, bool]]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    start = os.path.join(folder, "")
    for entry in _entries(folder, own, hidden):
        path, is_folder = start + entry.name, _is_folder(entry)
        if not (is_folder and os.path.realpath(path) in seen):
            yield path, is_folder
            yield from _all_below(path, own, seen, hidden) if is_folder else ()


def _entries(folder: str, own: Collection[str], hidden: bool) -> list[os.DirEntry[str]]:
    """A folder that cannot be read raises, since nobody could tell when it has changed."""
    try:
        with os.scandir(os.path.abspath(folder)) as entries:
            wanted = [entry for entry in entries if entry.name not in _NEVER_INPUTS and entry.path not in own]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted([entry for entry in wanted if hidden or entry.name[0] != "."], key=attrgetter("name"))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
