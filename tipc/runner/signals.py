"""Turns Ctrl-C, SIGTERM and SIGHUP into something that the run loop can look at between steps."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_ECHO_SECONDS = 0.1  # `timeout` and `make` pass on a signal that tipc has had already


@contextmanager
def catching_signals() -> Iterator[list[int]]:
    """Yields the list that collects them. Python lets only the main thread do this."""
    received: list[int] = []
    latest = 0.0

    def note(number: int, _: object) -> None:
        nonlocal latest
        # A terminal that closes sends several hang-ups, and none is a person losing patience.
        if not received or (number != signal.SIGHUP and time.monotonic() - latest > _ECHO_SECONDS):
            latest = time.monotonic()
            received.append(number)

    handlers: dict[int, Any] = dict.fromkeys((signal.SIGINT, signal.SIGTERM, signal.SIGQUIT), note)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        handlers[signal.SIGHUP] = note
    if signal.getsignal(signal.SIGCHLD) is signal.SIG_IGN:  # the system would throw exit statuses away
        handlers[signal.SIGCHLD] = signal.SIG_DFL
    if threading.current_thread() is not threading.main_thread():
        handlers = {}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
