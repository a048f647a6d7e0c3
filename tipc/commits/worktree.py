"""Provides the temporary worktree in which jobs run at another commit."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from functools import cache

from tipc import git
from tipc.commits.checkout import Checkout
from tipc.commits.examination import examine
from tipc.commits.hook import Hook
from tipc.commits.place import Place, clear_leftovers
from tipc.commits.tree import UnusableCommit, write_tree
from tipc.errors import TipcError, write_failure
from tipc.model.job import Job

__all__ = ["UnusableCommit", "Worktree", "clear_leftovers"]

_LEAD_TO_CODE = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")


class Worktree:
    def __init__(self, links: Sequence[str]) -> None:
        """`links` are the untracked paths to link into every commit's tree, relative to the current folder."""
        self._checkout = Checkout()
        self._links = {self._checkout.link_name(link) for link in links}
        clear_leftovers()
        self._place = Place.beside(self._checkout.top)
        self._tree, self.commit = self._place.tree, ""
        self._hook = Hook(self._checkout, self._place)
        self._examined: dict[str, int] | None = None  # This has the last change of each folder of packages.
        self._moved_in = cache(self._move_in)  # The cache keeps what jobs write from changing the answer.
        self.scratch = self._place.folder / "scratch"  # The caller may keep its own files here.
        self.scratch.mkdir()
        self.other_versions: list[str] = []  # These files of the checkout differ from the tree's.

    def check_out(self, commit: str) -> None:
        """Replaces the worktree's files with those of `commit`, so that no output of earlier jobs remains.

        Do not call this inside a `with worktree.entered(...)` block.
        """
        self.commit, self._examined, commit = "", None, git.resolve(commit)
        try:
            self._place.empty()
            write_tree(self._checkout.top, commit, self._tree)
            if not (self._tree / self._checkout.here).is_dir():
                raise UnusableCommit(f"the folder {self._checkout.here} does not exist at {commit[:12]}")
            self._hook.reset(self._links)
            self._make_links(commit)
        except OSError as error:
            raise write_failure(error.filename or self._tree, error) from None
        self.commit, self.other_versions = commit, self._checkout.files_unlike(commit)
        self._moved_in.cache_clear()

    def built_programs(self) -> list[str]:
        """Returns the untracked programs in the user's checkout.

        A job in the worktree must not run them, since they were built from the checkout's code.
        """
        return self._checkout.built_programs(self._links)

    @contextmanager
    def entered(self, jobs: Callable[[], Iterable[Job]]) -> Iterator[None]:
        """Points the current folder and the environment at the worktree, for the length of a `with` block.

        Raises `TipcError` if any of the `jobs` would still use code from the user's checkout.
        """
        assert self.commit, "no commit is checked out"
        before = dict(os.environ)
        try:
            _set_environment(self._environment())
            with chdir(self._tree / self._checkout.here):
                self._examine(jobs)
                yield
                if reason := self._hook.take_refusal():
                    raise TipcError(f"a job at {self.commit[:12]} {reason}")
                self._examine(jobs)  # A job may have installed something.
        finally:
            _set_environment(before)

    def close(self) -> None:
        self.commit = ""
        self._place.clear()

    def _examine(self, jobs: Callable[[], Iterable[Job]]) -> None:
        if self._examined is None or self._examined != _changed_at(self._examined):
            self._examined = _changed_at(examine(jobs(), self._checkout, self._tree, self._hook))

    def _make_links(self, commit: str) -> None:
        """Links the `--link` paths into the tree. Links virtual environments too, so that `.venv/bin/python` works."""
        for name in sorted(self._links | self._checkout.environments):
            link, target = self._tree / name, self._checkout.top / name
            if link.resolve() == target.resolve():  # It lies in a folder that is linked already.
                continue
            is_free = not os.path.lexists(link) and link.parent.resolve().is_relative_to(self._tree)
            if is_free and not any(folder.is_file() for folder in link.parents):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(target)
            elif name in self._links:
                raise UnusableCommit(f"--link: {commit[:12]} tracks something in the place of {name}")

    def _environment(self) -> dict[str, str]:
        env = {
            name: self._moved_in(value, name in _LEAD_TO_CODE)
            for name, value in os.environ.items()
            if name not in git.REPOSITORY_VARIABLES
        }
        env |= self._hook.variables(env.get("PYTHONPATH", ""))
        # Otherwise `uv run` would install the tree into the environment that both sides use.
        return env | {"PWD": str(self._tree / self._checkout.here), "UV_NO_SYNC": "1"}

    def _move_in(self, value: str, is_code: bool) -> str:
        """Rewrites an environment variable's value, so that paths into the user's checkout lead into the worktree.

        The value can be a list such as `/repo/a:/repo/b`, or flags such as `-O2 -I/repo/include`.
        """
        value = ":".join(self._moved(part, is_code) if part.startswith("/") else part for part in value.split(":"))
        path = rf"""(?<![\w./-])(?:-[IL])?({re.escape(str(self._checkout.top))}[^\s:;,"']*)"""
        return re.sub(path, lambda found: found[0].removesuffix(found[1]) + self._moved(found[1], is_code), value)

    def _moved(self, path: str, is_code: bool) -> str:
        """Turns a path in the user's checkout into the same path in the worktree."""
        name = self._checkout.name_of(path)
        if name is None or (name not in self._checkout.tracked and self._checkout.name_of(self._tree / name)):
            return path
        # An untracked path that the worktree lacks, such as a data folder, is left as it is. The exception is a path in
        # a variable such as PATH (`is_code`), which must not lead to a program that was built in the checkout.
        is_of_project = is_code or name in self._checkout.tracked or (self._tree / name).exists()
        return str(self._tree / name) + "/" * path.endswith("/") if is_of_project else path


def _changed_at(folders: Iterable[str]) -> dict[str, int]:
    return {folder: os.stat(folder).st_mtime_ns for folder in folders if os.path.exists(folder)}


def _set_environment(wanted: Mapping[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in wanted.items() if os.environ.get(name) != value})
