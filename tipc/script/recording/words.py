"""Represents the words of a recorded command, keeping shell syntax apart from plain text."""

import os
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from tipc.script.recording.trace import Event


class Word(NamedTuple):
    text: str
    is_syntax: bool = False  # Bash must interpret this word, so it gets no quotes.
    template: str | None = None  # If set, the matrix has this in place of `text`.


Words = list[Word]


def syntax(text: str) -> Words:
    return [Word(piece, True) for piece in text.split()]


def plain(*texts: str) -> Words:
    return [Word(text) for text in texts]


def shell_text(words: Iterable[Word]) -> str:
    return " ".join(word.text if word.is_syntax else shlex.quote(word.text) for word in words)


def words_of(event: Event) -> Words:
    """Returns a command's words with its globs unexpanded, since they may match other files in the real run."""
    words = plain(*event.words)
    for pattern, *matches in event.globs:
        run, size = plain(*matches), len(matches)
        if starts := [start for start in range(1, len(words)) if words[start : start + size] == run]:
            words[starts[0] : starts[0] + size] = [glob_word(pattern)]
    return words


def glob_word(pattern: str) -> Word:
    """Quotes all of a glob but its wildcards: `my runs/*` gives `'my runs/'*`."""
    pieces = re.split(r"([*?]|\[[\w!^-]+\])", pattern)
    quoted = (piece if index % 2 or not piece else shlex.quote(piece) for index, piece in enumerate(pieces))
    return Word("".join(quoted), is_syntax=True)


def spelt(path: str, cwd: str, root: str) -> str:
    """Spells a path inside the project relative to `cwd`, so that the matrix still works if the project moves."""
    is_inside = all(os.path.commonpath([each, root]) == root for each in (path, cwd))
    return os.path.relpath(path, cwd) if is_inside and root != "/" else path
