"""Finds out when a service is ready.

The `ready` command is tried from inside the service's own launch, so that it runs on the service's node, whatever the
executor. Its success comes back as a line of the service's output.
"""

import shlex
from contextlib import suppress

from tipc.execute.processes.command import bash_words
from tipc.text import strip_controls

DEFAULT_SECONDS = 600
_SUFFIX = ".ready"  # beside the log: what the last try printed, which must not trip the service's `fail_on`


class Readiness:
    def __init__(self, token: str, log: str) -> None:
        self._token, self._answers = token, log + _SUFFIX
        self._line = f"tipc: ready ({token})".encode()
        self._seen = b""

    def around(self, command: str, ready: str) -> str:
        """On the command's own first line, so that bash's messages keep their line numbers."""
        probe = f'said=$("$BASH" {shlex.join(bash_words(ready))} 2>&1)'
        # Only a new answer is written, or the time-out could find the file empty, between two of the same.
        note = f'[[ $said == "${{noted-}}" ]] || printf %s "$said" >{shlex.quote(self._answers)} || :; noted=$said'
        pause = "((++tries < 50)) && sleep 0.1 || sleep 0.5"
        # In two pieces, since a service may print its own command line.
        announce = f"printf 'tipc: ready (%s)\\n' {self._token}"
        return f"( (tries=0; until {probe}; do {note}; {pause}; done; {announce}) & ); {command}"

    def is_announced_in(self, output: bytes) -> bool:
        self._seen = self._seen[-len(self._line) :] + output
        return self._line in self._seen

    def last_answer(self) -> str:
        with suppress(OSError), open(self._answers, encoding="utf-8", errors="replace") as file:
            return strip_controls(file.read(1 << 16)).strip().rpartition("\n")[2]
        return ""
