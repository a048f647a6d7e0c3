"""Runs a command in the best sandbox that this machine allows."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tipc.script.sandbox import NoSandbox, bubblewrap
from tipc.script.sandbox.limits import Ending


def run_sandboxed(
    command: Sequence[str],
    *,
    folders: Sequence[str],
    env: Mapping[str, str],
    scratch: Path,
    excess: Callable[[], str | None],
) -> Ending:
    """Runs the command in a sandbox, with `folders[0]` as its working directory.

    The command sees the folder `scratch/shared` as `/.tipc`, which is read-only except for `/.tipc/events`.

    `excess()` is called repeatedly to check for an exceeded limit. If it returns a message, the command is ended.
    """
    run = bubblewrap.run
    if bubblewrap.problem():
        from tipc.script.sandbox import landlock

        if landlock.problem():
            raise NoSandbox(f"{bubblewrap.problem()}, and {landlock.problem()}")
        run = landlock.run
    try:
        return run(command, folders=folders, env=env, scratch=scratch, excess=excess)
    finally:
        _unlock(scratch)


def _unlock(scratch: Path) -> None:
    """Restores the permissions of folders that the script made inaccessible, so that `scratch` can be removed.

    `TemporaryDirectory` can do this too, but before Python 3.11.8 it also changes the modes of symlink targets.
    """
    for folder, names, _ in os.walk(scratch):
        for path in (os.path.join(folder, name) for name in names):
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, 0o700)
