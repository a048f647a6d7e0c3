"""The text of the scripts that a trace went through, for messages and for what only the text shows."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from tipc.errors import Fault, MatrixError
from tipc.matrix.files import MAX_FILE_BYTES
from tipc.script.trace import Event, Invocation, Place

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\s#.*""")

_BRACED_LOOP = re.compile(r"\bfor(?:\s*\(\(.*?\)\)[\s;]*|\s+\w+ in [^;\n]*[;\n]\s*)\{(?=\s)")
_BRACE = re.compile(r"(?<![^\s;)])[{}](?![^\s;)&|<>])")


class Guard(NamedTuple):
    """What the script does with a command's status."""

    condition: str  # the `if`, `elif`, `while` or `until` that tests it
    then: str  # the `&&` or `||` after it, and what follows

    @property
    def is_tested(self) -> bool:
        return bool(self.condition or self.then)

    @property
    def stops(self) -> bool:
        return re.search(r"\|\|\s*(\{.*)?\b(exit|return|die)\b", self.then) is not None


class Sources:
    def __init__(self, invocation: Invocation, events: list[Event]) -> None:
        self.script, self._replaced = invocation.script, invocation.replaced
        self.paths = {invocation.script: os.path.join(invocation.folder, invocation.script)}  # by bash's names
        for event in events:
            if event.kind in ("source", "shell") and event.words:
                self.paths.setdefault(event.words[0], event.path(event.words[0]))
        self._lines: dict[str, list[str]] = {}

    def lines(self, file: str) -> list[str]:
        if file not in self._lines:
            self._lines[file] = []
            with suppress(OSError, KeyError):  # one that the script wrote itself exists only in the sandbox
                if os.path.isfile(path := self.paths[file]):
                    with open(path, "rb") as stream:
                        text = self._replaced.get(path) or os.fsdecode(stream.read(MAX_FILE_BYTES))
                    self._lines[file] = text.split("\n")
        return self._lines[file]

    @property
    def text(self) -> str:
        return "\n".join(line for file in self.paths for line in self.lines(file))

    def search(self, pattern: str) -> list[tuple[Place, re.Match[str]]]:
        """The lines that have this outside a comment."""
        return [
            (Place(file, number), match)
            for file in self.paths
            for number, line in enumerate(self.lines(file), 1)
            if (match := re.search(pattern, re.sub(r"(^|\s)#.*", "", line)))
        ]

    def with_do_and_done(self) -> dict[str, str]:
        """The scripts that have a loop like `for ((…)) { … }`, with the keywords by which the recorder follows it."""
        changed = {}
        for file, path in self.paths.items():
            text = "\n".join(self.lines(file))
            code = _QUOTED.sub(lambda match: " " * len(match[0]) if "#" in match[0][:2] else "x" * len(match[0]), text)
            words: dict[int, str] = {}
            for head in _BRACED_LOOP.finditer(code):
                depth = 1
                for brace in _BRACE.finditer(code, head.end()):
                    if not (depth := depth + (1 if brace[0] == "{" else -1)):
                        words |= {head.end() - 1: "do", brace.start(): "done"}
                        break
            if words:
                changed[path] = "".join(words.get(place, char) for place, char in enumerate(text))
        return changed

    def span(self, place: Place) -> slice:
        """The line, with those that are joined to it."""
        lines = self.lines(place.file)
        start = end = min(place.line, len(lines)) - 1
        while start > 0 and lines[start - 1].rstrip().endswith(("\\", "|", "&&")):
            start -= 1
        while 0 <= end < len(lines) - 1 and lines[end].rstrip().endswith(("\\", "|", "&&")):
            end += 1
        return slice(start, end + 1)

    def line(self, place: Place) -> str:
        return " ".join(line.strip().removesuffix("\\") for line in self.lines(place.file)[self.span(place)])

    def guard(self, event: Event) -> Guard:
        line = _QUOTED.sub('""', self.line(event.place))
        name = re.search(rf"(?<![\w-]){re.escape(os.path.basename(event.words[0]))}(?![\w=-])", line)
        start = name.start() if name else len(re.split(r"\$|\beval\b", line)[0])
        before, after = line[:start].rpartition(";")[2], line[start:]
        condition = re.search(r"\b(if|elif|while|until)\b", before)
        then = re.match(r"[^;]*?((&&|\|\|).*)", after)
        return Guard(condition[1] if condition else "", then[1] if then else "")

    def fault(self, place: Place, message: str, *, warning: bool = False) -> Fault:
        file = place.file or self.script
        if not os.path.isabs(file) and file in self.paths:
            file = os.path.relpath(self.paths[file])
        return Fault(file, place.line or None, message, warning)

    def error(self, place: Place, message: str) -> MatrixError:
        return MatrixError(self.fault(place, message))
