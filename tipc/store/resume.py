"""Which jobs a resumed run may leave out."""

import math
import os
from collections.abc import Collection, Sequence

from tipc.model.fingerprint import fingerprint
from tipc.model.job import EdgeKind, Job
from tipc.model.paths import in_folder
from tipc.model.results import JobResult
from tipc.model.reuse import Reuse
from tipc.stamps import digest_of, stamp
from tipc.store.journal_reader import Entry, Journal
from tipc.store.last_runs import basis_of
from tipc.store.undone import find_undone


def is_as_planned(entry: Entry, job: Job) -> bool:
    """Whether a result is that of the job as it is planned now."""
    result = entry.result
    return (
        (not result.fingerprint or result.fingerprint == fingerprint(job, skipped=result.status == "skipped"))
        and (entry.follows is None or set(basis_of(result, job)) <= set(entry.follows))
        and (job.rules.allow_failure or not result.failed)
    )


class Resume(Reuse):
    def __init__(self, journal: Journal, folder: str, own_paths: Collection[str]) -> None:
        self._journal, self._folder, self._own_paths = journal, os.path.abspath(folder), own_paths
        self._last_runs = journal.last_runs.copy()
        self._must_run: set[str] = set()
        self._continuing: set[str] = set()

    def look_ahead(self, jobs: Sequence[Job], selected: Collection[str]) -> None:
        """Find the jobs that must run because of one that comes later: a clean-up, or their reference.

        Takes all the jobs that the folder stands for, and the ids of those in this run.
        """
        again = [job for job in jobs if job.id in selected and not self._is_settled(job)]
        undone, running = find_undone(jobs, selected, again, self._journal.last_runs, self._is_intact)
        self._must_run = undone | {job.id for job in jobs if not running.isdisjoint(job.targets(EdgeKind.REFERENCE))}

    def earlier_pass(self, job: Job) -> JobResult | None:
        entry = self._journal.entries.get(job.id)
        if not entry or entry.result.status != "passed" or not entry.result.fingerprint or job.id in self._must_run:
            return None
        if not is_as_planned(entry, job) or self._last_runs.latest(job.follows) > entry.line:
            return None
        if job.rules.always and self._last_runs.latest(job.key.groups) == math.inf:
            return None  # there is something new to clean up after
        # What needs it would not find its files.
        is_there = not job.rules.creates or all(map(os.path.exists, in_folder(job, self._folder).rules.creates))
        return entry.result if is_there else None

    def may_skip(self, job: Job) -> bool:
        return job.id not in self._journal.broke_off

    def consider_service(self, job: Job) -> None:
        is_same = self._journal.services.get(job.id) == fingerprint(job)
        is_current = self._last_runs.latest(job.follows) <= self._last_runs.latest([job.id])
        # A service's checks judge what its clients made it print, so until they have passed, all clients run again.
        is_unchecked = (job.rules.metrics or job.rules.fail_on) and job.id in self._journal.broke_off
        if is_same and is_current and not is_unchecked:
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

    def _is_settled(self, job: Job) -> bool:
        """Whether it is likely to be left out, unless something that it follows runs again."""
        entry = self._journal.entries.get(job.id)
        return bool(self.earlier_pass(job)) or bool(entry and entry.result.status == "skipped" and job.rules.skip_if)

    def _is_intact(self, job: Job) -> bool:
        recorded = entry.result.created if (entry := self._journal.entries.get(job.id)) else ""
        paths = in_folder(job, self._folder).rules.creates
        return not recorded or recorded == digest_of(stamp(path, self._own_paths) for path in paths)
