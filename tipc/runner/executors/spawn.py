"""Starts a command in a session of its own, directly where bash would add nothing."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress

from tipc.runner.executors.command import BASH_FLAGS, DEFAULT_ENVIRONMENT, Command

_PLAIN_COMMAND = re.compile(r"[\w./-]+( +[\w@%+=:,./-]+)*", re.ASCII)
# Words that bash takes as its own, although a program of that name may exist.
_SHELL_WORDS = re.compile(
    r"(\.|alias|bg|cd|command|echo|exec|fc|fg|getopts|hash|jobs|kill|printf|pwd|read|test|time|type|ulimit|umask"
    r"|unalias|wait)( |$)"
)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_STATUS_LOST = 255


class Spawner:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.bash = shutil.which("bash") or "/bin/bash"
        self._environment = _encoded({**DEFAULT_ENVIRONMENT, **environment})
        self._bash_is_customised = any(name.startswith(("BASH_ENV", "BASH_FUNC_")) for name in environment)
        # posix_spawn is the quicker way, but it keeps this process's folder and PATH.
        self._may_inherit = environment is os.environ
        self._closings = [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in _inheritable_descriptors()]

    def spawn(self, command: Command, sink: int) -> int:
        """Returns the process id, or raises `OSError`."""
        needs_bash = self._bash_is_customised or "BASH_ENV" in command.env or _SHELL_WORDS.match(command.text)
        if not needs_bash and _PLAIN_COMMAND.fullmatch(command.text):
            with suppress(OSError):  # bash knows what to make of, and say about, whatever cannot be started directly
                return self._start(command.text.split(), command, sink)
        return self._start([self.bash, *BASH_FLAGS, command.text], command, sink)

    def _start(self, words: list[str], command: Command, sink: int) -> int:
        env = self._environment | _encoded({"PWD": command.cwd, **command.env})
        if self._may_inherit and "PATH" not in command.env and command.cwd == os.getcwd():
            streams = [(os.POSIX_SPAWN_DUP2, sink, 1), (os.POSIX_SPAWN_DUP2, sink, 2)]
            actions = [*streams, (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), *self._closings]
            return os.posix_spawnp(
                words[0], words, env, file_actions=actions, setsid=True, setsigdef=_IGNORED_BY_PYTHON
            )
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, cwd=command.cwd, env=env, start_new_session=True
        )
        process.returncode = 0  # keeps subprocess from collecting the real one
        return process.pid


def exit_status(pid: int) -> int | None:
    """As bash would give it, and only once; `None` while the process runs."""
    try:
        ended, status = os.waitpid(pid, os.WNOHANG)
    except ChildProcessError:  # the program around tipc has collected it, and no pass can be claimed
        return _STATUS_LOST
    if not ended:
        return None
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _inheritable_descriptors() -> Iterator[int]:
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):  # the listing's own
            if descriptor > 2 and os.get_inheritable(descriptor):
                yield descriptor


def _encoded(environment: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
