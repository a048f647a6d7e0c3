"""Tells a file that was written again with the same content from one that was only touched."""

import os
import struct
import weakref
from collections.abc import Collection
from contextlib import suppress

_WRITTEN_OR_REPLACED = 0x2 | 0x400 | 0x800  # inotify's IN_MODIFY, IN_DELETE_SELF and IN_MOVE_SELF
_EVENT = struct.Struct("iIII")  # those of a watched file carry no name


class Writes:
    """Watches files from now on. The kernel tells only of what happens on this machine."""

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
        """For a file with new times and its old content. `touch` moves the time of access too, and writing does not."""
        status = os.stat(path)
        if (watch := self._watches.get(path, -1)) < 0:
            return status.st_atime_ns == status.st_mtime_ns
        with suppress(BlockingIOError):
            while data := os.read(self._events, 256 * _EVENT.size):
                self._fired.update(event[0] for event in _EVENT.iter_unpack(data))
        return watch not in self._fired and status.st_atime_ns >= status.st_mtime_ns
