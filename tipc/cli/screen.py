"""Where progress and the jobs' output are written."""

import os
import stat
import sys
from contextlib import suppress

from tipc.cli.exits import close_output
from tipc.runner.events import Event


class Screen:
    """Plain lines, for CI and pipes. A reader that has gone away does not stop the run."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def status(self, text: str, style: str = "") -> None:
        self._lines.append(f"{text}\n")

    def output(self, text: str) -> None:
        Screen.flush(self)
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except OSError:
            close_output()

    def observe(self, event: Event) -> None:
        """Plain lines keep no state."""

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            with suppress(OSError):
                sys.stderr.write("".join(lines))
                sys.stderr.flush()

    def close(self) -> None:
        self.flush()


def choose_screen() -> Screen:
    # What goes into a pipe may come out on the terminal, as with `| tee`, where a panel would draw over it.
    is_piped = stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    if sys.stderr.isatty() and not is_piped and os.environ.get("TERM") != "dumb" and not os.environ.get("CI"):
        from tipc.cli.live import LiveScreen

        return LiveScreen()
    return Screen()
