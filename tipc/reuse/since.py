"""Finds the jobs that a branch touches, for `--since`. It needs only git, and no earlier results."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from tipc import git
from tipc.errors import TipcError
from tipc.model.job import Job
from tipc.reuse.files.patterns import Pattern
from tipc.reuse.files.project import Project, Unknowable
from tipc.reuse.files.report_files import report_files
from tipc.reuse.files.selection import FileSelection


def touched(
    jobs: Iterable[Job], ref: str, for_all: Sequence[str], matrix_files: Mapping[str, Collection[str]] | None = None
) -> set[str]:
    """Returns the ids of the jobs whose files have changed since this branch forked from `ref`.

    A job's files include those that define its matrix. `for_all` holds the patterns from `--inputs`, which are added to
    every job's own `inputs`.
    """
    project = Project(report_files())
    selection, changed = FileSelection(project, for_all), _changed(project, ref)
    names = sorted(changed)

    @lru_cache(1024)
    def differs(pattern: Pattern) -> bool:
        if pattern.among(names):
            return True
        try:  # Git knows a file that is reached through a link only by its real name.
            present = pattern.among(sorted(project.files(pattern))) if pattern.text and changed else ()
        except Unknowable:
            return True
        return any(project.name(os.path.realpath(name)) in changed for name in present)

    @lru_cache(1024)
    def matrix_differs(source: str, key: str) -> bool:
        return any(differs(Pattern(project.name(path))) for path in (source, *(matrix_files or {}).get(key, ())))

    return {
        job.id
        for job in jobs
        if matrix_differs(job.source, job.rules.file.key) or any(map(differs, selection.patterns(job)))
    }


def _changed(project: Project, ref: str) -> set[str]:
    if not project.in_git:
        raise TipcError("--since needs a git repository, and this folder is not part of one")
    top = git.top_folder()
    try:
        commit = git.resolve(ref)
    except TipcError as error:
        raise TipcError(f"--since: {error}") from None
    if not (base := git.answer("merge-base", "HEAD", commit)):
        advice = "; this clone is shallow, so run `git fetch --unshallow`" * git.is_shallow()
        raise TipcError(f"--since: HEAD and {ref} have no commit in common{advice}")
    options = ("--name-only", "-z", "--no-renames", "--ignore-submodules=untracked")
    said = git.output("-C", top, "diff", *options, base, "--")
    names = {project.name(os.path.join(top, name)) for name in said.split("\0")[:-1]}
    # A submodule, or a link to a folder, stands for all that is in it.
    inner = [name for folder in filter(os.path.isdir, names) for name in project.files(Pattern(folder, True))]
    return names.union(inner, project.untracked())
