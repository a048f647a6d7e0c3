"""Writes progress to standard error and the jobs' output to standard output."""

import sys
from contextlib import suppress

from tipc.cli.exits import close_output
from tipc.model.events import Event


class Screen:
    """Writes plain lines, for CI and pipes. A closed pipe does not stop the run."""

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
        """Does nothing. The live screen overrides this to update its panel."""

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            with suppress(OSError):
                sys.stderr.write("".join(lines))
                sys.stderr.flush()

    def close(self) -> None:
        self.flush()
