"""Matches glob patterns against lists of file names. Unlike a search of the disk, this also finds deleted files."""

import fnmatch
import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

has_wildcard = re.compile(r"[*?[]").search


class Pattern(NamedTuple):
    """Selects some of a job's files, by a path or a glob."""

    text: str  # An empty text stands for the whole project.
    is_listed: bool = False  # It comes from `inputs`, so a folder stands for all the files in it.
    excluded: tuple[str, ...] = ()
    # If a command names a folder, the untracked files in it count, apart from these. With `None`, none of them counts.
    excluded_inside: tuple[str, ...] | None = None

    def among(self, names: Sequence[str]) -> Sequence[str]:
        """Returns the names that match. `names` must be sorted, and so is the result."""
        found = _matching(self.text, names, self.is_listed)
        for text in self.excluded:
            dropped = set(_matching(text, found, with_folders=True))
            found = [name for name in found if name not in dropped]
        return found


def may_hold(output: str, pattern: str) -> bool:
    """Tells whether the pattern could match `output` or a file in it. For example, `out` could hold `out/*.pt`."""
    for name, part in zip(output.split("/"), pattern.split("/"), strict=False):
        if part == "**":
            return True
        if name != part and not fnmatch.fnmatchcase(name, part):
            return False
    return True


def _matching(text: str, names: Sequence[str], with_folders: bool) -> Sequence[str]:
    if not text:
        return names
    if text == ".":
        return [name for name in names if with_folders and not name.startswith(("/", "../"))]
    if wildcard := has_wildcard(text):
        start, parts = text[: wildcard.start()], text.split("/")
        near = names[bisect_left(names, start) : bisect_left(names, start + "\U0010ffff")]
        return [name for name in near if _fits(name.split("/"), parts, with_folders)]
    place = bisect_left(names, text)
    itself = [text] if place < len(names) and names[place] == text else []
    inside = names[bisect_left(names, text + "/") : bisect_left(names, text + "0")] if with_folders else ()
    return [*itself, *inside]


def _fits(name: list[str], parts: list[str], with_folders: bool) -> bool:
    if not parts or not name:
        return not parts and (with_folders or not name)
    if parts[0] == "**" and parts[1:]:
        is_open = name[0][:1] not in ("", ".")
        return _fits(name, parts[1:], with_folders) or (is_open and _fits(name[1:], parts, with_folders))
    is_hidden = name[0][:1] == "." and parts[0][:1] != "." and not (parts[0] == "**" and with_folders)
    fits = name[0] == parts[0] or (
        name[0] not in ("", "..") and not is_hidden and fnmatch.fnmatchcase(name[0], parts[0])
    )
    return fits and _fits(name[1:], parts[1:], with_folders)
