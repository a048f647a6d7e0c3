"""Catches a job that forgot to import a submodule, and that works only because `preload` happened to load it.

For example, `import importlib` does not load `importlib.util`, but a preloaded `torch` does. A job that uses
`importlib.util` without importing it could then pass with `preload` and fail without it. To get the true result, tipc
restarts such a job without `preload`.
"""

from __future__ import annotations

import sys

from tipc.warm.inside.files import is_standard, module_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_Module = type(sys)


def loose_submodules(loaded: set[str]) -> set[str]:
    """Returns the submodules in `loaded` that need an import of their own.

    `importlib.util` is one, since `import importlib` does not load it.
    """
    # A module moves to the end of `sys.modules` once loaded, so a submodule that its package imports precedes it.
    places = {name: place for place, name in enumerate(sys.modules)}
    loose = set()
    for name in loaded:
        parent, _, child = name.rpartition(".")
        package, module = sys.modules.get(parent), sys.modules[name]
        is_plain = type(package) is _Module and getattr(module_names(module).get("__spec__"), "name", None) == name
        if is_plain and module_names(package).get(child) is module and places[parent] < places[name]:
            loose.add(name)
    return loose


class Borrowed:
    """Catches a job that uses a preloaded submodule, such as `importlib.util`, but never imports it.

    tipc then turns `preload` off for that job, and restarts the job.
    """

    def __init__(self, by_entry: dict[str, set[str]], give_up: Callable[[str], None]) -> None:
        """Starts watching for a job that uses a submodule without importing it.

        `by_entry` lists the submodules that each preloaded module brought in, as in `{"torch": {"importlib.util"}}`.
        """
        self._by_entry, self._give_up = by_entry, give_up
        self._preloaded = set(sys.modules) - {"__main__"}
        self._children: dict[str, set[str]] = {}  # These are each package's submodules that the job has not imported.
        for names in by_entry.values():
            for name in names & sys.modules.keys():
                parent, _, child = name.rpartition(".")
                if type(sys.modules.get(parent)) is _Module:
                    self._children.setdefault(parent, set()).add(child)
        # The submodules are watched rather than hidden, since hiding them would break the preloaded libraries.
        for parent in self._children:
            sys.modules[parent].__class__ = self._watching_class(parent)
        self.await_imports()

    def await_imports(self) -> None:
        """Arranges for tipc to be told when the job imports a submodule that only `preload` has loaded so far."""
        for parent, children in self._children.items():
            for child in children:
                _mark(f"{parent}.{child}", True)

    def note_import(self, name: str) -> None:
        """Stops watching a module, because the job has now imported it properly.

        If the job imports `torch`, this also stops watching the submodules that `torch` imports, like `importlib.util`.
        """
        for each in (name, *self._by_entry.pop(name, ())):
            parent, _, child = each.rpartition(".")
            if child in self._children.get(parent, ()):
                self._children[parent].remove(child)
                _mark(each, False)
                if not self._children[parent]:
                    del self._children[parent]
                    if isinstance(sys.modules.get(parent), _Module):
                        sys.modules[parent].__class__ = _Module

    def _watching_class(self, parent: str) -> Any:
        def get(package: Any, attribute: str) -> Any:
            if attribute in self._children.get(parent, ()):
                self._check(package, f"{parent}.{attribute}", sys._getframe(1))
            return _Module.__getattribute__(package, attribute)

        return type("module", (_Module,), {"__getattribute__": get})

    def _check(self, package: Any, name: str, user: Any) -> None:
        if user.f_code.co_name == "_handle_fromlist":  # The job says `from package import submodule`.
            __import__(name)
        elif user.f_globals.get("__name__") in self._preloaded or is_standard(user.f_code.co_filename):
            return  # The user is a library, which has imported what it uses.
        elif not _loads_lazily(package, name.rpartition(".")[2]):
            self._give_up(f"it uses {name} without importing it")


def _loads_lazily(package: Any, child: str) -> bool:
    """Says whether the package would load this submodule on first use, as NumPy does with `numpy.random`."""
    try:
        module_names(package)["__getattr__"](child)
    except (KeyError, AttributeError):
        return False
    return True


def _mark(name: str, is_awaited: bool) -> None:
    spec = module_names(sys.modules.get(name)).get("__spec__")
    if spec:
        spec._initializing = is_awaited
