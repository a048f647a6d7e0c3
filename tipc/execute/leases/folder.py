"""Manages the shared folder in which a machine's tipc runs announce which cards they are using or waiting for.

Each announcement is a small file, called a posting, which its run keeps locked. If the run dies, the lock is released,
and other runs ignore the file.

Any user can write in this folder, so tipc distrusts its contents. It follows no links, writes only to files that it has
just created, and reads only the start of each file. It asks the file system who owns a file. At worst, another user can
make tipc wait.
"""

import errno
import fcntl
import json
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

VARIABLE = "TIPC_LEASES"
_DEFAULT = "/tmp/tipc-leases"  # It is not under TMPDIR, which may differ from user to user.
_NAME = re.compile(r"(lease|wait)-[0-9]{20}-[0-9a-f]{16}")
_LARGEST_FILE = 1 << 16
_MUTEX_TRIES = 20


class Posting(NamedTuple):
    name: str  # Names of one kind sort from the oldest to the newest.
    owner: int
    age: float  # The file was last touched this many seconds ago.
    facts: Any  # This is the file's JSON, which anyone may have written.


def folder_path() -> str:
    return os.environ.get(VARIABLE) or _DEFAULT


class LeaseFolder:
    def __init__(self) -> None:
        """Opens the folder, after making it if need be. Raises `OSError` if this user cannot write to it."""
        self.path = folder_path()
        is_new = not os.path.lexists(self.path)
        if is_new:
            os.makedirs(self.path, exist_ok=True)
        self._descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW * (self.path == _DEFAULT))
        if is_new:
            with suppress(PermissionError):  # Another user may have made it at the same moment.
                os.fchmod(self._descriptor, 0o1777)
        if not os.access(self.path, os.W_OK | os.X_OK):
            self.close()
            raise PermissionError(errno.EACCES, "it cannot be written to")

    def close(self) -> None:
        os.close(self._descriptor)

    @contextmanager
    def exclusively(self) -> Iterator[bool]:
        """Tries to lock the folder, and yields whether it did.

        It gives up quickly, so that a suspended run that holds the lock cannot freeze this one.
        """
        for _ in range(_MUTEX_TRIES):
            if _lock(self._descriptor, fcntl.LOCK_EX):
                try:
                    yield True
                finally:
                    fcntl.flock(self._descriptor, fcntl.LOCK_UN)
                return
            time.sleep(0.001)
        yield False

    def post(self, kind: str, facts: dict[str, Any]) -> tuple[str, int]:
        """Tells other runs that this run is using some cards (`kind` is "lease") or waiting for some ("wait").

        It writes `facts` to a new file and locks it. Returns the file's name and open descriptor, or raises `OSError`.
        """
        name = f"{kind}-{time.monotonic_ns():020}-{os.urandom(8).hex()}"
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.write(descriptor, json.dumps(facts).encode())
            os.fchmod(descriptor, 0o644)  # Other users must be able to read it, whatever the umask.
        except OSError:
            self.withdraw(name, descriptor)
            raise
        return name, descriptor

    def withdraw(self, name: str, descriptor: int) -> None:
        with suppress(OSError):
            os.unlink(name, dir_fd=self._descriptor)
        os.close(descriptor)

    def postings(self, ignored: set[str]) -> list[Posting]:
        """Reads what live runs have posted about the cards that they are using or waiting for.

        Files named in `ignored` are skipped. Call this inside `with folder.exclusively()`.
        """
        names = [name for name in os.listdir(self._descriptor) if _NAME.fullmatch(name) and name not in ignored]
        return [posting for name in names if (posting := self._read(name))]

    def _read(self, name: str) -> Posting | None:
        try:
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._descriptor)
        except OSError:
            return None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_nlink != 1:
                return None
            if _lock(descriptor, fcntl.LOCK_SH):
                if status.st_uid == os.geteuid():  # A killed run of this user's left it behind.
                    os.unlink(name, dir_fd=self._descriptor)
                return None
            facts = json.loads(os.read(descriptor, _LARGEST_FILE))
            return Posting(name, status.st_uid, time.time() - status.st_mtime, facts)
        except (OSError, ValueError, RecursionError):
            return None
        finally:
            os.close(descriptor)


def _lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
