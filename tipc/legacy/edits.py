"""Applies `--edit KEY:VALUE`, which replaces the value on one line of a config. KEY can be a line number."""

from collections.abc import Sequence

from tipc.errors import Fault, MatrixError, TipcError, listing, suggest
from tipc.legacy.lines import Line, split_lines


class Edits:
    def __init__(self, texts: Sequence[str]) -> None:
        self.has_failed = False
        self._values: dict[str, str] = {}
        self._used: set[str] = set()
        self._keys: dict[str, None] = {}  # These are the keys of all the configs so far.
        for text in texts:
            key, colon, value = text.partition(":")
            if not colon or not key.strip() or "\n" in value or "\r" in value:
                raise TipcError(f"--edit: {text!r} is not KEY:VALUE or LINE:VALUE")
            self._values[" ".join(key.split())] = value.strip()

    def apply(self, text: str, file: str) -> str:
        """Returns the config's text with the `--edit` values applied.

        Skips keys that this config lacks, since another config of the run may have them.
        """
        if not self._values:
            return text
        lines, rows = [line for line in split_lines(text) if not line.is_marker], text.split("\n")
        self._keys |= dict.fromkeys(line.key for line in lines)
        for key, value in self._values.items():
            for line in self._lines_for(key, lines, file):
                rows[line.number - 1] = f"{line.key}:{value}"
                self._used.add(key)
        return "\n".join(rows)

    def _lines_for(self, key: str, lines: list[Line], file: str) -> list[Line]:
        found = [line for line in lines if key in (str(line.number), " ".join(line.key.split()))]
        if len(found) > 1:
            self.has_failed = True
            numbers = listing((line.number for line in found), 12)
            message = (
                f"--edit: the lines {numbers} all have the key `{key}`; name one, as in --edit {found[0].number}:…"
            )
            raise MatrixError(Fault(file, found[0].number, message))
        return found

    def require_all_used(self) -> None:
        for key in (key for key in self._values if key not in self._used):
            if key.isdigit():
                raise TipcError(f"--edit: no config has a `key:value` on line {key}")
            alike = [known for known in self._keys if known.endswith((f" {key}", f"-{key}", f".{key}"))]
            advice = f"; did you mean {alike[0]!r}?" if alike else suggest(key, self._keys)
            raise TipcError(f"--edit: no config has the key {key!r}{advice}")
