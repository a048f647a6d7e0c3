"""Defines the events that a run sends to its listeners: the terminal, the journal and the drivers' results file."""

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
    partial: bool  # selectors left jobs out
    slots: int  # the most jobs that can run at once
    pool: tuple[str, ...]
    executor: str
    scope: Scope
    left_out: Mapping[str, str]  # why each matrix that was found does not run, by its path
    settings: Mapping[str, Any]  # the options that `--resume` and `--failed` take again
    name: str = ""  # the run folder's name, by which a copy of the folder can be recognised
    commit: str = ""
    dirty: bool = False
    branch: str = ""
    interactive: bool = False

    @property
    def is_serial(self) -> bool:
        return self.slots == 1


class Launching(NamedTuple):
    """This is sent before a process exists, so that a later run can find the process even if this run dies."""

    job: Job
    token: str
    probe: bool  # it is the job's `skip_if` command
    continues: bool = False  # it is a service, and unchanged since earlier clients passed with it
    key: Key | None = None


class EnvironmentSeen(NamedTuple):
    """Carries a table of environment facts. It is sent once, before the first result whose key lists `digest`."""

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
    """The job's command has ended and its cards are free, but its verdict waits for its reference."""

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
    """Returns the event without secrets in any text that a listener stores or shows."""
    if isinstance(event, JobFinished) and not event.result.reused:  # a reused result was masked when it was stored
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
    """Returns the result with its secrets masked.

    Tails and tests are skipped. They were masked when they were read, before being cut short.
    """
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
