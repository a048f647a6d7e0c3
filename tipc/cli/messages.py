"""Notes and warnings, which go to standard error."""

import sys
from contextlib import suppress

from tipc.text import one_line


def say(text: str) -> None:
    with suppress(OSError):  # a terminal that has gone away is no reason to stop
        print(one_line(text), file=sys.stderr, flush=True)


def note(text: str) -> None:
    say(f"tipc: {text}")
