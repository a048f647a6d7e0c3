"""Checks where a report is to go, and writes it there."""

import errno
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from tipc.errors import TipcError
from tipc.reuse.files.report_files import note_report_files
from tipc.store.folder import JOURNAL


def check_destination(name: str, folders: Iterable[Path], inputs: Iterable[str] = ()) -> None:
    """Checks that a report can be written to the file `name`, and raises `TipcError` otherwise.

    It also refuses to overwrite a file that tipc reads, such as a matrix or a run's journal.
    """
    if name == "-":
        return
    path = Path(os.path.realpath(name))
    journals = [Path(os.path.realpath(folder / JOURNAL)) for folder in folders]
    if path in journals or str(path) in map(os.path.realpath, inputs):
        raise TipcError(f"cannot write a report to {name}: tipc reads that file")
    try:
        if name.endswith("/") or path.is_dir() or any(path in journal.parents for journal in journals):
            raise OSError(errno.EISDIR, "it is a folder")
        if not os.path.exists(name):
            _check_name_lengths(path)
            missing = [step for step in (path, *path.parents) if not step.exists()][-1]
            probe = missing.with_name(f".tipc-{os.urandom(4).hex()}")
            probe.touch(exist_ok=False)
            probe.unlink()
        elif not os.access(name, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        raise TipcError(f"cannot write a report to {name!r}: {error.strerror}") from None


def _check_name_lengths(path: Path) -> None:
    existing = next(folder for folder in path.parents if os.path.exists(folder))
    if max(len(os.fsencode(part)) for part in path.parts) > os.pathconf(existing, "PC_NAME_MAX"):
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write_report(text: str, name: str) -> None:
    """Writes the report to the file `name`, or to standard output for `-`.

    It is UTF-8 whatever the locale, since the XML and HTML reports declare that encoding.
    """
    data = text.encode(errors="backslashreplace")
    if name == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        note_report_files()
        return
    try:
        Path(os.path.realpath(name)).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)
    except OSError as error:
        raise TipcError(f"cannot write a report to {name!r}: {error.strerror}") from None
    note_report_files([name])
