"""Defines the events that a run sends to its listeners, such as the terminal display and the journal."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tipc.masking import Masker
from tipc.model.environment import Facts
from tipc.model.job import Job
from tipc.model.key import Key
from tipc.model.results import JobResult, Scope


class RunStarted(NamedTuple):
    mode: str
    sources: tuple[str, ...]
    total: int
    partial: bool  # Selectors left jobs out.
    slots: int  # At most this many jobs run at once.
    pool: tuple[str, ...]
    executor: str
    scope: Scope
    left_out: Mapping[str, str]  # It maps the path of each matrix that does not run to the reason.
    settings: Mapping[str, Any]  # `--resume` and `--failed` apply these options again.
    name: str = ""  # This is the run folder's name, by which a copy of the folder is recognised.
    commit: str = ""
    dirty: bool = False
    branch: str = ""
    interactive: bool = False

    @property
    def is_serial(self) -> bool:
        return self.slots == 1


class Launching(NamedTuple):
    """A job's process is about to start.

    This is recorded in advance, so that a later run can find the process if tipc dies.
    """

    job: Job
    token: str
    probe: bool  # The process is the job's `skip_if` command.
    continues: bool = False  # The job is a service that is unchanged since its earlier clients passed.
    key: Key | None = None


class EnvironmentSeen(NamedTuple):
    """Carries facts about an environment, such as package versions. Later results refer to them by `digest`."""

    digest: str
    facts: Facts


class JobStarted(NamedTuple):
    job: Job
    attempt: int
    cards: tuple[str, ...]
    node: str
    repeat: int = 1


class JobOutput(NamedTuple):
    """The job's log has grown."""

    job: Job
    log: str
    size: int


class ServiceReady(NamedTuple):
    job: Job


class JobRetrying(NamedTuple):
    job: Job
    reason: str


class JobWaiting(NamedTuple):
    """The job's command has ended, but it cannot be judged until its reference job has ended too."""

    job: Job
    reference: str


class JobFinished(NamedTuple):
    job: Job
    result: JobResult


class Notice(NamedTuple):
    text: str


class RunFinished(NamedTuple):
    interrupted: bool


Event = (
    RunStarted
    | Launching
    | EnvironmentSeen
    | JobStarted
    | JobOutput
    | ServiceReady
    | JobRetrying
    | JobWaiting
    | JobFinished
    | Notice
    | RunFinished
)
Listener = Callable[[Event], None]


def masked(event: Event, mask: Masker) -> Event:
    """Returns the event with its secrets masked, so that it is safe to store or show."""
    if isinstance(event, JobFinished) and not event.result.reused:  # A reused result is masked already.
        mask.learn_from(*event.job.texts)
        return event._replace(result=_masked_result(event.result, mask))
    if isinstance(event, JobStarted):
        return event._replace(job=replace(event.job, command=mask(event.job.command)))
    if isinstance(event, RunStarted):
        return event._replace(left_out={path: mask(reason) for path, reason in event.left_out.items()})
    if isinstance(event, JobRetrying):
        return event._replace(reason=mask(event.reason))
    return Notice(mask(event.text)) if isinstance(event, Notice) else event


def _masked_result(result: JobResult, mask: Masker) -> JobResult:
    """Returns the result with its secrets masked. `tail` and `tests` were already masked when they were read."""
    return replace(
        result,
        command=mask(result.command),
        cwd=mask(result.cwd),
        reason=mask(result.reason),
        rerun=result.rerun and mask(result.rerun),
        warnings=tuple(map(mask, result.warnings)),
        agreed=tuple(map(mask, result.agreed)),
        earlier_attempts=tuple(each._replace(reason=mask(each.reason)) for each in result.earlier_attempts),
    )
