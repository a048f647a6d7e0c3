"""`--changed`: which jobs a new run may leave out, going by the history."""

import math
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from tipc.inputs.tracker import Tracker
from tipc.model.job import EdgeKind, Group, Job
from tipc.store.history.latest import Latest
from tipc.store.resume import Resume


class Changed(Resume):
    """Without `inputs`, nothing tells whether a job's code has changed, so it runs."""

    def __init__(
        self, record: Latest, folder: str, own_paths: Collection[str], inputs: Tracker, timeout: float | None
    ) -> None:
        """`timeout` is that of `--timeout`."""
        super().__init__(record, folder, own_paths, inputs)
        self._timeout, self._other_modes = timeout, record.other_modes

    def why_run(self, job: Job, briefly: bool = False) -> str | None:
        if not self._inputs.has_inputs(job):
            return "it has no `inputs`"
        if (reason := super().why_run(job, briefly)) or not (limit := self._timeout or job.rules.timeout):
            return reason
        result = self._record.entries[job.id].result
        is_too_slow = not job.is_service and result.seconds > limit * job.rules.repeat * result.attempts
        return "it took longer than its time limit now allows" if is_too_slow else None

    def origins(self) -> set[Path]:
        """The earlier run folders from which jobs of this run may read."""
        entries = (self._record.entries.get(job_id) for job_id in self._needed_folders | self._references)
        return {Path(entry.result.reused_from) for entry in entries if entry and entry.result.reused_from}

    def suppose_run(self, job: Job) -> None:
        """For a plan, which runs nothing. A job that was skipped last time is taken to be skipped again."""
        entry = self._record.entries.get(job.id)
        if job.rules.skip_if and entry and entry.result.status == "skipped":
            self._last_runs.note_skip(job.key, job.follows)
        elif not self.continues(job):
            self._last_runs.note_run(job.key, math.inf)

    def _lost_needs(self, jobs: Sequence[Job], running: set[str]) -> list[Job]:
        """As on a new CI machine. Without this, what needs them would fail in every later run too."""
        needed: set[str] = set()
        for job in reversed(jobs) if running else ():
            if job.id in running or (job.is_service and job.id in needed):
                needed.update(job.targets(EdgeKind.PASSED, EdgeKind.READY))
        needed -= running
        return [job for job in jobs if job.id in needed and not job.is_service and self._may_be_lost(job)]

    def _may_be_lost(self, job: Job) -> bool:
        """Only `creates` says what a job makes. Without it, its run folder and its `log` are the signs of that."""
        if job.rules.creates or not (entry := self._record.entries.get(job.id)):
            return False
        if self._other_modes.latest([Group(job.key.file, job.step)]) > entry.moment:
            return True  # that may have written over what this one made
        traces = entry.result.reused_from, job.rules.log and self._real_rules(job).log
        return not all(map(os.path.exists, filter(None, traces)))

    def _is_unchanged(self, service: Job) -> bool:
        return self._inputs.has_inputs(service) and super()._is_unchanged(service)
