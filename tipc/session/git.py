"""Which commit a run tests."""

import os
from pathlib import Path

_SECONDS = 10
# CI checks out a commit and no branch. GitHub, GitLab, Buildkite, CircleCI and Jenkins name the branch in these.
_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF GITHUB_REF_NAME CI_COMMIT_REF_NAME BUILDKITE_BRANCH CIRCLE_BRANCH BRANCH_NAME GIT_BRANCH"
)


def commit_here() -> tuple[str, bool]:
    """Its hash, or "" outside a repository, and whether tracked files differ from it."""
    if not any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents)):
        return "", False
    lines = _git("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no").splitlines()
    commit = next((line.split()[-1].decode() for line in lines if line.startswith(b"# branch.oid")), "")
    return (commit, any(not line.startswith(b"#") for line in lines)) if commit.isalnum() else ("", False)


def branch_here() -> str:
    """Empty where neither git nor a pipeline names one."""
    named = (value for name in _BRANCH_VARIABLES.split() if (value := os.environ.get(name)))
    branch = _git("symbolic-ref", "--quiet", "--short", "HEAD").strip() or os.fsencode(next(named, ""))
    return branch.decode(errors="replace")


def _git(*words: str) -> bytes:
    import subprocess

    # Without its optional locks, git writes nothing, and so cannot get in the way of the user's own git.
    command = ["git", "--no-optional-locks", *words]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return b""
