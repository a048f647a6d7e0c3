"""Lets `ab` and `bisect` run a job's prerequisites, such as a build, once for each commit and not in every round."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

from tipc.model.job import EdgeKind, Job
from tipc.model.paths import in_folders, job_folder
from tipc.model.results import JobResult
from tipc.model.reuse import Reuse
from tipc.shell.mentions import words_in
from tipc.stamps import is_intact
from tipc.store.last_runs import LastRuns

_MOST_FILES = 1000  # Only this many are looked at in a folder, since it may be a data set.


class _Kept(NamedTuple):
    result: JobResult
    creates: tuple[str, ...]
    named: frozenset[str]  # It may have written these, if it has no `creates`.
    moment: int


class SetUp(Reuse):
    """Remembers the results of builds and other prerequisites at one commit, so that they need not run again.

    Failures are remembered too. Otherwise a broken build would run again for each job that needs it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._kept: dict[str, _Kept] = {}
        self._passed: set[str] = set()
        self._left: dict[str, int] = {}  # This has the state of each named path when this side last ran.
        self._last_runs, self._clock = LastRuns(), count(1)
        self.begin((), Path())

    def begin(self, wanted: Collection[str], folder: Path) -> None:
        """Starts a round at this commit. The `wanted` jobs run afresh, but their prerequisites may be reused."""
        self._wanted, self._folder = wanted, str(folder)
        # The other side may have put its own build or model in a place that both use.
        changed = {path for path, state in self._left.items() if _state_of(path) != state}
        self._kept = {job_id: kept for job_id, kept in self._kept.items() if not kept.named & changed}

    def end(self) -> None:
        self._left = {path: _state_of(path) for path in {path for kept in self._kept.values() for path in kept.named}}

    def earlier_pass(self, job: Job) -> JobResult | None:
        kept = self._kept.get(job.id)
        if kept is None or job.id in self._wanted or self._last_runs.latest(job.follows) > kept.moment:
            return None
        if kept.creates and not is_intact(kept.creates, kept.result.created, ()):
            return None
        return replace(kept.result)

    def may_skip(self, job: Job) -> bool:
        """Says whether to try the job's `skip_if`.

        The answer is no for a job that `ab` or `bisect` is measuring and that has already passed at this commit.
        Otherwise `skip_if` could find the first round's output, and skip the job in every later round.
        """
        return not (job.id in self._wanted and job.id in self._passed)

    def note(self, job: Job, result: JobResult) -> None:
        if not result.attempts or job.is_service:
            return
        self._last_runs.note_run(job.key, moment := next(self._clock))
        self._kept.pop(job.id, None)
        # As in a resumed run, a step that comes `after` others may have undone any work that `creates` does not name.
        if job.rules.always or any(edge.kind is EdgeKind.ENDED and not edge.order_only for edge in job.edges):
            self._kept = {job_id: kept for job_id, kept in self._kept.items() if kept.creates}
        if result.status == "passed":
            self._passed.add(job.id)
        # A job that has failed only now and then gets another try.
        if not job.rules.always and (result.status == "passed" or job.id not in self._passed):
            creates = in_folders(job, self._job_folder).rules.creates
            earlier = replace(result, reused_from=self._folder, log=f"{self._folder}/{result.log}")
            self._kept[job.id] = _Kept(earlier, creates, frozenset(() if creates else _named_paths(job)), moment)

    def _job_folder(self, job_id: str) -> str:
        kept = self._kept.get(job_id)
        return job_folder((kept and kept.result.reused_from) or self._folder, job_id)


def _named_paths(job: Job) -> Iterator[str]:
    """Yields the existing files and folders that the job's commands and environment variables mention.

    Output files count, as in `> out.txt`. The current folder and the folders above it do not.
    """
    for word in chain(job.env.values(), *(words_in(text, job.env, with_outputs=True) for text in job.texts)):
        path = os.path.abspath(os.path.join(job.cwd, os.path.expanduser(word)))
        if (os.path.isfile(path) or os.path.isdir(path)) and not Path.cwd().is_relative_to(path):
            yield path


def _state_of(path: str) -> int:
    inside = (os.path.join(folder, name) for folder, folders, files in os.walk(path) for name in files + folders)
    return hash(tuple(_times([path, *islice(inside, _MOST_FILES)])))


def _times(paths: Iterable[str]) -> Iterator[int]:
    for path in paths:
        with suppress(OSError):
            yield os.stat(path).st_ctime_ns
