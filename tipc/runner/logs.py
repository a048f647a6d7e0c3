"""Each attempt's output, in a file of its own."""

import hashlib
import itertools
import os
import re

from tipc.errors import RunError
from tipc.text import strip_controls

_UNSAFE = re.compile(r"[^\w=,.+-]+", re.ASCII)
_TAIL_BYTES = 16384


def file_name(job_id: str) -> str:
    """Readable, short enough for any file system, and unique."""
    file, _, rest = job_id.partition(":")
    words = _UNSAFE.sub("_", f"{file.rpartition('/')[2]}:{rest}").lstrip(".-")
    return f"{words[:120]}-{hashlib.blake2s(job_id.encode(), digest_size=5).hexdigest()}"


def job_folder(run_folder: str, job_id: str) -> str:
    """`job.dir`."""
    return os.path.join(run_folder, "jobs", file_name(job_id))


def write_failure(path: object, error: OSError) -> RunError:
    return RunError(f"cannot write {path}: {error.strerror}")


class Log:
    def __init__(self, folder: str, name: str) -> None:
        self.size = 0
        self._end = b""
        for copy in itertools.count(1):  # the logs of earlier attempts stay
            self.relative = f"logs/{name}.log" if copy == 1 else f"logs/{name}.{copy}.log"
            self.path = f"{folder}/{self.relative}"
            try:
                self._descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
                return
            except FileExistsError:
                continue
            except OSError as error:
                raise write_failure(self.path, error) from None

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self._end = (self._end + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            raise write_failure(self.path, error) from None

    def close(self) -> None:
        if self._descriptor >= 0:
            descriptor, self._descriptor = self._descriptor, -1
            try:
                os.close(descriptor)
            except OSError as error:  # network file systems report a full disk only now
                raise write_failure(self.path, error) from None

    def tail(self, lines: int, width: int) -> str:
        """The last lines as a terminal would have left them."""
        if not self._end:
            return ""
        text = strip_controls(self._end.decode(errors="replace")).rstrip()
        shown = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")[-lines:])
        return "\n".join(
            line if len(line) <= width else f"{line[: width // 2]}…{line[-width // 2 :]}" for line in shown
        )
