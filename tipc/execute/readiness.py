"""Finds out when a service, such as a model server, is ready. It repeats the step's `ready` command until it passes.

A shell loop does the repeating. It starts together with the service, on the same machine, and reports to tipc by
printing special lines among the service's output.

`ready` is also tried once before the service starts. A pass at that point must come from an old server or a leftover
file, so tipc then ignores passes until it has seen a failure.
"""

import re
import shlex
from collections.abc import Mapping

from tipc.processes.command import bash_words
from tipc.text import strip_controls

DEFAULT_SECONDS = 600
_FIRST_TRY_SECONDS = 10  # This applies only to a `ready` command that uses `job.port`.
_SECONDS_TO_FAIL = 5  # This lets a service empty its old log, or replace an older server.
_LONGEST_ANSWER = 1000  # A message of this many characters is one write, which the service's output cannot split.


def asks_nothing(ready: str) -> bool:
    """Says whether a `ready` command is just `true`, `:` or a `sleep`, and so does not test the service."""
    return bool(re.fullmatch(r"\s*(true|:|sleep [\d.]+[smh]?)\s*", ready))


def _uses_port(ready: str, port: int, env: Mapping[str, str]) -> bool:
    """Says whether a `ready` command contains the port, or reads a variable that does, as in `curl localhost:$PORT`."""
    names = [name for name, value in env.items() if str(port) in value]
    return str(port) in ready or any(re.search(rf"""[${{'"]{re.escape(name)}\b""", ready) for name in names)


class Readiness:
    def __init__(self, token: str, timeout: float | None) -> None:
        self._token, self._first_try_seconds = token, min(_FIRST_TRY_SECONDS, (timeout or DEFAULT_SECONDS) / 2)
        self._start = f"\x1e{token} ".encode()
        self._message = re.compile(re.escape(self._start) + rb"(\w+) ([^\n]*)\n")
        self._held = b""
        self.awaits_first_answer = False  # The service starts only after that answer.
        self.has_passed = False
        self.passes_by_itself = False  # `ready` passed before the service had started, and has not failed since.
        self.has_given_up = False
        self.last_answer = ""

    def around(self, command: str, ready: str, port: int | None, env: Mapping[str, str]) -> str:
        """Wraps a service's `command` in shell code that keeps trying its `ready` command in the background."""
        probe = f'"$BASH" {shlex.join(bash_words(ready))} 2>&1'
        tell = f'tell() {{ printf \'\\036%s %s %s\\n\' {self._token} "$1" "${{2-}}"; }}'
        note = (
            f"early=; said=${{said##*$'\\n'}}; [[ $said == \"${{noted-}}\" && ${{noted+set}} ]]"
            f' || tell failed "${{said::{_LONGEST_ANSWER}}}"; noted=$said'
        )
        # No older server listens on a port that was just found free. Elsewhere, a slow answer may come from one.
        uses_port = port and _uses_port(ready, port, env)
        cut_off = f"timeout --kill-after=1 {self._first_try_seconds:g} " if uses_port else ""
        first_try = f"if said=$({cut_off}{probe}); then early=1; tell early; else {note}; fi"
        passed = "[[ $early ]] || { tell passed; exit; }"
        passed += f"; ((SECONDS <= {_SECONDS_TO_FAIL})) || {{ tell stuck; exit; }}"
        pause = "((++tries < 50)) && sleep 0.1 || sleep 0.5"
        loop = f"tries=0 SECONDS=0; while :; do if said=$({probe}); then {passed}; else {note}; fi; {pause}; done"
        self.awaits_first_answer = not asks_nothing(ready)
        first = first_try if self.awaits_first_answer else "early="
        # Adding no line before the command keeps the line numbers in bash's error messages right.
        return f"({tell}; {first}; ({loop}) & ); {command}"

    def take_messages(self, output: bytes) -> bytes:
        """Returns a service's output without tipc's own messages, which say whether the `ready` command passed."""
        output = self._message.sub(self._hear, self._held + output)
        # Output arrives in chunks. If this one ends halfway through a message, that half waits for the next call.
        start = output.rfind(self._start[:1], -5 * _LONGEST_ANSWER)
        is_unfinished = start >= 0 and self._start.startswith(output[start : start + len(self._start)])
        output, self._held = (output[:start], output[start:]) if is_unfinished else (output, b"")
        return output

    def _hear(self, message: re.Match[bytes]) -> bytes:
        kind, self.awaits_first_answer = message[1], False
        self.has_passed |= kind == b"passed"
        self.has_given_up |= kind == b"stuck"
        self.passes_by_itself = kind in (b"early", b"stuck")
        if kind == b"failed":
            self.last_answer = strip_controls(message[2].decode(errors="replace")).strip()
        return b""
