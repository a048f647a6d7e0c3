"""Remembers the files that tipc's reports and output go to, such as `junit.xml` or `run.log`.

These files change after a run has ended. They would otherwise look like the user's edits, and stop reuse.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from tipc.reuse.files.index import home, replace_file


def report_files() -> set[str]:
    """Returns the absolute paths of tipc's report and output files, including those from earlier commands."""
    noted: list[str] = []
    with suppress(OSError):
        noted = os.fsdecode((home() / "outlets").read_bytes()).split("\0")
    return set(filter(os.path.isfile, {*noted, *_printed_to()}))


def note_report_files(more: Iterable[str] = ()) -> None:
    """Remembers where tipc's output is going, such as `run.log`, so that reuse ignores those files.

    The paths in `more` are remembered too. Does nothing in a folder where no run has been started.
    """
    with suppress(OSError):
        if paths := report_files().union(map(os.path.realpath, more)):
            replace_file(home() / "outlets", os.fsencode("\0".join(paths)))


def _printed_to() -> list[str]:
    """Returns the files that tipc's output goes to, even through a pipe, as with `| tee run.log`."""
    targets = [_target("/proc/self/fd/1"), _target("/proc/self/fd/2")]
    if any(target.startswith("pipe:") for target in targets):
        readers = {_target(f"/proc/{pid}/fd/0"): pid for pid in os.listdir("/proc") if pid.isdigit()}
        for target in targets:
            if target.startswith("pipe:") and (pid := readers.pop(target, None)):
                with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
                    targets += [_target(link.path) for link in links if os.lstat(link).st_mode & stat.S_IWUSR]
    return [target for target in targets if target.startswith("/")]


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
