"""Defines the errors that tipc reports to users, as opposed to bugs, and helps to word their messages."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Fault:
    """Describes one error or warning in a matrix, with its file and line."""

    file: str
    line: int | None
    message: str
    warning: bool = False
    modes: tuple[str, ...] = ()  # It matters only in these modes. Empty means all modes.
    included_by: str = field(default="", compare=False)  # This names the matrix, if `file` is an included file.

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        reader = f" (included by {self.included_by})" if self.included_by else ""
        return f"{place}: {'warning: ' if self.warning else ''}{self.message}{reader}"


class TipcError(Exception):
    """The usage or the input is wrong. The message says what to do about it."""


class MatrixError(TipcError):
    """A matrix cannot be read or planned. The message gives the first error, and `faults` holds them all."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        first, *rest = (fault for fault in self.faults if not fault.warning)
        return f"{first} ({len(rest)} more: `tipc check` lists them all)" if rest else str(first)


class NoJobs(MatrixError):
    """A file is valid but has nothing to run. If other files were given too, tipc prints a note and goes on."""


class RunError(TipcError):
    """A run that had begun cannot go on, for instance because the disk is full."""


def write_failure(path: object, error: OSError) -> RunError:
    return RunError(f"cannot write {path}: {error.strerror}")


def closest(word: str, known: Iterable[str]) -> str | None:
    """Returns the entry of `known` that `word` is probably a misspelling of, or `None`."""
    from difflib import get_close_matches

    folded = {name.lower(): name for name in known if abs(len(name) - len(word)) <= 3 and len(name) <= 200}
    matches = get_close_matches(word.lower(), folded, n=5)
    return next((folded[match] for match in matches if _is_close(word.lower(), match)), None)


def _is_close(one: str, other: str) -> bool:
    """Says whether two words differ only in their endings, or by a typo. Longer words are allowed more typos."""
    shorter = min(len(one), len(other))
    stem = max(shorter - 1, 4)
    return one[:stem] == other[:stem] or edit_distance(one, other) <= min(1 + shorter // 6, 3)


def edit_distance(one: str, other: str) -> int:
    """Counts the letters that must be added, dropped, changed or swapped to turn one word into the other."""
    rows = [list(range(len(other) + 1))]
    for i, letter in enumerate(one):
        row = [i + 1]
        for j, other_letter in enumerate(other):
            cost = min(rows[i][j] + (letter != other_letter), rows[i][j + 1] + 1, row[j] + 1)
            is_swap = i and j and (letter, one[i - 1]) == (other[j - 1], other_letter)
            row.append(min(cost, rows[i - 1][j - 1] + 1) if is_swap else cost)
        rows.append(row)
    return rows[-1][-1]


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a hint to add to a message about an unknown word: "; did you mean …?" or "; choose from …"."""
    choices = list(known)
    if match := closest(word, choices):
        return f"; did you mean {match!r}?"
    return f"; choose from {listing(choices, 12)}" if choices else ""


def listing(items: Iterable[object], most: int = 5) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
