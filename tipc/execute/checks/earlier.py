"""What was in the place of a job's outputs when it started, which never counts as its work."""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress

from tipc.execute.checks import nfs
from tipc.model.rules import Rules
from tipc.stamps import stamp, stamps_before

_SAMPLE = 1 << 16  # bytes at each end of a file, by which it is known again


class EarlierOutputs:
    def __init__(self, rules: Rules, own_paths: Collection[str], is_remote: bool = False) -> None:
        """`own_paths` are those that tipc writes itself. `is_remote` is for a job on another machine."""
        self._own_paths = own_paths
        self._remote_paths = list(rules.outputs) if is_remote else []
        self.refresh()  # or what another job has just written might count as this one's
        self._stamps = stamps_before(rules.outputs, own_paths)
        self._contents: dict[str, tuple[int, bytes]] = {}
        for path in {metric.file for metric in rules.metrics if metric.file and os.path.isfile(metric.file)}:
            with suppress(OSError):
                self._contents[path] = (size := os.path.getsize(path)), _digest(path, size)

    def refresh(self) -> None:
        """Call it when the job has ended, before looking at its outputs."""
        nfs.refresh(self._remote_paths, self._own_paths)

    def why_not_written(self, path: str) -> str | None:
        if (found := stamp(path, self._own_paths)) is None:
            return "does not exist" + " (name each file, as * is not expanded here)" * ("*" in path)
        if found.shows_writing_since(earlier := self._stamps.get(path)):
            return None
        return "is left over from an earlier run" if earlier else "holds only what tipc wrote"

    def appended_at(self, path: str) -> int:
        """Where the job's own records begin in a metric file that it has added to, and else 0."""
        size, digest = self._contents.get(path, (0, b""))
        with suppress(OSError):
            if size and os.path.isfile(path) and _digest(path, size) == digest:
                with open(path, "rb") as file:
                    file.seek(size)
                    return size if file.read(_SAMPLE).lstrip().startswith((b"{", b"[")) else 0
        return 0


def _digest(path: str, size: int) -> bytes:
    with open(path, "rb") as file:
        start = file.read(min(size, _SAMPLE))
        file.seek(max(size - _SAMPLE, 0))
        return hashlib.blake2s(start + file.read(min(size, _SAMPLE))).digest()
