"""Finds the line of a key in TOML text, which no TOML parser reports. It runs only when there is a fault to place."""

import re

from tipc.matrix.values import KeyPath

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5} | \'\'\'.*?'{3,5} | "(?:\\.|[^"\\])*" | '[^']*'
      | \#[^\n]* | [\n\[\]{}=,] | [^\s\[\]{}=,\#"']+''',
    re.VERBOSE | re.DOTALL,
)


class KeyLines:
    """The lines of the keys and list entries of a valid TOML document."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines: dict[KeyPath, int] = {}

    def __call__(self, path: KeyPath) -> int:
        if not self._lines:
            self._lines[()] = 1
            self._read_document()
        return next(self._lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self._lines)

    def _read_document(self) -> None:
        from more_itertools import peekable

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
        import tomllib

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
            next(self._tokens)
            if re.match(r"\d\d:\d\d", self._tokens.peek(("", 0))[0]):
                next(self._tokens)  # the time after a date
