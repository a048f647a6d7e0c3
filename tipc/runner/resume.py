"""Which jobs a resumed run may leave out."""

import hashlib
import os
from collections.abc import Mapping
from typing import NamedTuple

from tipc.plan.job import Job
from tipc.runner.events import JobResult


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
    def __init__(self, history: History) -> None:
        self.history = history
        self._ran: set[str | tuple[str, ...]] = set()

    def note_ran(self, job: Job) -> None:
        self._ran.update((job.id, (job.rules.file.key, job.step), (job.rules.file.key,)))

    def reusable(self, job: Job) -> bool:
        """Asked once all that the job waits for has ended."""
        earlier, last_run, file = self.history.results.get(job.id), self.history.last_run, job.rules.file.key
        if earlier is None or earlier.status != "passed" or earlier.fingerprint != fingerprint(job):
            return False
        if not all(map(os.path.exists, job.rules.creates)):  # what needs it would not find its files
            return False
        # A clean-up or a summary is out of date once what it follows has run again.
        followed = [(file, step) for step in job.rules.after] + ([(file,)] if job.rules.always else [])
        # A need may also have run again in a resumed run that ended before it reached this job.
        return self._ran.isdisjoint((*job.needs, *followed)) and all(
            last_run.get(need, 0) <= last_run.get(job.id, 0) for need in job.needs
        )
