"""Makes a preloaded import seem to happen at the job's own `import` statement.

Say `torch` is preloaded, and prints a warning as it loads. The job prints that warning when it reaches `import torch`.
Any environment variables that the import set also appear at that point.

If the job has meanwhile changed something that the import depends on, such as `sys.path`, the preloaded module may be
wrong for it. The job then restarts without `preload`.
"""

from __future__ import annotations

import atexit
import os
import sys

from tipc.warm.inside import generators, variables
from tipc.warm.inside.borrowed import Borrowed
from tipc.warm.inside.files import module_names, offered
from tipc.warm.inside.imports import Import, Imports, Package

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Playback:
    def __init__(self, imports: Imports, give_up: Callable[[str], None]) -> None:
        """Records the state just after the preloaded imports, so that the job's later changes can be detected.

        Calling `give_up(reason)` kills the job, and tipc then runs it again without `preload`.
        """
        self._imports, self._give_up = imports, give_up
        self._positions, self._arguments = generators.positions(), sys.argv[1:]
        self._strict_filters, self._finder_ids = _strict_filters(), set(map(id, sys.meta_path))
        # Holding the modules themselves would keep their objects from being finalised at exit.
        self._module_ids = {name: id(module) for name, module in sys.modules.items()}

    def rewind(self, old_folders: list[str], folders: list[str]) -> None:
        """Restores the environment variables and `sys.path` to how they were before the preloaded imports.

        Each import's changes come back when the job imports that module itself.
        """
        for each in reversed(self._imports.all):
            each.hide_submodules()
            for name in each.changed:
                variables.assign(name, each.env_before.get(name, variables.UNSET))
            # `sys.path` had the folder of the warm process's first script. This job's own folder takes its place.
            for path in (each.path_before, each.path_after):
                # Compare by identity, since PYTHONPATH may add the same folder a second time.
                path[:] = [folders[0] if old_folders and entry is old_folders[0] else entry for entry in path]
        sys.path[:] = self._imports.all[0].path_before
        loose = {each.name: each.loose for each in self._imports.all if each.is_noticeable}
        self._imports.borrowed = Borrowed(loose, self._give_up)
        self._imports.on_import = self._play
        for each in self._imports.all:
            if not each.is_noticeable:
                self._play(Package(each.top, each))

    def _play(self, package: Package) -> None:
        origin = package.origin
        self._imports.stop_awaiting(package)
        origin.show_submodules()
        for needed, changed in origin.needs if package.is_named else ():
            if needed.is_awaited:
                for name in filter(needed.origin.depends_on, changed):
                    self._give_up(
                        f"{origin.name} sets {os.fsdecode(name)} for {needed.name}, but is preloaded after it"
                    )
                self._play(needed)
        objection = self._objection(origin)
        if objection:
            self._give_up(f"it {objection} before it imports {package.name}")
        for name in origin.changed:
            if package.is_named or package.name in origin.watch.setters.get(name, ()):
                value = origin.env_after.get(name, variables.UNSET)
                variables.assign(name, value)
                origin.env_before[name] = value
        self._play_path(origin, package.name)
        while origin.watch.exit_handlers:
            handler, arguments, named = origin.watch.exit_handlers.pop(0)
            atexit.register(handler, *arguments, **named)
        if package.is_named:
            self._play_generators(origin)
            output = origin.output
            while output:
                output = output[os.write(1, output) :]

    def _objection(self, origin: Import) -> str | None:
        for name in filter(origin.depends_on, variables.differences(origin.env_before, variables.snapshot())):
            return f"has another value of {os.fsdecode(name)}"
        if not _is_current_folder(origin.cwd):
            return "changes its folder"
        if "(arguments)" in origin.watch.traits and sys.argv[1:] != self._arguments:
            return "changes sys.argv"
        if any(each not in self._strict_filters for each in _strict_filters()):
            return "turns warnings into errors"
        for module in sorted(origin.watch.sought & sys.modules.keys()):
            if self._is_replaced(module):
                return f"replaces the module {module}"
        for finder in [each for each in sys.meta_path if id(each) not in self._finder_ids]:
            for module in sorted(origin.watch.sought):
                if _claims(finder, module):
                    return f"adds an import hook for {module}"
        now, before, after = map(_folders, (sys.path, origin.path_before, origin.path_after))
        changes = {"adds a folder with {} to": now - after, "takes a folder with {} out of": before - now}
        for change, folders in changes.items():
            for folder in sorted(folders):
                for module in sorted(offered(folder, origin.watch.sought, with_metadata=False)):
                    return f"{change.format(module)} sys.path"
        return None

    def _is_replaced(self, name: str) -> bool:
        module = sys.modules[name]
        if name in self._module_ids:
            return id(module) != self._module_ids[name]
        # The preloaded import only looked for this module. It is fine if the script has since imported it normally.
        return getattr(module_names(module).get("__spec__"), "name", None) != name

    def _play_path(self, origin: Import, package: str) -> None:
        before, after = origin.path_before, origin.path_after
        starts = [start for start in range(len(after) + 1) if after[start : start + len(before)] == before]
        if sys.path == before:
            sys.path[:] = after
        elif starts:
            sys.path[:] = [*after[: starts[0]], *sys.path, *after[starts[0] + len(before) :]]
        else:
            self._give_up(f"it changes sys.path, and so does importing {package}")
        origin.path_before = after

    def _play_generators(self, origin: Import) -> None:
        for library, state in origin.generators.items():
            generator = generators.defaults()[library]
            if generator.position() != self._positions[library]:
                self._give_up(f"it uses the generator of {library} before it imports {origin.name}, which does too")
            if state is not None:
                generator.restore(state)
                self._positions[library] = generator.position()


def _strict_filters() -> list[Any]:
    """Returns the `warnings` filters that could make an import fail, such as `error::DeprecationWarning`."""
    filters = module_names(sys.modules.get("warnings")).get("filters", ())
    return [each for each in filters if each[0] == "error" and each[2].__module__ == "builtins"]


def _claims(finder: Any, module: str) -> bool:
    try:
        return (getattr(finder, "find_spec", None) or finder.find_module)(module, None) is not None
    except Exception:  # A hook may raise to block the module.
        return True


def _folders(path: list[str]) -> set[str]:
    return {os.path.abspath(entry) for entry in path if isinstance(entry, str)}


def _is_current_folder(folder: str) -> bool:
    try:
        return os.getcwd() == folder
    except OSError:
        return False
