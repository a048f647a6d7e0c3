"""Defines tipc's exit statuses, and makes sure that `tipc ... | head` still exits with the right one."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    FAILED = 1  # A job failed, or `check` or `compare` found something.
    BAD_INPUT = 2  # Nothing ran.
    INTERRUPTED = 130


def close_output() -> None:
    """Points standard output at /dev/null after a failed write, so that Python's flush at exit does not fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def exiting_as(status: Exit) -> Iterator[None]:
    """Runs the block and then exits with `status`, even if printing hits a closed pipe, as in `tipc ... | head`."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):  # A terminal that was closed gives EIO.
            raise
        close_output()
    sys.exit(status)
