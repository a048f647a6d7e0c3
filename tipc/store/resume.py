"""Which jobs a run may leave out, because an earlier result still holds."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Protocol

from tipc.inputs.tracker import Tracker
from tipc.model.fingerprint import fingerprint
from tipc.model.job import EdgeKind, Job
from tipc.model.paths import in_folders, job_folder
from tipc.model.repeats import compared_files
from tipc.model.results import JobResult
from tipc.model.reuse import Reuse
from tipc.model.rules import Rules
from tipc.stamps import content_digest, digest_of, stamp
from tipc.store.journal_reader import Entry, ServiceStart
from tipc.store.last_runs import LastRuns, basis_of
from tipc.store.undone import find_undone

_FATES = {"timeout": "timed out", "failed": "failed", "passed": "passed"}
_ALWAYS = "it is marked `always`, and other jobs run"


class Record(Protocol):
    """What is known of earlier runs: one folder's journal, or the history."""

    entries: dict[str, Entry]
    last_runs: LastRuns
    broke_off: set[str]
    services: dict[str, ServiceStart]


class Resume(Reuse):
    def __init__(self, record: Record, folder: str, own_paths: Collection[str], inputs: Tracker) -> None:
        self._record, self._folder, self._own_paths = record, os.path.abspath(folder), own_paths
        super().__init__(record.broke_off)
        self._inputs = inputs
        inputs.edits.recall(entry.result.inputs for entry in record.entries.values())
        self._last_runs = record.last_runs.copy()
        self._must_run: dict[str, str] = {}  # with the reason
        self._references: set[str] = set()
        self._needed_folders: set[str] = set()  # the ids of jobs whose `job.dir` others use
        self._continuing: set[str] = set()
        self._content_digest = cache(content_digest)  # many jobs may share one large file

    def is_as_planned(self, entry: Entry, job: Job) -> bool:
        """Whether a result is that of the job as it is planned now, with its files as they are now."""
        return self._difference(entry, job) is None

    def look_ahead(self, jobs: Sequence[Job], selected: Collection[str]) -> None:
        """Find the jobs that must run because of one that comes later: a clean-up, a variant, or a user of its folder.

        Takes all the jobs that the folder stands for, and the ids of those in this run.
        """
        self._references = {other for job in jobs if job.edges for other in job.targets(EdgeKind.REFERENCE)}
        self._needed_folders = {other for job in jobs for other in job.named_needs.values()}
        if not any(job.edges or job.rules.always for job in jobs):
            return
        again = [job for job in jobs if job.id in selected and not self._is_settled(job)]
        lost: list[Job] = []
        while True:
            undone, running = find_undone(jobs, selected, again, self._record.last_runs, self._is_intact)
            # A variant may be asked about before its reference, so it must be known now whether that will run.
            more = [job for job in self._drawn_in(jobs, running) if job.id in selected] if self._references else []
            needs = self._lost_needs(jobs, running)
            if not (more or needs):
                break
            again += more + needs
            lost += needs
        self._must_run = dict.fromkeys(
            undone, "a job that comes after it runs, and a clean-up may have undone its work"
        )
        self._must_run |= {job.id: "a job that needs it runs, and what it made may be gone" for job in lost}
        for job in jobs if self._references else ():
            if not running.isdisjoint(job.targets(EdgeKind.REFERENCE)):
                self._must_run[job.id] = "its reference runs again"
        # In parallel, an `always` job may be asked about before the jobs ahead of it have run.
        busy_files: set[str] = set()
        for job in jobs if running else ():
            if job.rules.always and job.key.file in busy_files:
                self._must_run.setdefault(job.id, _ALWAYS)
            if job.id in running and not job.is_service:
                busy_files.add(job.key.file)

    def earlier_pass(self, job: Job) -> JobResult | None:
        return None if self.why_run(job, briefly=True) else self._record.entries[job.id].result

    def why_run(self, job: Job, briefly: bool = False) -> str | None:
        """`briefly` is for a caller that shows the reason to nobody."""
        if not (entry := self._record.entries.get(job.id)):
            return "it broke off when it last ran" if job.id in self._record.broke_off else "it has no earlier result"
        result = entry.result
        if result.status != "passed" or not result.fingerprint:
            return f"it {_FATES.get(result.status, f'was {result.status}')} last time"
        if difference := self._difference(entry, job, briefly):
            return difference
        if job.edges and (latest := self._last_runs.latest(job.follows)) > entry.moment:
            cause = max(job.follows, key=lambda target: self._last_runs.latest([target]))
            name = cause if isinstance(cause, str) else f"the step {cause.step}"
            return f"it follows {name}, which {'runs again' if latest == math.inf else 'has run since'}"
        if job.rules.always and self._last_runs.latest(job.key.groups) == math.inf:
            return _ALWAYS
        return self._must_run.get(job.id) or self._lost_output(job, result)

    def consider_service(self, job: Job) -> None:
        if self._is_unchanged(job):
            self._continuing.add(job.id)
        else:
            self._last_runs.note_run(job.key, math.inf)

    def continues(self, service: Job) -> bool:
        return service.id in self._continuing

    def note(self, job: Job, result: JobResult) -> None:
        if result.attempts and job.id not in self._continuing:
            self._last_runs.note_run(job.key, math.inf)
        elif result.status == "skipped":
            self._last_runs.note_skip(job.key, basis_of(result, job))

    def _difference(self, entry: Entry, job: Job, briefly: bool = True) -> str | None:
        result = entry.result
        if result.fingerprint and result.fingerprint != fingerprint(job, skipped=result.status == "skipped"):
            return "its command, variables or checks have changed"
        if job.edges and entry.follows is not None and not set(basis_of(result, job)) <= set(entry.follows):
            return "it follows other jobs than it did"
        if result.failed and (job.rules.allowed_error or not job.rules.allow_failure):  # the pattern may be new
            return "it failed last time"
        if result.stored and result.stored != " ".join(map(self._content_digest, self._real_rules(job).stored)):
            return "a file that it must agree with has changed"
        return self._changed_input(job, result.inputs, briefly) if result.attempts else None

    def _changed_input(self, job: Job, recorded: Mapping[str, str], briefly: bool = True) -> str | None:
        name = self._inputs.what_changed(job, recorded)
        return name if briefly or name is None else self._inputs.describe_change(name, recorded)

    def _lost_output(self, job: Job, result: JobResult) -> str | None:
        rules = self._real_rules(job) if job.rules.creates or job.rules.agree else job.rules
        for path in rules.creates:
            if not os.path.exists(path):
                return f"{path}, which it creates, is gone"
        # Within one folder, later jobs may well add to what it made. Since another run, anything may have happened.
        if result.reused_from and rules.creates and not self._is_intact(job):
            return "what it creates is not as it left it"
        if job.id in self._references:
            files = compared_files(rules, self._job_folder(job.id), rules.repeat)
            if result.compared != digest_of(map(stamp, files)):
                return "the files that its variants are compared with are not as it left them"
        has_folder = job.id in self._needed_folders and "job.dir" in rules.late_names
        if has_folder and not os.path.isdir(self._job_folder(job.id)):
            return "other jobs use its folder, which is gone"
        return None

    def _is_unchanged(self, service: Job) -> bool:
        start = self._record.services.get(service.id)
        is_same = start and start.fingerprint == fingerprint(service) and not self._changed_input(service, start.inputs)
        is_current = self._last_runs.latest(service.follows) <= self._last_runs.latest([service.id])
        # A service's checks judge what its clients made it print, so until they have passed, all clients run again.
        is_unchecked = service.rules._replace(creates=()).has_checks and service.id in self._record.broke_off
        return bool(is_same and is_current and not is_unchecked)

    def _drawn_in(self, jobs: Sequence[Job], running: set[str]) -> Iterator[Job]:
        """The other jobs that will run then: clients of a service that has changed, and clean-ups."""
        changed = {target for job in jobs if job.id in running and not job.is_service for target in job.key.targets}
        for job in jobs:
            is_affected = not changed.isdisjoint(job.follows)
            if job.is_service and (is_affected or not self._is_unchanged(job)):
                changed.update(job.key.targets)
            elif job.is_service or job.id in running:
                continue
            elif is_affected or (job.rules.always and not changed.isdisjoint(job.key.groups)):
                yield job

    def _lost_needs(self, jobs: Sequence[Job], running: set[str]) -> list[Job]:
        """The passed jobs that those need, and whose files may not be there any more."""
        return []

    def _is_settled(self, job: Job) -> bool:
        """Whether it is likely to be left out, unless something that it follows runs again."""
        entry = self._record.entries.get(job.id)
        return bool(self.earlier_pass(job)) or bool(entry and entry.result.status == "skipped" and job.rules.skip_if)

    def _is_intact(self, job: Job) -> bool:
        recorded = entry.result.created if (entry := self._record.entries.get(job.id)) else ""
        paths = self._real_rules(job).creates
        return not recorded or recorded == digest_of(stamp(path, self._own_paths) for path in paths)

    def _real_rules(self, job: Job) -> Rules:
        return in_folders(job, self._job_folder).rules

    def _job_folder(self, job_id: str) -> str:
        entry = self._record.entries.get(job_id)
        return job_folder((entry and entry.result.reused_from) or self._folder, job_id)
