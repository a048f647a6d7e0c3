"""Gives one job a terminal for `--interactive`, so that a debugger works in it.

The job gets a new pseudo-terminal, and tipc relays the keys and the output. So the job still has its log and its
checks, and Ctrl-C goes to the debugger and not to tipc.
"""

import os
import select
import shlex
import sys
import termios
from contextlib import suppress
from typing import Any

from tipc.execute.executor import Began, Ended, Launch, Output, Report
from tipc.executors.local import LocalExecutor
from tipc.processes.command import Command, bash_words

_POLL_SECONDS = 0.01
_CHUNK = 1 << 16
_END_OF_INPUT = b"\x04"
_ATTACH = "import os, sys; os.login_tty(os.open(sys.argv[1], os.O_RDWR)); os.execv(sys.argv[2], sys.argv[2:])"


class _Terminal:
    def __init__(self) -> None:
        self.ours, self._theirs = os.openpty()
        os.set_blocking(self.ours, False)
        self.path = os.ttyname(self._theirs)
        self._typed, self._has_input = b"", True
        self._settings: list[Any] | None = termios.tcgetattr(0) if os.isatty(0) else None
        if self._settings:
            termios.tcsetattr(self._theirs, termios.TCSANOW, self._settings)
            raw = termios.tcgetattr(0)
            raw[0] &= ~(termios.ICRNL | termios.IXON)
            raw[3] &= ~(termios.ECHO | termios.ICANON | termios.ISIG | termios.IEXTEN)
            raw[6][termios.VMIN], raw[6][termios.VTIME] = 1, 0
            termios.tcsetattr(0, termios.TCSADRAIN, raw)

    def relay(self) -> bytes:
        """Sends the user's keys to the job, and returns the job's output. Does not block."""
        with suppress(OSError, termios.error):
            termios.tcsetwinsize(self._theirs, termios.tcgetwinsize(0))
        with suppress(OSError):
            if self._has_input and not self._typed and select.select([0], [], [], 0)[0]:
                self._typed = os.read(0, _CHUNK)
                self._has_input = bool(self._typed)
            # Once the input has ended, every further read of the job's must see that too.
            if not self._has_input and not select.select([self._theirs], [], [], 0)[0]:
                self._typed = _END_OF_INPUT
            self._typed = self._typed[os.write(self.ours, self._typed) :]
        printed = b""
        with suppress(OSError):
            while len(printed) < 16 * _CHUNK and (data := os.read(self.ours, _CHUNK)):
                printed += data
        return printed

    def close(self) -> None:
        if self._settings:
            with suppress(termios.error):  # The terminal may have gone away.
                termios.tcsetattr(0, termios.TCSADRAIN, self._settings)
        os.close(self.ours)
        os.close(self._theirs)


class InteractiveExecutor(LocalExecutor):
    def __init__(self, grace: float, job_id: str) -> None:
        super().__init__(grace)
        self._job_id = job_id
        self._attached: tuple[Launch, _Terminal] | None = None
        self._has_begun = False

    def start(self, launch: Launch) -> None:
        if launch.job.id == self._job_id:
            terminal, plain = _Terminal(), launch.command
            self._attached, self._has_begun = (launch, terminal), False
            launch.command = lambda cards, port: _on_terminal(plain(cards, port), terminal)
        super().start(launch)

    def wait(self, seconds: float) -> list[Report]:
        reports = super().wait(min(seconds, _POLL_SECONDS) if self._attached else seconds)
        if not self._attached:
            return reports
        launch, terminal = self._attached
        own = [type(report) for report in reports if report.launch is launch]
        self._has_begun |= Began in own
        if self._has_begun and (printed := terminal.relay()):
            end = next((i for i, each in enumerate(reports) if isinstance(each, Ended)), len(reports))
            reports.insert(end, Output(launch, printed.replace(b"\r\n", b"\n")))
        if Ended in own:
            self._detach()
        return reports

    def close(self) -> None:
        self._detach()
        super().close()

    def _detach(self) -> None:
        if self._attached:
            self._attached[1].close()
            self._attached = None


def _on_terminal(command: Command, terminal: _Terminal) -> Command:
    # An outer bash leads the terminal's session, so that the program can call `setsid`. That bash must survive Ctrl-C.
    # A hang-up would cut the job's grace short. So SIGHUP is ignored, and the supervisor holds the terminal open.
    leader = f'trap : INT QUIT; trap "" HUP TSTP; "$BASH" {shlex.join(bash_words(command.text))}; exit'
    words = shlex.join([sys.executable, "-S", "-P", "-c", _ATTACH, terminal.path])
    text = f'exec {words} "$BASH" -c {shlex.quote(leader)}'
    return command._replace(text=text, preload=(), held=[*command.held, terminal.ours])
