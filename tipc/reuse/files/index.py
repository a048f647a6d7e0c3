"""Remembers the state of each file between runs, to tell the user's edits from the output of jobs.

A change during a run counts as output, and a change between runs as an edit.
"""

import fcntl
import marshal
import math
import os
import stat
import sys
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from tipc.model.key import digest
from tipc.reuse.files.folders import listing_digest
from tipc.reuse.files.project import MOST_FILES
from tipc.stamps import content_digest
from tipc.store.folder import HOME

UNREADABLE, FOLDER = "unreadable", "folder"  # These stand in for the digest of a file's content.
_FORMAT = zlib.crc32(f"1 {sys.getfilesystemencoding()}".encode())  # Stored names are wrong in another encoding.
_MOST_BYTES = 1 << 30  # One scan hashes this much. Further files are known only by their size and times.
_MOST_RUNS = 200
_SECOND = 10**9

# An entry is a plain tuple, because that loads much faster. Its fields are:
# - the signature, a hash of the file's inode, size and times;
# - the digest of its content, or "" if it is gone;
# - the version, which is the digest from when the user last changed the file, or "" if a job made it;
# - the time and the description of its last change.
Entry = tuple[int, str, str, float, str]
# A name that ends in a slash, such as `data/`, stands for the list of that folder's untracked files.
_UNSEEN: Entry = (0, "", "", 0.0, "")


def home() -> Path:
    if os.access(HOME if HOME.exists() else ".", os.W_OK):
        return HOME / "files"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tipc", digest(os.getcwd()))


def here_since() -> float:
    """Returns when `.tipc` was created here, or restored from a CI cache.

    A result that is older than this comes from another checkout.
    """
    lock = _identity("lock")
    return lock[1] / _SECOND if lock else math.inf


def replace_file(path: Path, data: bytes) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(path)


@contextmanager
def locked() -> Iterator[None]:
    home().mkdir(parents=True, exist_ok=True)
    with (home() / "lock").open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class Index:
    """Remembers each file's digest and each run's start and end, to tell the output of jobs from the user's edits."""

    def __init__(self) -> None:
        """Loads the stored index, or starts empty if that is missing or damaged."""
        self.entries: dict[str, Entry] = {}
        # The next three map a file to a time. A result that began before that time may be outdated by the file.
        self.written: dict[str, float] = {}  # The file was written while a run was going.
        self.remade: dict[str, float] = {}  # The run that began at this time has changed the file.
        self.undone: dict[str, float] = {}  # The user has changed or deleted what a job wrote.
        self.forgotten = 0.0  # The index was emptied at this time, which outdates all earlier results.
        self._runs: list[tuple[int, int]] = []  # This has each run's start and end, by the file system's clock.
        self._dead_marks: list[Path] = []
        self._read, self._has_news, place = _identity("index"), False, None
        with suppress(OSError, ValueError, EOFError, TypeError):
            data = (home() / "index").read_bytes()
            if data[:4] == zlib.crc32(data[4:], _FORMAT).to_bytes(4):
                parts = marshal.loads(data[4:])
                place, self.entries, self.written, self.remade, self.undone, self.forgotten, self._runs = parts
        # Nothing writes to the lock, so it changes only where the folder is copied, as by a CI cache.
        self._is_moved = place is None or place != _identity("lock")

    def is_outdated(self) -> bool:
        return self._read != _identity("index")

    def look(self, wanted: Collection[str], is_unlisted: Callable[[str], bool], mark: Path | None = None) -> None:
        """Brings the index up to date with the disk, and starts to track the `wanted` files.

        When a run ends, pass the file that holds its start time as `mark`. Files that changed during the run then
        count as the jobs' output, not as the user's edits.
        """
        # `is_unlisted` picks the files to leave out of a folder's digest, such as those that git tracks.
        now = time.time()
        if len(self.entries) > len(wanted) + MOST_FILES:
            self.entries, self.written, self.remade, self.undone, self.forgotten = {}, {}, {}, {}, now
        killed, is_shared = self._other_runs(mark)
        ending = [(int(mark.read_text()), math.inf)] if mark else []
        is_watched = bool(ending or is_shared or (killed and not self._is_moved))
        for name, (signature, content, ctime) in sorted(self._changes(wanted, is_unlisted).items()):
            old_signature, old, version, when, how = self.entries.get(name, _UNSEEN)
            if is_watched and (content != old or abs(signature) != abs(old_signature)):
                self.written[name] = math.inf if is_shared else now if content != old else ctime / _SECOND + 0.02
            if content != old:
                # The end of a killed run is not known well enough to blame it for a change to a file of the user's.
                runs = [*ending, *self._runs, *(killed if not old or version != old or name[-1] == "/" else ())]
                began = next((start for start, end in runs if start <= ctime < end), None)
                if not content:  # A deleted file has no time to go by.
                    began = next((start for start, _ in (*ending, *(killed if not version else ()))), None)
                if began:
                    self.remade[name] = began / _SECOND
                elif version != old and not (self._is_moved and content in ("", version)):
                    self.undone[name] = now
                version = version if began else content
                when = now if old or is_watched else ctime / _SECOND * (not self._is_moved)
                how = "has changed" if name[-1] == "/" or (old and content) else "is new" if content else "is gone"
            self.entries[name], self._has_news = (signature, content, version, when, how), True
        if not is_shared and math.inf in self.written.values():
            self.written, self._has_news = {name: min(when, now) for name, when in self.written.items()}, True
        self._runs += killed

    def save(self, run: tuple[int, int] | None = None) -> None:
        """Writes the index to disk. The caller must hold the lock.

        If a run has just ended, pass its start and end times as `run`.
        """
        if run or self._has_news or self._dead_marks or self._is_moved:
            self._runs = [*self._runs, *filter(None, [run])][-_MOST_RUNS:]
            parts = _identity("lock"), self.entries, self.written, self.remade, self.undone, self.forgotten, self._runs
            data = marshal.dumps(parts, 2)
            replace_file(home() / "index", zlib.crc32(data, _FORMAT).to_bytes(4) + data)
        for mark in self._dead_marks:
            mark.unlink(missing_ok=True)
        self._read, self._has_news, self._dead_marks, self._is_moved = _identity("index"), False, [], False

    def run_at(self, moment: float) -> tuple[float, float]:
        """Returns the start and end of the run in progress at `moment`, or `(moment, moment)` if there is none."""
        spans = ((start / _SECOND, end / _SECOND) for start, end in self._runs)
        return next(((start, end) for start, end in spans if start <= moment <= end), (moment, moment))

    def is_during_a_run(self, ctime: int) -> bool:
        return any(start <= ctime <= end for start, end in reversed(self._runs))

    def _other_runs(self, own: Path | None) -> tuple[list[tuple[int, int]], bool]:
        """Returns the `(start, end)` times of all killed runs, and a flag that is true if another run is going now."""
        killed, is_shared = [], False
        for mark in set(home().glob("run-*")) - {own}:
            with suppress(OSError, ValueError), mark.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    is_shared = True
                    continue
                self._dead_marks.append(mark)
                end = min(os.fstat(file.fileno()).st_mtime_ns, time.time_ns())  # A cluster run sets a future time.
                killed.append((int(file.read()), end + bool(end % _SECOND)))
        return killed, is_shared

    def _changes(self, wanted: Collection[str], is_unlisted: Callable[[str], bool]) -> dict[str, tuple[int, str, int]]:
        """Finds the files that may have changed since the last scan.

        For each, returns a hash of its `stat` data, a digest of its content, and its change time.
        """
        entries, found, unread = self.entries, {}, []
        known = (item for item in entries.items() if item[1][1] or item[0] in wanted)
        for name, entry in chain(known, ((name, _UNSEEN) for name in wanted if name not in entries)):
            try:
                status = os.stat(name)
            except OSError as error:
                content = UNREADABLE if isinstance(error, PermissionError) and name[-1] != "/" else ""
                if content != entry[1]:
                    found[name] = 0, content, 0
                continue
            signature = abs(hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
            if signature != entry[0]:
                unread.append((status.st_size, name, signature, status.st_ctime_ns, status.st_mode))
        budget = _MOST_BYTES
        for size, name, signature, ctime, mode in sorted(unread):
            # A file that is written again within the same tick keeps its signature, so a young one is read once more.
            is_young = time.time_ns() - ctime < (_SECOND // 50 if ctime % _SECOND else 2 * _SECOND)
            if name[-1] == "/":
                content = listing_digest(name, is_unlisted)
            elif not stat.S_ISREG(mode):
                content = "link to " + os.readlink(name) if os.path.islink(name) else FOLDER * stat.S_ISDIR(mode)
            elif (budget := budget - size) < 0:
                content, is_young = str(signature), False
            elif (content := content_digest(name)) != UNREADABLE and mode & stat.S_IXUSR:
                content += "x"
            found[name] = -signature if is_young or content == UNREADABLE else signature, content, ctime
        return found


def _identity(name: str) -> tuple[int, int] | None:
    try:
        status = (home() / name).stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns
