"""Reads the machine's processes from /proc.

psutil takes ten times as long for each, which left cards idle on a machine with a thousand of them.
"""

import os
import resource
from collections.abc import Iterable
from typing import NamedTuple

from tipc.runner.executors.command import TOKEN_VARIABLE

MARKED_LIMIT: int = getattr(resource, "RLIMIT_RTTIME", -1)
_TOKEN_ENTRY = f"\0{TOKEN_VARIABLE}=".encode()


class Process(NamedTuple):
    pid: int
    born: int  # with the id, this names one process for good
    parent: int
    session: int


def read_process(pid: int) -> Process | None:
    """`None` unless it is running."""
    if not (text := _read(f"/proc/{pid}/stat", 1024)):
        return None
    fields = text[text.rindex(b")") + 2 :].split(maxsplit=20)
    # A zombie's other threads may still be letting go of a card.
    if fields[0] in b"ZX" and int(fields[17]) <= 1:
        return None
    return Process(pid, int(fields[19]), int(fields[1]), int(fields[3]))


def born_since(pid: int) -> list[Process] | None:
    """Those from this id on, if they are few. Only for a process too young for ids to have wrapped around."""
    found: list[Process] = []
    start = pid
    # One of them may hand over to a child and exit meanwhile, so this goes on until no id has been given out.
    while (end := int(_read("/proc/sys/kernel/ns_last_pid", 32) or 0) + 1) != start:
        if not start < end < pid + 100:
            return None
        found += running(range(start, end))
        start = end
    return found


class Census:
    """One count serves all the jobs that end at the same moment, until `expire`."""

    def __init__(self) -> None:
        self._everyone: list[Process] | None = None
        self._marks: dict[tuple[int, int], tuple[int, str]] = {}

    def expire(self) -> None:
        self._everyone = None

    def everyone(self) -> list[Process]:
        if self._everyone is None:
            self._everyone, seen = [], set[str]()
            # A process may hand over to a child and exit while the list is being read, so the list is read again.
            for _ in range(4):
                new = set(filter(str.isdigit, os.listdir("/proc"))) - seen
                self._everyone += running(map(int, new))
                seen |= new
                if not new:
                    break
            self._marks = {key: self._marks[key] for p in self._everyone if (key := p[:2]) in self._marks}
        return self._everyone

    def marks(self, process: Process) -> tuple[int, str]:
        """Its value of the marked limit, and its job token."""
        if known := self._marks.get(process[:2]):
            return known
        try:
            limit = resource.prlimit(process.pid, MARKED_LIMIT)[0]
        except OSError:  # another user's
            limit = 0
        environment = _read(f"/proc/{process.pid}/environ", 1 << 22)
        marks = limit, (b"\0" + environment).partition(_TOKEN_ENTRY)[2].partition(b"\0")[0].decode(errors="replace")
        if environment:  # it is empty for a moment while a program starts
            self._marks[process[:2]] = marks
        return marks


def running(ids: Iterable[int]) -> list[Process]:
    return [process for pid in ids if (process := read_process(pid))]


def _read(path: str, most: int) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
    try:
        return os.read(descriptor, most)
    except (ProcessLookupError, PermissionError):
        return b""
    finally:
        os.close(descriptor)
