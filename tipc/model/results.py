"""Defines a run's results, as the library returns them and the reports read them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tipc.model.environment import Tables
from tipc.model.key import Key
from tipc.model.past import Past, PastRun
from tipc.model.values import Scalar

Status = Literal["passed", "failed", "timeout", "blocked", "skipped", "cancelled"]
MOST_COUNTED = 20_000  # a larger `plan_size` may include jobs that `exclude` and `when` drop


class Case(NamedTuple):
    """Describes one of the tests inside a job, as its `junit` file reports it."""

    name: str
    classname: str
    status: str  # "passed", "failed" or "skipped"
    seconds: float = 0.0
    message: str = ""  # why it failed or was skipped
    details: str = ""  # the end of its traceback

    @property
    def full_name(self) -> str:
        return f"{self.classname}.{self.name}" if self.classname else self.name


class FailedAttempt(NamedTuple):
    """Describes an attempt that failed, after which the job was tried again."""

    reason: str
    exit_code: int | None
    log: str  # relative to the run folder
    tail: str


class Stack(NamedTuple):
    """Holds the stack trace of one or more processes of a job, taken when the job was ended as hung."""

    processes: Sequence[str]  # a name for each, such as "rank 1"
    text: str  # their threads and frames, or why those could not be read


@dataclass(slots=True, kw_only=True)
class JobResult:
    """Says how one job ended. The fields are those of its `finished` line in the journal."""

    id: str
    source: str = ""
    step: str
    params: Mapping[str, Scalar]
    command: str
    cwd: str = "."
    status: Status
    exit_code: int | None = None
    attempts: int = 0
    seconds: float = 0.0  # of all attempts, without time in a queue
    metrics: Mapping[str, float | None] = field(default_factory=dict)  # None stands for NaN and infinity
    better: Mapping[str, str] = field(default_factory=dict)  # each metric's good direction, where it is known
    log: str | None = None  # relative to the run folder
    reason: str = ""  # why it did not pass
    blocked_by: str | None = None  # the failed job that kept it from running
    tail: str = ""  # the end of its output
    allow_failure: bool = False
    position: int = 0  # in the plan
    started: float | None = None  # seconds since 1970
    gpus: tuple[str, ...] = ()
    node: str | None = None
    rerun: str | None = None  # the command that runs just this job
    created: str = ""  # a digest of what it `creates`, as it left that
    warnings: Sequence[str] = ()  # problems that do not fail it
    peak_memory: int | None = None  # the most bytes that any one of its processes had in RAM
    peak_gpu_memory: int | None = None  # the most bytes that it had on any one card, where the driver tells
    reused: bool = False  # it passed earlier, and did not run again
    tolerances: Mapping[str, str] = field(default_factory=dict)  # how far a metric may move between runs
    units: Mapping[str, str] = field(default_factory=dict)  # of each metric that has one
    resolutions: Mapping[str, float] = field(default_factory=dict)  # one unit of each metric's last printed digit
    samples: Mapping[str, Sequence[float | None]] = field(default_factory=dict)  # a metric's value in each repeat
    reference: str | None = None  # the id of the job that it is judged against
    lacks_reference: bool = False  # it failed only because its reference did not pass
    agreed: Sequence[str] = ()  # for each file that agrees, how closely
    compared: str = ""  # a digest of its files that a variant is compared with, as it left them
    stored: str = ""  # a digest of the content of the files that `with` and `golden` name
    curves: Mapping[str, int] = field(default_factory=dict)  # how many points each has; they lie beside the log
    tests: Sequence[Case] = ()
    earlier_attempts: Sequence[FailedAttempt] = ()
    stacks: Sequence[Stack] = ()  # after a time-out; a process that differs from the rest comes first
    unexpected_pass: bool = False  # it passed, although the `when` of `allow_failure` names it
    key: Key | None = None  # of a job that was started; earlier releases recorded none
    time_limit: float | None = None  # the seconds that each attempt was allowed
    reused_from: str | None = None  # the run folder in which it really ran, if that is another one

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "timeout")

    @property
    def flaky(self) -> bool:
        """Says whether the job passed, but not at the first attempt."""
        return self.status == "passed" and self.attempts > 1

    @property
    def failed_tests(self) -> list[Case]:
        return [case for case in self.tests if case.status == "failed"]

    @property
    def failed_test_names(self) -> frozenset[str]:
        return frozenset(case.full_name for case in self.failed_tests)


class Shard(NamedTuple):
    number: int
    of: int
    plan: str  # a digest that all the shards of one plan share


class Scope(NamedTuple):
    """Says which jobs a run folder covers: those selected by this run or by an earlier run in the same folder."""

    selections: Sequence[Mapping[str, Any]]  # the selectors of each run
    planned: Mapping[str, int]  # how many jobs those selectors take now, by the key of each matrix
    files: Mapping[str, str]  # the path of each matrix, by its key
    shards: Sequence[Shard] = ()
    obsolete: Sequence[str] = ()  # earlier results whose jobs are no longer planned
    outdated: Sequence[str] = ()  # earlier results whose jobs are now planned otherwise
    plan_size: int = 0  # how many jobs there are without selectors; 0 if that is not known


@dataclass(frozen=True, kw_only=True)
class Results:
    folder: Path
    jobs: Sequence[JobResult] = field(repr=False)  # those that have ended, in plan order
    total: int  # how many were planned
    mode: str = ""
    sources: Sequence[str] = ()
    pool: Sequence[str] = ()
    started: float = 0.0  # seconds since 1970
    seconds: float = 0.0  # without the pauses before resuming
    interrupted: bool = False
    running: Sequence[str] = ()  # ids of jobs that began and have not ended
    outdated: Sequence[str] = ()  # ids of jobs whose results no longer count, as they or what they need has changed
    partial: bool = False  # selectors left jobs out
    plan_size: int = 0  # how many jobs there are without selectors; 0 if that is not known
    shards: Sequence[Shard] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)  # why each matrix that was found did not run, by path
    gaps: Sequence[str] = ()  # why several folders do not add up to one run
    merged_from: Sequence[Path] = ()  # for several runs in one, whose logs are then relative to the current folder
    commit: str = ""  # the git commit that was checked out; empty outside a repository
    dirty: bool = False  # tracked files differed from it
    branch: str = ""  # empty where it is not known
    environments: Tables = field(default_factory=dict, repr=False)  # those that the keys name; serves the reports
    past: Mapping[str, Past] = field(default_factory=dict, repr=False)  # by job id; serves the reports

    @property
    def folders(self) -> Sequence[Path]:
        return self.merged_from or (self.folder,)

    @property
    def as_past(self) -> PastRun:
        return PastRun(self.started, self.commit, self.dirty)

    @cached_property
    def failed(self) -> list[JobResult]:
        """Lists the jobs that fail the run: failures and time-outs, unless their step allows failure."""
        return [job for job in self.jobs if job.failed and not job.allow_failure]

    @property
    def unfinished(self) -> int:
        """Counts the jobs that have no result."""
        return max(self.total - len(self.jobs), len(self.running))

    @property
    def counts(self) -> Counter[Status]:
        return Counter(map(attrgetter("status"), self.jobs))

    @property
    def ok(self) -> bool:
        return not (self.failed or self.interrupted or self.unfinished or self.gaps or self.counts["cancelled"])

    def log_path(self, job: JobResult) -> str | None:
        """Returns the path of the job's log, from the current folder."""
        return str(self.folder / job.log) if job.log else None


def finite(value: float | None) -> float | None:
    """Turns NaN and infinity into `None`, since JSON cannot hold them."""
    return value if value is not None and math.isfinite(value) else None


def differing_values(params: Mapping[str, Scalar], others: Mapping[str, Scalar]) -> str:
    """Returns the entries of `params` that differ from `others`, as text such as `precision=fp32`."""
    return ",".join(f"{name}={value}" for name, value in params.items() if str(value) != str(others.get(name)))
