"""What a run tells its listeners: the terminal, the journal and the drivers' results file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tipc.matrix.values import Scalar
from tipc.plan.job import Job

Status = Literal["passed", "failed", "timeout", "blocked", "skipped", "cancelled"]


@dataclass(slots=True, kw_only=True)
class JobResult:
    """How one job ended. The fields are those of its `finished` line in the journal."""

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
    tail: str = ""  # the end of its output
    allow_failure: bool = False
    position: int = 0  # in the plan
    started: float | None = None  # seconds since 1970
    gpus: tuple[str, ...] = ()
    node: str | None = None
    rerun: str | None = None  # the command that runs just this job
    fingerprint: str = ""

    @property
    def failed(self) -> bool:
        return self.status in ("failed", "timeout")

    @property
    def flaky(self) -> bool:
        """It passed, but not at the first attempt."""
        return self.status == "passed" and self.attempts > 1


class RunStarted(NamedTuple):
    mode: str
    sources: tuple[str, ...]
    total: int
    partial: bool  # selectors left jobs out
    slots: int  # the most jobs that can run at once
    pool: tuple[str, ...]
    executor: str
    obsolete: tuple[str, ...] = ()  # jobs of earlier runs in this folder that are no longer in the plan

    @property
    def is_serial(self) -> bool:
        return self.slots == 1


class Launching(NamedTuple):
    """Sent before a process exists, so that a later run can find it whatever happens to this one."""

    job: Job
    token: str
    probe: bool  # it is the job's `skip_if` command


class JobStarted(NamedTuple):
    job: Job
    attempt: int
    cards: tuple[str, ...]
    node: str


class JobOutput(NamedTuple):
    """The job's log has grown."""

    job: Job
    log: str
    size: int


class JobRetrying(NamedTuple):
    job: Job
    reason: str


class JobFinished(NamedTuple):
    job: Job
    result: JobResult
    reused: bool = False  # it passed earlier in this folder, and did not run again


class Notice(NamedTuple):
    text: str


class RunFinished(NamedTuple):
    interrupted: bool


Event = RunStarted | Launching | JobStarted | JobOutput | JobRetrying | JobFinished | Notice | RunFinished
Listener = Callable[[Event], None]
