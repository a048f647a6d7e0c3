"""Decides which jobs run and why, for both `--resume` and `--changed`. It reads and writes no files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tipc.model.job import EdgeKind, Group, Job, Target
from tipc.model.key import Difference
from tipc.reuse.records import Records, Standing
from tipc.store.last_runs import LastRuns

ALWAYS = Difference("it is marked `always`, and other jobs run")
_ADVICE = "`creates` says what a job makes"
_STATUS_VERBS = {"timeout": "timed out", "failed": "failed"}


class StepOrder(NamedTuple):
    """Describes one step: which steps run before it, and whether it might delete what they made."""

    earlier: frozenset[Group]  # The step waits for all of these, directly or not.
    may_undo: bool  # The step, or one that it waits for, has `after`, `after_matching` or `always`.


class Decision(NamedTuple):
    reasons: dict[str, Difference]  # This has a reason for each job that runs. All other jobs are reused.
    continuing: set[str]  # These services have not changed since their clients passed.


def decide(
    jobs: Sequence[Job], steps: Mapping[Group, StepOrder], records: Records, standings: Mapping[str, Standing]
) -> Decision:
    """Decides which jobs must run, and gives the reason for each.

    A job runs if its result is missing or out of date, or if a job that it depends on runs. A build also runs again if
    a test needs it and the built files may be gone.
    """
    last_runs = records.last_runs.copy()
    for job in jobs:
        if _is_likely_skipped(job, records):  # If B is skipped in the chain A, B, C, then C still depends on A.
            last_runs.note_skip(job.key, job.follows)
    reasons = {
        job.id: reason for job in jobs if (reason := _own_reason(job, records, last_runs, standings.get(job.id)))
    }
    # When one of these jobs runs, the jobs that follow it must run too.
    sources = {job.id for job in jobs if job.id in reasons and not _changes_nothing(job, records, last_runs, standings)}
    while sources and (
        more := dict(_followers(jobs, sources)) or dict(_undone(jobs, sources, steps, records, standings))
    ):
        reasons = more | reasons
        sources.update(more)
    return Decision(reasons, {job.id for job in jobs if job.is_service and job.id not in sources})


def _own_reason(job: Job, records: Records, last_runs: LastRuns, standing: Standing | None) -> Difference | None:
    if not (entry := records.entries.get(job.id)):
        return Difference(
            "it broke off when it last ran" if job.id in records.broke_off else "it has no earlier result"
        )
    if (status := entry.result.status) != "passed" or standing is None:
        return Difference(f"it {_STATUS_VERBS.get(status, f'was {status}')} last time")
    if standing.difference:
        return standing.difference
    for target in job.follows:
        if last_runs.latest([target]) > entry.moment:
            return Difference(f"it follows {_name(target)}, which has run since")
    return None


def _is_likely_skipped(job: Job, records: Records) -> bool:
    if not job.rules.skip_if or job.id in records.broke_off:
        return False
    return job.id in records.entries and records.entries[job.id].result.status == "skipped"


def _changes_nothing(job: Job, records: Records, last_runs: LastRuns, standings: Mapping[str, Standing]) -> bool:
    """Tells whether rerunning this job leaves the results of later jobs valid.

    That is true of a service that restarts unchanged, and of a job that `skip_if` will probably skip again.
    """
    if not job.is_service:
        return _is_likely_skipped(job, records)
    is_current = last_runs.latest(job.follows) <= last_runs.latest([job.id])
    # A service's checks judge what its clients made it print, so until they have passed, all clients run again.
    is_unchecked = job.rules._replace(creates=()).has_checks and job.id in records.broke_off
    return job.id in standings and not standings[job.id].difference and is_current and not is_unchecked


def _followers(jobs: Sequence[Job], sources: set[str]) -> Iterator[tuple[str, Difference]]:
    """Yields the jobs that must run because they depend on one of the jobs in `sources`, each with its reason."""
    running: set[Target] = set(sources)  # A reference may come later in the plan than its variant.
    for job in jobs:
        if job.id not in sources:
            if cause := next((target for target in job.follows if target in running), None):
                yield job.id, Difference(f"it follows {_name(cause)}, which runs again")
            elif job.rules.always and Group(job.rules.file.key) in running:
                yield job.id, ALWAYS
            else:
                continue
        running.update(job.key.targets)


def _undone(
    jobs: Sequence[Job],
    sources: set[str],
    steps: Mapping[Group, StepOrder],
    records: Records,
    standings: Mapping[str, Standing],
) -> Iterator[tuple[str, Difference]]:
    """Yields the passed jobs that must run again because a later job needs their output, which may be gone.

    Take the steps set-up, test and clean-up. The last run's clean-up may have removed what the set-up made. So if the
    test runs again, the set-up must too.
    """
    # This maps each target to the running steps that come after it.
    users: defaultdict[Target, set[Group]] = defaultdict(set)
    needed: set[str] = set()  # A running job or one of its services needs these.
    undoers = [(step, order) for step, order in steps.items() if order.may_undo]
    for job in reversed(jobs):
        own_step = job.key.groups[0]
        later = {step for target in job.key.targets for step in users.get(target, ())}
        if job.id in standings and job.id not in sources and not (job.is_service or job.rules.creates):
            ran = records.last_runs.latest([job.id])
            since = [
                step for step, order in undoers if own_step in order.earlier and records.last_runs.latest([step]) > ran
            ]
            # A step that the running one waits for would have run before it in a fresh run too.
            if undoer := next((step for step in since for user in later if _may_come_later(step, user, steps)), None):
                yield job.id, Difference(f"{_name(undoer)} has run since, and may have undone its work", _ADVICE)
            elif job.id in needed and standings[job.id].may_be_gone:
                yield job.id, Difference("a job that needs it runs, and what it made may be gone", _ADVICE)
        if job.id in sources or (job.is_service and job.id in needed):
            needed.update(job.targets(EdgeKind.PASSED, EdgeKind.READY))
        if job.id in sources and not job.rules.always:
            later.add(own_step)
        for edge in job.edges if later else ():
            if not edge.order_only and edge.kind is not EdgeKind.REFERENCE:
                users[edge.target] |= later


def _may_come_later(step: Group, user: Group, steps: Mapping[Group, StepOrder]) -> bool:
    return step != user and step not in steps[user].earlier


def _name(target: Target) -> str:
    return target if isinstance(target, str) else f"the step {target.step}"
