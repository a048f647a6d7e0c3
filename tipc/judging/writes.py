
import os
import struct
import weakref
from collections.abc import Collection
from contextlib import suppress

_WRITTEN_OR_REPLACED = 0x2 | 0x400 | 0x800  # inotify's IN_MODIFY, IN_DELETE_SELF and IN_MOVE_SELF
_EVENT = struct.Struct("iIII")  # those of a watched file carry no name


class Writes:
    """Tells a file that was rewritten with the same content from one that was only touched.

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
        """Says whether a file with new times was only touched. `touch` moves the access time too, and writing does not.
        """
        status = os.stat(path)
        if (watch := self._watches.get(path, -1)) < 0:
            return status.st_atime_ns == status.st_mtime_ns
        with suppress(BlockingIOError):
            while data := os.read(self._events, 256 * _EVENT.size):
                self._fired.update(event[0] for event in _EVENT.iter_unpack(data))
        return watch not in self._fired and status.st_atime_ns >= status.st_mtime_ns
