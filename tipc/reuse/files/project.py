"""Lists the project's files, and the files that a glob matches.

The standard `glob` would follow a loop of symbolic links for ever, and would list tipc's own run folders.
"""

import fnmatch
import os
import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from pathlib import Path

from tipc import git
from tipc.errors import TipcError
from tipc.reuse.files.patterns import Pattern, has_wildcard
from tipc.store.folder import JOURNAL

MOST_FILES = 250_000
_NEVER = frozenset({"__pycache__", ".git", ".tipc"})
_IN_A_RUN_FOLDER = re.compile(r"(?:^|/)(?:jobs/[^/]*-[0-9a-f]{10}|jobs/\.hook|logs)$").search


class Unknowable(TipcError):
    """Says why a job's files cannot be listed, as when a folder is unreadable."""


class Project:
    """Lists the project's files. Their names are paths relative to the current folder."""

    def __init__(self, own_paths: Collection[str] = ()) -> None:
        here = Path.cwd()
        top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
        self.in_git = top is not None and (top == here or not _is_ignored())
        self._inside = os.path.join(top if top and self.in_git else here, "")
        self._own = {self.name(path) + ending for path in own_paths for ending in ("", "-wal", "-shm", "-journal")}
        self._is_in_skipped, self._staged = cache(self._has_skipped_folder), cache(_staged)

    def name(self, path: str) -> str:
        path = os.fsdecode(path.encode(errors="surrogateescape"))  # Matrix files are UTF-8, whatever the locale.
        if ".." in path:  # The `..` may come after a symbolic link.
            real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
            path = os.path.normpath(real) if path[0] == "/" else os.path.relpath(real)
        # An absolute path outside the checkout stays absolute.
        return os.path.relpath(path) if f"{path}/".startswith(self._inside) else os.path.normpath(path)

    @cached_property
    def tracked(self) -> dict[str, None]:
        return dict.fromkeys(self._tracked_in("") if self.in_git else ())

    def untracked(self) -> list[str]:
        self._is_in_skipped.cache_clear()  # A job may have made a virtual environment.
        found = self._untracked_in("")
        return [name for name in found if not (self._is_in_skipped(name.rpartition("/")[0]) or self.is_own(name))]

    def files(self, pattern: Pattern) -> list[str]:
        """Lists the files that match the pattern. The caller must still drop those that a `!pattern` excludes.

        A folder in `inputs` gives all its files. A folder that is only mentioned in a command, as in `--data images`,
        gives just its own path.
        """
        text = pattern.text
        try:
            if not text and self.in_git:
                found = [*self.tracked, *self.untracked()]
                return _limited([*pattern.among(sorted(found))] if pattern.excluded else found, text)
            skipped = {each.removesuffix("/**") for each in pattern.excluded}
            found, seen = [], set[str]()
            for path in self._expand("/" * text.startswith("/"), [part for part in text.split("/") if part != "."]):
                if os.path.isfile(path):
                    found += [path] * (path not in self._own)
                elif pattern.is_listed or not text:
                    self._walk(path, found, seen, skipped, text)
                elif os.path.isdir(path) and not (self.is_skipped(path) or _holds_current_folder(path)):
                    found.append(path)
            return _limited(found, text)
        except OSError as error:
            raise Unknowable(f"{error.filename} cannot be read") from None

    def _expand(self, path: str, parts: list[str]) -> Iterator[str]:
        if not parts or parts == [""]:
            yield path
        elif parts[0] == "**":
            yield from self._expand(path, parts[1:])
            for entry in self._entries(path):
                if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and _leads_away(entry.path)):
                    inner = os.path.join(path, entry.name)
                    is_open = parts[1:] and entry.name[0] != "." and not self.is_skipped(inner)
                    yield from self._expand(inner, parts) if is_open else ()
        elif os.path.exists(literal := os.path.join(path, parts[0])):
            yield from self._expand(literal, parts[1:])
        elif has_wildcard(parts[0]):
            for name in fnmatch.filter([entry.name for entry in self._entries(path)], parts[0]):
                inner = os.path.join(path, name)
                if (name[0] != "." or parts[0][0] == ".") and not (self.is_own(inner) or self.is_skipped(inner)):
                    yield from self._expand(inner, parts[1:])

    def _walk(self, folder: str, found: list[str], seen: set[str], skipped: set[str], text: str) -> None:
        if folder in skipped or (real := os.path.realpath(folder)) in seen:
            return
        seen.add(real)
        start, folders = os.path.join(folder, ""), []
        for entry in self._entries(folder):
            name = start + entry.name
            if os.path.isdir(name) if entry.is_symlink() else entry.is_dir():
                folders.append(name)
                found += [name] * entry.is_symlink()  # A link counts as a file too, so that a new target is noticed.
            elif not self.is_own(name):
                found.append(name)
        _limited(found, text)
        for name in sorted(folders):
            if not self.is_skipped(name):
                self._walk(name, found, seen, skipped, text)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder or ".") as entries:
                return list(entries)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def is_own(self, name: str) -> bool:
        return name in self._own or (name.endswith(JOURNAL) and _is_journal(name))

    def is_skipped(self, folder: str) -> bool:
        if os.path.basename(folder) in _NEVER or folder in self._own:
            return True
        if (found := _IN_A_RUN_FOLDER(folder)) and _is_journal(os.path.join(folder[: found.start()], JOURNAL)):
            return True
        return os.access(f"{folder}/pyvenv.cfg", os.F_OK) or os.access(f"{folder}/conda-meta", os.F_OK)

    def _has_skipped_folder(self, folder: str) -> bool:
        if os.path.basename(folder) in ("", ".."):
            return False
        return self._is_in_skipped(os.path.dirname(folder)) or self.is_skipped(folder)

    def _untracked_in(self, folder: str) -> list[str]:
        """Lists the untracked files, including those inside nested repositories.

        Git lists a nested repository as a single entry, so each one is queried separately.
        """
        start = os.path.join(folder, "")
        said = _listed(folder, "--others", "--exclude-standard")
        names = [start + name for name in said.split("\0")[:-1]]
        for nested in [name[:-1] for name in names if name[-1] == "/"]:
            names += self._tracked_in(nested) + self._untracked_in(nested)
        for submodule in self._staged(folder)[1]:
            names += self._untracked_in(submodule)
        return [name for name in names if name[-1] != "/"]

    def _tracked_in(self, folder: str) -> list[str]:
        names, submodules = self._staged(folder)
        return names + [name for submodule in submodules for name in self._tracked_in(submodule)]


def _staged(folder: str) -> tuple[list[str], list[str]]:
    """Returns a repository's tracked files, and the paths of its checked-out submodules."""
    start, said = os.path.join(folder, ""), "\0" + _listed(folder, "--stage")
    submodules = [start + name for name in re.findall("\x00160000 [^\t]*\t([^\0]*)", said)]
    names = [start + name for name in re.findall("\t([^\0]*)", said)]
    return names, [name for name in submodules if os.path.exists(f"{name}/.git")]


def _listed(folder: str, *options: str) -> str:
    try:
        return git.output("-C", folder, "ls-files", "-z", *options, ":/")
    except git.GitError as error:
        raise Unknowable(str(error)) from None


def _is_ignored() -> bool:
    """Tells whether git ignores the current folder. If so, tipc lists its files as it would outside git."""
    return bool(git.answer("check-ignore", "."))


def _holds_current_folder(folder: str) -> bool:
    return Path.cwd().is_relative_to(os.path.realpath(folder))


def _is_journal(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return b'"run_started"' in file.read(200)


def _leads_away(link: str) -> bool:
    """Tells whether a symbolic link leads to a folder that is safe to walk. A link to a parent would loop."""
    real = os.path.join(os.path.realpath(link), "")
    return os.path.isdir(link) and not any(f"{folder.resolve()}/".startswith(real) for folder in Path(link).parents)


def _limited(names: list[str], text: str) -> list[str]:
    if len(names) > MOST_FILES:
        raise Unknowable(f"{text or 'the project'} has more than {MOST_FILES:,} files")
    return names
