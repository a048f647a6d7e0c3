"""Defines the limits on a sandboxed command, and reads its output until the command ends or exceeds a limit."""

import os
import select
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

MAX_SECONDS = 300
MAX_OUTPUT_BYTES = 20_000_000
MAX_WRITTEN_BYTES = 1_000_000_000
MAX_PROCESSES = 300
_POLL_SECONDS = 0.05


class Ending(NamedTuple):
    output: str  # This holds standard error too.
    pipe: str  # This is the output pipe's name in /proc.
    excess: str | None  # This describes the limit that ended the command, if any.


def follow(descriptor: int, excess: Callable[[], str | None]) -> Ending:
    output, exceeded = _read(descriptor, excess)
    return Ending(output.decode(errors="replace"), f"pipe:[{os.fstat(descriptor).st_ino}]", exceeded)


def _read(descriptor: int, excess: Callable[[], str | None]) -> tuple[bytearray, str | None]:
    output, began = bytearray(), time.monotonic()
    checked, poller = began, select.poll()
    poller.register(descriptor, select.POLLIN)
    while True:
        if poller.poll(_POLL_SECONDS * 1000):
            if not (data := os.read(descriptor, 1 << 16)):
                return output, None
            output += data
        if len(output) > MAX_OUTPUT_BYTES:
            return output[:0], f"prints more than {MAX_OUTPUT_BYTES // 10**6} MB"
        if (now := time.monotonic()) - checked >= _POLL_SECONDS:
            checked = now
            if problem := f"is still running after {MAX_SECONDS} s" if now - began > MAX_SECONDS else excess():
                return output, problem


class Disks:
    """Measures writes by how far the disks fill up, which also counts files that are deleted but still open."""

    def __init__(self) -> None:
        self._used_at_first: dict[int, int] = {}

    def excess(self, folders: Iterable[str]) -> str | None:
        for folder in folders:
            disk = os.statvfs(folder)
            used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
            if used - self._used_at_first.setdefault(disk.f_fsid, used) > MAX_WRITTEN_BYTES:
                return f"writes more than {MAX_WRITTEN_BYTES // 10**9} GB"
        return None
