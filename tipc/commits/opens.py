"""Notices when any process opens certain files, through Linux's inotify."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from tipc.errors import TipcError

_OPEN, _ONLY_ONCE = 0x20, 0x8000_0000
_EVENT = struct.Struct("iIII")  # The fields are the watch, what happened, and two that a watch on a file leaves at 0.


@contextmanager
def noting_opens(paths: Sequence[str]) -> Iterator[set[str]]:
    """Watches `paths` during a `with` block. The yielded set then holds those that were opened or executed."""
    opened: set[str] = set()
    if not paths:
        yield opened
        return
    libc = ctypes.CDLL(None, use_errno=True)
    if (descriptor := libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
        raise _cannot_watch("max_user_instances")
    try:
        watches = {}
        for path in paths:
            watch = libc.inotify_add_watch(descriptor, os.fsencode(path), ctypes.c_uint32(_OPEN | _ONLY_ONCE))
            if watch >= 0:
                watches[watch] = path
            elif ctypes.get_errno() not in (errno.ENOENT, errno.EACCES):  # No job can open such a file either.
                raise _cannot_watch("max_user_watches")
        yield opened
        with suppress(BlockingIOError):
            while events := os.read(descriptor, 4096 * _EVENT.size):
                opened.update(watches[watch] for watch, what, *_ in _EVENT.iter_unpack(events) if what & _OPEN)
    finally:
        os.close(descriptor)


def _cannot_watch(limit: str) -> TipcError:
    return TipcError(
        f"tipc cannot check that jobs keep out of your checkout: {os.strerror(ctypes.get_errno())}; "
        f"close programs that watch files, or raise fs.inotify.{limit}"
    )
