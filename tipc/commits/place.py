"""Creates and removes the folder for a worktree, which is a temporary copy of the project at another commit.

It is a plain folder, not a `git worktree`. If tipc is killed, a later run removes the folder.
"""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from tipc import git
from tipc.errors import TipcError

VARIABLE = "TIPC_WORKTREES"
_PREFIX, _LOCK = ".tipc-", "worktree.lock"


class Place:
    """Owns two temporary folders: a copy of the project (the worktree), and a scratch folder.

    A lock file marks both as in use.
    """

    def __init__(self, folder: Path, lock: int) -> None:
        self.folder, self._lock = folder, lock
        self.name = folder.name.removeprefix(".")
        self.tree = folder.with_name(f"{self.name}-tree")

    @classmethod
    def beside(cls, checkout: Path) -> "Place":
        parents = _parents(checkout)
        for parent in parents:
            with suppress(OSError):
                parent.mkdir(parents=True, exist_ok=True)
                folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
                # The lock gets its name only once it is held, so that no other run takes this for a leftover.
                lock, name = tempfile.mkstemp(dir=folder)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX)
                except OSError:
                    os.close(lock)
                    remove(folder)
                    raise
                os.rename(name, folder / _LOCK)
                return cls(folder, lock)
        raise TipcError(f"tipc has nowhere to put a worktree; set {VARIABLE} to a writable folder outside {checkout}")

    def add_start_up_file(self, site: str, line: str) -> None:
        """Writes a .pth file into the `site-packages` folder `site`."""
        file = Path(site, self._start_up_name)
        if not file.exists():
            # The link comes first, so that a later run can find and remove the file if tipc is killed.
            (self.folder / f"site-{os.urandom(8).hex()}").symlink_to(site)
            file.write_text(line + "\n")

    @property
    def _start_up_name(self) -> str:
        # Python reads .pth files by name, and this one must follow those of editable installs.
        return f"zz-{self.name}.pth"

    def empty(self) -> None:
        """Removes the copy of the project, and any bytecode that Python cached for it under PYTHONPYCACHEPREFIX."""
        remove(self.tree)
        if os.path.isabs(prefix := os.environ.get("PYTHONPYCACHEPREFIX", "")):
            remove(Path(prefix + str(self.tree)))

    def clear(self) -> None:
        """Removes the worktree, its scratch folder and the .pth files that were written for it.

        The lock file goes last, so that a later run can finish an interrupted clean-up.
        """
        if self._lock < 0:
            return
        with suppress(OSError):
            for site in self.folder.glob("site-*"):
                (site / self._start_up_name).unlink(missing_ok=True)
            self.empty()
            for entry in sorted(self.folder.iterdir(), key=lambda entry: entry.name == _LOCK):
                remove(entry)
        os.close(self._lock)
        self._lock = -1
        with suppress(OSError):
            self.folder.rmdir()  # NFS allows this only once the lock is closed.


def clear_leftovers() -> None:
    """Removes the copies of the project that killed runs left behind. Copies that are still in use are kept."""
    for parent in _parents(Path(git.top_folder())):
        with suppress(OSError):
            for folder in list(parent.glob(f"{_PREFIX}*")):
                _clear_if_unused(folder)


def _clear_if_unused(folder: Path) -> None:
    with suppress(OSError):
        if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
            with open(folder / _LOCK, "r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                place = Place(folder, os.dup(lock.fileno()))
            place.clear()


def _parents(checkout: Path) -> list[Path]:
    """Lists the folders where tipc can put a copy of the project, best first.

    The checkout's parent is best, since cluster nodes can see it and paths such as `../data` still work.
    """
    if chosen := os.environ.get(VARIABLE):
        found = [Path(chosen)]
    else:
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        found = [Path(cache, "tipc", "worktrees"), Path(tempfile.gettempdir())]
        is_nested = any(os.path.exists(folder / ".git") for folder in checkout.parents)
        if not is_nested and not os.path.ismount(checkout):
            found.insert(0, checkout.parent)
    return [folder for folder in map(Path.resolve, found) if not folder.is_relative_to(checkout)]


def remove(path: Path) -> None:
    """Removes a file or a folder, and never follows a link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # A job has left a read-only folder.
        path.chmod(0o700)
        for entry in path.iterdir():
            remove(entry)
        path.rmdir()
