"""Finds and ends every process that descends from one job, and no other.

A process belongs to the job if it is in the job's session, carries one of its two marks, or descends from one that
does. Both marks are inherited: a variable, and a resource limit that is too high to matter, which survives `env -i`
and programs that overwrite their environment. `family.sh` does the same where there is only bash.
"""

import os
import resource
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from tipc.runner.executors.census import MARKED_LIMIT, Census, Process, born_since, read_process


def _mark(token: str) -> int:
    return (1 << 61) + int(token, 16)


@contextmanager
def marking_children(token: str) -> Iterator[None]:
    """What any thread starts meanwhile is born marked. Marking it afterwards misses what it has forked by then."""
    limits = resource.getrlimit(MARKED_LIMIT)
    if limits[1] != resource.RLIM_INFINITY:
        yield
        return
    resource.setrlimit(MARKED_LIMIT, (_mark(token), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(MARKED_LIMIT, limits)


class Family:
    def __init__(self, token: str, census: Census, leader: int | None = None) -> None:
        """Without `leader`, the family of an earlier run: its session id may be someone else's by now."""
        self._token, self._census, self._leader = token, census, leader
        self._mark = _mark(token)
        self._born = time.monotonic()
        self._members: list[Process] = []
        self._asked: set[tuple[int, int]] = set()

    def mark_leader(self) -> None:
        """Where `marking_children` could not be used."""
        with suppress(OSError, ValueError):  # gone already, or the hard limit is lower
            resource.prlimit(self._leader or -1, MARKED_LIMIT, (self._mark, resource.getrlimit(MARKED_LIMIT)[1]))

    def is_alive(self) -> bool:
        """Asked once the leader is gone. Expire the census between calls."""
        if not self._members:
            self._search(past_leader=True)
            return bool(self._members)
        # The last of them may have left a child since the count, so only the next call can say that all are gone.
        self._members = [process for process in self._members if _send(process, 0)]
        return True

    def end(self, force: bool) -> None:
        """SIGKILL if `force`, or else one SIGTERM for each process."""
        self._search()
        for process in self._members:
            if force or process[:2] not in self._asked:
                self._asked.add(process[:2])
                _send(process, signal.SIGKILL if force else signal.SIGTERM)
                _send(process, signal.SIGCONT)  # a stopped process would not see the first

    def _search(self, past_leader: bool = False) -> None:
        is_young = time.monotonic() - self._born < 1
        recent = born_since(self._leader + past_leader) if self._leader and is_young else None
        known = {process[:2] for process in self._members}
        children: dict[int, list[Process]] = {}
        found = []
        for process in self._census.everyone() if recent is None else recent:
            if process.session == self._leader or process[:2] in known or self._is_marked(process):
                found.append(process)
            else:
                children.setdefault(process.parent, []).append(process)
        for process in found:
            found += children.pop(process.pid, ())
        self._members = [process for process in found if process.pid != os.getpid() and _may_signal(process)]

    def _is_marked(self, process: Process) -> bool:
        limit, token = self._census.marks(process)
        return limit == self._mark or token == self._token


def _may_signal(process: Process) -> bool:
    """One that tipc may not signal, as after sudo, would be waited for without end."""
    try:
        os.kill(process.pid, 0)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def _send(process: Process, number: int) -> bool:
    """Returns whether it arrived. An id that has gone to another process gets nothing."""
    if not (now := read_process(process.pid)) or now.born != process.born:
        return False
    try:
        os.kill(process.pid, number)
    except OSError:
        return False
    return True


def end_families(tokens: Iterable[str], grace: float) -> int:
    """Blocks until they are gone, and returns how many were alive."""
    census = Census()
    alive = families = [family for token in tokens if (family := Family(token, census)).is_alive()]
    deadline = time.monotonic() + grace
    while alive:
        for family in alive:
            family.end(force=time.monotonic() > deadline)
        time.sleep(0.05)
        census.expire()
        alive = [family for family in alive if family.is_alive()]
    return len(families)
