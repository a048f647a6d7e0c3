"""Counts the values in which two files differ, and keeps the worst."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tipc.errors import count
from tipc.execute.checks.files import Checkpoint

_LONGEST_TEXT = 60


class File(NamedTuple):
    path: str
    name: str  # what messages call it


class Mismatch(Exception):
    """The two files have different shapes, so that their values cannot be paired."""


class Differences:
    def __init__(self, atol: float, rtol: float, mask: Callable[[str], str], checkpoint: Checkpoint) -> None:
        self.atol, self.rtol, self.checkpoint, self._mask = atol, rtol, checkpoint, mask
        self.total = self.differing = 0
        self.largest = 0.0  # among the numbers that agree
        self._worst = -1.0, ""

    def agree(self, value: float, expected: float) -> bool:
        """As in `numpy.isclose`. Python's integers stay exact, however large."""
        self.total += 1
        if value == expected:
            return True
        if (gap := abs(value - expected)) <= self.atol + self.rtol * abs(expected) and gap < math.inf:
            self.largest = max(self.largest, gap)
            return True
        return False

    def is_worst(self, gap: float) -> bool:
        """NaN ranks with what is no number, above any amount."""
        return (math.inf if math.isnan(gap) else gap) > self._worst[0]

    def add(self, place: str, value: object, expected: object, gap: float = math.inf, number: int = 1) -> None:
        """Notes the worst of this many differences."""
        self.differing += number
        if self.is_worst(gap):
            text = f"{place}: {value} instead of {expected}"
            if math.isfinite(gap):
                text += f", off by {gap:.4g}"
            elif str(value) == str(expected) and "nan" in str(value).lower():
                text = f"{place}: {value} in both, and NaN never agrees"
            self._worst = math.inf if math.isnan(gap) else gap, text

    def quoted(self, text: str, around: int = 0) -> str:
        """Secrets are masked before anything is cut."""
        text = self._mask(text)
        start = max(min(around - _LONGEST_TEXT // 2, len(text) - _LONGEST_TEXT), 0)
        return repr("…" * bool(start) + text[start : start + _LONGEST_TEXT] + "…" * (start + _LONGEST_TEXT < len(text)))

    def description(self) -> str:
        return f"in {self.differing:,} of {count(self.total, 'value')}; the worst is at {self._worst[1]}"
