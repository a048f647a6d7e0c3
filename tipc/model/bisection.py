"""Describes the result of `tipc bisect`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Commit(NamedTuple):
    hash: str
    author: str
    subject: str


class Bisection(NamedTuple):
    id: str
    metric: str | None
    # The oldest is first. Skipped commits can leave several, and an unsure search leaves none.
    candidates: Sequence[Commit]
    last_good: str
    evidence: str  # It says what the last check saw.
    skipped: Mapping[str, str]  # It maps each skipped commit's hash to the reason.
    runs: int  # This counts how often the job ran.

    @property
    def first_bad(self) -> str | None:
        return self.candidates[0].hash if len(self.candidates) == 1 else None
