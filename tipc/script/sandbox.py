"""Runs bash under bubblewrap: no network, no write and no signal outside, and limits on all that it can use up."""

import json
import os
import select
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tipc.errors import TipcError
from tipc.script.copies import HOST_VIEW, copy_folder

MAX_SECONDS = 300
MAX_OUTPUT_BYTES = 20_000_000
MAX_WRITTEN_BYTES = 1_000_000_000
MAX_PROCESSES = 300
_POLL_SECONDS = 0.05
_HIDDEN = ("dev", "proc", "run", ".tipc")  # /run holds the sockets and pipes of the machine's services


class NoSandbox(TipcError):
    """bubblewrap is missing, or this machine does not let it work."""


class Ending(NamedTuple):
    output: str  # standard output and error together
    pipe: str  # what /proc calls the pipe that they went to
    excess: str | None  # the limit that ended it


@cache
def _bubblewrap() -> tuple[str, str | None]:
    """The program, and why it cannot be used."""
    if (program := shutil.which("bwrap")) is None:
        return "", "bubblewrap is not installed"
    return program, _failure([program, *_isolation()])


def require_sandbox() -> str:
    program, problem = _bubblewrap()
    if problem:
        raise NoSandbox(problem)
    return program


def _failure(words: list[str]) -> str | None:
    try:
        done = subprocess.run([*words, "true"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {error}"
    said = " ".join(done.stderr.decode(errors="replace").split())[:200]
    return f"bubblewrap does not work here: {said}" if done.returncode else None


def _isolation() -> list[str]:
    words = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    # The root itself is a scratch folder, so that a script can make /data where there is none.
    for entry in sorted(os.scandir("/"), key=lambda entry: entry.name):
        if entry.is_symlink():
            words += ["--symlink", os.readlink(entry), entry.path]
        elif entry.name not in _HIDDEN:
            words += ["--ro-bind-try", entry.path, entry.path]
    return [*words, "--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc", "--dir", "/run"]


@cache
def can_overlay(folder: str) -> bool:
    """It takes bubblewrap 0.11, a kernel that allows it, and a folder with no other mount below it."""
    return _failure([require_sandbox(), *_isolation(), "--overlay-src", folder, "--tmp-overlay", folder]) is None


def _writable(folders: Sequence[str], scratch: Path) -> Iterator[str]:
    """Arguments that let the script change these folders as it sees them, and not the real ones."""
    for number, folder in enumerate(sorted(set(folders) - {"/"})):
        # The sandbox knows one user, and an overlay cannot take over the files of another.
        status = os.stat(folder)
        if (status.st_uid == os.getuid() or status.st_mode & stat.S_ISVTX) and can_overlay(folder):
            yield from ("--overlay-src", folder, "--tmp-overlay", folder)
        else:
            copy = scratch / f"copy{number}"
            copy_folder(folder, copy, keep=folders, is_main=folder == folders[0], skip=str(scratch))
            yield from ("--bind", str(copy), folder, "--ro-bind", folder, HOST_VIEW + folder)


def run_sandboxed(
    command: Sequence[str],
    *,
    folders: Sequence[str],
    env: Mapping[str, str],
    scratch: Path,
    excess: Callable[[], str | None],
) -> Ending:
    """Starts in the first of `folders`. `scratch`/shared is /.tipc, of which only `events` can be written."""
    shared = scratch / "shared"
    words = [require_sandbox(), *_isolation()]
    words += [word for path in sorted(shared.iterdir()) for word in ("--ro-bind", str(path), f"/.tipc/{path.name}")]
    words += [*_writable(folders, scratch), "--bind", str(shared / "events"), "/.tipc/events", "--chdir", folders[0]]
    with (
        tempfile.TemporaryFile(dir=scratch) as info,
        subprocess.Popen(
            [*words, "--info-fd", str(info.fileno()), *command],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[info.fileno()],
        ) as process,
    ):
        assert process.stdout
        descriptor = process.stdout.fileno()
        usage = _Usage(info.fileno(), folders)
        try:
            output, exceeded = _follow(descriptor, lambda: excess() or usage.excess())
        finally:
            process.kill()  # and with it, the whole of its process namespace
        return Ending(output.decode(errors="replace"), f"pipe:[{os.fstat(descriptor).st_ino}]", exceeded)


def _follow(descriptor: int, excess: Callable[[], str | None]) -> tuple[bytearray, str | None]:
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


class _Usage:
    """Looks into the sandbox through /proc, for what no `ulimit` bounds as a whole."""

    def __init__(self, info: int, folders: Sequence[str]) -> None:
        self._info, self._folders = info, ["/", "/dev", *folders]
        self._used_at_first: dict[int, int] = {}

    def excess(self) -> str | None:
        with suppress(OSError, ValueError):  # it has not begun, or has just ended
            root = f"/proc/{json.loads(os.pread(self._info, 4096, 0))['child-pid']}/root"
            os.stat(f"{root}/.tipc/events")
            if sum(name.isdigit() for name in os.listdir(f"{root}/proc")) > MAX_PROCESSES:
                return f"has more than {MAX_PROCESSES} processes at once"
            for folder in self._folders:
                disk = os.statvfs(root + folder)
                used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
                if used - self._used_at_first.setdefault(disk.f_fsid, used) > MAX_WRITTEN_BYTES:
                    return f"writes more than {MAX_WRITTEN_BYTES // 10**9} GB"
        return None
