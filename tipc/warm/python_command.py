"""Recognises a command that does nothing but start Python on a script or a module."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from tipc.processes.command import Command
from tipc.shell.words import literal_command

_LONGEST_COMMAND = 30_000
_PYTHON = re.compile(r"python[0-9.]*[dmt]?")
_OPTIONS = re.compile(r"-(?=.)(?P<flags>[bBEIOPqRsSu]*)(?:(?P<option>[mWX])(?P<value>.*))?", re.DOTALL)


class Cold(Exception):
    """Is raised if a job cannot be forked from a warm process, and must start in the usual way.

    The message tells the user why. There is no message if the job will fail anyway, as when its script is missing.
    """


class PythonCommand(NamedTuple):
    words: list[str]
    executable: str
    options: list[str]  # These are the interpreter's own options.
    is_module: bool
    target: str  # This is the script or the module.
    arguments: list[str]
    env: dict[str, str]  # These variables are added to tipc's own.


def parse(command: Command, inherited: Mapping[str, str], needs_bash: bool = False) -> PythonCommand:
    """Splits a command such as `python -u train.py --lr 1` into its interpreter, options, script and arguments.

    Raises `Cold` if the command cannot use `preload`, for example because it contains a pipe.
    """
    if len(command.text) > _LONGEST_COMMAND:
        raise Cold(f"its command is longer than {_LONGEST_COMMAND:,} characters")
    if (literal := literal_command(command.text)) is None:
        raise Cold("its command has shell syntax, such as a pipe, a redirection, a variable or a pattern")
    assignments, words = literal
    env = {"PWD": command.cwd, **command.env, **assignments}
    executable = _find(words[0] if words else "", command.cwd, env.get("PATH", inherited.get("PATH", os.defpath)))
    for name in ("BASH_ENV", f"BASH_FUNC_{words[0]}%%"):
        if env.get(name, inherited.get(name)):
            raise Cold(f"{name} is set, so bash has code to run first")
    _check_interpreter(executable)
    # A cold start would go through bash, so set the variables that bash would set.
    if needs_bash:
        env = {"SHLVL": inherited.get("SHLVL", "0"), **env, "_": words[0] if "/" in words[0] else executable}
    options, is_module, (target, *arguments) = _read_options(words[1:])
    if not is_module:
        script = os.path.join(command.cwd, target)
        if not os.path.exists(script):
            raise Cold
        if not os.path.isfile(script) or script.endswith((".zip", ".pyz")):
            raise Cold("its script is a folder or an archive")
    return PythonCommand(words, executable, options, is_module, target, arguments, env)


def _find(program: str, cwd: str, search_path: str) -> str:
    folders = [""] if "/" in program else search_path.split(":")
    found = None
    for folder in folders:
        if folder.startswith("~"):
            raise Cold(f"PATH holds {folder}, which only bash expands")
        if os.access(place := os.path.join(cwd, folder, program), os.X_OK) and os.path.isfile(place):
            found = place
            break
    if not any(_PYTHON.fullmatch(os.path.basename(name)) for name in (program, os.path.realpath(found or "/"))):
        raise Cold("its command is not `python SCRIPT` or `python -m MODULE`")
    if found is None or not os.path.isdir(cwd):
        raise Cold
    return found


def _check_interpreter(executable: str) -> None:
    """Raises `Cold` if `python` is really a wrapper script, which could do anything with the arguments.

    pyenv's shim is accepted, since it only picks a Python version.
    """
    try:
        with open(executable, "rb") as file:
            head = file.read(2048)
    except OSError as error:
        raise Cold(f"{executable} cannot be read: {error.strerror}") from None
    # An old shim, which has PYENV_FILE_ARG, picks the version by the script's folder.
    is_shim = b'pyenv" exec "$program" "$@"' in head and b"PYENV_FILE_ARG" not in head
    if not (head.startswith(b"\x7fELF") or is_shim):
        raise Cold(f"{executable} is a wrapper, not Python itself")


def _read_options(words: list[str]) -> tuple[list[str], bool, list[str]]:
    """Splits Python's arguments into its own options, whether it runs a module, and the rest.

    For example, `-u -m pytest -x` gives `(["-u"], True, ["pytest", "-x"])`.
    """
    options, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        if not (found := _OPTIONS.fullmatch(word := rest.pop(0))):
            raise Cold(f"Python is given {word if word.startswith('--') else word[:2]}, not only a script or a module")
        if found["flags"]:
            options.append(f"-{found['flags']}")
        if not found["option"]:
            continue
        if not (value := found["value"] or (rest and rest.pop(0))):
            raise Cold
        if found["option"] == "m":
            return options, True, [value, *rest]
        if value.startswith("importtime"):
            raise Cold("it measures its imports")
        options += [f"-{found['option']}", value]
    if not rest:
        raise Cold("Python is given no script")
    return options, False, rest
