"""Splits a legacy config into numbered `key:value` lines."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

MAX_LINES = 10_000
SEPARATOR = "##"
_HEADER = re.compile(r"[=\uff1d]+\s*(\w*?)\s*[=\uff1d]*")
_COLON = re.compile("[:\uff1a]")
_FOREIGN_PUNCTUATION = re.compile("[\u3001\u3002\u4e28\uff01-\uff5e]")


class Line(NamedTuple):
    number: int
    text: str
    key: str  # A header's key is `=` and its name, as in `=train_params`.
    value: str

    @property
    def is_header(self) -> bool:
        return self.key.startswith("=")

    @property
    def is_marker(self) -> bool:
        return self.is_header or self.key == SEPARATOR


def split_lines(text: str) -> list[Line]:
    """Returns the config's lines with their line numbers. Skips empty lines, as the drivers do."""
    return [_line(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


@lru_cache(maxsize=2048)  # The configs of one repository have most lines in common.
def _line(number: int, text: str) -> Line:
    if text.startswith(SEPARATOR) or not text.strip("#\uff03"):
        return Line(number, text, SEPARATOR, "")
    if text[0] in "=\uff1d" and (header := _HEADER.fullmatch(text[:300])):
        return Line(number, text, f"={header[1]}", "")
    key, *value = _COLON.split(text, maxsplit=1)
    return Line(number, text, key.strip(), value[0].strip() if value else "")


def foreign_punctuation(text: str) -> str | None:
    """Returns an error message if the text has Chinese punctuation, such as a full-width colon, or else `None`."""
    if text.isascii() or not (match := _FOREIGN_PUNCTUATION.search(text)):
        return None
    char = match[0]
    plain = {"\u3001": ",", "\u3002": ".", "\u4e28": "|"}.get(char) or unicodedata.normalize("NFKC", char)
    return f"'{char}' (U+{ord(char):04X}, {unicodedata.name(char).lower()}) is not ASCII; type '{plain}'"
