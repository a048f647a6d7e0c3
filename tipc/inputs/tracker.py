"""Records what each job ran with, and says later whether that has changed."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tipc.errors import TipcError
from tipc.inputs.commands import MAY_WRITE, named_files, sounds_like_a_config
from tipc.inputs.contents import ABSENT, UNKNOWN, Contents
from tipc.inputs.edits import Edits
from tipc.inputs.patterns import has_wildcard
from tipc.model.job import Job

_IN_A_RUN_FOLDER = re.compile(r"@(?:job|needs\.[\w.-]+)\.dir@").search
_OPTIONAL_SUFFIXES = (".yaml", ".yml", ".toml", ".json", ".cfg", ".conf", ".ini", ".env", ".sh")


@dataclass(slots=True)
class Snapshot:
    digests: dict[str, str]  # of each file or pattern
    stamps: dict[str, int | None] = field(default_factory=dict)  # of those that may turn out to be outputs
    # For those that jobs edit in place: the origin, and unless this job is one that does, the digest.
    edited: dict[str, tuple[str, str | None]] = field(default_factory=dict)


class Tracker:
    def __init__(self, contents: Contents, for_all: Sequence[str] = ()) -> None:
        """`for_all` are the patterns of `--inputs`."""
        self.contents, self._for_all = contents, tuple(map(os.path.normpath, for_all))
        self.edits = Edits()
        self._outputs: set[str] = set()
        self._written: set[str] = set()
        self._users: dict[str, str] = {}  # for each pattern, the first job that has it

    def survey_rules(self, job: Job) -> None:
        """Called before any question, for each job of the plan whose rules are not those of the one before."""
        if job.rules.has_checks:
            self._outputs.update(map(os.path.normpath, job.rules.outputs))
        for pattern in job.rules.inputs:
            self._users.setdefault(pattern, job.id)

    def survey_command(self, job: Job) -> None:
        """Called before any question, for every job of the plan."""
        if MAY_WRITE(job.command):
            named = named_files(job.command, job.cwd, job.env)
            self._written.update(filter(_may_be_named, named.written))
            self.edits.paths.update(filter(_may_be_named, named.edited))

    def check_patterns(self) -> None:
        """A slip in a pattern would let a job be reused for ever."""
        for pattern in (*self._for_all, *self._users):
            is_missing = not _IN_A_RUN_FOLDER(pattern) and self.contents.digest(pattern) == ABSENT
            if is_missing and not any(_may_hold(output, pattern) for output in self._outputs):
                whose = "--inputs" if pattern in self._for_all else f"`inputs` of {self._users[pattern]}"
                raise TipcError(f"{whose}: no file matches {pattern!r}, and no job `creates` one")

    def has_inputs(self, job: Job) -> bool:
        return bool(self._for_all or job.rules.inputs)

    def before(self, job: Job) -> Snapshot:
        """Its files, as it starts."""
        listed = {pattern: self.contents.recent_digest(pattern) for pattern in self._listed(job)}
        found = Snapshot({pattern: UNKNOWN if digest == ABSENT else digest for pattern, digest in listed.items()})
        named = named_files(job.command, job.cwd, job.env)
        for path in dict.fromkeys((*named.read, *self.edits.paths.intersection(named.written))):
            if path in self._outputs or _IN_A_RUN_FOLDER(path) or os.path.isdir(path):
                continue
            if path in self.edits.paths:
                origin = self.edits.origin(path, digest := self.contents.digest(path))
                found.digests[path] = self.edits.record(path, origin, digest)
                found.edited[path] = origin, None if path in named.written else digest
            elif path not in listed and path not in self._written:  # a rerun would find another job's version
                may_be_output = path in named.outputs or (path.endswith(".json") and not sounds_like_a_config(path))
                digest = self.contents.recent_digest(path)
                if digest != ABSENT or (not may_be_output and _may_be_optional(path)):
                    found.digests[path] = digest
                    found.stamps.update({path: _stamp(path)} if may_be_output else {})
        return found

    def after(self, before: Snapshot) -> dict[str, str]:
        """What to record, once it has ended. If a file has changed meanwhile, nobody knows which version it read."""
        self.contents.note_job()
        found = {}
        for name, digest in before.digests.items():
            now = self.contents.recent_digest(name)
            origin, expected = before.edited.get(name, (UNKNOWN, None))
            if UNKNOWN not in (origin, digest, now) and expected in (None, now):
                found[name] = self.edits.record(name, origin, now)
            elif name in before.stamps and (now != digest or _stamp(name) != before.stamps[name]):
                continue  # far more likely to hold the job's results than to have been edited just then
            elif now == digest or digest != ABSENT:
                # The doubt stays, even if the file is as before by the end of the next attempt.
                found[name] = before.digests[name] = digest if now == digest else UNKNOWN
        return found

    def what_changed(self, job: Job, recorded: Mapping[str, str]) -> str | None:
        """The first file or pattern that is not as it was when the job ran."""
        for name, digest in recorded.items():
            if digest == UNKNOWN:
                return name
            if (now := self.contents.digest(name)) != digest and not self.edits.is_unchanged(name, digest, now):
                return name
        for pattern in (*self._for_all, *job.rules.inputs):
            if pattern not in recorded and not _IN_A_RUN_FOLDER(pattern):
                return pattern
        return None

    def describe_change(self, name: str, recorded: Mapping[str, str]) -> str:
        if name not in recorded:
            return f"{name} was not among its inputs"
        if self.contents.digest(name) == ABSENT:
            return f"no file matches {name}" if has_wildcard(name) else f"{name} is gone"
        if recorded[name] == UNKNOWN:
            return f"{name} changed while it last ran, or could not be read"
        if recorded[name] == ABSENT:
            return f"{name} is new"
        newest = self.contents.newest(name)
        return f"{name} has changed" + (f" (the newest file is {newest})" if newest and newest != name else "")

    def _listed(self, job: Job) -> list[str]:
        """What is in the folder of a needed job changes only when that job runs, which its edge already covers."""
        return [pattern for pattern in (*self._for_all, *job.rules.inputs) if not _IN_A_RUN_FOLDER(pattern)]


def _stamp(path: str) -> int | None:
    """Shows a file that was written again with the same content."""
    try:
        return os.stat(path).st_ctime_ns
    except (OSError, ValueError):
        return None


def _may_be_optional(path: str) -> bool:
    """Whether a missing file is a config that the job would read if it were there, such as one of overrides."""
    return path.endswith(_OPTIONAL_SUFFIXES) and os.path.isdir(os.path.dirname(path) or ".")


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
