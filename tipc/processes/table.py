"""Reads the machine's processes from /proc.

psutil is not used because it takes ten times as long per process, which matters on a machine with thousands.
"""

import os
from typing import NamedTuple

from tipc.processes.command import TOKEN_VARIABLE

_TOKEN_ENTRY = f"\0{TOKEN_VARIABLE}=".encode()


class Process(NamedTuple):
    pid: int
    born: int  # This start time tells apart processes that had the same id.
    parent: int
    session: int
    name: bytes


def read_process(pid: int) -> Process | None:
    """Reads a process from /proc, or returns `None` if it is not running."""
    if not (text := read_file(f"/proc/{pid}/stat", 1024)):
        return None
    head, _, rest = text.rpartition(b")")
    fields = rest.split(maxsplit=20)
    # A zombie's other threads may still be letting go of a card.
    if fields[0] in b"ZX" and int(fields[17]) <= 1:
        return None
    return Process(pid, int(fields[19]), int(fields[1]), int(fields[3]), head.partition(b"(")[2])


class ProcessTable:
    """Caches the machine's process list, so that jobs which end together share one scan of /proc.

    Call `expire` to get a fresh list.
    """

    def __init__(self) -> None:
        self._processes: list[Process] | None = None
        self._tokens: dict[tuple[int, int], str] = {}

    def expire(self) -> None:
        self._processes = None

    def processes(self) -> list[Process]:
        if self._processes is None:
            self._processes, seen = [], set[str]()
            # A process may hand over to a child and exit while the list is being read, so the list is read again.
            for _ in range(4):
                new = set(filter(str.isdigit, os.listdir("/proc"))) - seen
                self._processes += filter(None, map(read_process, map(int, new)))
                seen |= new
                if not new:
                    break
            self._tokens = {key: self._tokens[key] for each in self._processes if (key := each[:2]) in self._tokens}
        return self._processes

    def token(self, process: Process) -> str:
        """Returns the process's TIPC_JOB_TOKEN, which says what job it belongs to, or "" if it has none."""
        if (known := self._tokens.get(process[:2])) is not None:
            return known
        environment = read_file(f"/proc/{process.pid}/environ", 1 << 22)
        token = (b"\0" + environment).partition(_TOKEN_ENTRY)[2].partition(b"\0")[0].decode(errors="replace")
        if token:  # A missing token is not cached, since the process may be about to exec a job's program.
            self._tokens[process[:2]] = token
        return token


def read_file(path: str, most: int) -> bytes:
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
