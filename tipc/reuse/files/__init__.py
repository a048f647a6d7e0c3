"""Hashes the files that each job depends on, so that a job runs again when one of them changes."""

import fcntl
import hashlib
import math
import os
import re
import threading
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple

from tipc.errors import TipcError
from tipc.model.job import Job
from tipc.model.key import Difference, digest
from tipc.reuse.files.folders import change_times, walk
from tipc.reuse.files.index import FOLDER, UNREADABLE, Index, home, locked
from tipc.reuse.files.patterns import Pattern, may_hold
from tipc.reuse.files.project import Project, Unknowable
from tipc.reuse.files.report_files import note_report_files, report_files
from tipc.reuse.files.selection import FileSelection

_IS_SOURCE = re.compile(r"\.(?:py|pyx|pxd|sh|bash|zsh|c|cc|cpp|cxx|h|hpp|cu|cuh|go|rs|java|jl|lua|pl|rb|R)$").search
_ADVICE = "`inputs` or --inputs says which files a job reads"
_FOLDER_ADVICE = "`!FOLDER` in `inputs` or --inputs leaves out a folder that a command names"
_SECONDS_BETWEEN_TOUCHES = 1


class _Summary(NamedTuple):
    """Holds the digest of the files that one pattern matches, and any problem, such as an unreadable file."""

    digest: str = ""  # This is empty if no file counts.
    problem: str = ""
    folders: Sequence[str] = ()  # These are named by a command. The digest has only the names of their files.
    stale: tuple[float, str] = (0, "")  # Results that began before this time do not count, for this reason.


class Files:
    """Makes a digest of each job's files. It also notes which files change during a run: those are job output."""

    def __init__(self, jobs: Callable[[], Iterable[Job]], for_all: Sequence[str], own_paths: Collection[str]) -> None:
        """Scans the jobs' files, and writes nothing. The `--inputs` patterns, in `for_all`, apply to every job."""
        self._jobs, self._for_all = jobs, for_all
        self._summary, self._changes = lru_cache(1024)(self._summarise), lru_cache(64)(self._changes_of)
        self._last_change_in = cache(self._last_edit)
        self._mark: int | None = None
        self._has_results = False  # This stays false until a job starts, since each job asks for its digest.
        self._mark_path, self._has_ended = home() / f"run-{os.urandom(4).hex()}", threading.Event()
        self._index, self._project = Index(), Project(own_paths)
        self._refuse_unmatched(self._find())
        self._look()

    def digest(self, job: Job) -> str:
        """Returns the digest of the job's files as they were when the run began, or "" if that is not known."""
        self._has_results = True
        return self._digest(list(map(self._summary, self._selection.patterns(job))))

    def difference(self, job: Job, digest: str, started: float) -> Difference | None:
        """Says which of the job's files has changed since an earlier run, or returns `None` if none has.

        In that run, the job started at the time `started`, and the hash of its files was `digest`.
        """
        patterns = self._selection.patterns(job)
        summaries = list(map(self._summary, patterns))
        advice = _ADVICE if patterns and not patterns[0].text else ""
        if problem := self._problem or next((each.problem for each in summaries if each.problem), ""):
            return Difference(problem, "" if self._problem else advice)
        if not digest or started < self._index.forgotten:
            return Difference("its files were not known when it ran")
        if digest != self._digest(summaries):
            tails = [(changes, bisect_left(changes, (started,))) for changes in map(self._changes, patterns)]
            changes, first = max(tails, key=lambda tail: len(tail[0]) - tail[1], default=([], 0))
            if first == len(changes):
                return Difference("its files are not the same", advice)
            more = len(changes) - first - 1
            return Difference(changes[-1][1] + f", and {more:,} more" * bool(more), advice)
        until, why = max((each.stale for each in summaries), default=(0, ""))
        if started < until:
            return Difference(why, advice)
        for pattern, summary in zip(patterns, summaries, strict=True):
            for folder in summary.folders:
                until, why = self._last_change_in(folder, pattern.excluded_inside)
                if started < until:
                    return Difference(why, _FOLDER_ADVICE)
        return None

    def run_at(self, moment: float) -> tuple[float, float]:
        return self._index.run_at(moment)

    def script_words(self, job: Job) -> list[str]:
        return self._selection.script_words(job)

    def begin_run(self, remote_grace: float | None) -> int | None:
        """Notes that the run has begun. From now until it ends, any file that changes counts as job output.

        Returns the descriptor of a marker file, which is touched again and again to show that the run is still going.
        """
        try:
            with locked():
                if self._index.is_outdated():
                    self._index = Index()
                    self._look()
                self._index.save()
                note_report_files()
                mark = os.open(self._mark_path, os.O_WRONLY | os.O_CREAT, 0o666)
                fcntl.flock(mark, fcntl.LOCK_EX)
                os.write(mark, b"%d" % os.fstat(mark).st_ctime_ns)
        except OSError as error:
            self._problem = f"{home()} cannot be written: {error.strerror}"
            return None
        self._mark, self._toucher = (
            mark,
            threading.Thread(target=self._keep_touching, args=[mark, remote_grace], daemon=True),
        )
        self._toucher.start()
        # Each local job's supervisor touches the marker as the job ends, so the end is known even if tipc is killed.
        return mark

    def end_run(self) -> None:
        """Records which files the jobs have written, and removes the marker file that `begin_run` created.

        If the files cannot be scanned, the marker stays, and the next run treats this run as killed.
        """
        if self._mark is None:
            return
        self._has_ended.set()
        self._toucher.join()
        with open(self._mark, "wb"), suppress(OSError, ValueError), locked():
            if self._has_results:
                os.utime(self._mark)
                span = int(self._mark_path.read_text()), os.fstat(self._mark).st_mtime_ns
                self._index = Index() if self._index.is_outdated() else self._index
                self._find()
                self._index.look(self._wanted, self._is_not_data, self._mark_path)
                self._index.save(span)
            self._mark_path.unlink()

    def _keep_touching(self, mark: int, remote_grace: float | None) -> None:
        while not self._has_ended.is_set():
            with suppress(OSError):
                os.utime(mark)
                if remote_grace is not None:  # If tipc is killed, jobs on a cluster may go on writing for this long.
                    end = os.fstat(mark).st_mtime + _SECONDS_BETWEEN_TOUCHES + remote_grace
                    os.utime(mark, (end, end))
            self._has_ended.wait(_SECONDS_BETWEEN_TOUCHES)

    def _find(self) -> dict[str, str]:
        """Finds the files of all jobs, and returns the `inputs` patterns that match nothing, as `{pattern: job id}`."""
        project = self._project
        self._selection, self._problem = FileSelection(project, self._for_all), ""
        # Unlike a set, a dict keeps a folder's files together, which is quicker to scan.
        self._wanted: dict[str, None] = {}
        self._problems: dict[Pattern, str] = {}
        self._in_project: list[str] = []
        missing: dict[str, str] = {}

        @lru_cache(1024)
        def add(pattern: Pattern) -> bool:
            try:
                names = project.files(pattern)
                for folder in filter(os.path.isdir, names) if pattern.excluded_inside is not None else ():
                    self._wanted |= {each: None for each, _ in self._walk(folder, pattern.excluded_inside)}
            except Unknowable as error:
                self._problems[pattern] = str(error)
                return True
            self._wanted |= dict.fromkeys(pattern.among(sorted(names)) if pattern.excluded else names)
            self._in_project += names if not pattern.text else ()
            return bool(names) or not pattern.is_listed

        for job in self._jobs():
            for pattern in self._selection.patterns(job):
                if not add(pattern):
                    missing.setdefault(pattern.text, job.id)
        return missing

    def _refuse_unmatched(self, missing: dict[str, str]) -> None:
        """Refuses a pattern that matches nothing, since a typo in it would let a job be reused for ever."""
        name = self._project.name
        outputs = {name(path) for job in self._jobs() for path in job.rules.outputs} if missing else set()
        for text, job_id in missing.items():
            if text not in outputs and not any(may_hold(output, text) for output in outputs):
                whose = "--inputs" if text in map(name, self._for_all) else f"`inputs` of {job_id}"
                raise TipcError(f"{whose}: no file matches {text!r}, and no job `creates` one")

    def _look(self) -> None:
        self._report_files = set(map(self._project.name, report_files()))
        self._tracked: Collection[str] = ()
        try:
            self._tracked = self._project.tracked
        except Unknowable as error:
            self._problem = str(error)
        self._index.look(self._wanted, self._is_not_data)
        self._names = sorted(name for name in self._index.entries if name[-1] != "/")
        self._listings = sorted(name for name in self._index.entries if name[-1] == "/")
        self._changed_in_runs = {*self._index.written, *self._index.remade, *self._index.undone}
        self._summary.cache_clear()
        self._changes.cache_clear()

    def _digest(self, summaries: list[_Summary]) -> str:
        if self._problem or any(each.problem for each in summaries):
            return ""
        return digest(sorted({each.digest for each in summaries} - {""}))

    def _members(self, pattern: Pattern) -> Sequence[str]:
        """Returns the files that the pattern matches, including those that have been deleted."""
        names, entries = self._names, self._index.entries
        if not pattern.text:
            present = set(self._in_project)
            names = [name for name in names if name in present or not (entries[name][1] or name[0] == "/")]
        ignored = {name for name in self._report_files if name != pattern.text and not self._always_counts(name)}
        found = [name for name in pattern.among(names) if name not in ignored] if ignored else pattern.among(names)
        if pattern.excluded_inside is None:
            return found
        # A folder that a command names also has entries such as `data/train/`, each for one list of files.
        listings = self._listings  # "0" is the character after "/".
        inside = (listings[bisect_left(listings, f"{name}/") : bisect_left(listings, f"{name}0")] for name in found)
        return [*found, *Pattern("", excluded=pattern.excluded_inside).among(sorted(chain(*inside)))]

    def _always_counts(self, name: str) -> bool:
        return name in self._tracked or bool(_IS_SOURCE(name))

    def _summarise(self, pattern: Pattern) -> _Summary:
        if pattern in self._problems:
            return _Summary(problem=self._problems[pattern])
        index, lines, folders, stale = self._index, [], [], (0.0, "")
        is_named = pattern.text and not pattern.is_listed
        for name in self._members(pattern):
            _, content, version, _, how = index.entries[name]
            if content == FOLDER and not is_named:
                continue
            if pattern.excluded_inside is not None and name[-1] != "/" and os.path.isdir(name):
                folders.append(name)
            if version != content or name in self._changed_in_runs:
                if self._always_counts(name) or (pattern.is_listed and version):
                    version = content
                    stale = max(stale, (index.written.get(name, 0), f"{name} was written while a run was going"))
                elif pattern.is_listed:
                    stale = max(stale, (index.remade.get(name, 0), f"{name} {how}"))
                stale = max(stale, (index.undone.get(name, 0), f"{name} {how}") if name not in self._tracked else stale)
            if version == UNREADABLE:
                return _Summary(problem=f"{name} cannot be read")
            if version:
                lines.append(f"{name}\0{version}")
        return _Summary(hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest() if lines else "", "", folders, stale)

    def _is_not_data(self, name: str) -> bool:
        """Says whether git tracks the file or tipc wrote it.

        When a command names a folder, as in `--data images`, such files are not counted as part of that data.
        """
        return name in self._tracked or name in self._report_files or self._project.is_own(name)

    def _walk(self, folder: str, excluded: tuple[str, ...] | None) -> Iterator[tuple[str, list[str]]]:
        return walk(folder, excluded or (), self._project.is_skipped)

    def _last_edit(self, folder: str, excluded: tuple[str, ...] | None) -> tuple[float, str]:
        """Finds the user's latest edit to an untracked file in a folder. Returns `(time, "data/a has changed")`."""
        names = (name for _, files in self._walk(folder, excluded) for name in files if not self._is_not_data(name))
        edits = (each for each in change_times(names) if not self._index.is_during_a_run(each[0]))
        try:
            when, name = max(edits, default=(0, ""))
        except Unknowable as error:
            return math.inf, str(error)
        return when / 1e9, f"{name} has changed"

    def _changes_of(self, pattern: Pattern) -> list[tuple[float, str]]:
        """Lists when each matching file last changed, oldest first, with a text like "a.py is new".

        The output of jobs is left out.
        """
        changes = []
        for name in self._members(pattern):
            _, content, version, when, how = self._index.entries[name]
            is_the_users = version == content and (content or when > self._index.written.get(name, 0))
            if is_the_users or self._always_counts(name) or (pattern.is_listed and version):
                changes.append((when, f"{name} {how}"))
        return sorted(changes)
