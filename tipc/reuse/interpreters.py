"""Finds the Python interpreters that a job may start."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from tipc.reuse.packages import UnreadableError
from tipc.stamps import names_in

is_python = re.compile(r"(?:.*/)?(?:python|pypy)[\d.]*[dmt]?").fullmatch
_SHEBANG = re.compile(r"#! *(?:\S*/env +(?:-\S+ +)*)?(\S+)")
# These start a command in an environment that tipc cannot see. `_MANAGERS` do so only with one of `_VERBS`.
_ELSEWHERE = {
    "docker",
    "podman",
    "nerdctl",
    "apptainer",
    "singularity",
    "enroot",
    "kubectl",
    "ssh",
    "tox",
    "nox",
    "uvx",
}
_MANAGERS = {"conda", "mamba", "micromamba", "pixi", "poetry", "pipenv", "pipx", "hatch", "pdm", "module", "spack"}
_VERBS = {"run", "activate", "load"}


class Interpreters:
    """Finds interpreters, and remembers what it has found until `forget` is called."""

    def __init__(self) -> None:
        self._names_in, self._venvs = cache(lambda folder: set(names_in(folder))), cache(_venvs)
        self._programs = cache(lambda path: set().union(*map(self._names_in, path.split(":"))))
        self._behind, self._usual = cache(self._find_behind), cache(self._find_usual)

    def forget(self) -> None:
        self._behind.cache_clear()
        self._usual.cache_clear()

    def of(self, words: Sequence[str], cwd: str, path: str) -> dict[str, str]:
        """Finds the Python interpreters that a command may start, and returns their paths by name.

        For `pytest tests`, these are the interpreter behind `pytest`, those on PATH, and those in the virtual
        environments in `cwd`.
        """
        found, programs = dict(self._usual(cwd, path)), self._programs(path)
        for word in words:
            name = word.rpartition("/")[2]
            if name in _ELSEWHERE or (name in _MANAGERS and not _VERBS.isdisjoint(words)):
                raise UnreadableError(f"tipc cannot see the environment that {name} starts")
            if word.startswith("PATH="):
                found |= {f"{key} on its PATH": each for key, each in self._usual(cwd, word[len("PATH=") :]).items()}
            may_be_program = "/" in word or word in programs or word.startswith("py")
            if may_be_program and (python := self._behind(word, cwd, path)):
                found[word] = python
        return found

    def _find_usual(self, cwd: str, path: str) -> dict[str, str]:
        """Finds the interpreters that any script may start: those on PATH and in `cwd`'s virtual environments."""
        words = ("python", "python3", *(f"{name}/bin/python" for name in self._venvs(cwd)))
        return {word: python for word in words if (python := find_program(word, cwd, path))}

    def _find_behind(self, word: str, cwd: str, path: str) -> str | None:
        file = find_program(word, cwd, path)
        if not file and "=" in word:  # In `PY=bin/python`, the value also comes as a word of its own.
            return None
        if is_python(word):
            if not file and "/" in word and not os.path.isdir(os.path.join(cwd, os.path.expanduser(word))):
                raise UnreadableError(f"tipc cannot find {word}")
            return file
        if file and (interpreter := _shebang(file)) and is_python(interpreter):
            return find_program(interpreter, cwd, path)
        # A file in a `bin` folder, such as `venv/bin/activate`, leads to the Python beside it.
        folder = os.path.dirname(word)
        python = find_program(f"{folder}/python", cwd, path) if os.path.basename(folder) == "bin" else None
        if not python and word.endswith("/bin/activate"):
            raise UnreadableError(f"tipc cannot find {word}")
        return python


def is_script(file: str) -> bool:
    return _shebang(file) is not None


def behind_shim(python: str, cwd: str, env: Mapping[str, str]) -> str:
    """Returns the interpreter that the pyenv shim `python` would start. Falls back on `python` itself.

    It reads pyenv's version files, since starting the shim would take 0.2 s.
    """
    shims, name = os.path.split(python)
    root = Path(shims).parent
    if not shims.endswith("/shims") or not (root / "versions").is_dir():
        return python
    version, here = env.get("PYENV_VERSION", ""), Path(cwd, env.get("PYENV_DIR", "")).resolve()
    files = [*(folder / ".python-version" for folder in (here, *here.parents)), root / "version"]
    with suppress(OSError, ValueError, StopIteration):
        version = version or next(filter(Path.is_file, files)).read_text().strip()
    picked = os.path.join(root, "versions", version, "bin", name)
    return picked if version and os.path.isfile(picked) else python


def _venvs(cwd: str) -> list[str]:
    """Lists the virtual environments in `cwd`. Adds `.venv` and `venv` even if absent, as a job may create them."""
    with suppress(OSError), os.scandir(cwd) as entries:
        found = {each.name for each in entries if each.is_dir() and os.path.exists(f"{each.path}/pyvenv.cfg")}
        return sorted({".venv", "venv", *found})
    return []


def find_program(word: str, cwd: str, path: str) -> str | None:
    """Returns the executable that a shell in `cwd` would start for `word`, with `path` as its PATH."""
    for folder in [""] if "/" in word else path.split(":"):
        file = os.path.join(cwd, os.path.expanduser(os.path.join(folder, word)))
        if "\0" not in file and os.access(file, os.X_OK) and os.path.isfile(file):
            return os.path.abspath(file)
    return None


def _shebang(file: str) -> str | None:
    with suppress(OSError), open(file, "rb", buffering=0) as opened:
        if match := _SHEBANG.match(os.fsdecode(opened.read(256))):
            return match[1]
    return None
