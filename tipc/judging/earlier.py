"""Notes the state of a job's output paths before it starts, so that leftover files never count as its work."""

import glob
import hashlib
import os
import stat
import struct
import weakref
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from tipc.judging.files import is_csv
from tipc.model.rules import Rules
from tipc.stamps import stamp, stamps_before

_SAMPLE = 1 << 16  # A file is recognised by this many bytes at each end.
_WRITTEN_OR_REPLACED = 0x2 | 0x400 | 0x800  # These are inotify's IN_MODIFY, IN_DELETE_SELF and IN_MOVE_SELF.
_EVENT = struct.Struct("iIII")  # The events of a watched file carry no name.


class EarlierOutputs:
    def __init__(self, rules: Rules, own_paths: Collection[str], is_remote: bool = False) -> None:
        """Records the state of the job's output paths before the job starts.

        `own_paths` are written by tipc itself, and are ignored. `is_remote` says that the job runs on another machine.
        """
        self._own_paths = own_paths
        self._remote_paths = list(rules.outputs) if is_remote else []
        self._patterns = {metric.file for metric in rules.metrics if metric.file}
        self.refresh()  # Otherwise, another job's recent writes might count as this one's.
        metric_files = [path for pattern in self._patterns for path in self.matches(pattern)]
        self._stamps = stamps_before({*rules.outputs, *metric_files}, own_paths)
        self._contents: dict[str, tuple[int, bytes]] = {}
        # Without inotify, an identical new file can look merely touched. So on a cluster, these are not watched.
        others = [] if is_remote else [*rules.junit, *(entry.file for entry in rules.agree)]
        for path in filter(os.path.isfile, [*metric_files, *others]):
            with suppress(OSError):
                self._contents[path] = (size := os.path.getsize(path)), _digest(path, size)
        self._writes = _WriteWatcher(() if is_remote else self._contents)

    def refresh(self) -> None:
        """Makes the files that a remote job wrote over NFS visible here. Call it before reading them."""
        _refresh_nfs(self._remote_paths, self._own_paths)  # For a glob, this opens the folders above it.
        if self._remote_paths:
            _refresh_nfs([path for pattern in self._patterns for path in self.matches(pattern)], self._own_paths)

    def matches(self, pattern: str) -> list[str]:
        """Returns the files that match a glob."""
        if os.path.exists(pattern):
            return [pattern]
        # Leading folders that exist are taken literally, since a job's folder name may hold `[` or `*`.
        root = next((folder for folder in Path(pattern).parents if os.path.isdir(folder)), Path())
        found = glob.glob(str(Path(pattern).relative_to(root)), root_dir=root, recursive=True)
        paths = [str(root / name) for name in sorted(found)]
        return [path for path in paths if os.path.isfile(path) and not self._is_own(path, root)]

    def _is_own(self, path: str, root: Path) -> bool:
        """Says whether `path` is one of tipc's own files, such as a log. `root` is the folder that was searched."""
        # The folders above `root` are exempt, since `job.dir` lies inside tipc's own folder.
        real, above = Path(os.path.abspath(path)), Path(os.path.abspath(root)).parents
        return any(str(each) in self._own_paths for each in (real, *real.parents) if each not in above)

    def has_new_content(self, path: str) -> bool:
        """Says whether the job wrote to a file. Changing only its times, mode or owner does not count."""
        now, before = stamp(path), self._stamps.get(path)
        if now and before and now.files and now.files == before.files:
            return False
        size, digest = self._contents.get(path, (-1, b""))
        with suppress(OSError):  # Reading the file later will say what is wrong.
            is_touched = os.path.getsize(path) == size and self._writes.was_only_touched(path)
            return not (is_touched and _digest(path, size) == digest)
        return True

    def why_not_written(self, path: str) -> str | None:
        if (found := stamp(path, self._own_paths)) is None:
            return "does not exist" + " (name each file, as * is not expanded here)" * ("*" in path)
        if found.shows_writing_since(earlier := self._stamps.get(path)):
            return None
        return "is left over from an earlier run" if earlier else "holds only what tipc wrote"

    def appended_at(self, path: str) -> int:
        """Returns where the job's own data starts in a metric file: the old size if the job appended, or else 0."""
        size, digest = self._contents.get(path, (0, b""))
        with suppress(OSError):
            if size and os.path.isfile(path) and os.path.getsize(path) > size and _digest(path, size) == digest:
                with open(path, "rb") as file:
                    file.seek(size - 1)
                    ends_a_line = file.read(1) in b"\r\n"
                    if is_csv(path):
                        return size if ends_a_line or file.read(1) in b"\r\n" else 0
                    return size if file.read(_SAMPLE).lstrip()[:1] in (b"{", b"[", b"") else 0
        return 0


def _digest(path: str, size: int) -> bytes:
    with open(path, "rb") as file:
        start = file.read(min(size, _SAMPLE))
        file.seek(max(size - _SAMPLE, 0))
        return hashlib.blake2s(start + file.read(min(size, _SAMPLE))).digest()


def _refresh_nfs(paths: Iterable[str], own: Collection[str]) -> None:
    """Makes this machine see what another machine wrote to `paths` over NFS.

    NFS caches a file's details for up to a minute, but opening the file refreshes them. So this opens each path, and
    the folders above it. It also opens everything below the path, except tipc's `own` folders.
    """
    for path in map(os.path.abspath, paths):
        _open_from_the_top(path)
        if (target := os.path.realpath(path)) != path:
            _open_from_the_top(target)
        for folder, folders, files in os.walk(path):  # Walking opens each folder.
            folders[:] = [name for name in folders if os.path.join(folder, name) not in own]
            for name in files:  # Rewriting a file leaves its folder unchanged.
                _open(os.path.join(folder, name))


def _open_from_the_top(path: str) -> None:
    for each in (*reversed(Path(path).parents), Path(path)):
        _open(each)


def _open(path: str | Path) -> None:
    with suppress(OSError):  # Reading the file later will say what is wrong.
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode):  # Opening a pipe or a device has side effects.
            os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))


class _WriteWatcher:
    """Watches files for writes, to tell a job that rewrote the same content from one that just ran `touch`.

    It uses inotify, which sees only what happens on this machine.
    """

    def __init__(self, paths: Collection[str]) -> None:
        self._watches: dict[str, int] = {}
        self._fired: set[int] = set()
        if not paths:
            return
        import ctypes

        libc = ctypes.CDLL(None)
        if (events := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) >= 0:
            self._events = events
            weakref.finalize(self, os.close, events)
            self._watches = {
                path: libc.inotify_add_watch(events, os.fsencode(path), _WRITTEN_OR_REPLACED) for path in paths
            }

    def was_only_touched(self, path: str) -> bool:
        """Says whether a file's modification time changed without a write, as it does after `touch`."""
        status = os.stat(path)  # Unlike writing, `touch` moves the access time too.
        if (watch := self._watches.get(path, -1)) < 0:
            return status.st_atime_ns == status.st_mtime_ns
        with suppress(BlockingIOError):
            while data := os.read(self._events, 256 * _EVENT.size):
                self._fired.update(event[0] for event in _EVENT.iter_unpack(data))
        return watch not in self._fired and status.st_atime_ns >= status.st_mtime_ns
