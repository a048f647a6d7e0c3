"""Records Ctrl-C, Ctrl-Z, SIGTERM and SIGHUP, so that the run loop can act on them when it is ready."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_ECHO_SECONDS = 0.1  # `timeout` and `make` pass on a signal that tipc has had already.


class Signals:
    def __init__(self) -> None:
        self.stops: list[int] = []  # These are the signals so far that asked the run to end.
        self.wants_pause = False
        self._latest = 0.0

    def on_stop(self, number: int, _: object) -> None:
        # A terminal that closes sends several hang-ups, which must not count as repeated interrupts.
        if not self.stops or (number != signal.SIGHUP and time.monotonic() - self._latest > _ECHO_SECONDS):
            self._latest = time.monotonic()
            self.stops.append(number)

    def on_pause(self, number: int, _: object) -> None:
        self.wants_pause = number == signal.SIGTSTP

    def suspend_self(self) -> None:
        """Suspends tipc as Ctrl-Z would, and returns after `fg` or `bg`."""
        if self.wants_pause:
            self.wants_pause = False
            os.kill(os.getpid(), signal.SIGSTOP)


@contextmanager
def catching_signals() -> Iterator[Signals]:
    """Records signals such as Ctrl-C that arrive during the `with` block. This works only in the main thread."""
    signals = Signals()
    handlers: dict[int, Any] = dict.fromkeys((signal.SIGINT, signal.SIGTERM, signal.SIGQUIT), signals.on_stop)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup, a hang-up stays ignored.
        handlers[signal.SIGHUP] = signals.on_stop
    if signal.getsignal(signal.SIGTSTP) is signal.SIG_DFL:
        handlers |= dict.fromkeys((signal.SIGTSTP, signal.SIGCONT), signals.on_pause)
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:  # The system would throw exit statuses away.
        handlers[signal.SIGCHLD] = signal.SIG_DFL
    if threading.current_thread() is not threading.main_thread():
        handlers = {}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
