"""Which jobs a resumed run may leave out."""

import math
import os
from collections.abc import Collection, Iterator, Sequence
from functools import cache

from tipc.model.fingerprint import fingerprint
from tipc.model.job import EdgeKind, Job
from tipc.model.paths import in_folder
from tipc.model.results import JobResult
from tipc.model.reuse import Reuse
from tipc.stamps import content_digest, digest_of, stamp
from tipc.store.journal_reader import Entry, Journal
from tipc.store.last_runs import basis_of
from tipc.store.undone import find_undone


class Resume(Reuse):
    def __init__(self, journal: Journal, folder: str, own_paths: Collection[str]) -> None:
        self._journal, self._folder, self._own_paths = journal, os.path.abspath(folder), own_paths
        self._last_runs = journal.last_runs.copy()
        self._must_run: set[str] = set()
        self._references: set[str] = set()
        self._continuing: set[str] = set()
        self._content_digest = cache(content_digest)  # many jobs may share one large file

    def is_as_planned(self, entry: Entry, job: Job) -> bool:
        """Whether a result is that of the job as it is planned now."""
        result = entry.result
        return (
            (not result.fingerprint or result.fingerprint == fingerprint(job, skipped=result.status == "skipped"))
            and (entry.follows is None or set(basis_of(result, job)) <= set(entry.follows))
            and (job.rules.allow_failure or not result.failed)
            and (not result.stored or result.stored == self._stored_digest(job))
        )

    def look_ahead(self, jobs: Sequence[Job], selected: Collection[str]) -> None:
        """Find the jobs that must run because of one that comes later: a clean-up, or their reference.

        Takes all the jobs that the folder stands for, and the ids of those in this run.
        """
        self._references = {other for job in jobs for other in job.targets(EdgeKind.REFERENCE)}
        again = [job for job in jobs if job.id in selected and not self._is_settled(job)]
        while True:
            undone, running = find_undone(jobs, selected, again, self._journal.last_runs, self._is_intact)
            # A variant may be asked about before its reference, so it must be known now whether that will run.
            more = [job for job in self._drawn_in(jobs, running) if job.id in selected] if self._references else []
            if not more:
                break
            again += more
        self._must_run = undone | {job.id for job in jobs if not running.isdisjoint(job.targets(EdgeKind.REFERENCE))}

    def earlier_pass(self, job: Job) -> JobResult | None:
        entry = self._journal.entries.get(job.id)
        if not entry or entry.result.status != "passed" or not entry.result.fingerprint or job.id in self._must_run:
            return None
        if not self.is_as_planned(entry, job) or self._last_runs.latest(job.follows) > entry.line:
            return None
        if job.rules.always and self._last_runs.latest(job.key.groups) == math.inf:
            return None  # there is something new to clean up after
        rules = in_folder(job, self._folder).rules if job.rules.creates or job.rules.compared else job.rules
        if not all(map(os.path.exists, rules.creates)):
            return None  # what needs it would not find its files
        if job.id in self._references and entry.result.compared != digest_of(map(stamp, rules.compared)):
            return None  # its variants would be compared with a file that it did not write
        return entry.result

    def may_skip(self, job: Job) -> bool:
        return job.id not in self._journal.broke_off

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

    def _is_unchanged(self, service: Job) -> bool:
        is_same = self._journal.services.get(service.id) == fingerprint(service)
        is_current = self._last_runs.latest(service.follows) <= self._last_runs.latest([service.id])
        # A service's checks judge what its clients made it print, so until they have passed, all clients run again.
        is_unchecked = service.rules._replace(creates=()).has_checks and service.id in self._journal.broke_off
        return is_same and is_current and not is_unchecked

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

    def _is_settled(self, job: Job) -> bool:
        """Whether it is likely to be left out, unless something that it follows runs again."""
        entry = self._journal.entries.get(job.id)
        return bool(self.earlier_pass(job)) or bool(entry and entry.result.status == "skipped" and job.rules.skip_if)

    def _stored_digest(self, job: Job) -> str:
        return " ".join(map(self._content_digest, in_folder(job, self._folder).rules.stored))

    def _is_intact(self, job: Job) -> bool:
        recorded = entry.result.created if (entry := self._journal.entries.get(job.id)) else ""
        paths = in_folder(job, self._folder).rules.creates
        return not recorded or recorded == digest_of(stamp(path, self._own_paths) for path in paths)
