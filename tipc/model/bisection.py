"""Describes what a bisection has found."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Commit(NamedTuple):
    hash: str
    author: str
    subject: str


class Bisection(NamedTuple):
    id: str
    metric: str | None
    candidates: Sequence[Commit]  # oldest first; several if skipped commits leave a range, and none if it is unsure
    last_good: str
    evidence: str  # what the last check saw
    skipped: Mapping[str, str]  # why each commit was skipped, by its hash
    runs: int  # how often the job ran

    @property
    def first_bad(self) -> str | None:
        return self.candidates[0].hash if len(self.candidates) == 1 else None
