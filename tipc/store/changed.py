"""`--changed`: which jobs a new run may leave out, going by the history."""

import math
from pathlib import Path

from tipc.model.job import Job
from tipc.store.resume import Resume


class Changed(Resume):
    """Without `inputs`, nothing tells whether a job's code has changed, so it runs."""

    def why_run(self, job: Job, briefly: bool = False) -> str | None:
        return super().why_run(job, briefly) if self._inputs.has_inputs(job) else "it has no `inputs`"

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

    def _is_unchanged(self, service: Job) -> bool:
        return self._inputs.has_inputs(service) and super()._is_unchanged(service)
