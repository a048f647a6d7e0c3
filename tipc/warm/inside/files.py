"""Tells whether the preloaded imports would still find and read the same files if they ran now."""

from __future__ import annotations

import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_METADATA = (".dist-info", ".egg-info", ".egg-link")


def module_names(module: object) -> dict[str, Any]:
    """Returns a module's namespace without triggering a lazy module's code."""
    try:
        return object.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return {}


def module_files(names: Iterable[str]) -> set[str]:
    files = (module_names(sys.modules.get(name)).get("__file__") for name in names)
    return {file for file in files if isinstance(file, str)}


def is_standard(origin: str | None) -> bool:
    if origin is None:  # This is a namespace package.
        return False
    return origin in ("built-in", "frozen") or (origin.startswith(_STANDARD_LIBRARY) and "-packages/" not in origin)


def offered(folder: str, sought: set[str], with_metadata: bool = True) -> set[str]:
    """Returns the files and subfolders of `folder` that could supply one of the modules in `sought`.

    For the module `yaml`, that could be `yaml.py` or `yaml/`. With `with_metadata`, the result also includes `.pth`
    files and package metadata, since they can affect an import too.
    """
    return _relevant(folder, listing(folder), sought, with_metadata)


def listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except (OSError, TypeError):
        return []


class Files:
    """Detects changes to the files that the preloaded imports used. Create it before those imports start."""

    def __init__(self, began: int) -> None:
        self._began = began
        # The user's own site folder joins `sys.path` only if it exists.
        folders = [*sys.path, getattr(sys.modules.get("site"), "USER_SITE", None)]
        self._listings = {folder: listing(folder) for folder in folders if folder}
        self._offered: dict[str, set[str]] = {}
        self._sought: set[str] = set()
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self.path_files = [
            os.path.join(folder, name)
            for folder, names in self._listings.items()
            for name in names
            if _is_path_file(folder, name)
        ]

    def imports_are_done(self, sought: set[str], read: set[str], written: set[str]) -> None:
        self._sought = {*sought, "sitecustomize", "usercustomize"}
        self._listings.update({each: listing(each) for each in sys.path if each not in self._listings})
        self._offered = {folder: _relevant(folder, names, self._sought) for folder, names in self._listings.items()}
        paths = {*read, *module_files(list(sys.modules)), *self.path_files, *_interpreter_files()}
        paths.update(entry for entry in sys.path if not os.path.isdir(entry))
        for path in paths - written:
            if "/__pycache__/" not in path and not path.startswith(("/proc/", "/sys/", "/dev/")):
                self._stamps[path] = _stamp(path)

    def have_changed(self) -> bool:
        if any(_stamp(path) != stamp or (stamp and stamp[0] > self._began) for path, stamp in self._stamps.items()):
            return True
        return any(offered(folder, self._sought) != names for folder, names in self._offered.items())


def _is_path_file(folder: str, name: str) -> bool:
    """Says whether `name` is a `.pth` file that Python reads at start-up.

    Outside a site folder, a `.pth` file is more likely a model checkpoint.
    """
    return name.endswith(".pth") and folder.endswith("-packages")


def _relevant(folder: str, names: list[str], sought: set[str], with_metadata: bool = True) -> set[str]:
    return {
        name
        for name in names
        if (name.partition(".")[0] in sought and ("." not in name or name.endswith((".py", ".pyc", ".so"))))
        or (with_metadata and (name.endswith(_METADATA) or _is_path_file(folder, name)))
    }


def _interpreter_files() -> list[str]:
    """Returns the files that decide which Python starts, and with what packages."""
    files, folder = [sys.executable, os.path.join(sys.prefix, "pyvenv.cfg")], os.getcwd()
    if "PYENV_ROOT" in os.environ:
        files.append(os.path.join(os.environ["PYENV_ROOT"], "version"))
        parts = folder.split("/")
        files += ["/".join([*parts[:count], ".python-version"]) for count in range(1, len(parts) + 1)]
    return files


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(status.st_mode):
        return (0,)
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
