"""Finds what a TOML parser does not report: the line of each key, and how each number was spelt."""

import re
import tomllib
from contextlib import suppress

from tipc.model.values import KeyPath

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5} | \'\'\'.*?'{3,5} | "(?:\\.|[^"\\])*" | '[^']*'
      | \#[^\n]* | [\n\[\]{}=,] | [^\s\[\]{}=,\#"']+''',
    re.VERBOSE | re.DOTALL,
)
_ODD_INTEGER = re.compile(r"(?<![\w.+-])(0[xob]\w+|[-+]?[0-9]+_[0-9_]+|\+[0-9]+|-0)(?![\w.])")

_FIRST_TABLE = re.compile(r"^[ \t]*\[", re.MULTILINE)


def strings_in_list(text: str, key: str) -> list[str]:
    """Returns the strings in the list that a top-level key holds, even where the file is not valid TOML."""
    top = _FIRST_TABLE.split(text, maxsplit=1)[0]
    start = re.search(rf"""^[ \t]*["']?{key}["']?[ \t]*=[ \t]*\[?""", top, re.MULTILINE)
    found = []
    for token in (match[0] for match in _TOKEN.finditer(top, start.end() if start else len(top))):
        if token[0] in "\"'":
            with suppress(ValueError):
                found.append(tomllib.loads(f"text = {token}")["text"])
        elif token[0] not in "#\n,":
            break
    return found


class Source:
    """Finds the lines of keys and the spellings of integers in valid TOML. It scans the text on first use."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines: dict[KeyPath, int] = {}
        self._integers: dict[KeyPath, str] = {}

    def odd_integers(self) -> dict[KeyPath, str]:
        """Returns the spelling of each integer that Python would print differently, such as `1_000` or `0x1F`."""
        if _ODD_INTEGER.search(self._text):
            self._read_document()
        return self._integers

    def line_of(self, path: KeyPath) -> int:
        self._read_document()
        return next(self._lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self._lines)

    def _read_document(self) -> None:
        from more_itertools import peekable

        if self._lines:
            return
        self._lines[()] = 1
        tokens, line = [], 1
        for token in _TOKEN.findall(self._text):
            if token[0] not in "#\n":
                tokens.append((token, line))
            line += token.count("\n")
        self._tokens = peekable(tokens)
        table: KeyPath = ()
        repeats: dict[KeyPath, int] = {}
        while self._tokens:
            if not self._take("["):
                self._read_value(self._read_key(table, "="))
            elif self._take("["):
                line = self._tokens.peek()[1]
                array = self._read_key((), "]")
                self._take("]")
                repeats[array] = repeats.get(array, -1) + 1
                table = (*array, repeats[array])
                self._lines[table] = line
            else:
                table = self._read_key((), "]")

    def _take(self, token: str) -> bool:
        return self._tokens.peek(("", 0))[0] == token and bool(next(self._tokens))

    def _read_key(self, path: KeyPath, end: str) -> KeyPath:
        line, text = self._tokens.peek()[1], ""
        while not self._take(end):
            text += next(self._tokens)[0]
        nested = tomllib.loads(f"{text}=0")
        while nested:
            [(key, nested)] = nested.items()
            path = (*path, key)
            self._lines.setdefault(path, line)
        return path

    def _read_value(self, path: KeyPath) -> None:
        if self._take("["):
            index = 0
            while not self._take("]"):
                self._lines[*path, index] = self._tokens.peek()[1]
                self._read_value((*path, index))
                self._take(",")
                index += 1
        elif self._take("{"):
            while not self._take("}"):
                self._read_value(self._read_key(path, "="))
                self._take(",")
        else:
            if _ODD_INTEGER.fullmatch(token := next(self._tokens)[0]):
                self._integers[path] = token
            if re.match(r"\d\d:\d\d", self._tokens.peek(("", 0))[0]):
                next(self._tokens)  # Skip the time after a date.
