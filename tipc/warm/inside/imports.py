"""Imports the `preload` modules, records each import's effects, and notices when a job imports the module."""

from __future__ import annotations

import os
import sys

from tipc.warm.inside import generators, libraries, variables
from tipc.warm.inside.borrowed import Borrowed, loose_submodules
from tipc.warm.inside.files import is_standard, module_names
from tipc.warm.inside.program import libc
from tipc.warm.inside.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Import:
    """Imports one module, and records what it read and changed, such as environment variables and `sys.path`."""

    def __init__(self, name: str) -> None:
        self.name, self.watch = name, Watch()
        self.env_before, self.path_before = variables.snapshot(), list(sys.path)
        self.cwd = os.getcwd()
        # This import used these earlier ones. Each comes with the variables that this import had changed by then.
        self.needs: list[tuple[Package, list[bytes]]] = []
        self._submodules: list[str] = []  # It added these to packages that were loaded before it.

    def perform(self, capture: int) -> None:
        known, loaded, positions = set(sys.modules), libraries.loaded(), generators.positions()
        printed = os.fstat(capture).st_size
        self.watch.start()
        try:
            __import__(self.name)
        finally:
            self.watch.stop()
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            getattr(stream, "flush", bool)()
        libc.fflush(None)
        self.output = os.pread(capture, os.fstat(capture).st_size - printed, printed)
        self.env_after, self.path_after = variables.snapshot(), list(sys.path)
        self.changed = variables.differences(self.env_before, self.env_after)
        self.libraries = libraries.loaded() - loaded
        self.generators = generators.used_since(positions)
        packages: dict[str, Package] = {}
        for name in set(sys.modules) - known:
            top, spec = name.partition(".")[0], module_names(sys.modules[name]).get("__spec__")
            self.watch.sought.add(top)
            if spec and getattr(spec, "name", None) == name and (top == self.top or not is_standard(spec.origin)):
                packages.setdefault(top, Package(top, self)).specs[name] = spec
                if name.rpartition(".")[0] in known:
                    self._submodules.append(name)
        self.loose = loose_submodules(set(sys.modules) - known) - set(self._submodules)
        self.packages = list(packages.values())
        self.is_noticeable = self.top in packages  # A module may replace itself in `sys.modules`.

    @property
    def top(self) -> str:
        return self.name.partition(".")[0]

    def hide_submodules(self) -> None:
        """Hides the submodules that this import added to packages which were already loaded.

        With `preload = ["a", "a.b"]`, a job that only says `import a` must not get `a.b`, just as in a cold start.
        """
        for name in list(self._submodules):
            names, child = _place_in_parent(name)
            if child in names and names[child] is sys.modules.get(name):
                del names[child]
            else:
                self._submodules.remove(name)

    def show_submodules(self) -> None:
        hidden, self._submodules = self._submodules, []
        for name in sys.modules.keys() & hidden:
            names, child = _place_in_parent(name)
            names.setdefault(child, sys.modules[name])
        for earlier in {package.origin for package, _ in self.needs} - {self}:
            earlier.show_submodules()

    def depends_on(self, variable: bytes) -> bool:
        watch = self.watch
        return (
            watch.reads_all_variables
            or variable in watch.variables
            or variable.startswith(watch.prefixes)
            or variable in self.changed
            or any(b"$" + variable in command or b"${" + variable in command for command in watch.commands)
            or libraries.may_read(self.libraries, variable)
        )


def _place_in_parent(name: str) -> tuple[dict[str, Any], str]:
    parent, _, child = name.rpartition(".")
    return module_names(sys.modules.get(parent)), child


class Package:
    """Holds the modules of one top-level package that a preloaded import brought in.

    For example, preloading `torch` gives one `Package` for `torch`, another for `numpy`, and so on.
    """

    def __init__(self, name: str, origin: Import) -> None:
        self.name, self.origin, self.is_named = name, origin, name == origin.top
        self.specs: dict[str, Any] = {}
        self.is_awaited = False

    def set_awaited(self, is_awaited: bool) -> None:
        self.is_awaited = is_awaited
        for spec in self.specs.values():
            spec._initializing = is_awaited


class Imports:
    def __init__(self) -> None:
        self.all: list[Import] = []
        self._package_of: dict[str, Package] = {}
        self.on_import: Callable[[Package], None] | None = None
        self.borrowed: Borrowed | None = None  # This is set only in a job's process.
        # Python calls `_lock_unlock_module` when it imports a module that is marked as still initialising. So tipc
        # marks the preloaded modules and replaces that function. Other imports are not slowed down or changed.
        self._bootstrap: Any = sys.modules["_frozen_importlib"]
        self._wait_for_module: Any = vars(self._bootstrap).get("_lock_unlock_module")
        vars(self._bootstrap)["_lock_unlock_module"] = self._notice

    def can_notice(self) -> bool:
        """Tests whether, on this Python, tipc can detect a job's `import` of a module that is already loaded.

        The detection relies on CPython's internals, so it is tried on a dummy module.
        """
        name = "tipc_trial"
        noticed: list[Package] = []
        module = sys.modules[name] = type(sys)(name)
        package = self._package_of[name] = Package(name, Import(name))
        module.__spec__ = package.specs[name] = self._bootstrap.ModuleSpec(name, None)
        package.set_awaited(True)
        self.on_import = noticed.append
        __import__(name)
        self._bootstrap._gcd_import(name)
        self.on_import = None
        del sys.modules[name], self._package_of[name]
        return len(noticed) >= 2

    def perform(self, name: str, capture: int) -> None:
        current = Import(name)

        def note_need(package: Package) -> None:
            current.needs.append((package, variables.differences(current.env_before, variables.snapshot())))
            self.stop_awaiting(package)

        self.all.append(current)
        self.on_import = note_need
        try:
            current.perform(capture)
        finally:
            self.on_import = None
        for package in [package for each in self.all for package in each.packages]:
            self._package_of.update(dict.fromkeys(package.specs, package))
            package.set_awaited(True)

    def stop_awaiting(self, package: Package) -> None:
        """Stops watching for the job to import this package, because it has now done so."""
        # If `preload` names the package, its dependencies count as imported too: `import torch` covers `numpy`.
        for each in package.origin.packages if package.is_named else [package]:
            each.set_awaited(False)
        if self.borrowed:
            self.borrowed.await_imports()

    def _notice(self, name: str) -> None:
        parts = name.split(".")
        names = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
        for package in map(self._package_of.get, names):
            if package and package.is_awaited and self.on_import:
                self.on_import(package)
        if self.borrowed:
            for each in names:
                self.borrowed.note_import(each)
        self._wait_for_module(name)
