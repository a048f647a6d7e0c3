"""Finds and ends every process that descends from one job, and no other.

A process belongs to the job if it is in the job's session, carries one of its two marks, or descends from one that
does. Both marks are inherited: a variable, and a resource limit that is too high to matter, which survives `env -i`
and programs that overwrite their environment. `family.sh` does the same where there is only bash.
"""

import os
import resource
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from tipc.runner.executors.command import TOKEN_VARIABLE

if TYPE_CHECKING:
    import psutil

_MARKED_LIMIT = resource.RLIMIT_RTTIME if sys.platform == "linux" else None


def _mark(token: str) -> int:
    return (1 << 61) + int(token, 16)


@contextmanager
def marking_children(token: str) -> Iterator[None]:
    """What any thread starts meanwhile is born marked. Marking it afterwards misses what it has forked by then."""
    limits = resource.getrlimit(_MARKED_LIMIT) if _MARKED_LIMIT else None
    if not (_MARKED_LIMIT and limits and limits[1] == resource.RLIM_INFINITY):
        yield
        return
    resource.setrlimit(_MARKED_LIMIT, (_mark(token), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(_MARKED_LIMIT, limits)


class Family:
    def __init__(self, token: str, leader: int | None = None) -> None:
        """Without `leader`, the family of an earlier run: its session id may be someone else's by now."""
        self._token, self._leader = token, leader
        self._mark = _mark(token)
        self._born = time.monotonic()
        self._members: set[psutil.Process] = set()
        self._asked: set[psutil.Process] = set()
        if leader and _MARKED_LIMIT:
            with suppress(OSError, ValueError):  # gone already, or the hard limit is lower
                resource.prlimit(leader, _MARKED_LIMIT, (self._mark, resource.getrlimit(_MARKED_LIMIT)[1]))

    def is_alive(self) -> bool:
        self._members = set(filter(_is_running, self._members))
        if not self._members:
            self._search()
        return bool(self._members)

    def end(self, force: bool) -> None:
        """SIGKILL if `force`, or else one SIGTERM for each process."""
        self._search()
        for process in self._members if force else self._members - self._asked:
            import psutil

            with suppress(psutil.Error):  # psutil checks that the id has not been reused
                process.send_signal(signal.SIGKILL if force else signal.SIGTERM)
                process.send_signal(signal.SIGCONT)  # a stopped process would not see the first
        self._asked |= self._members

    def _search(self) -> None:
        suspects = self._recent_ids()
        if suspects == []:
            return
        import psutil

        children: dict[int, list[psutil.Process]] = {}
        found = list(filter(_is_running, self._members))
        for pid in psutil.pids() if suspects is None else suspects:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                children.setdefault(process.ppid(), []).append(process)
                if self._claims(process):
                    found.append(process)
        for process in found:
            found += children.pop(process.pid, ())
        self._members = {process for process in found if process.pid != os.getpid() and _is_running(process)}

    def _claims(self, process: "psutil.Process") -> bool:
        if os.getsid(process.pid) == self._leader:
            return True
        with suppress(OSError):
            if _MARKED_LIMIT and resource.prlimit(process.pid, _MARKED_LIMIT)[0] == self._mark:
                return True
        return process.environ().get(TOKEN_VARIABLE) == self._token

    def _recent_ids(self) -> list[int] | None:
        """For a job too young for ids to have wrapped around, the live ones given out since; it spares a full scan."""
        if self._leader is None or time.monotonic() - self._born > 1:
            return None
        try:
            with open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as file:
                latest = int(file.read(32))
        except OSError:
            return None
        ids = range(self._leader, latest + 1)
        return [pid for pid in ids if os.path.exists(f"/proc/{pid}")] if 0 < len(ids) < 500 else None


def _is_running(process: "psutil.Process") -> bool:
    import psutil

    try:
        process.send_signal(0)  # one that tipc may not signal, as after sudo, would be waited for without end
        # A zombie's other threads may still be letting go of a card.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False


def end_families(tokens: Iterable[str], grace: float) -> int:
    """Blocks until they are gone, and returns how many were alive."""
    alive = families = [family for family in map(Family, tokens) if family.is_alive()]
    deadline = time.monotonic() + grace
    while alive:
        for family in alive:
            family.end(force=time.monotonic() > deadline)
        time.sleep(0.05)
        alive = [family for family in alive if family.is_alive()]
    return len(families)
