"""Finds the commit and the branch that a run tests."""

import os
from pathlib import Path

from tipc import git

_SECONDS = 10
# CI checks out a commit and no branch. GitHub, GitLab, Buildkite, CircleCI and Jenkins name the branch in these.
_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF GITHUB_REF_NAME CI_COMMIT_REF_NAME BUILDKITE_BRANCH CIRCLE_BRANCH BRANCH_NAME GIT_BRANCH"
)


def commit_here() -> tuple[str, bool]:
    """Returns the hash of HEAD, and whether tracked files have changed. Outside a repository, the hash is ""."""
    if not any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents)):
        return "", False
    words = ("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no")
    lines = git.answer(*words, seconds=_SECONDS).split("\n")
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid")), "")
    return (commit, any(not line.startswith("#") for line in lines)) if commit.isalnum() else ("", False)


def branch_here() -> str:
    """Returns the branch that git or the CI system names, or "" if neither does."""
    named = (value for name in _BRANCH_VARIABLES.split() if (value := os.environ.get(name)))
    branch = git.answer("symbolic-ref", "--quiet", "--short", "HEAD", seconds=_SECONDS) or next(named, "")
    return os.fsencode(branch).decode(errors="replace")
