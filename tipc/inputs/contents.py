"""Digests of files and patterns, worked out again only where something may have changed."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Collection, Mapping

from tipc.inputs.patterns import files_matching, has_wildcard
from tipc.stamps import content_digest

ABSENT = "absent"
UNKNOWN = "unknown"  # never counts as unchanged
LARGE = 1 << 20  # bytes
_MANY = 100  # files
# Some file systems keep times in steps of two seconds, so a younger file could change and keep its times.
_SETTLED_NS = 2_000_000_000
# A look at more than a few files is not repeated for about 20 times as long as it takes.
_FEW, _SECONDS_PER_FILE = 50, 2e-4

Known = tuple[str, str]  # a file's size, times and inode, and its digest then


class Contents:
    def __init__(self, own_paths: Collection[str], recall: Callable[[], Mapping[str, Known]] = dict) -> None:
        """`recall` gives what earlier runs found out about files. It is asked once reading them gets costly."""
        self._own_paths, self._recall = own_paths, recall
        self._recalled: Mapping[str, Known] | None = None
        self.learnt: dict[str, Known] = {}
        self._looks: dict[str, tuple[str, int, float]] = {}  # a digest, the jobs run by then, and when it gets old
        self._jobs_run = 0

    def note_job(self) -> None:
        """A job has run, and may have written any file."""
        self._jobs_run += 1

    def digest(self, pattern: str) -> str:
        """As it has been since the last job ended."""
        look = self._looks.get(pattern)
        return look[0] if look and look[1] == self._jobs_run else self._look(pattern)

    def recent_digest(self, pattern: str) -> str:
        """As it was a moment ago, so that thousands of short jobs do not each go through thousands of files."""
        look = self._looks.get(pattern)
        return look[0] if look and time.monotonic() < look[2] else self._look(pattern)

    def newest(self, pattern: str) -> str | None:
        try:
            return max(files_matching(pattern, self._own_paths), key=os.path.getctime, default=None)
        except OSError:
            return None

    def _look(self, pattern: str) -> str:
        digest, old = self._of_file(pattern), 0.0
        if digest is None or (digest == ABSENT and has_wildcard(pattern)):
            digest, files = self._of_many(pattern)
            old = time.monotonic() + files * _SECONDS_PER_FILE * (files > _FEW)
        self._looks[pattern] = digest or UNKNOWN, self._jobs_run, old
        return digest or UNKNOWN

    def _of_many(self, pattern: str) -> tuple[str, int]:
        try:
            paths = files_matching(pattern, self._own_paths)
        except OSError:
            return UNKNOWN, 0
        digests = [self._of_file(path) for path in paths]
        if not paths or UNKNOWN in digests:
            return UNKNOWN if paths else ABSENT, len(paths)
        return hashlib.blake2s(ascii((paths, digests)).encode(), digest_size=12).hexdigest(), len(paths)

    def _of_file(self, path: str) -> str | None:
        """`None` for a folder."""
        try:
            status = os.stat(path)
        except PermissionError:
            return UNKNOWN
        except (OSError, ValueError):
            return ABSENT
        if not stat.S_ISREG(status.st_mode):
            return None if stat.S_ISDIR(status.st_mode) else UNKNOWN
        signature = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        if self._recalled is None and (status.st_size >= LARGE or len(self.learnt) >= _MANY):
            self._recalled = self._recall()
        known = self.learnt.get(path) or (self._recalled.get(path) if self._recalled else None)
        if known and known[0] == signature:
            return known[1]
        is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        if (digest := content_digest(path)) == "unreadable":
            return UNKNOWN
        digest += "x" * bool(status.st_mode & stat.S_IXUSR)  # as in git, since a script stops working without it
        if is_settled:
            self.learnt[path] = signature, digest
        return digest
