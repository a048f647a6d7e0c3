"""Imports the `preload` modules once, and checks for each job that it is safe to reuse those imports."""

from __future__ import annotations

import atexit
import os
import sys

from tipc.warm.inside import garbage, generators, hazards, libraries, variables, watch
from tipc.warm.inside.files import Files, is_standard, module_files, module_names, offered
from tipc.warm.inside.imports import Imports
from tipc.warm.inside.playback import Playback
from tipc.warm.inside.program import Program, new_main_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MOST_OUTPUT = 10_000_000


class Preloaded:
    """Imports the `preload` modules, and decides which jobs can safely reuse those imports.

    `load` does the imports, and `judge` checks one job. Both return `None` if all is well. Otherwise they return one
    of the messages listed in `server.py`, such as "outdated" if an imported file has changed.
    """

    def __init__(self, settings: dict[str, Any], started_with: set[str]) -> None:
        self._modules: list[str] = settings["modules"]
        self._first = Program(settings["job"])
        self._inherited: dict[bytes, bytes] = settings["inherited"]
        self._given = {**self._inherited, **self._first.env}
        # These modules were imported before the script's folder was on the path, so a file there could not shadow them.
        self._own_modules = {name.partition(".")[0] for name in set(sys.modules) - started_with}
        self._boot = sys.modules["__main__"]  # This keeps `boot.py` alive, since its code is still running.
        sys.modules["__main__"] = new_main_module()
        self._first.introduce()
        sys.path[:0] = self._first.folders
        self._files, self._imports = Files(settings["began"]), Imports()
        self._sought: set[str] = set()
        self._temporary: list[str] = []
        self._copies: list[dict[str, str]] = []  # Modules keep these copies of the environment.
        # Python's start cannot be watched, so a variable counts as read if any code that ran then names it.
        self._env, self._early_libraries = variables.snapshot(), libraries.loaded()
        early = [file for file in module_files(started_with - {"__main__"}) if not is_standard(file)]
        self._early_code = b"\n".join(map(_content, [*early, *self._files.path_files]))

    def load(self, capture: int) -> str | None:
        if sys.flags.inspect or sys.flags.verbose or not self._imports.can_notice():
            return "unfit this Python, with these options, cannot be forked faithfully"
        own, cwd = hazards.descriptors(), os.getcwd()
        atexit.register(garbage.thaw_if_needed)
        watch.watch_files()
        generators.start_watching()
        for name in self._modules:
            try:
                self._imports.perform(name, capture)
            except BaseException as error:
                is_missing = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
                detail = f"{type(error).__name__}: {error}".splitlines()[0][:200]
                return f"{'missing' if is_missing else 'unfit'} importing {name} failed ({detail})"
            finally:
                self._temporary += self._imports.all[-1].watch.temporary_files
        generators.stop_watching()
        watches = [each.watch for each in self._imports.all]
        self._sought = {name for each in watches for name in each.sought}
        self._traits = {trait for each in watches for trait in each.traits}
        read = {path for each in watches for path in each.read_files} | libraries.loaded()
        self._files.imports_are_done(self._sought, read, {path for each in watches for path in each.written_files})
        if any(each.reads_all_variables for each in watches):
            self._copies = variables.kept_copies()
        hazard = hazards.find_hazard(own) or self._other_hazard(cwd)
        garbage.freeze()
        return hazard and f"unfit importing {', '.join(self._modules)} {hazard}"

    def judge(self, program: Program) -> str | None:
        if self._files.have_changed():
            return "outdated"
        for folder in program.folders:
            for name in offered(folder, self._own_modules, with_metadata=False):
                return f"refused its folder holds {name}, which hides a module that a warm process needs"
        if program.is_module and "(script)" in self._traits:
            return "refused the imports look at the script's name, which `python -m` finds only later"
        module = sys.modules.get(program.target) if program.is_module else None
        if module is not None and "__path__" not in module_names(module):
            return "refused the module that it runs is already imported"
        differences = self._differences(program)
        return f"differs {' '.join(differences)}" if differences else None

    def become(self, program: Program, give_up: Callable[[str], None]) -> None:
        """Turns this fork into the job's process, by setting its arguments, variables and random seeds."""
        program.introduce()
        watch.update_kept_arguments()
        sys.path_importer_cache.clear()  # The cache remembers which folders were missing.
        for name, value in self._changes(program).items():
            variables.assign(name, (value, value))
        for copy in self._copies:
            variables.update_bookkeeping(copy)
        generators.refresh()
        Playback(self._imports, give_up).rewind(self._first.folders, program.folders)

    def clean_up(self) -> None:
        """Removes the temporary files that the preloaded modules made as they were imported.

        The modules would normally do this in their `atexit` handlers, but the warm process does not run those.
        """
        for path in self._temporary:
            if os.path.isdir(path):
                import shutil

                shutil.rmtree(path, ignore_errors=True)
            elif os.path.exists(path):
                os.remove(path)

    def _other_hazard(self, cwd: str) -> str | None:
        # Some versions of PyTorch, such as 2.5, keep one generated module in such a folder. The jobs can share that.
        shared: Any = module_names(sys.modules.get("torch.distributed.nn.jit.instantiator")).get("_TEMP_DIR")
        if shared:
            shared._finalizer.detach()
        if any(os.path.exists(path) and not (shared and path == shared.name) for path in self._temporary):
            return "makes a temporary file or folder, which the jobs would share"
        if shared:
            self._temporary.append(shared.name)
        if os.getcwd() != cwd:
            return "changes the working folder"
        if sys.argv != self._first.argv:
            return "changes sys.argv"
        if sum(len(each.output) for each in self._imports.all) > _MOST_OUTPUT:
            return "prints over 10 MB"
        for each in self._imports.all:
            for name in sorted(each.watch.variables.intersection(variables.BOOKKEEPING)):
                return f"reads {name.decode()}"
        return None

    def _changes(self, program: Program) -> dict[bytes, bytes | None]:
        """Returns the environment variables that must change to turn this process's environment into the job's."""
        names = {*program.env, *self._first.env} - {variables.TOKEN}
        # pyenv's shim overwrites these two, whatever the job had.
        names -= {name for name in (b"_", b"SHLVL") if self._is_set_by_shim(name)}
        values = {name: program.env.get(name, self._inherited.get(name)) for name in names}
        return {name: value for name, value in values.items() if value != self._given.get(name)}

    def _differences(self, program: Program) -> list[str]:
        first = self._first
        changed = sorted(set(self._changes(program)).difference(variables.BOOKKEEPING))
        found = [os.fsdecode(name) for name in changed if self._depends_on(name)]
        folders = [*program.folders, *first.folders]
        if program.folders != first.folders and any(offered(folder, self._sought) for folder in folders):
            found.append("(folder)")
        if "(script)" in self._traits and (program.argv[0], program.file) != (first.argv[0], first.file):
            found.append("(script)")
        if "(arguments)" in self._traits and program.argv[1:] != first.argv[1:]:
            found.append("(arguments)")
        return found

    def _is_set_by_shim(self, name: bytes) -> bool:
        return self._env.get(name, variables.UNSET)[0] != self._given.get(name)

    def _depends_on(self, name: bytes) -> bool:
        return (
            variables.is_read_early(name)
            or self._is_set_by_shim(name)
            or any(quote + name + quote in self._early_code for quote in (b"'", b'"'))
            or any(each.depends_on(name) for each in self._imports.all)
            or libraries.may_read(self._early_libraries, name)
        )


def _content(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
