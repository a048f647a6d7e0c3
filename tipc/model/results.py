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
MOST_COUNTED = 20_000  # A larger `plan_size` may include jobs that `exclude` and `when` drop.


class Case(NamedTuple):
    """Describes one of the tests inside a job, as its `junit` file reports it."""

    name: str
    classname: str
    status: str  # It is "passed", "failed" or "skipped".
    seconds: float = 0.0
    message: str = ""  # It says why the test failed or was skipped.
    details: str = ""  # This is the end of the traceback.

    @property
    def full_name(self) -> str:
        return f"{self.classname}.{self.name}" if self.classname else self.name


class FailedAttempt(NamedTuple):
    """Describes an attempt that failed, after which the job was tried again."""

    reason: str
    exit_code: int | None
    log: str  # The path is relative to the run folder.
    tail: str


class Stack(NamedTuple):
    """Holds the stack trace of one or more processes of a job, taken when the job was ended as hung."""

    processes: Sequence[str]  # Each is a name such as "rank 1".
    text: str  # It shows the threads and frames, or says why they could not be read.


@dataclass(slots=True, kw_only=True)
class JobResult:
    """Says how one job ended. The fields are those of the job's `finished` line in `results.jsonl`."""

    id: str
    source: str = ""
    step: str
    params: Mapping[str, Scalar]
    command: str
    cwd: str = "."
    status: Status
    exit_code: int | None = None
    attempts: int = 0
    seconds: float = 0.0  # This covers all attempts, but no time in a queue.
    metrics: Mapping[str, float | None] = field(default_factory=dict)  # `None` stands for NaN and infinity.
    better: Mapping[str, str] = field(default_factory=dict)  # Each is "higher" or "lower".
    log: str | None = None  # The path is relative to the run folder.
    reason: str = ""  # It says why the job did not pass.
    blocked_by: str | None = None  # This failed job kept it from running.
    tail: str = ""  # This is the end of the output.
    allow_failure: bool = False
    position: int = 0  # This is the job's index in the plan.
    started: float | None = None  # This is in seconds since 1970.
    gpus: tuple[str, ...] = ()
    node: str | None = None
    rerun: str | None = None  # This command runs just this job.
    created: str = ""  # This is a digest of the `creates` files when the job ended.
    warnings: Sequence[str] = ()  # These problems do not fail the job.
    peak_memory: int | None = None  # This is the most bytes that any one process had in RAM.
    peak_gpu_memory: int | None = None  # This is the most bytes that the job had on any one card.
    reused: bool = False  # The job passed earlier, and did not run again.
    tolerances: Mapping[str, str] = field(default_factory=dict)  # A metric may move this far between runs.
    units: Mapping[str, str] = field(default_factory=dict)
    resolutions: Mapping[str, float] = field(default_factory=dict)  # Each is 0.01 for `1.25`.
    samples: Mapping[str, Sequence[float | None]] = field(default_factory=dict)  # Each repeat gives a value.
    reference: str | None = None  # This is the id of the job that `against` names.
    lacks_reference: bool = False  # The job failed only because its reference did not pass.
    agreed: Sequence[str] = ()  # Each says how closely one file agrees.
    compared: str = ""  # This is a digest of the files for comparison with a variant, taken when the job ended.
    stored: str = ""  # This is a digest of the content of the `with` and `golden` files.
    curves: Mapping[str, int] = field(default_factory=dict)  # These count points, which are stored beside the log.
    tests: Sequence[Case] = ()
    earlier_attempts: Sequence[FailedAttempt] = ()
    stacks: Sequence[Stack] = ()  # They are taken at a time-out. A process that differs from the rest is first.
    unexpected_pass: bool = False  # The job passed, although the `when` of `allow_failure` names it.
    key: Key | None = None  # It is `None` if the job never started, or ran under an earlier release.
    time_limit: float | None = None  # Each attempt was allowed this many seconds.
    reused_from: str | None = None  # The job really ran in this other run folder.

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
    plan: str  # All the shards of one plan share this digest.


class Scope(NamedTuple):
    """Says which jobs a run folder should have results for. Each `--resume` adds the jobs that it selects."""

    selections: Sequence[Mapping[str, Any]]  # Each run adds its selectors.
    planned: Mapping[str, int]  # It maps each matrix's key to the number of jobs that are selected now.
    files: Mapping[str, str]  # It maps each matrix's key to its path.
    shards: Sequence[Shard] = ()
    obsolete: Sequence[str] = ()  # These jobs have a result, but are no longer planned.
    outdated: Sequence[str] = ()  # These jobs have changed since their result.
    plan_size: int = 0  # This counts the jobs without selectors. It is 0 if that is not known.


@dataclass(frozen=True, kw_only=True)
class Results:
    folder: Path
    jobs: Sequence[JobResult] = field(repr=False)  # These have ended, and are in plan order.
    total: int  # This counts the planned jobs.
    mode: str = ""
    sources: Sequence[str] = ()
    pool: Sequence[str] = ()
    started: float = 0.0  # This is in seconds since 1970.
    seconds: float = 0.0  # The pauses before resuming do not count.
    interrupted: bool = False
    running: Sequence[str] = ()  # These jobs began and have not ended.
    outdated: Sequence[str] = ()  # These jobs' results no longer count, as they or what they need has changed.
    partial: bool = False  # Selectors left jobs out.
    plan_size: int = 0  # This counts the jobs without selectors. It is 0 if that is not known.
    shards: Sequence[Shard] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)  # It maps each matrix that did not run to the reason.
    gaps: Sequence[str] = ()  # These say why several folders do not add up to one run.
    merged_from: Sequence[Path] = ()  # If runs were merged, log paths are relative to the current folder.
    commit: str = ""  # It is empty outside a git repository.
    dirty: bool = False  # Tracked files differed from the commit.
    branch: str = ""  # It is empty if it is not known.
    environments: Tables = field(default_factory=dict, repr=False)  # The jobs' keys refer to these tables.
    past: Mapping[str, Past] = field(default_factory=dict, repr=False)  # The keys are job ids.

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
        """Returns a path at which the job's log can be opened, or `None` if the job has no log."""
        return str(self.folder / job.log) if job.log else None


def finite(value: float | None) -> float | None:
    """Turns NaN and infinity into `None`, since JSON cannot hold them."""
    return value if value is not None and math.isfinite(value) else None


def differing_values(params: Mapping[str, Scalar], others: Mapping[str, Scalar]) -> str:
    """Returns the entries of `params` that differ from `others`, as text such as `precision=fp32`."""
    return ",".join(f"{name}={value}" for name, value in params.items() if str(value) != str(others.get(name)))
