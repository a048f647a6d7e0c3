"""Writes a commit's files into a new folder, and registers nothing in the repository that they come from."""

import os
import re
import shutil
from pathlib import Path

from tipc import git
from tipc.errors import TipcError

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "index.sparse=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
)


class UnusableCommit(TipcError):
    """The jobs cannot run at this commit, though they may at another."""


def write_tree(checkout: Path, commit: str, tree: Path) -> None:
    tree.mkdir(mode=0o700)
    _write(_ask(checkout, "rev-parse", "--absolute-git-dir"), checkout, commit, tree)


def _write(repository: str, checkout: Path, commit: str, tree: Path) -> None:
    """Writes the commit's files, and those of its submodules, into `tree`."""
    settings = [word for each in _SETTINGS for word in ("-c", each)]
    # Only the user's repository has the git filters, the LFS files and a partial clone's remote.
    source = ["-C", str(tree), f"--git-dir={repository}", f"--work-tree={tree}", *settings]
    if not git.answer(*source, "rev-parse", "--verify", commit + "^{commit}"):
        raise UnusableCommit(f"{checkout} lacks the commit {commit[:12]}; run `git fetch` there")
    _make_repository(source, commit, tree)
    git.output(*source, "read-tree", "--reset", "-u", commit, env={"GIT_INDEX_FILE": f"{tree}/.git/index"})
    entries = "\0" + git.output(*source, "ls-tree", "-r", "-z", commit)
    for inner, path in re.findall("\x00160000 commit (\\w+)\t([^\0]*)", entries):
        if found := _submodule(repository, checkout, tree, path):
            _write(found, checkout / path, inner, tree / path)
        # An empty submodule is alike on both sides.
        elif not (checkout / path).is_dir() or any((checkout / path).iterdir()):
            raise UnusableCommit(f"{commit[:12]} has the submodule {path}, of which {checkout} has no copy")


def _make_repository(source: list[str], commit: str, tree: Path) -> None:
    """Makes the folder `tree` a git repository of its own, for jobs that call git.

    It can read the user's commits, but nothing that a job does in it changes the user's repository.
    """

    def path_of(name: str) -> str:
        return git.output(*source, "rev-parse", "--git-path", name).removesuffix("\n")

    env = {"GIT_DEFAULT_HASH": "sha1" if len(commit) == 40 else "sha256", "GIT_DEFAULT_REF_FORMAT": "files"}
    git.output("init", "--quiet", "--template=", str(tree), env=env)
    own = tree / ".git"
    (own / "objects/info/alternates").write_bytes(os.fsencode(path_of("objects") + "\n"))
    refs = git.output(*source, "for-each-ref", "--format=%(objectname) %(refname)")
    (own / "packed-refs").write_bytes(os.fsencode(refs))
    (own / "HEAD").write_text(commit + "\n")
    if os.path.exists(shallow := path_of("shallow")):
        shutil.copyfile(shallow, own / "shallow")


def _submodule(repository: str, checkout: Path, tree: Path, path: str) -> str | None:
    """Returns the git folder of the submodule at `path`, even if a later commit moved or removed the submodule."""
    if (checkout / path / ".git").exists():
        return _ask(checkout / path, "rev-parse", "--absolute-git-dir")
    if (checkout / path).is_dir() and not any((checkout / path).iterdir()):
        return None
    paths = git.answer("config", "-z", "--file", f"{tree}/.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    names = re.findall(rf"submodule\.([^\0]*)\.path\n{re.escape(path)}\0", paths)
    return next(filter(os.path.isdir, (f"{repository}/modules/{name}" for name in names)), None)


def _ask(folder: Path, *words: str) -> str:
    return git.output("-C", str(folder), *words).removesuffix("\n")
