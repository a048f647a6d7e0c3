"""Sorts the user's checkout into tracked files, untracked files and virtual environments."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tipc import git
from tipc.errors import TipcError
from tipc.stamps import names_in
from tipc.store.folder import HOME

_READ_BY_GIT = (".gitignore", ".gitattributes")  # An editor's `git status` opens these all the time.
_MOST_FILES = 10_000  # Only this many are looked at in an untracked folder, since it may be a data set.


class Checkout:
    """Lists the tracked, untracked and ignored files of the user's checkout, as paths from its top folder."""

    def __init__(self) -> None:
        self.top = Path(git.top_folder())
        self.here = Path.cwd().relative_to(self.top)
        files = self._listed(".", "--recurse-submodules")
        self.tracked = {".", *_with_folders(files)}  # This includes their folders.
        repositories = [name for name in self.tracked if os.path.exists(self.top / name / ".git")]
        self.ignored, self.untracked = set[str](), set[str]()  # A folder stands for all the files in it.
        for folder in {".", *repositories}:
            self.untracked.update(self._listed(folder, "--others", "--directory"))
            self.ignored.update(self._listed(folder, "--others", "--directory", "--ignored", "--exclude-standard"))
        found = (each for name in self.untracked | self.ignored for each in _environments(self.top / name))
        self.environments = {str(folder.relative_to(self.top)) for folder in found}

    def name_of(self, path: str | Path) -> str | None:
        """Returns the path relative to the checkout's top after following links, or `None` if it lies outside."""
        real = Path(os.path.realpath(path))
        return str(real.relative_to(self.top)) if real.is_relative_to(self.top) else None

    def link_name(self, link: str) -> str:
        """Checks a `--link` path, and returns it relative to the checkout's top.

        The path may itself be a symbolic link that leads out of the checkout, as to another disk.
        """
        if not os.path.exists(link):
            raise TipcError(f"--link {link}: there is no such file or folder")
        path = Path(os.path.abspath(link))
        if not path.is_relative_to(self.top):
            path = path.parent.resolve() / path.name
        if not path.is_relative_to(self.top):
            raise TipcError(f"--link {link}: it is outside the checkout, so name it in the jobs by its full path")
        name = path.relative_to(self.top)
        if str(name) in self.tracked or ".git" in name.parts:
            raise TipcError(f"--link {link}: git tracks it or files in it, so each commit has its own")
        return str(name)

    def files_unlike(self, commit: str) -> list[str]:
        """Returns the full paths of the tracked files that differ from `commit`. Symbolic links are left out."""
        options = ("--numstat", "-z", "--no-renames", "--ignore-submodules=untracked")
        said = git.output("-C", str(self.top), "diff-index", *options, commit, "--")
        names = [line.split("\t", 2)[2] for line in said.split("\0")[:-1]]
        submodules = tuple(f"{name}/" for name in names if (self.top / name).is_dir())
        names += [name for name in self.tracked if name.startswith(submodules)]
        paths = (self.top / name for name in names if os.path.basename(name) not in _READ_BY_GIT)
        return [str(path) for path in paths if path.is_file() and not path.is_symlink()]

    def built_programs(self, shared: Collection[str]) -> list[str]:
        """Returns the full paths of the untracked programs and compiled libraries, such as `build/bench`.

        Virtual environments and the `shared` paths are left out, since every commit is meant to use those.
        """
        skipped = {os.path.realpath(self.top / name) for name in (*self.environments, *shared, str(HOME))}
        untracked = (self.top / name for name in self._listed(".", "--others", "--directory"))
        # `build` may be a link to a folder on another disk.
        tops = (path.resolve() if path.is_dir() else path for path in untracked)
        found = (_files_under(str(top), skipped) for top in tops if not self.top.is_relative_to(top))
        return [path for files in found for path in islice(files, _MOST_FILES) if is_program(path)]

    def _listed(self, folder: str, *options: str) -> list[str]:
        names = git.output("-C", str(self.top / folder), "ls-files", "-z", *options).split("\0")[:-1]
        return [os.path.normpath(os.path.join(folder, name)) for name in names]


def is_program(path: str) -> bool:
    is_library = ".so" in Path(path).suffixes  # A library is loaded even without the right to execute it.
    if not (os.access(path, os.R_OK if is_library else os.R_OK | os.X_OK) and os.path.isfile(path)):
        return False
    with open(path, "rb") as file:  # On some disks, every data file is marked as executable.
        return file.read(4).startswith((b"#!", b"\x7fELF"))


def _files_under(path: str, skipped: Collection[str]) -> Iterator[str]:
    if path in skipped or os.path.islink(path):
        return
    if os.path.isdir(path):
        for name in names_in(path):
            yield from _files_under(f"{path}/{name}", skipped)
    else:
        yield path


def _with_folders(names: list[str]) -> Iterator[str]:
    seen = {""}
    for name in names:
        while name not in seen:
            seen.add(name)
            yield name
            name = os.path.dirname(name)


def _environments(folder: Path, depth: int = 2) -> Iterator[Path]:
    """Yields the virtual environments in a folder, looking up to `depth` levels down."""
    # The default depth is enough to reach `.pixi/envs/default` from `.pixi`.
    if os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta"):
        yield folder
    elif depth:
        with suppress(OSError), os.scandir(folder) as entries:
            # The folder could be a large data set, so only its first entries are read.
            for entry in islice(entries, 30):
                yield from _environments(Path(entry), depth - 1) if entry.is_dir() else ()
