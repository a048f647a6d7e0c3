"""Counts the values in which two files differ, and remembers the largest difference."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tipc.errors import count
from tipc.judging.files import Checkpoint

_LONGEST_TEXT = 60
_ATOL, _RTOL = 1e-8, 1e-5  # These are the defaults of `numpy.allclose`.


class File(NamedTuple):
    path: str
    name: str  # Messages use this name.


class Mismatch(Exception):
    """The two files have different shapes, so their values cannot be paired."""


class Tolerance(NamedTuple):
    atol: float
    rtol: float


def distance(value: float, expected: float) -> float:
    """Returns the absolute difference of two numbers. For integers it is an `int`, which stays exact at any size."""
    has_integer = isinstance(value, int) or isinstance(expected, int)
    if has_integer and all(abs(each) < 1e300 and each % 1 == 0 for each in (value, expected)):
        return abs(int(value) - int(expected))
    return abs(value - expected)


class Differences:
    def __init__(
        self, atol: float | None, rtol: float | None, mask: Callable[[str], str], checkpoint: Checkpoint
    ) -> None:
        """Starts a comparison of two files with the tolerances `atol` and `rtol`.

        By default, floats are compared as in `numpy.allclose`, and integers must be equal.
        """
        self.for_integers = Tolerance(float(atol or 0), float(rtol or 0))
        self.for_floats = Tolerance(_ATOL if atol is None else float(atol), _RTOL if rtol is None else float(rtol))
        self.checkpoint, self._mask = checkpoint, mask
        self.total = self.differing = 0
        self.largest = 0.0  # This is the largest difference between numbers that agree.
        self._worst = -1.0, ""

    def agree(self, value: float, expected: float) -> bool:
        """Says whether two numbers are within the tolerance, and adds one to the count of compared values."""
        self.total += 1
        if value == expected:
            return True
        difference = distance(value, expected)
        atol, rtol = self.for_integers if isinstance(difference, int) else self.for_floats
        if difference <= atol + rtol * abs(expected) and difference < math.inf:
            self.largest = max(self.largest, difference)
            return True
        return False

    def is_worst(self, difference: float) -> bool:
        """Says whether a difference is the largest so far. NaN counts as infinite."""
        return (math.inf if math.isnan(difference) else difference) > self._worst[0]

    def add(self, place: str, value: object, expected: object, difference: float = math.inf, number: int = 1) -> None:
        """Counts `number` more differing values. The other arguments describe the worst of them, for the message."""
        self.differing += number
        if self.is_worst(difference):
            text = f"{place}: {value} instead of {expected}"
            if math.isfinite(difference):
                text += f", off by {difference:.4g}"
            elif str(value) == str(expected) and "nan" in str(value).lower():
                text = f"{place}: {value} in both, and NaN never agrees"
            self._worst = math.inf if math.isnan(difference) else difference, text

    def quoted(self, text: str, around: int = 0) -> str:
        """Quotes a short excerpt of `text` around the index `around`, with secrets masked."""
        text = self._mask(text)  # Masking comes first, so that the cut cannot split a secret.
        start = max(min(around - _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT), 0)
        return repr("…" * bool(start) + text[start : start + _LONGEST_TEXT] + "…" * (start + _LONGEST_TEXT < len(text)))

    def description(self) -> str:
        return f"in {self.differing:,} of {count(self.total, 'value')}; the worst is at {self._worst[1]}"
