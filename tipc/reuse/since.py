"""Which jobs a branch touches, by git alone."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from tipc.errors import TipcError
from tipc.model.job import Job
from tipc.reuse.files.outlets import outlets
from tipc.reuse.files.patterns import Pattern
from tipc.reuse.files.project import Project, Unknowable, git
from tipc.reuse.files.selection import Selection


def touched(
    jobs: Iterable[Job], ref: str, for_all: Sequence[str], matrix_files: Mapping[str, Collection[str]] | None = None
) -> set[str]:
    """The ids of the jobs whose files differ from the merge base with `ref`. `matrix_files` are by a matrix's key."""
    project = Project(outlets())
    selection, changed = Selection(project, for_all), _changed(project, ref)
    names = sorted(changed)

    @lru_cache(1024)
    def differs(pattern: Pattern) -> bool:
        if pattern.among(names):
            return True
        try:  # git knows a file that is reached through a link only by its real name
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
    top, is_shallow = git("rev-parse", "--show-toplevel", "--is-shallow-repository").splitlines()
    try:
        commit = git("rev-parse", "--verify", "--end-of-options", ref + "^{commit}").strip()
    except Unknowable:
        raise TipcError(f"--since: git knows no commit {ref!r}; fetch it first") from None
    try:
        base = git("merge-base", "HEAD", commit).strip()
    except Unknowable:
        advice = "; this clone is shallow, so run `git fetch --unshallow`" * (is_shallow == "true")
        raise TipcError(f"--since: HEAD and {ref} have no commit in common{advice}") from None
    said = git("-C", top, "diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=untracked", base, "--")
    names = {project.name(os.path.join(top, name)) for name in said.split("\0")[:-1]}
    # A submodule, or a link to a folder, stands for all that is in it.
    inner = [name for folder in filter(os.path.isdir, names) for name in project.files(Pattern(folder, True))]
    return names.union(inner, project.untracked())
