"""Which jobs a resumed run may leave out."""

import hashlib
import math
import os
from collections.abc import Mapping
from typing import NamedTuple

from tipc.plan.job import Grant, Job
from tipc.runner.events import JobResult
from tipc.runner.logs import job_folder


class Straggler(NamedTuple):
    """A launch that the journal saw begin and not end."""

    token: str
    host: str
    executor: str


class History(NamedTuple):
    """What earlier runs in this folder recorded."""

    results: Mapping[str, JobResult]
    last_run: Mapping[str, int]  # by job id: the journal line at which its command was last started
    stragglers: tuple[Straggler, ...]


def fingerprint(job: Job) -> str:
    """A digest of the job as planned, checks included. Its cards and port may differ from run to run."""
    rules = job.rules
    checks = [(m.name, m.pattern.pattern, m.minimum, m.maximum) for m in rules.metrics]
    facts = (job.command, job.cwd, sorted(job.env.items()), checks, [p.pattern for p in rules.fail_on], rules.creates)
    return hashlib.blake2s(ascii(facts).encode(), digest_size=12).hexdigest()


class Resumption:
    def __init__(self, history: History, folder: str) -> None:
        self.history, self._folder = history, folder
        # When each job, step and file last ran: at a line of the journal, or in this run.
        self._last_run: dict[str, float] = {}
        for job_id, line in history.last_run.items():
            self._note(job_id, line)

    def note_ran(self, job: Job) -> None:
        self._note(job.id, math.inf)

    def reusable(self, job: Job) -> bool:
        """Asked once all that the job waits for has ended."""
        earlier, file = self.history.results.get(job.id), job.rules.file.key
        if earlier is None or earlier.status != "passed" or earlier.fingerprint != fingerprint(job):
            return False
        if job.rules.creates:  # what needs it would not find its files
            created = job.granted(Grant(folder=job_folder(self._folder, job.id))).rules.creates
            if not all(map(os.path.exists, created)):
                return False
        # A clean-up or a summary too is out of date once what it follows has run again.
        awaited = [*job.needs, *(f"{file}:{step}:" for step in job.rules.after)]
        if job.rules.always and self._last_run.get(f"{file}:") == math.inf:
            return False
        return all(self._last_run.get(key, 0) <= self._last_run.get(job.id, 0) for key in awaited)

    def _note(self, job_id: str, when: float) -> None:
        file, step = f"{job_id}:".split(":")[:2]
        for key in (job_id, f"{file}:{step}:", f"{file}:"):
            self._last_run[key] = max(when, self._last_run.get(key, 0))
