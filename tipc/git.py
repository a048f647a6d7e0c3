"""Runs git. All of tipc's calls to git go through this module."""

import os
from collections.abc import Mapping
from contextlib import suppress

from tipc.errors import TipcError

# A hook sets these for its own repository, and they would mislead git in any other, such as a submodule.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(TipcError):
    """Git failed. `status` is its exit status, or `None` if it did not start or timed out."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def output(*words: str, env: Mapping[str, str] | None = None, seconds: float | None = None) -> str:
    """Runs git in the current folder and returns its output unchanged. `env` adds to the environment."""
    import subprocess

    inherited = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    try:
        done = subprocess.run(
            # Without optional locks, a query writes nothing, and so cannot get in the way of the user's git.
            ["git", "--no-optional-locks", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**inherited, "LC_ALL": "C", **(env or {})},
            timeout=seconds,
        )
    except OSError as error:
        raise GitError(f"git cannot be started: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not answer within {seconds} s") from None
    # Git only warns of a folder that it cannot read, and then lists too few files.
    if done.returncode or b"could not open directory" in done.stderr:
        raise GitError("git says: " + os.fsdecode(done.stderr).partition("\n")[0], done.returncode)
    return os.fsdecode(done.stdout)


def answer(*words: str, seconds: float | None = None) -> str:
    """Returns git's output without its last newline, or "" if git fails."""
    with suppress(GitError):
        return output(*words, seconds=seconds).removesuffix("\n")
    return ""


def top_folder() -> str:
    """Returns the top folder of the checkout that contains the current folder."""
    try:
        return output("rev-parse", "--show-toplevel").removesuffix("\n")
    except GitError as error:
        if "not a git repository" in str(error):
            raise TipcError(f"{os.getcwd()} is not in a git repository, so it has no other commits") from None
        raise


def is_shallow() -> bool:
    return answer("rev-parse", "--is-shallow-repository") == "true"


def resolve(ref: str) -> str:
    """Returns the full hash of the commit that `ref` names."""
    if commit := _commit(ref):
        return commit
    top_folder()
    for remote in answer("remote").splitlines():
        if _commit(f"{remote}/{ref}"):
            raise TipcError(f"git knows no commit {ref!r}; did you mean {f'{remote}/{ref}'!r}?")
    if is_shallow():
        raise TipcError(
            f"git knows no commit {ref!r}, and this clone is shallow; fetch it, or run `git fetch --unshallow` "
            "(`fetch-depth: 0` in GitHub Actions)"
        )
    raise TipcError(f"git knows no commit {ref!r}; fetch it first, or check its spelling")


def _commit(ref: str) -> str:
    # This takes two calls, since a ref such as `:/some words` would read `^{commit}` as part of its text.
    found = answer("rev-parse", "--verify", "--end-of-options", ref)
    return answer("rev-parse", "--verify", found + "^{commit}") if found.isalnum() else ""
