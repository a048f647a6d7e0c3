"""Describes what the history knows about a job."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple


class PastRun(NamedTuple):
    started: float  # seconds since 1970
    commit: str = ""  # empty outside a git repository
    dirty: bool = False  # tracked files differed from that commit
    folder: str = ""


class PastResult(NamedTuple):
    """Holds an earlier result of a job that really ran, and so passed, failed or timed out."""

    run: PastRun
    status: str
    seconds: float
    metrics: Mapping[str, float | None]
    flaky: bool = False
    units: Mapping[str, str] = MappingProxyType({})  # of each metric that has one
    resolutions: Mapping[str, float] = MappingProxyType({})  # as in `JobResult`
    failed_tests: Sequence[str] | None = None  # None for a result of an earlier release, which did not keep them
    on_other_machine: bool = False  # it ran on another machine than this run, so its metrics are left out


class Past(NamedTuple):
    """Holds the history of one job up to a certain run."""

    results: Sequence[PastResult]  # oldest first: the latest ones, after the passes that metrics are held against
    last_good: PastRun | None = None  # its latest pass, however long ago
    first_bad: PastRun | None = None  # its first failure since then
    failures: int = 0  # how many there have been since then
    accepted: float = 0  # when the run started whose metrics were last accepted as the new normal
    good_environment: str = ""  # the `environment` part of the key of its latest pass
    blocked: Sequence[PastRun] = ()  # the latest runs since its last result, in which it was blocked
