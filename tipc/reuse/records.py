"""Checks the results of earlier runs against the jobs and the files as they are today."""

import math
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple, Protocol

from tipc.model.curves import read_curves
from tipc.model.environment import Facts
from tipc.model.job import EdgeKind, Group, Job
from tipc.model.key import Difference
from tipc.model.paths import in_folders, job_folder
from tipc.model.repeats import compared_files
from tipc.model.results import JobResult
from tipc.reuse.files.index import here_since
from tipc.reuse.keys import Keys
from tipc.stamps import content_digest, digest_of, is_intact, stamp
from tipc.store.history.database import HistoryError, history_path
from tipc.store.history.latest import last_launches
from tipc.store.history.pending import catch_up, check_runs_are_remembered
from tipc.store.journal_reader import Entry, ServiceStart
from tipc.store.last_runs import LastRuns, basis_of


class Records(Protocol):
    """Gives the results of earlier runs. They come from a journal for `--resume`, or the history for `--changed`."""

    entries: dict[str, Entry]  # This has each job's latest result.
    last_runs: LastRuns
    other_modes: LastRuns
    broke_off: set[str]  # These jobs have not passed since their command last started.
    services: dict[str, ServiceStart]
    environments: dict[str, Facts]


class Standing(NamedTuple):
    """Says whether a job's latest result is still valid. The jobs that it depends on are checked separately."""

    difference: Difference | None = None
    may_be_gone: bool = False  # The job's output may be gone, which matters only if another job needs it.


class Inspector:
    """Checks whether earlier results are still valid. It does all the file reading that the reuse decision needs."""

    def __init__(self, records: Records, keys: Keys, folder: str, own_paths: Collection[str]) -> None:
        self._records, self._keys, self._folder, self._own_paths = records, keys, os.path.abspath(folder), own_paths
        self._content_digest = cache(content_digest)  # Many jobs may share one large file.
        self._exists, self._here_since = cache(os.path.exists), here_since()
        keys.recall(records.environments)

    def standings(self, jobs: Sequence[Job]) -> dict[str, Standing]:
        """Returns, by job id, whether each earlier pass is still valid."""
        references = {other for job in jobs if job.edges for other in job.targets(EdgeKind.REFERENCE)}
        needed_folders = {other for job in jobs for other in job.named_needs.values()}
        locks = {job.rules.file.key: job.rules.file.lock for job in jobs}
        overwritten_at = _overwrite_times(locks) if self._records.entries and any(locks.values()) else {}
        found = {}
        for job in jobs:
            entry = self._records.entries.get(job.id)
            if entry and entry.result.status == "passed":
                difference = (
                    self._keys.pending_update(job)
                    or self.difference(job, entry)
                    or self._keys.stricter_limit(job, entry.result)
                    or self._lost_output(job, entry.result, job.id in references, job.id in needed_folders)
                )
                is_overwritten = overwritten_at.get(job.rules.file.key, 0) > (entry.result.started or 0)
                found[job.id] = Standing(difference, is_overwritten or self._may_be_gone(job, entry))
            elif start := self._records.services.get(job.id):
                # This service ran but has no pass. Check whether its job has changed since the service started.
                found[job.id] = Standing(self._keys.difference(job, *start))
        return found

    def difference(self, job: Job, entry: Entry) -> Difference | None:
        """Returns why an earlier result, passed or not, is out of date for this job, or `None` if it is current."""
        result = entry.result
        if job.edges and entry.follows is not None and not set(basis_of(result, job)) <= set(entry.follows):
            return Difference("it follows other jobs than it did")
        # The `allow_failure` pattern may have changed.
        if result.failed and (job.rules.allowed_error or not job.rules.allow_failure):
            return Difference("it failed last time")
        if result.stored and result.stored != " ".join(map(self._content_digest, self._real(job).rules.stored)):
            return Difference("a file that it must agree with has changed")
        has_begun = result.attempts or result.key
        return self._keys.difference(job, result.key, result.started or 0) if has_begun else None

    def _lost_output(self, job: Job, result: JobResult, is_reference: bool, shares_folder: bool) -> Difference | None:
        rules = self._real(job).rules if job.rules.creates or job.rules.agree else job.rules
        for path in rules.creates:
            if not os.path.exists(path):
                return Difference(f"{path}, which it creates, is gone")
        if rules.creates and not is_intact(rules.creates, result.created, self._own_paths):
            return Difference("what it creates is not as it left it")
        if is_reference:
            files = compared_files(rules, self._job_folder(job.id), rules.repeat)
            if result.compared != digest_of(map(stamp, files)):
                return Difference("the files that its variants are compared with are not as it left them")
            if result.curves and not read_curves(os.path.join(self._folder, result.log or "")):
                return Difference("the curves that its variants are compared with are gone")
        if shares_folder and "job.dir" in rules.late_names and not os.path.isdir(self._job_folder(job.id)):
            return Difference("other jobs use its folder, which is gone")
        return None

    def _may_be_gone(self, job: Job, entry: Entry) -> bool:
        """Guesses whether the files that a job wrote last time may be gone.

        Without `creates`, tipc does not know which files those are. So it looks for hints, such as a deleted run
        folder.
        """
        if job.rules.creates:
            return False
        if (entry.result.started or 0) < self._here_since:
            return True  # It ran in another checkout.
        if self._records.other_modes.latest([Group(job.rules.file.key, job.step)]) > entry.moment:
            return True  # A run in another mode may have overwritten the output.
        traces = entry.result.reused_from, job.rules.log and self._real(job).rules.log
        return not all(map(self._exists, filter(None, traces)))

    def _real(self, job: Job) -> Job:
        return in_folders(job, self._job_folder)

    def _job_folder(self, job_id: str) -> str:
        entry = self._records.entries.get(job_id)
        return job_folder((entry and entry.result.reused_from) or self._folder, job_id)


def _overwrite_times(locks: Mapping[str, str | None]) -> dict[str, float]:
    """Returns, for each matrix with a `lock`, the latest time at which another matrix may have overwritten its output.

    Matrices that share a lock may write to the same files, so output from before that time cannot be trusted.
    `locks` maps each matrix file in this run to the name of its lock, or to `None`.
    """
    last_outsider = math.inf
    with suppress(HistoryError):
        if history_path():
            check_runs_are_remembered()
            catch_up(even_running=True)
            # The history does not record locks, so any matrix outside this run may share one.
            last_outsider = max((time for file, time in last_launches().items() if file not in locks), default=0)
    users = Counter(locks.values())
    return {file: math.inf if users[lock] > 1 else last_outsider for file, lock in locks.items() if lock}
