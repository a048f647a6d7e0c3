"""Reads the text of a recorded script, for error messages and for facts such as the `|| exit` after a command."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from tipc.errors import Fault, MatrixError
from tipc.matrix.files import MAX_FILE_BYTES
from tipc.script.recording import programs
from tipc.script.recording.trace import Event, Invocation, Place

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\s#.*""")
FILE_TEST = r"(?<!\S)-[defrsx] "
_JUDGING = re.compile(r"\b(exit|return|die|false|\w*(fail|err|abort|fatal)\w*)\b|\w=[01]\b|\+\+|\+=|\+ ?1", re.I)
_COMMAND = re.compile(
    r"(?:^|[;|&(`]|\b(?:do|then|else|if|elif)\b)[ \t!]*+(?!(?:do|then|else|if|elif)\b)([^\s;|&()`]+)", re.M
)
_PRINTING = {
    *programs.READERS,
    "[",
    "[[",
    "basename",
    "continue",
    "dirname",
    "done",
    "echo",
    "fi",
    "for",
    "printf",
    "tr",
}
_BRACED_LOOP = re.compile(r"\bfor(?:\s*\(\(.*?\)\)[\s;]*|\s+\w+ in [^;\n]*[;\n]\s*)\{(?=\s)")
_FILE_CONTENT = re.compile(r"""(?<!\\)(\$\(|`) *< *((?:"[^"\n]*"|\$\([^()\n]*\)|[^\s()<"`])++ *[)`])""")
_BRACE = re.compile(r"(?<![^\s;)])[{}](?![^\s;)&|<>])")


class Guard(NamedTuple):
    """Describes what the script does with a command's exit status."""

    condition: str  # This is the `if`, `elif`, `while` or `until` that tests the command, or "".
    then: str  # This is the rest of the line, from the next `&&` or `||`.
    is_negated: bool

    @property
    def is_tested(self) -> bool:
        return bool(self.condition or self.then)

    @property
    def stops(self) -> bool:
        return re.search(r"\|\|\s*(\{.*)?\b(exit|return|die)\b", self.then) is not None


class Sources:
    def __init__(self, invocation: Invocation, events: list[Event]) -> None:
        self.script, self._replaced = invocation.script, invocation.replaced
        # The keys are the names that bash uses.
        self.paths = {invocation.script: os.path.join(invocation.folder, invocation.script)}
        self.arguments = {os.path.normpath(os.path.join(invocation.folder, word)) for word in invocation.arguments}
        for event in events:
            if event.kind in ("source", "shell") and event.words:
                self.paths.setdefault(event.words[0], event.path(event.words[0]))
        self._lines: dict[str, list[str]] = {}
        # This maps each job script that the script wrote to the line that submits it.
        self.generated: dict[str, Place] = {}
        for event in events:
            if event.kind == "submitted" and (file := event.words[0]) not in self.generated:
                self.paths.setdefault(file, event.path(file))
                if "\n".join(self.lines(file)).rstrip("\n") != event.fields["source"].rstrip("\n"):
                    self._lines[file], self.generated[file] = event.fields["source"].split("\n"), event.place

    def lines(self, file: str) -> list[str]:
        if file not in self._lines:
            self._lines[file] = []
            with suppress(OSError, KeyError):  # A file that the script wrote exists only in the sandbox.
                if os.path.isfile(path := self.paths[file]):
                    with open(path, "rb") as stream:
                        text = self._replaced.get(path) or os.fsdecode(stream.read(MAX_FILE_BYTES))
                    self._lines[file] = text.split("\n")
        return self._lines[file]

    @property
    def text(self) -> str:
        return "\n".join(line for file in self.paths for line in self.lines(file))

    def search(self, pattern: str) -> list[tuple[Place, re.Match[str]]]:
        """Returns the lines that match the pattern outside a comment."""
        return [
            (Place(file, number), match)
            for file in self.paths
            for number, line in enumerate(self.lines(file), 1)
            if (match := re.search(pattern, re.sub(r"(^|\s)#.*", "", line)))
        ]

    def with_do_and_done(self) -> dict[str, str]:
        """Rewrites loops like `for ((…)) { … }` with `do` and `done`, which the recorder needs.

        Returns the new text of each changed file, by path.
        """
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
            if words and file not in self.generated:
                changed[path] = "".join(words.get(place, char) for place, char in enumerate(text))
        return changed

    def with_cat(self) -> dict[str, str]:
        """Rewrites `$(<file)` as `$(cat file)`, which the recorder can see. Returns the changed texts, by path."""
        changed = {}
        for file, path in self.paths.items():
            text, count = _FILE_CONTENT.subn(r"\1cat \2", "\n".join(self.lines(file)))
            if count and file not in self.generated:
                changed[path] = text
        return changed

    def span(self, place: Place) -> slice:
        """Returns the range of lines of the whole command at `place`, which may continue after `\\`, `|` or `&&`."""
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
        return Guard(condition[1] if condition else "", then[1] if then else "", before.rstrip().endswith("!"))

    def is_last(self, place: Place) -> bool:
        """Says whether this is the script's last command, which decides the script's exit status."""
        rest = self.lines(place.file)[self.span(place).stop :]
        return bool(self.lines(place.file)) and all(re.fullmatch(r"\s*(done|fi)?\s*(#.*)?", line) for line in rest)

    def ends_function(self, place: Place) -> bool:
        following = self.lines(place.file)[self.span(place).stop :][:1]
        return self.line(place).endswith("; }") or any(line.strip() == "}" for line in following)

    def is_bare_test(self, place: Place) -> bool:
        return re.fullmatch(r"(! )*(\[\[? .* \]\]?|test [^;&|]*|\(\(.*\)\))\s*(#.*)?", self.line(place)) is not None

    def ends_with_test(self) -> bool:
        places = (Place(self.script, number + 1) for number in range(len(self.lines(self.script))))
        return any(self.is_bare_test(place) and self.is_last(place) for place in places)

    def may_judge(self, place: Place) -> bool:
        """Guesses from its text whether the condition at `place` can fail the script, as `[ -f a ] || exit 1` can.

        To know for sure, tipc must rerun the script with the condition negated.
        """
        span = self.span(place)
        text = "\n".join(self.lines(place.file)[span.start : span.stop + 12])
        block = re.match(r"\s*(el)?if\b.*?(\bfi\b|\Z)|[^\n]*\{\s*\n.*?(\n\s*\}|\Z)|[^\n]*\n[^\n]*\$\?.*", text, re.S)
        # Further down, what follows `||` is about another command.
        text = re.sub(r"(\n.*)\|\|.*", r"\1", block[0]) if block else self.line(place)
        return self.is_bare_test(place) or self.ends_function(place) or _JUDGING.search(text) is not None

    def only_prints(self, loop: Place) -> bool:
        """Says whether the `for` loop on this line clearly does nothing but print."""
        text = "\n".join(self.lines(loop.file)[loop.line - 1 :])
        text = _QUOTED.sub(lambda match: match[0] if re.match(r'".*[$`]', match[0]) else '""', text)
        depth = 0
        for keyword in re.finditer(r"\b(do|done)\b", text) if re.match(r"\s*for ", text) else ():
            if not (depth := depth + (1 if keyword[0] == "do" else -1)):
                end = keyword.end() + len(text[keyword.end() :].partition("\n")[0])
                body, rest = re.sub(r'\)[^\n"]*"', ")", text[:end]), text[end:]
                names = re.findall(r"\b(\w+)\+?=", body)
                return (
                    all(word in _PRINTING or re.match(r"\w+\+?=", word) for word in _COMMAND.findall(body))
                    and not re.search(r">(?! ?/dev/null|&)| -i\b|\w=\S* +[a-z./]\S* ", re.sub(r"\$\(.*\)", "", body))
                    and not any(re.search(rf"\b{name}\b", rest) for name in names)
                )
        return False

    def only_chooses_message(self, test: Event) -> bool:
        """Says whether a test clearly decides nothing but what is printed, as in `[ -f log ] && tail log`."""
        text = "\n".join(self.lines(test.place.file)[self.span(test.place).start :])
        text = _QUOTED.sub('""', text).replace("\\\n", " ")
        name = re.escape(test.words[0])
        if text.partition("\n")[0].count(f"{test.words[0]} ") != 1:
            return False
        found = re.match(rf"[^\n]*?(\bif [^;\n]*{name} (?:(?!\bif\b).)*?\bfi\b)", text, re.S) or re.match(
            rf"[^\n]*?({name} [^;\n]*(&&|\|\|) *\w[^;\n]*)", text
        )
        if not found or re.search(r">(?! ?/dev/null|&)|\bsed -i|-delete|-exec|\bcontinue\b", found[1]):
            return False
        return set(_COMMAND.findall(re.sub(r"\Aif |\d?>&\d", "", found[1]))) <= {*_PRINTING, test.words[0], "true"}

    def inverted(self, place: Place, holding: str) -> dict[str, str]:
        """Negates the conditions at `place` that contain the regex `holding`: `[ -f a ]` becomes `! [ -f a ]`.

        Returns the edited script as `{path: text}`, or `{}` if nothing could be negated.
        """
        lines, span = list(self.lines(place.file)), self.span(place)
        test = rf"(?<![^\s;&|(!])(?<!for )(\[\[? |test |\(\()(?=(?:(?! \]\]?(?!\S)|\)\)).)*(?:{holding}))"
        changed = [re.sub(test, r"! \1", line) for line in lines[span]]
        if changed == lines[span] or place.file in self.generated:
            return {}
        lines[span] = changed
        return {self.paths[place.file]: "\n".join(lines)}

    def fault(self, place: Place, message: str, *, warning: bool = False) -> Fault:
        if place.file in self.generated and self.generated[place.file].file not in self.generated:
            place, message = self.generated[place.file], f"in line {place.line} of this job: {message}"
        file = place.file or self.script
        if not os.path.isabs(file) and file in self.paths:
            file = os.path.relpath(self.paths[file])
        return Fault(file, place.line or None, message, warning)

    def error(self, place: Place, message: str) -> MatrixError:
        return MatrixError(self.fault(place, message))
