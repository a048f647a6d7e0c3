"""Runs a script once in the sandbox, and reads the events, such as commands and file tests, that bash noted."""

import codecs
import os
import re
import secrets
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from tipc.errors import TipcError
from tipc.script.recording import programs
from tipc.script.sandbox.choice import run_sandboxed

MAX_EVENTS = 20_000  # Each command gives two events.
MAX_ITERATIONS = 1_000  # This limits each `while` loop.
MAX_IDLE_SECONDS = 20
UNKNOWN = "7070707"  # This made-up output is a number, so that the script's arithmetic still works.
STARTED = "tipc: a program has started"
# Limit files to 100 MB and processes to 2 GB. `cat` waits for all that the script has left running.
_LAUNCHER = """ulimit -f 100000 -v 2000000 -c 0 2>/dev/null; source /.tipc/replace.bash; exec 199>&1
{ BASH_ENV=/.tipc/recorder/main.bash "$BASH" "$@" 198>&1 >&199; echo $? >/.tipc/events/status; } | cat"""
_DECLARATION = re.compile(r"""^declare -(\w*)-? (\w+)=("(?>(?:[^"\\]|\\.)*)"|\$'(?>(?:[^'\\]|\\.)*)')$""", re.M | re.S)
_SHELL_VARIABLE = re.compile(r"__tipc_.*|_|BASH_ENV|BASHOPTS|EXECIGNORE|IFS|OLDPWD|PWD|SHELLOPTS|SHLVL")

Answer = Literal["print", "table", "label", "empty", "fail", "invert", "forgive"] | int


class Place(NamedTuple):
    file: str  # This is the name that bash uses, which may be relative.
    line: int


class Iteration(NamedTuple):
    """Identifies one pass through the body of a loop."""

    run: str  # This id changes each time that the loop starts.
    loop: str  # This id stays the same each time.
    number: int
    name: str  # This is the loop's variable, or "".
    value: str


@dataclass(frozen=True)
class Invocation:
    script: str
    arguments: Sequence[str]
    folder: str  # This path is absolute, with no links in it.
    # The script finds these texts in place of the real files.
    replaced: Mapping[str, str] = field(default_factory=dict)
    now: int = field(default_factory=lambda: int(time.time()))
    pace: int = 1  # Each program seems to take this many seconds. Nothing else moves the clock.
    may_guess: bool = False  # This lets a failing `cp` pass, guessing that a program would have written its source.
    nonce: str = field(default_factory=lambda: secrets.token_hex(4))


@dataclass(eq=False)
class Event:
    kind: str
    fields: dict[str, str]
    words: list[str]
    globs: list[list[str]]  # Each list has a pattern, then its matches.
    declarations: str = ""
    input: str | None = None  # This is the command's standard input.
    errors: str = ""

    @property
    def cwd(self) -> str:
        return self.fields["cwd"]

    @cached_property
    def stack(self) -> tuple[Place, ...]:
        """Returns the call stack, from the command outwards through functions, sourced files and scripts."""
        places = []
        for shell in self.fields["stack"].split("\x1d")[:-1]:
            files, lines = (part.split("\x1f") for part in shell.split("\x1e"))
            places += [Place(file, int(line)) for file, line in zip([*files[1:], ""], lines, strict=True)]
        return tuple(place for place in places if place.line and not place.file.startswith("/.tipc/"))

    @property
    def place(self) -> Place:
        """Returns the command's file and line. For code in `bash -c` or an exported function, returns the caller's."""
        named = (place for place in self.stack if place.file not in ("", "main", "environment"))
        return next(named, Place("", 0))

    @cached_property
    def iterations(self) -> tuple[Iteration, ...]:
        iterations = []
        for text in self.fields.get("loops", "").split("\x1e")[:-1]:
            run, loop, number, assignment = text.split("\x1f", 3)
            name, _, value = assignment.partition("=")
            iterations.append(Iteration(run, loop, int(number), name, value))
        return tuple(iterations)

    @property
    def streams(self) -> list[str]:
        return [*self.fields.get("streams", "").split("\n"), "", "", ""][:3]

    @property
    def status(self) -> int:
        return int(self.fields.get("status", 0))

    @property
    def paths(self) -> list[str]:
        """Returns the arguments that named an existing file or folder, as absolute paths."""
        found = zip(self.words[1:], self.fields.get("existing", "")[1:], strict=False)
        return [self.path(word) for word, exists in found if exists == "y"]

    def path(self, word: str) -> str:
        return os.path.normpath(os.path.join(self.cwd, word))

    def variables(self, exported: bool) -> dict[str, str]:
        found = _DECLARATION.findall(self.declarations)
        return {
            name: _unquote(text)
            for flags, name, text in found
            if ("x" in flags or not exported) and not _SHELL_VARIABLE.fullmatch(name)
        }


class Trace(NamedTuple):
    events: list[Event]
    status: int | None
    output: str
    screen: str  # This pipe stands for the user's terminal.
    excess: str | None
    env: dict[str, str]  # The script began with this environment.


def trace(invocation: Invocation, folders: Sequence[str], answers: Mapping[tuple[Place, str], Answer]) -> Trace:
    """Runs the script once in the sandbox, and returns what it did, such as the commands that it started.

    `folders` are extra folders that the script is allowed to write to. `answers` fakes the output or exit status of
    some commands.
    """
    env = {name: value for name, value in os.environ.items() if not _SHELL_VARIABLE.fullmatch(name)}
    env["LANGUAGE"] = "en"  # tipc parses the messages of bash and the tools.
    with tempfile.TemporaryDirectory(prefix="tipc-") as name:
        scratch = Path(name).resolve()
        events = _prepare(scratch / "shared", invocation, answers)
        writable = [invocation.folder, str(scratch.parent), *folders]
        writable += [os.path.dirname(os.path.realpath(path)) for path in invocation.replaced]
        ending = run_sandboxed(
            [shutil.which("bash") or "bash", "-c", _LAUNCHER, "bash", "--", invocation.script, *invocation.arguments],
            folders=writable,
            env=env,
            scratch=scratch,
            excess=_Progress(events).excess,
        )
        status = _read(events / "status").strip()
        if not status and not ending.excess and ending.output.startswith("bwrap: "):
            raise TipcError(f"cannot record {invocation.script}: {ending.output.strip()}")
        found = [event for name in _read(events / "order").split()[:MAX_EVENTS] if (event := _event(events, name))]
    return Trace(found, int(status) if status.isdigit() else None, ending.output, ending.pipe, ending.excess, env)


def _prepare(shared: Path, invocation: Invocation, answers: Mapping[tuple[Place, str], Answer]) -> Path:
    (shared / "events").mkdir(parents=True)
    shutil.copytree(Path(__file__).with_name("recorder"), shared / "recorder")
    kinds = dict.fromkeys(programs.TOOLS, "tool") | dict.fromkeys(programs.IDLE, "idle")
    tables: dict[str, Mapping[str, str | int]] = {
        "kinds": kinds,
        "builtins": dict.fromkeys(programs.BUILTINS, "1"),
        "marks": {f"{file}:{line}:{name}": answer for ((file, line), name), answer in answers.items()},
    }
    values = {"path": os.environ.get("PATH", os.defpath), "unknown": UNKNOWN, "started": STARTED}
    values |= {"now": str(invocation.now), "pace": str(invocation.pace), "nonce": invocation.nonce}
    values |= {"root": invocation.folder, "may_guess": "1" * invocation.may_guess}
    lines = [f"__tipc_{name}={shlex.quote(value)}" for name, value in values.items()]
    for name, table in tables.items():
        entries = (f"[{shlex.quote(key)}]={value}" for key, value in table.items())
        lines.append(f"__tipc_{name}=({' '.join(entries)})")
    (shared / "settings.bash").write_bytes(os.fsencode("\n".join(lines)))
    copies = []
    for number, (path, text) in enumerate(invocation.replaced.items()):
        (shared / f"file{number}").write_bytes(os.fsencode(text))
        target = shlex.quote(os.path.realpath(path))
        copies.append(f"cp --remove-destination /.tipc/file{number} {target} && chmod u+wx {target} || exit")
    (shared / "replace.bash").write_bytes(os.fsencode("\n".join(copies)))
    return shared / "events"


class _Progress:
    def __init__(self, events: Path) -> None:
        self._events, self._seen, self._moved = events, 0, time.monotonic()

    def excess(self) -> str | None:
        names = _read(self._events / "order").split()
        if len(names) > MAX_EVENTS:
            return f"starts more than {MAX_EVENTS // 2:,} commands"
        new, self._seen = names[self._seen :], len(names)
        if new:
            self._moved = time.monotonic()
        elif time.monotonic() - self._moved > MAX_IDLE_SECONDS:
            return f"starts no further command for {MAX_IDLE_SECONDS} s"
        for name in new:
            iterations = re.match(
                r"kind=loop\0.*\0turns=([0-9]+)", _read(self._events / os.path.basename(name)), re.DOTALL
            )
            if iterations and int(iterations[1]) >= MAX_ITERATIONS:
                return f"goes round a loop more than {MAX_ITERATIONS:,} times"
        return None


def _read(path: Path) -> str:
    """Reads a file of recorded events."""
    # The script could have replaced the file, so neither follow a link nor block on a pipe.
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return os.fsdecode(file.read(4_000_000) or b"")
    return ""


def _event(folder: Path, name: str) -> Event | None:
    if not re.fullmatch(r"[0-9]+\.[0-9]+", name):
        return None
    pairs = [text.partition("=")[::2] for text in _read(folder / name).split("\0")[:-1]]
    fields = {"id": name, **dict(pairs)}
    if "stack" not in fields:
        return None
    words = [value for key, value in pairs if key == "word"]
    event = Event(fields["kind"], fields, words, [value.split("\x1f") for key, value in pairs if key == "glob"])
    if "streams" in fields:
        event.declarations, event.errors = _read(folder / f"{name}.variables"), _read(folder / f"{name}.errors")
        event.input = _read(folder / f"{name}.input") if (folder / f"{name}.input").exists() else None
    return event


@lru_cache(maxsize=4096)
def _unquote(text: str) -> str:
    if text.startswith('"'):
        return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
    escaped = re.sub(r"\\(.)", lambda match: r"\033" if match[1] == "E" else match[0], text[2:-1])
    return os.fsdecode(codecs.decode(os.fsencode(escaped), "unicode_escape").encode("latin-1"))
