"""Records what each job ran with, and says later whether that has changed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from tipc.errors import TipcError
from tipc.inputs.commands import MAY_WRITE, named_files
from tipc.inputs.contents import ABSENT, UNKNOWN, Contents
from tipc.inputs.patterns import has_wildcard
from tipc.model.job import Job

_IN_A_RUN_FOLDER = re.compile(r"@(?:job|needs\.\w+)\.dir@").search
_SOUNDS_LIKE_A_CONFIG = re.compile(r"conf|cfg|param|setting|arg|opt", re.IGNORECASE).search


class Tracker:
    def __init__(self, contents: Contents, for_all: Sequence[str] = ()) -> None:
        """`for_all` are the patterns of `--inputs`."""
        self.contents, self._for_all = contents, tuple(map(os.path.normpath, for_all))
        self._outputs: set[str] = set()
        self._written: set[str] = set()
        self._users: dict[str, str] = {}  # for each pattern, the first job that has it

    def survey(self, job: Job) -> None:
        """Called for every job of the plan, before any other question."""
        if job.rules.has_checks:
            self._outputs.update(map(os.path.normpath, job.rules.outputs))
        if MAY_WRITE(job.command):
            self._written.update(filter(_may_be_named, named_files(job.command, job.cwd, job.env).written))
        for pattern in job.rules.inputs:
            self._users.setdefault(pattern, job.id)

    def check_patterns(self) -> None:
        """A slip in a pattern would let a job be reused for ever."""
        for pattern in (*self._for_all, *self._users):
            is_missing = not _IN_A_RUN_FOLDER(pattern) and self.contents.digest(pattern) == ABSENT
            if is_missing and not any(_may_hold(output, pattern) for output in self._outputs):
                whose = "--inputs" if pattern in self._for_all else f"`inputs` of {self._users[pattern]}"
                raise TipcError(f"{whose}: no file matches {pattern!r}, and no job `creates` one")

    def has_inputs(self, job: Job) -> bool:
        return bool(self._for_all or job.rules.inputs)

    def before(self, job: Job) -> dict[str, str]:
        """The digests of its files, as it starts."""
        found = {pattern: self.contents.recent_digest(pattern) for pattern in self._listed(job)}
        found = {pattern: UNKNOWN if digest == ABSENT else digest for pattern, digest in found.items()}
        for path in self._named(job):
            if (
                path not in found
                and not os.path.isdir(path)
                and (digest := self.contents.recent_digest(path)) != ABSENT
            ):
                found[path] = digest
        return found

    def after(self, job: Job, before: Mapping[str, str]) -> dict[str, str]:
        """What to record, once it has ended. If a file has changed meanwhile, nobody knows which version it read."""
        self.contents.note_job()
        found = dict(before)
        for name, digest in before.items():
            if self.contents.recent_digest(name) != digest:
                found[name] = UNKNOWN
                # Such a file is far more likely to hold the job's results than to have been edited just then.
                if name.endswith(".json") and not _SOUNDS_LIKE_A_CONFIG(name) and name not in self._listed(job):
                    del found[name]
        return found

    def what_changed(self, job: Job, recorded: Mapping[str, str]) -> str | None:
        """The first file or pattern that is not as it was when the job ran."""
        for name, digest in recorded.items():
            if digest == UNKNOWN or self.contents.digest(name) != digest:
                return name
        return next((pattern for pattern in self._listed(job) if pattern not in recorded), None)

    def describe_change(self, name: str, recorded: Mapping[str, str]) -> str:
        if name not in recorded:
            return f"{name} was not among its inputs"
        if recorded[name] == UNKNOWN:
            return f"{name} changed while it last ran, or could not be read"
        if self.contents.digest(name) == ABSENT:
            return f"{name} is gone"
        newest = self.contents.newest(name)
        return f"{name} has changed" + (f" (the newest file is {newest})" if newest and newest != name else "")

    def _listed(self, job: Job) -> list[str]:
        """What is in the folder of a needed job changes only when that job runs, which its edge already covers."""
        return [pattern for pattern in (*self._for_all, *job.rules.inputs) if not _IN_A_RUN_FOLDER(pattern)]

    def _named(self, job: Job) -> Iterator[str]:
        """What jobs write is left out. It may be rewritten for each, and a rerun would find another job's version."""
        for path in named_files(job.command, job.cwd, job.env).read:
            if path not in self._written and path not in self._outputs and not _IN_A_RUN_FOLDER(path):
                yield path


def _may_be_named(path: str) -> bool:
    """Keeps the logs of a million jobs out of memory."""
    return not (path.endswith((".log", ".out")) or _IN_A_RUN_FOLDER(path))


def _may_hold(output: str, pattern: str) -> bool:
    """Whether a job that writes `output` may make files that match."""
    for name, part in zip(output.split("/"), os.path.normpath(pattern).split("/"), strict=False):
        if part == "**":
            return True
        if name != part and not (has_wildcard(part) and fnmatchcase(name, part)):
            return False
    return True
