"""Rewrites the paths in a script's system calls, so that the script changes only copies of files.

Even if this module gets a path wrong, Landlock still protects the real files, and only the recording is spoilt. But
Landlock cannot restrict calls such as `chmod` and `kill`, so this module checks those calls and runs them itself.
"""

import errno
import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tipc.script.sandbox import kernel
from tipc.script.sandbox.kernel import Call
from tipc.script.sandbox.overlay import DEVICES, Overlay, failure, is_within
from tipc.script.sandbox.syscalls import SUPERVISED

_AT_CWD, _AT_NO_FOLLOW, _AT_REMOVE_FOLDER, _AT_FOLLOW, _RENAME_EXCHANGE = -100, 0x100, 0x200, 0x400, 2


class Stop(Exception):
    """Ends the recording. The message completes a sentence that begins with "the script"."""


def _is_traced(pid: int) -> bool:
    """Says whether the process `pid` belongs to the script, which is so if this process is tracing it."""
    # No other process can take the id of a traced one until it has been reaped here.
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        return b"\nTracerPid:\t%d\n" % os.getpid() in status.read()
    return False


def traced() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and _is_traced(int(name))]


class _Path:
    """Wraps the path in argument `index` of a system call.

    `at` is true for a call such as `openat(folder, path)`, where a relative path starts from `folder`.
    """

    def __init__(self, overlay: Overlay, call: Call, index: int, at: bool, follows: bool = False) -> None:
        self._call, self._index = call, index
        self.text = call.text(index) if call.arguments[index] else ""
        if call.arguments[index] and not self.text and call.number != SUPERVISED["statx"]:
            raise failure(errno.ENOENT)  # Only statx takes an empty path, to ask about an open file.
        start = "/"
        if not self.text.startswith("/"):
            descriptor = call.integer(index - 1) if at else _AT_CWD
            name = "cwd" if descriptor == _AT_CWD else f"fd/{descriptor}"
            start = overlay.as_seen(os.readlink(f"/proc/{call.pid}/{name}"))
        self.path = overlay.resolve(start, self.text, follows=follows)

    def lead_to(self, location: str) -> None:
        location += "/" * self.text.endswith("/")
        if self.text and location != self.text:
            self._call.replace(self._index, location)


class Redirection:
    def __init__(self, overlay: Overlay, landlock_version: int) -> None:
        self._overlay, self._version = overlay, landlock_version
        # This remembers which copy of each folder a process has opened.
        self._opened: dict[int, dict[str, str]] = defaultdict(dict)
        handlers: dict[str, Callable[[Call], int | None]] = {
            **dict.fromkeys(("stat", "statfs", "access", "chdir", "execve"), partial(self._look, 0, None)),
            "lstat": lambda call: self._look(0, None, call, follows=False),
            "faccessat": partial(self._look, 1, None),
            "faccessat2": partial(self._look, 1, 3),
            "newfstatat": partial(self._look, 1, 3),
            "statx": partial(self._look, 1, 2),
            "creat": lambda call: self._open(call, 0, os.O_CREAT | os.O_WRONLY | os.O_TRUNC),
            "open": lambda call: self._open(call, 0, call.integer(1)),
            "openat": lambda call: self._open(call, 1, call.integer(2)),
            **dict.fromkeys(("mkdir", "mknod"), partial(self._make, 0, False)),
            **dict.fromkeys(("mkdirat", "mknodat"), partial(self._make, 1, True)),
            "symlink": partial(self._make, 1, False),
            "symlinkat": partial(self._make, 2, True),
            "link": lambda call: self._link(call, False, follows=False),
            "linkat": lambda call: self._link(call, True, follows=bool(call.integer(4) & _AT_FOLLOW)),
            "unlink": lambda call: self._remove(call, 0, is_folder=False),
            "rmdir": lambda call: self._remove(call, 0, is_folder=True),
            "unlinkat": lambda call: self._remove(call, 1, is_folder=bool(call.integer(2) & _AT_REMOVE_FOLDER)),
            "rename": lambda call: self._rename(call, False, 0),
            "renameat": lambda call: self._rename(call, True, 0),
            "renameat2": lambda call: self._rename(call, True, call.integer(4)),
            "getcwd": self._get_folder,
            "readlink": partial(self._read_link, 0),
            "readlinkat": partial(self._read_link, 1),
            "chmod": lambda call: self._set_mode(self._changed_file(call, 0, 0), call.integer(1)),
            "fchmod": lambda call: self._set_mode(self._open_file(call, call.integer(0)), call.integer(1)),
            "fchmodat": lambda call: self._set_mode(self._changed_file(call, 1, 0), call.integer(2)),
            "fchmodat2": lambda call: self._set_mode(self._changed_file(call, 1, call.integer(3)), call.integer(2)),
            "utimensat": self._set_times,
            "kill": lambda call: self._signal(call, call.integer(0), call.integer(1)),
            "tgkill": lambda call: self._signal(call, call.integer(1), call.integer(2)),
        }
        self._handlers = {number: handlers[name] for name, number in SUPERVISED.items()}

    def handle(self, call: Call) -> None:
        """Handles one system call, either by answering it here or by letting the kernel make it with new paths."""
        try:
            result = self._handlers[call.number](call)
        except OSError as error:
            result = -(error.errno or errno.EIO)
        if result is not None:
            call.answer(result)

    def forget(self, pid: int) -> None:
        self._opened.pop(pid, None)

    def _path(self, call: Call, index: int, *, follows: bool = False) -> _Path:
        return _Path(self._overlay, call, index, index == 1, follows)

    def _look(self, index: int, flags: int | None, call: Call, *, follows: bool = True) -> None:
        if flags is not None:
            follows = not call.integer(flags) & _AT_NO_FOLLOW
        file = self._path(call, index, follows=follows)
        file.lead_to(self._overlay.locate(file.path))

    def _open(self, call: Call, index: int, flags: int) -> None:
        writes = flags & 3 in (os.O_WRONLY, os.O_RDWR)
        if flags & os.O_TRUNC and not writes:
            raise failure(errno.EACCES)  # Before version 3, Landlock would let this empty a real file.
        is_new = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        file = self._path(call, index, follows=not (flags & os.O_NOFOLLOW or is_new))
        if flags & os.O_TRUNC and not is_new:
            location = self._overlay.for_emptying(file.path)
        elif writes or flags & os.O_CREAT:
            location = self._overlay.for_writing(file.path)
        elif flags & os.O_PATH:
            location = self._overlay.locate(file.path)
        else:
            location = self._overlay.for_listing(file.path)
        # `rm -r` checks that `..` is the folder that it came from, which may have been copied since.
        if flags & os.O_DIRECTORY and flags & os.O_NOFOLLOW:
            opened = self._opened[call.pid]
            location = opened[file.path] = opened.get(file.path, location) if file.text == ".." else location
        file.lead_to(location)

    def _make(self, index: int, at: bool, call: Call) -> None:
        file = _Path(self._overlay, call, index, at)
        if os.path.lexists(self._overlay.locate(file.path)):
            raise failure(errno.EEXIST)
        file.lead_to(self._overlay.for_writing(file.path))

    def _remove(self, call: Call, index: int, *, is_folder: bool) -> None:
        file = self._path(call, index)
        file.lead_to(self._overlay.for_removing(file.path, is_folder=is_folder))

    def _link(self, call: Call, at: bool, *, follows: bool) -> None:
        old = _Path(self._overlay, call, int(at), at, follows)
        new = _Path(self._overlay, call, 3 if at else 1, at)
        if self._version < 2 and os.path.dirname(old.path) != os.path.dirname(new.path):
            raise Stop("makes a hard link in another folder, which takes bubblewrap or Linux 5.19")
        old.lead_to(self._overlay.for_writing(old.path))
        new.lead_to(self._overlay.for_writing(new.path))

    def _rename(self, call: Call, at: bool, flags: int) -> None:
        old, new = _Path(self._overlay, call, int(at), at), _Path(self._overlay, call, 3 if at else 1, at)
        if flags & _RENAME_EXCHANGE:
            raise failure(errno.EINVAL)
        is_folder = stat.S_ISDIR(os.lstat(self._overlay.locate(old.path)).st_mode)
        # Only the folder's copy would be renamed, so a process that works in the original would not move with it.
        if is_folder and any(self._is_inside(pid, old.path) for pid in traced()):
            raise Stop("moves a folder that it is in, which takes bubblewrap")
        self._overlay.for_removing(new.path, is_folder=True)
        new.lead_to(self._overlay.for_writing(new.path))
        old.lead_to(self._overlay.for_moving(old.path))

    def _is_inside(self, pid: int, folder: str) -> bool:
        """Says whether the process's working directory is inside `folder` itself, rather than the sandbox's copy."""
        with suppress(OSError):
            return is_within(os.readlink(f"/proc/{pid}/cwd"), folder)
        return False

    def _get_folder(self, call: Call) -> int:
        path = self._overlay.as_seen(os.readlink(f"/proc/{call.pid}/cwd"))
        os.stat(self._overlay.locate(path))  # This raises if the folder has been deleted.
        if len(data := os.fsencode(path) + b"\0") > call.arguments[1]:
            raise failure(errno.ERANGE)
        call.write(call.arguments[0], data)
        return len(data)

    def _read_link(self, index: int, call: Call) -> int | None:
        file = self._path(call, index)
        if not re.match(r"/proc/(self|[0-9]+)/", file.path):
            file.lead_to(self._overlay.locate(file.path))
            return None
        target = self._overlay.as_seen(os.readlink(file.path.replace("/proc/self/", f"/proc/{call.pid}/")))
        data = os.fsencode(target)[: call.integer(index + 2)]
        call.write(call.arguments[index + 1], data)
        return len(data)

    def _open_file(self, call: Call, descriptor: int) -> str:
        return self._overlay.as_seen(os.readlink(f"/proc/{call.pid}/fd/{descriptor}"))

    def _changed_file(self, call: Call, index: int, flags: int) -> str:
        path = self._path(call, index, follows=not flags & _AT_NO_FOLLOW).path
        # The C library goes through /proc/self/fd to change a file without following a link.
        own = re.fullmatch(r"/proc/self/fd/([0-9]+)", path)
        return self._open_file(call, int(own[1])) if own else path

    def _set_mode(self, path: str, mode: int) -> int:
        return self._change(path, lambda copy: os.chmod(copy, mode & 0o1777))

    def _set_times(self, call: Call) -> int:
        times = call.read(call.arguments[2], 32).ljust(32, b"\0") if call.arguments[2] else None
        return self._change(self._changed_file(call, 1, call.integer(3)), lambda copy: kernel.set_times(copy, times))

    def _change(self, path: str, change: Callable[[str], None]) -> int:
        if path.startswith("/") and path not in DEVICES:  # Changes to pipes and devices are ignored.
            with self._overlay.pinned(self._overlay.for_writing(path)) as copy:
                change(copy)
        return 0

    def _signal(self, call: Call, target: int, number: int) -> int:
        if target > 0:
            found = [target] if _is_traced(target) else []
        elif target == -1:
            found = [pid for pid in traced() if pid != call.pid]
        else:
            group = -target or os.getpgid(call.pid)
            found = [pid for pid in traced() if os.getpgid(pid) == group]
        for pid in found:
            os.kill(pid, number)
        return 0 if found else -errno.ESRCH
