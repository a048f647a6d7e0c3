"""The errors that tipc reports to people, as opposed to bugs."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    """One thing wrong with a matrix, and where."""

    file: str
    line: int | None
    message: str
    warning: bool = False
    modes: tuple[str, ...] = ()  # the modes in which it matters; empty means all

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {'warning: ' if self.warning else ''}{self.message}"


class TipcError(Exception):
    """Bad usage or bad input. The message says what to do about it."""


class MatrixError(TipcError):
    """A matrix cannot be read or planned. The message gives the first error, and `faults` holds them all."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        first, *rest = (fault for fault in self.faults if not fault.warning)
        return f"{first} ({len(rest)} more: `tipc check` lists them all)" if rest else str(first)


class NoJobs(MatrixError):
    """A sound file that has nothing to run. Among other files, it only gets a note."""


class RunError(TipcError):
    """A run that had begun cannot go on, for instance because the disk is full."""


def write_failure(path: object, error: OSError) -> RunError:
    return RunError(f"cannot write {path}: {error.strerror}")


def closest(word: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    folded = {name.lower(): name for name in known}
    return next((folded[match] for match in get_close_matches(word.lower(), folded, n=1)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: its likely spelling, or else the choices."""
    choices = list(known)
    if match := closest(word, choices):
        return f"; did you mean {match!r}?"
    return f"; choose from {listing(choices, 12)}" if choices else ""


def listing(items: Iterable[object], most: int = 5) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
