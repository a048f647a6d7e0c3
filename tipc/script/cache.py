"""Caches the matrix made from a bash script, until there is a change to a file or variable that the script reads."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tipc.model.values import TypedFloat

_LARGEST_HASHED = 1_000_000  # A file with more bytes is compared by its size and modification time.


def _digest(facts: object) -> str:
    return hashlib.blake2s(facts if isinstance(facts, bytes) else ascii(facts).encode(), digest_size=16).hexdigest()


def _spelt_out(value: Any) -> Any:
    """Replaces each `TypedFloat` with a table that holds its text, because JSON would turn `3.10` into `3.1`."""
    if isinstance(value, dict):
        return {key: _spelt_out(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spelt_out, value))
    return {"\0": value.text} if isinstance(value, TypedFloat) else value


def _revived(table: dict[str, Any]) -> Any:
    return TypedFloat(table["\0"]) if "\0" in table else table


@cache
def _own_version() -> str:
    """Returns a digest of tipc's recording code, so that a change to that code invalidates the cache."""
    package = Path(__file__).parent.parent
    files = [path for part in ("script", "legacy", "loading") for path in sorted((package / part).rglob("*.*"))]
    return _digest([(path.name, path.stat().st_size, path.stat().st_mtime) for path in files if path.suffix != ".pyc"])


class Cache:
    """Keeps the results of recordings in `~/.cache/tipc/recordings`.

    Use a new object for each tipc command, since an object hashes each file once and would miss later edits.
    """

    def __init__(self) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._folder = Path(home, "tipc", "recordings")
        self._contents: dict[str, str] = {}
        self._environment = dict(os.environ)

    def get(self, key: object) -> Any:
        with suppress(OSError, ValueError, KeyError, TypeError):  # A broken entry counts as missing.
            entry = json.loads(self._path(key).read_bytes(), object_hook=_revived)
            if entry["state"] == self._state(entry["read"], entry["tested"], entry["names"].split()):
                return entry["value"]
        return None

    def put(self, key: object, value: Any, read: Iterable[str], tested: Iterable[str], text: str) -> None:
        """Stores a value, which stays valid until a file or environment variable that it depends on changes.

        `read` lists the files whose content matters, and `tested` the paths whose existence matters. The variables that
        matter are `PATH`, `HOME` and those that appear in `text`, the script's source.
        """
        read, tested = sorted(read), sorted(tested)
        names = sorted({"PATH", "HOME", *re.findall(r"(?:\$\{?[#!]?|\b(?=[A-Z]|\w+_proxy))([A-Za-z_]\w*)", text)})
        names = [name for name in names if name not in ("_", "OLDPWD", "PWD", "SHLVL")]
        entry = {"read": read, "tested": tested, "names": " ".join(names), "state": self._state(read, tested, names)}
        with suppress(OSError):  # The cache only saves time, so a failed write does no harm.
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
                json.dump({**entry, "value": _spelt_out(value)}, file)
            os.replace(file.name, self._path(key))

    def _path(self, key: object) -> Path:
        return self._folder / f"{_digest((os.getcwd(), os.uname().nodename, key))}.json"

    def _state(self, read: list[str], tested: list[str], names: list[str]) -> str:
        variables = [(name, self._environment[name]) for name in names if name in self._environment]
        kinds = [(os.path.exists(path), os.path.isdir(path)) for path in tested]
        return _digest((_own_version(), [self._content(path) for path in read], kinds, variables))

    def _content(self, path: str) -> str:
        if path not in self._contents:
            self._contents[path] = "missing"
            with suppress(OSError):
                status = os.stat(path)
                is_small = os.path.isfile(path) and status.st_size <= _LARGEST_HASHED
                self._contents[path] = _digest(
                    Path(path).read_bytes() if is_small else (status.st_size, status.st_mtime)
                )
        return self._contents[path]
