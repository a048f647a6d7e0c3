"""Which commit a run tests."""

from pathlib import Path

_SECONDS = 10


def commit_here() -> tuple[str, bool]:
    """Its hash, or "" outside a repository, and whether tracked files differ from it."""
    if not any((folder / ".git").exists() for folder in (Path.cwd(), *Path.cwd().parents)):
        return "", False
    import subprocess

    # Without its optional locks, git writes nothing, and so cannot get in the way of the user's own git.
    words = [
        "git",
        "--no-optional-locks",
        "status",
        "--porcelain=v2",
        "--branch",
        "--no-ahead-behind",
        "--untracked-files=no",
    ]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return "", False
    lines = done.stdout.splitlines()
    commit = next((line.split()[-1].decode() for line in lines if line.startswith(b"# branch.oid")), "")
    return (commit, any(not line.startswith(b"#") for line in lines)) if commit.isalnum() else ("", False)
