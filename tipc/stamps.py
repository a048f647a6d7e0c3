"""Detects changes to files and folders, either cheaply from sizes and times, or from their content."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

_TICK_NS = 20_000_000  # File times advance in steps of at most this.


class Stamp(NamedTuple):
    latest: int  # This is the last change, in nanoseconds since 1970.
    files: int  # This is a digest of all entries but folders, or 0 if there are none.
    folders: int
    has_own: bool  # tipc has written inside it too, so the folders' times say nothing about the job.

    def shows_writing_since(self, earlier: "Stamp | None") -> bool:
        if self.has_own:
            return self.files != (earlier.files if earlier else 0)
        return earlier is None or self[:3] != earlier[:3]


def stamp(path: str, own: Collection[str] = ()) -> Stamp | None:
    """Returns a fingerprint of a file or folder that changes whenever something in it is written.

    It uses sizes and times, not content. It ignores `own`, the absolute paths that tipc itself writes.
    """
    if not os.path.exists(path):
        return None
    latest = files = folders = 0
    has_own = False
    root = os.path.abspath(path)
    for entry, read in ((root, os.stat), (root, os.lstat), *((entry, os.lstat) for entry in _inside(root, own))):
        if entry in own and entry != root:
            has_own = True
            continue
        try:
            status = read(entry)
        except OSError:  # It was removed meanwhile.
            continue
        latest = max(latest, status.st_ctime_ns)
        facts = ascii((entry[len(root) :], status.st_ino, status.st_size, status.st_mtime_ns)).encode()
        digest = int.from_bytes(hashlib.blake2s(facts, digest_size=8).digest())
        if stat.S_ISDIR(status.st_mode):
            folders += digest
        else:
            files += digest
    return Stamp(latest, files, folders, has_own)


def stamps_before(paths: Iterable[str], own: Collection[str]) -> dict[str, Stamp | None]:
    """Notes the state of a job's output paths just before it starts, so that tipc can tell what the job wrote."""
    stamps = {path: stamp(path, own) for path in paths}
    # A file that is rewritten within the tick of its last change would look untouched.
    if any(found and abs(time.time_ns() - found.latest) < _TICK_NS for found in stamps.values()):
        time.sleep(_TICK_NS / 1e9)
    return stamps


def digest_of(stamps: Iterable[Stamp | None]) -> str:
    """Returns a digest that stays the same until a file is added, removed or written."""
    return " ".join("absent" if found is None else f"{found.files:x}" for found in stamps)


def record_of(paths: Sequence[str], own: Collection[str]) -> str:
    """Records the sizes and times of the files that a job has made, for `is_intact` to check later."""
    files = list(_files(paths, own))
    return _record(files, max((time for *_, time in files), default=0))


def is_intact(paths: Sequence[str], record: str, own: Collection[str]) -> bool:
    """Says whether the files in `record`, which came from `record_of`, still have the same sizes and times.

    It ignores files that were added since, and the paths in `own`, which tipc itself writes.
    """
    newest = record.partition(" ")[0]
    return newest.isdigit() and record == _record(_files(paths, own), int(newest))


def _files(paths: Sequence[str], own: Collection[str]) -> Iterator[tuple[int, str, int, int]]:
    for number, root in enumerate(map(os.path.abspath, paths)):
        for entry in (root, *_inside(root, own)):
            with suppress(OSError):  # It was removed meanwhile, or is a link to nothing.
                if entry not in own and not stat.S_ISDIR((status := os.stat(entry)).st_mode):
                    yield number, entry[len(root) :], status.st_size, status.st_mtime_ns


def _record(files: Iterable[tuple[int, str, int, int]], newest: int) -> str:
    facts = sorted(file for file in files if file[-1] <= newest)
    return f"{newest} {hashlib.blake2s(ascii(facts).encode(), digest_size=8).hexdigest()}"


def content_digest(path: str, checkpoint: Callable[[], None] = lambda: None) -> str:
    """Returns a digest of a file's bytes. `checkpoint` is called after each block, and may raise to stop."""
    digest = hashlib.sha256()
    try:
        if not os.path.isfile(path):  # Opening a pipe would wait for ever.
            return "absent"
        with open(path, "rb", buffering=0) as file:
            while data := file.read(1 << 16):
                checkpoint()
                digest.update(data)
    except OSError:
        return "unreadable"
    return digest.hexdigest()[:24]


def names_in(folder: str) -> list[str]:
    """Returns a folder's sorted entries, or an empty list if it cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def _inside(root: str, own: Collection[str]) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        yield from (os.path.join(folder, name) for name in folders + files)
        folders[:] = [name for name in folders if os.path.join(folder, name) not in own]
