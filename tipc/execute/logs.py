"""Writes a job's output to a log file, with secrets masked. Each attempt gets a new file."""

import itertools
import os
import re
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from tipc.errors import RunError, write_failure
from tipc.judging.files import Unusable, opened
from tipc.masking import MaskedStream, Masker, Piece
from tipc.model.rules import Rules
from tipc.text import strip_controls

SHOWN_SUFFIX = ".shown"
_TAIL_BYTES = 16384
_CRASH_DUMP = re.compile(
    rb"Fatal Python error: (?:Aborted|Segmentation fault|Bus error|Illegal instruction|Floating.point exception)\n"
    rb"(?:(?:|.*\(most recent call first\):|  (?:File |Binary file |<|\.\.\.|Garbage-).*|Extension modules: .*)\n)*"
)


class Log:
    """Writes the output of one attempt at a job to a log file.

    If a write fails, `on_error` is called once. From then on, only the end of the output is kept, in memory.
    """

    def __init__(self, folder: str, name: str, mask: Masker, on_error: Callable[[RunError], None]) -> None:
        self.size = 0
        self.is_whole = True
        self.is_checked = False  # Metrics or `fail_on` will be looked for in this log.
        self.hides_crash_dumps = False  # In the tail, Python's crash dumps would pass for the job's own last lines.
        self._end, self._printed, self._descriptor, self._on_error = b"", 0, -1, on_error
        self._marked = b"", 0
        self._stream = MaskedStream(mask)
        self._unmasked: BinaryIO | None = None
        for copy in itertools.count(1):  # The logs of earlier attempts stay.
            self.relative = f"logs/{name}.log" if copy == 1 else f"logs/{name}.{copy}.log"
            self.path = f"{folder}/{self.relative}"
            try:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            except FileExistsError:
                continue
            except OSError as error:
                self._fail(error)
            return

    @property
    def unmasked_path(self) -> str:
        """Returns the path of the job's output with its secrets unmasked, for the checks to read.

        This is the log itself if nothing was masked. Otherwise it is a `/proc/self/fd` path to a temporary copy.
        """
        return f"/proc/self/fd/{self._unmasked.fileno()}" if self._unmasked else self.path

    def write(self, data: bytes) -> None:
        self._printed += len(data)
        self._end = (self._end + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        self._store(self._stream.feed(data))

    def mark_end(self) -> None:
        """Remembers a hung job's last lines of output, just before tipc stops the job.

        The report shows these lines, and not the shutdown messages that follow them.
        """
        self._marked = self._end, self._printed

    def add_note(self, text: str) -> None:
        """Appends tipc's own text, such as a hung job's stacks, to the log. The checks do not see this text."""
        self._store(self._stream.finish())
        # Make `tail` show the job's own last lines, and not the shutdown messages that came after `mark_end`.
        self._end, self._printed = self._marked
        self._store(Piece(b"", text.encode(errors="replace")))

    def close(self) -> None:
        self._store(self._stream.finish())
        if self._descriptor >= 0:
            descriptor, self._descriptor = self._descriptor, -1
            try:
                os.close(descriptor)
            except OSError as error:  # Network file systems report a full disk only now.
                self._fail(error)

    def tail(self, lines: int, width: int, mask: Callable[[str], str]) -> str:
        """Returns the last lines of output, masked and shortened. A progress bar appears only in its final state."""
        if not self._end:
            return ""
        # Secrets are masked before anything is cut, and a first line that was cut may begin inside one.
        is_all = self._printed == len(self._end)
        end = self._end if is_all else self._end.partition(b"\n")[2] or self._end[_TAIL_BYTES // 2 :]
        end = _CRASH_DUMP.sub(b"", end) if self.hides_crash_dumps else end
        text = mask(strip_controls(end.decode(errors="replace"))).rstrip()
        shown = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")[-lines:])
        return "\n".join(
            line if len(line) <= width else f"{line[: width // 2]}…{line[-width // 2 :]}" for line in shown
        )

    def _store(self, piece: Piece) -> None:
        if not self.is_whole or not piece.masked:
            return
        try:
            if self.is_checked and self._unmasked is None and piece.masked != piece.original:
                self._unmasked = self._nameless_copy()
            if self._unmasked:
                _write_all(self._unmasked.fileno(), piece.original)
            _write_all(self._descriptor, piece.masked)
            self.size += len(piece.masked)
        except OSError as error:
            self._fail(error)

    def _nameless_copy(self) -> BinaryIO:
        import tempfile

        copy = tempfile.TemporaryFile(dir=os.path.dirname(self.path))  # noqa: SIM115
        weakref.finalize(self, copy.close)
        with open(self.path, "rb") as log:
            shutil.copyfileobj(log, copy)
        copy.flush()
        return copy

    def _fail(self, error: OSError) -> None:
        if self.is_whole:
            self.is_whole = False
            self._on_error(write_failure(self.path, error))


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def mask_own_logs(job_folder: str, mask: Masker) -> None:
    """Masks secrets in the text files that a job wrote to its own `logs` folder.

    A launcher may write all its environment variables there, tokens included.
    """
    for folder, _, names in os.walk(os.path.join(job_folder, "logs")) if mask.secrets else ():
        for path in itertools.filterfalse(os.path.islink, (os.path.join(folder, name) for name in names)):
            with suppress(OSError, Unusable), opened(path, "", None) as file:
                if _is_text_with_a_secret(file, mask):
                    file.seek(0)
                    with open(draft := f"{path}.masked", "xb") as copy:
                        copy.writelines(piece.masked for piece in MaskedStream(mask).of_file(file))
                    os.replace(draft, path)


def _is_text_with_a_secret(file: BinaryIO, mask: Masker) -> bool:
    is_text = b"\0" not in os.pread(file.fileno(), 4096, 0)
    return is_text and any(piece.masked != piece.original for piece in MaskedStream(mask).of_file(file))


def keep_copies(rules: Rules, log: str, mask: Masker) -> str | None:
    """Copies a finished job's log to the path in its step's `log` key. Returns an error message if that fails.

    If the step has a file to print, as in `show = "report.txt"`, that file is copied too, beside the log.
    Call this only after the job's last attempt.
    """
    if rules.show:  # The file is printed a moment later, when the next job may have replaced it.
        with suppress(OSError, Unusable), opened(rules.show, "", None) as file, open(log + SHOWN_SUFFIX, "wb") as copy:
            copy.writelines(piece.masked for piece in MaskedStream(mask).of_file(file))
    if rules.log:
        try:
            # If this ran before a retry, it could hide the failure of a job that needs this folder to exist.
            os.makedirs(os.path.dirname(rules.log) or ".", exist_ok=True)
            shutil.copyfile(log, rules.log)
        except OSError as error:
            return f"log: cannot write {rules.log}: {error.strerror or error}"
    return None
