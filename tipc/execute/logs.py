"""Each attempt's output, in a file of its own."""

import itertools
import os
import shutil
from collections.abc import Callable
from contextlib import suppress

from tipc.errors import RunError, write_failure
from tipc.model.rules import Rules
from tipc.text import strip_controls

SHOWN_SUFFIX = ".shown"
_TAIL_BYTES = 16384


class Log:
    """A write that fails is passed to `on_error`, once, and the job's output is then only kept in part, in memory."""

    def __init__(self, folder: str, name: str, on_error: Callable[[RunError], None]) -> None:
        self.size = 0
        self.is_whole = True
        self._end, self._descriptor, self._on_error = b"", -1, on_error
        for copy in itertools.count(1):  # the logs of earlier attempts stay
            self.relative = f"logs/{name}.log" if copy == 1 else f"logs/{name}.{copy}.log"
            self.path = f"{folder}/{self.relative}"
            try:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            except FileExistsError:
                continue
            except OSError as error:
                self._fail(error)
            return

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self._end = (self._end + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        try:
            while data and self.is_whole:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._fail(error)

    def close(self) -> None:
        if self._descriptor >= 0:
            descriptor, self._descriptor = self._descriptor, -1
            try:
                os.close(descriptor)
            except OSError as error:  # network file systems report a full disk only now
                self._fail(error)

    def tail(self, lines: int, width: int, mask: Callable[[str], str]) -> str:
        """The last lines as a terminal would have left them."""
        if not self._end:
            return ""
        # Secrets are masked before anything is cut, and a first line that was cut may begin inside one.
        end = (
            self._end if self.size == len(self._end) else self._end.partition(b"\n")[2] or self._end[_TAIL_BYTES // 2 :]
        )
        text = mask(strip_controls(end.decode(errors="replace"))).rstrip()
        shown = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")[-lines:])
        return "\n".join(
            line if len(line) <= width else f"{line[: width // 2]}…{line[-width // 2 :]}" for line in shown
        )

    def _fail(self, error: OSError) -> None:
        if self.is_whole:
            self.is_whole = False
            self._on_error(write_failure(self.path, error))


def keep_copies(rules: Rules, log: str) -> str | None:
    """Copy the output to the step's `log`, and its `show` file to the run folder. Returns a problem, if there is one.

    This happens once, after the last attempt, so that a folder made for the copy cannot help a retry to pass.
    """
    if rules.show:  # it is printed a moment later, when the next job may have replaced it
        with suppress(OSError):
            shutil.copyfile(rules.show, log + SHOWN_SUFFIX)
    if rules.log:
        try:
            os.makedirs(os.path.dirname(rules.log) or ".", exist_ok=True)
            shutil.copyfile(log, rules.log)
        except OSError as error:
            return f"log: cannot write {rules.log}: {error.strerror or error}"
    return None
