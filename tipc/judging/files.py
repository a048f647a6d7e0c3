"""Opens a job's files safely for the checks, even if the job left a pipe or a huge file in their place."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

LARGEST_FILE = 100 * 2**20  # Array files may be larger, since they are read in pieces.
Checkpoint = Callable[[], None]  # Long checks call it often. It raises `Abandoned` once the run is stopped.


class Abandoned(Exception):
    """The run was stopped, so the checks in progress should give up."""


class Unusable(Exception):
    """A file cannot be judged. The message names it and says why."""


def is_csv(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv"))


@contextmanager
def opened(path: str, name: str, largest: int | None = LARGEST_FILE) -> Iterator[BinaryIO]:
    """Opens a regular file, or raises `Unusable`. The error message refers to the file as `name`."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise Unusable(f"{name} is not a plain file")
        if largest is not None and status.st_size > largest:
            raise Unusable(f"{name} has {status.st_size:,} bytes, which is over the limit of {largest >> 20} MB")
        with open(path, "rb") as file:
            yield file
    except FileNotFoundError:
        raise Unusable(f"{name} does not exist") from None
    except OSError as error:
        raise Unusable(f"{name} cannot be read: {error.strerror or error}") from None


def keep_copy(path: str, name: str, copy: str, checkpoint: Checkpoint) -> None:
    with opened(path, name, largest=None) as source:
        try:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            with open(copy, "wb") as target:
                while data := source.read(1 << 20):
                    checkpoint()
                    target.write(data)
        except OSError as error:
            raise Unusable(f"{name} cannot be copied to {copy}: {error.strerror or error}") from None
