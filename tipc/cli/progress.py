"""Shows a run as it goes: a line for each job on standard error, and the jobs' output on standard output."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tipc.cli.screen import Screen
from tipc.errors import count
from tipc.execute.logs import SHOWN_SUFFIX
from tipc.model.events import (
    Event,
    JobFinished,
    JobOutput,
    JobRetrying,
    JobStarted,
    JobWaiting,
    Notice,
    RunStarted,
    ServiceReady,
)
from tipc.text import OutputDecoder, duration, one_line

_CHUNK = 1 << 16
_STYLES = {"passed": "green", "failed": "red", "timeout": "red"}


class Progress:
    """Shows a run's events on the screen.

    A serial run streams each job's output. A parallel run shows it only with `verbose`, once the job has ended.
    """

    def __init__(self, screen: Screen, folder: Path, verbose: bool) -> None:
        self._screen, self._folder, self._verbose = screen, folder, verbose
        self._decoder = OutputDecoder()
        self._streaming = False
        self._shown: dict[str, tuple[str, int]] = {}  # Each running job has its log and the bytes shown so far.
        self._total = self._done = 0

    def show(self, events: Iterable[Event]) -> None:
        for event in events:
            self._show(event)
        self._screen.flush()

    def close(self) -> None:
        self._end_output()
        self._screen.close()

    def _show(self, event: Event) -> None:
        screen = self._screen
        screen.observe(event)
        if isinstance(event, JobFinished):
            self._finished(event)
        elif isinstance(event, JobOutput):
            log, shown = self._shown.get(event.job.id, ("", 0))
            with suppress(OSError):  # A job may have removed its own log.
                for data in _chunks(event.log, shown if log == event.log else 0, event.size):
                    screen.output(self._decoder.feed(data))
            self._shown[event.job.id] = event.log, event.size
        elif isinstance(event, JobStarted):
            if self._streaming or self._verbose:
                self._end_output()
                cards = f" on {count(len(event.cards), 'card')} ({','.join(event.cards)})" if event.cards else ""
                command = f"\n$ {one_line(event.job.command)}" if self._verbose else ""
                repeat = f", repeat {event.repeat} of {repeats}" if (repeats := event.job.rules.repeat) > 1 else ""
                screen.status(f"start {one_line(event.job.id)}{cards}{repeat}{command}", "dim")
        elif isinstance(event, ServiceReady):
            screen.status(one_line(f"ready {event.job.id}"), "dim")
        elif isinstance(event, JobRetrying):
            self._end_output()
            screen.status(one_line(f"retry {event.job.id}: {event.reason}"), "yellow")
        elif isinstance(event, JobWaiting):
            if self._streaming or self._verbose:
                self._end_output()
                screen.status(one_line(f"ended {event.job.id}; its verdict waits for {event.reference}"), "dim")
        elif isinstance(event, Notice):
            screen.status(one_line(f"tipc: {event.text}"), "yellow")
        elif isinstance(event, RunStarted):
            self._total, self._streaming = event.total, event.is_serial
            pool = f" on cards {','.join(event.pool)}" if event.pool else ""
            screen.status(one_line(f"tipc: {count(event.total, 'job')}{pool}, recorded in {self._folder}"))

    def _finished(self, event: JobFinished) -> None:
        result, screen = event.result, self._screen
        self._done += 1
        if result.reused and not self._verbose:
            return
        self._shown.pop(result.id, None)
        self._end_output()
        if result.attempts and not result.reused:
            if self._verbose and not self._streaming:
                self._print_file(f"{self._folder}/{result.log}", result.id)
            if event.job.rules.show:
                self._print_file(f"{self._folder}/{result.log}{SHOWN_SUFFIX}", event.job.rules.show)
        if result.status == "cancelled" and not result.attempts and not self._verbose:
            return
        word = "passed earlier" if result.reused else "flaky" if result.flaky else result.status
        took = f" ({duration(result.seconds)})" if result.attempts else ""
        reason = f": {result.reason}" if result.reason else ""
        reason += ", although `allow_failure` names it" if result.unexpected_pass else ""
        screen.status(
            one_line(f"[{self._done}/{self._total}] {word} {result.id}{took}{reason}"), _STYLES.get(word, "yellow")
        )

    def _end_output(self) -> None:
        if text := self._decoder.feed(b"", final=True):
            self._screen.output(text)

    def _print_file(self, path: str, title: str) -> None:
        try:
            for number, data in enumerate(_chunks(path)):
                if not number:
                    self._screen.output(f"--- {one_line(title)}\n")
                self._screen.output(self._decoder.feed(data))
        except OSError as error:
            self._screen.status(one_line(f"tipc: cannot show {title}: {error.strerror}"), "yellow")
        self._end_output()


def _chunks(path: str, start: int = 0, end: float = math.inf) -> Iterator[bytes]:
    with open(path, "rb") as file:
        file.seek(start)
        while data := file.read(int(min(_CHUNK, end - file.tell()))):
            yield data
