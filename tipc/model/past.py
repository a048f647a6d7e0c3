"""Describes what the history knows about a job."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple


class PastRun(NamedTuple):
    started: float  # This is in seconds since 1970.
    commit: str = ""  # It is empty outside a git repository.
    dirty: bool = False  # Tracked files differed from the commit.
    folder: str = ""


class PastResult(NamedTuple):
    """Holds one earlier result of a job: a pass, a failure or a time-out."""

    run: PastRun
    status: str
    seconds: float
    metrics: Mapping[str, float | None]
    flaky: bool = False
    units: Mapping[str, str] = MappingProxyType({})
    resolutions: Mapping[str, float] = MappingProxyType({})
    failed_tests: Sequence[str] | None = None  # It is `None` if an earlier release stored the result.
    on_other_machine: bool = False  # Metrics from another kind of machine are not compared.


class Past(NamedTuple):
    """Holds the history of one job up to a certain run."""

    results: Sequence[PastResult]  # The oldest is first: older passes for comparing metrics, then the latest results.
    last_good: PastRun | None = None  # This is the latest pass, however long ago.
    first_bad: PastRun | None = None  # This is the first failure since `last_good`.
    failures: int = 0  # This counts the failures since `last_good`.
    accepted: float = 0  # This is the start time of the run that `tipc history accept` last made the baseline.
    good_environment: str = ""  # This is the `Key.environment` of the latest pass.
    blocked: Sequence[PastRun] = ()  # The job was blocked in these runs, which came after its last result.
