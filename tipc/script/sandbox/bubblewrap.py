"""Runs bash in a bubblewrap sandbox, and watches how many processes and how much disk space it uses."""

import json
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tipc.script.sandbox.copies import HOST_VIEW, copy_folder
from tipc.script.sandbox.limits import MAX_PROCESSES, Disks, Ending, follow

_HIDDEN = ("dev", "proc", "run", ".tipc")  # /run holds the sockets and pipes of the machine's services.


@cache
def _program() -> str:
    return shutil.which("bwrap") or ""


@cache
def problem() -> str | None:
    """Returns the reason why bubblewrap cannot be used here, or `None` if it can."""
    return _failure([_program(), *_isolation()]) if _program() else "bubblewrap is not installed"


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
def _can_overlay(folder: str) -> bool:
    """Says whether bubblewrap can give this folder a copy-on-write overlay. That needs version 0.11 or later."""
    return _failure([_program(), *_isolation(), "--overlay-src", folder, "--tmp-overlay", folder]) is None


def _writable(folders: Sequence[str], scratch: Path) -> Iterator[str]:
    """Yields the arguments that let the script change these folders without touching the real ones."""
    for number, folder in enumerate(sorted(set(folders) - {"/"})):
        # The sandbox knows one user, and an overlay cannot take over the files of another.
        status = os.stat(folder)
        if (status.st_uid == os.getuid() or status.st_mode & stat.S_ISVTX) and _can_overlay(folder):
            yield from ("--overlay-src", folder, "--tmp-overlay", folder)
        else:
            copy = scratch / f"copy{number}"
            copy_folder(folder, copy, keep=folders, is_main=folder == folders[0], skip=str(scratch))
            yield from ("--bind", str(copy), folder, "--ro-bind", folder, HOST_VIEW + folder)


def run(
    command: Sequence[str],
    *,
    folders: Sequence[str],
    env: Mapping[str, str],
    scratch: Path,
    excess: Callable[[], str | None],
) -> Ending:
    shared = scratch / "shared"
    words = [_program(), *_isolation()]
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
        usage = _Usage(info.fileno(), folders)
        try:
            return follow(process.stdout.fileno(), lambda: excess() or usage.excess())
        finally:
            process.kill()  # This ends every process in the sandbox.


class _Usage:
    """Watches the sandbox's process count and disk use through /proc, since `ulimit` cannot bound their totals."""

    def __init__(self, info: int, folders: Sequence[str]) -> None:
        self._info, self._folders = info, ["/", "/dev", *folders]
        self._disks = Disks()

    def excess(self) -> str | None:
        with suppress(OSError, ValueError):  # The sandbox has not begun, or has just ended.
            root = f"/proc/{json.loads(os.pread(self._info, 4096, 0))['child-pid']}/root"
            os.stat(f"{root}/.tipc/events")
            if sum(name.isdigit() for name in os.listdir(f"{root}/proc")) > MAX_PROCESSES:
                return f"has more than {MAX_PROCESSES} processes at once"
            return self._disks.excess(root + folder for folder in self._folders)
        return None
