"""Draws the panel at the foot of a terminal, which shows the jobs' progress and which job holds which card."""

import sys
import time
from collections import Counter
from contextlib import suppress

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from tipc.cli.screen import Screen
from tipc.model.events import Event, JobFinished, JobStarted, RunStarted
from tipc.text import duration, one_line

_LONGEST_OPEN_LINE = 4096


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True


class LiveScreen(Screen):
    def __init__(self) -> None:
        super().__init__()
        self._console = _Console(stderr=True)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._pending: list[Segment] = []  # These are printed in batches, since each print redraws the panel.
        self._open_line = ""
        self._running: dict[str, tuple[JobStarted, float]] = {}
        self._counts: Counter[str] = Counter()
        self._pool: tuple[str, ...] = ()
        self._total = self._ran = 0
        self._started = time.monotonic()

    def status(self, text: str, style: str = "") -> None:
        self._pending += [Segment(text, Style.parse(style or "none")), Segment.line()]

    def output(self, text: str) -> None:
        if not sys.stdout.isatty():
            super().output(text)
            return
        lines, newline, self._open_line = (self._open_line + text).rpartition("\n")
        if len(self._open_line) > _LONGEST_OPEN_LINE:
            self._open_line = self._open_line[-_LONGEST_OPEN_LINE:]  # The log keeps all of it.
        if newline:
            self._pending.append(Segment(lines + newline))
        if len(lines) > _LONGEST_OPEN_LINE:  # A flood of output must not pile up in memory.
            self.flush()

    def observe(self, event: Event) -> None:
        if isinstance(event, JobStarted):
            self._running[event.job.id] = event, time.monotonic()
        elif isinstance(event, JobFinished):
            self._ran += self._running.pop(event.job.id, None) is not None
            self._counts[event.result.status] += 1
        elif isinstance(event, RunStarted):
            self._total, self._pool, self._started = event.total, event.pool, time.monotonic()
            with suppress(OSError):
                self._live.start()
                self._console.show_cursor()  # A hidden cursor would stay hidden after Ctrl-Z or kill -9.

    def close(self) -> None:
        self.flush()
        with suppress(OSError):
            self._live.stop()

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        with suppress(OSError):  # The terminal may have gone away.
            self._live.update(self._panel(), refresh=not pending)
            if pending:
                self._console.print(Segments(pending), end="", crop=False)

    def _panel(self) -> Group:
        now, done = time.monotonic(), self._counts.total()
        failed = self._counts["failed"] + self._counts["timeout"]
        left = f", about {duration((now - self._started) / self._ran * (self._total - done))} left" if self._ran else ""
        summary = Text.assemble(
            f"{done}/{self._total} done",
            (f" ({failed} failed)" if failed else "", "red"),
            f", {len(self._running)} running, {self._total - done - len(self._running)} waiting{left}",
        )
        top = Table.grid(padding=(0, 1))
        top.add_row(ProgressBar(self._total, done, width=20), summary)
        rows = Table.grid(padding=(0, 2))
        for style in ("cyan", "dim", ""):
            rows.add_column(no_wrap=bool(style), style=style, overflow="ellipsis")
        most = max(self._console.height // 2, 1)
        running = sorted(self._running.values(), key=lambda entry: (not entry[0].cards, entry[0].cards))
        for started, since in running[:most]:
            cards = f"card {','.join(started.cards)}" if started.cards else "no card"
            rows.add_row(Text(cards), Text(duration(now - since)), _clipped(started.job.id))
        notes = [f"and {len(running) - most} more"] if len(running) > most else []
        held = {card for started, _ in running for card in started.cards}
        notes += [f"idle cards: {','.join(idle)}"] if (idle := [c for c in self._pool if c not in held]) else []
        bar = [_clipped(self._open_line.rstrip("\r").rpartition("\r")[2])] if self._open_line else []
        return Group(*bar, top, rows, *(Text(note, "dim") for note in notes))


def _clipped(text: str) -> Text:
    return Text(one_line(text), no_wrap=True, overflow="ellipsis")
