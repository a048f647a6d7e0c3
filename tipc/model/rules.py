"""How a job is to be run and judged. Fields are named after the keys of the matrix that set them."""

from collections.abc import Sequence
from typing import NamedTuple


class Metric(NamedTuple):
    name: str
    pattern: str
    min: float | None = None
    max: float | None = None
    better: str | None = None

    @property
    def direction(self) -> str | None:
        """The good direction, "higher" or "lower". A single bound implies it."""
        if self.better or (self.min is None) == (self.max is None):
            return self.better
        return "higher" if self.max is None else "lower"


class FileRules(NamedTuple):
    """What all the jobs of one matrix share."""

    key: str  # the start of their ids
    name: str
    mode: str
    serial: bool = False
    lock: str | None = None
    status_log: str | None = None
    status_line: str | None = None


class Rules(NamedTuple):
    """Paths are relative to the current folder."""

    file: FileRules
    late_names: frozenset[str] = frozenset()  # the names that it uses and that have no value until it starts
    interpreter: str | None = None
    ready: str | None = None
    gpu_memory: int | None = None  # in bytes
    preload: Sequence[str] = ()
    lock: str | None = None
    log: str | None = None
    timeout: float | None = None
    retries: int = 0
    metrics: tuple[Metric, ...] = ()
    fail_on: tuple[str, ...] = ()
    creates: tuple[str, ...] = ()
    skip_if: str | None = None
    show: str | None = None
    allow_failure: bool = False
    always: bool = False
