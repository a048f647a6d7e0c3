"""Chooses the environment variables that let a job's Python processes show their stacks if the job hangs."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress

from tipc.shell.mentions import rough_words

_HOOK = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")
_LARGEST_SCRIPT = 1 << 18  # A file of more bytes than this is taken for data.


def stack_variables(command: str, cwd: str, env: Mapping[str, str], shared_folder: str | None) -> dict[str, str]:
    """Returns the environment variables that let tipc get a job's Python stacks if it hangs.

    Usually this is a PYTHONPATH that includes tipc's `sitecustomize.py`. On a cluster, pass a `shared_folder` that all
    nodes can see, and the file is copied there.
    """
    given = {**os.environ, **env}
    with suppress(OSError):
        hook = _copy_of_hook(shared_folder) if shared_folder else _HOOK
        # A job that reads PYTHONPATH might act on tipc's entry, and one that sets it would drop the entry.
        if os.pathsep not in hook and not _may_use_search_path(command, cwd):
            return {"PYTHONPATH": os.pathsep.join(filter(None, [hook, given.get("PYTHONPATH")]))}
    return {} if "PYTHONFAULTHANDLER" in given else {"PYTHONFAULTHANDLER": "1"}


def _copy_of_hook(run_folder: str) -> str:
    if not os.path.exists(copy := os.path.join(run_folder, "jobs", ".hook", "sitecustomize.py")):
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        os.replace(shutil.copyfile(os.path.join(_HOOK, "sitecustomize.py"), f"{copy}.new"), copy)
    return os.path.dirname(copy)


def _may_use_search_path(command: str, cwd: str) -> bool:
    """Guesses whether the job reads or sets PYTHONPATH, by looking for "PYTHONPATH" in its command and scripts.

    If a shell script cannot be found, the guess is `True`.
    """
    texts, seen = [command], set[str]()
    for text in texts:  # The list grows during the loop.
        if "PYTHONPATH" in text:
            return True
        names = {"Makefile" if word == "make" else word for word in rough_words(text)} - seen
        scripts = {name for name in names if name.endswith((".sh", ".bash"))}
        if not all(os.path.isfile(os.path.join(cwd, name)) for name in scripts):
            return True
        # Search every file that the command names. From those files, follow only the names of shell scripts.
        seen |= (followed := names if text is command else scripts)
        texts += (_text_of(os.path.join(cwd, name)) for name in followed)
    return False


def _text_of(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SCRIPT:
            with open(path, encoding="latin-1") as file:
                text = file.read()
            return "" if "\0" in text else text  # Binary files are left out, since `python` contains "PYTHONPATH".
    return ""
