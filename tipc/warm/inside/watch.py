"""Records what an import depends on: the variables, arguments and files that it reads, and the modules it looks for."""

from __future__ import annotations

import atexit
import os
import sys

from tipc.warm.inside.files import is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These modules read the script's name only to list all modules or to name a log, so no result depends on it.
_HARMLESS_READERS = ("inspect.", "importlib.", "_frozen_importlib.", "warnings.", "paddle.base.", "paddle.fluid.")
_LIST_READERS = "__iter__ __reversed__ __len__ __contains__ __eq__ __add__ __repr__ index count copy"
_current: Watch | None = None
_register, _unregister = atexit.register, atexit.unregister


class Watch:
    """Records the variables, arguments and files that imports use, from `start` until `stop`."""

    def __init__(self) -> None:
        self.variables: set[bytes] = set()  # The import read or set these variables by name.
        self.prefixes: tuple[bytes, ...] = ()  # tqdm looked for variables with these prefixes.
        self.listed: dict[int, Any] = {}  # The import got these names by listing all variables. The keys are `id`s.
        self.setters: dict[bytes, set[str]] = {}  # These packages were being imported when each variable was set.
        self.traits: set[str] = set()  # This has `(script)` and `(arguments)` if the import read them.
        self.sought: set[str] = set()  # The import looked for these top-level modules, and may not have found them.
        self.read_files: set[str] = set()
        self.written_files: set[str] = set()
        self.temporary_files: list[str] = []
        self.commands: list[bytes] = []
        self.exit_handlers: list[tuple[Any, Any, Any]] = []  # A job registers these when it imports the module.

    @property
    def reads_all_variables(self) -> bool:
        return bool(self.listed)

    def start(self) -> None:
        global _current
        _current = self
        os.environ.__class__ = os.environb.__class__ = _Environment
        sys.modules["__main__"].__class__ = _Main
        _arguments[:] = sys.argv
        sys.argv = _arguments
        sys.meta_path.insert(0, _Finder)
        atexit.register, atexit.unregister = _hold_back, _drop  # type: ignore[assignment]

    def stop(self) -> None:
        global _current
        _current = None
        os.environ.__class__ = os.environb.__class__ = os._Environ
        sys.modules["__main__"].__class__ = type(sys)
        sys.argv = list(sys.argv)
        atexit.register, atexit.unregister = _register, _unregister
        if _Finder in sys.meta_path:
            sys.meta_path.remove(_Finder)


def update_kept_arguments() -> None:
    """Passes this job's arguments on to preloaded modules that did `from sys import argv`.

    Those modules still hold the list that was `sys.argv` when they were imported.
    """
    _arguments[:] = sys.argv


def _note_traits(*traits: str) -> None:
    reader = f"{sys._getframe(2).f_globals.get('__name__')}."
    if _current and not reader.startswith(_HARMLESS_READERS):
        _current.traits.update(traits)


def _note_setting(name: str | bytes) -> None:
    if _current:
        _current.variables.add(os.fsencode(name))
        packages = _current.setters.setdefault(os.fsencode(name), set())
        frame: Any = sys._getframe()
        while frame:
            if frame.f_code.co_name == "<module>":
                packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
            frame = frame.f_back


def _hold_back(handler: Any, *arguments: Any, **named: Any) -> Any:
    caller = sys._getframe(1).f_code.co_filename
    if _current is None or caller.startswith("<frozen") or is_standard(caller):
        return _register(handler, *arguments, **named)
    _current.exit_handlers.append((handler, arguments, named))
    return handler


def _drop(handler: Any) -> None:
    if _current:
        _current.exit_handlers = [each for each in _current.exit_handlers if each[0] != handler]
    _unregister(handler)


class _Environment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: Any) -> Any:
        if _current and id(name) not in _current.listed:
            _current.variables.add(self.encodekey(name))
        return super().__getitem__(name)

    def __setitem__(self, name: Any, value: Any) -> None:
        super().__setitem__(name, value)
        _note_setting(name)

    def __delitem__(self, name: Any) -> None:
        _note_setting(name)
        super().__delitem__(name)

    def __iter__(self) -> Any:
        names, prefix = list(super().__iter__()), _prefix_for_tqdm(sys._getframe(1).f_back)
        if _current and prefix:
            _current.prefixes += (os.fsencode(prefix),)
            return (name for name in names if name.startswith(prefix))
        if _current:
            _current.listed.update((id(name), name) for name in names)
        return iter(names)


def _prefix_for_tqdm(reader: Any) -> str | None:
    """Returns a prefix such as `TQDM_` if the stack frame `reader` is tqdm looking for its variables, or else `None`.

    tqdm lists the whole environment, which would normally make the import depend on every variable. But tqdm uses only
    the variables with this prefix.
    """
    is_tqdm = reader and reader.f_globals.get("__name__") == "tqdm.utils"
    prefix = reader.f_locals.get("prefix") if is_tqdm else None
    return prefix if isinstance(prefix, str) else None


class _Main(type(sys)):  # type: ignore[misc]
    def __getattribute__(self, name: str) -> Any:
        if name in ("__file__", "__spec__"):
            _note_traits("(script)")
        return super().__getattribute__(name)


class _Arguments(list):  # type: ignore[type-arg]
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            _note_traits("(arguments)", *["(script)"] * (index.start != 1))
        else:
            _note_traits("(script)", *["(arguments)"] * (index != 0))
        return super().__getitem__(index)

    def __radd__(self, other: Any) -> Any:
        _note_traits("(script)", "(arguments)")
        return other + list.copy(self)


def _noting(method: str) -> Any:
    def read(*arguments: Any) -> Any:
        _note_traits("(arguments)", *["(script)"] * (method not in ("__len__", "__contains__")))
        return getattr(list, method)(*arguments)

    return read


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if _current:
            _current.sought.add(name.partition(".")[0])


def _audit(event: str, details: tuple[Any, ...]) -> None:
    if _current is None:
        return
    if event == "open" and not isinstance(details[0], int):
        files = _current.written_files if details[2] & (os.O_WRONLY | os.O_RDWR) else _current.read_files
        files.add(os.path.abspath(os.fsdecode(details[0])))
    elif event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
        _current.temporary_files.append(os.path.abspath(os.fsdecode(details[0])))
    elif event in ("subprocess.Popen", "os.system"):
        _current.commands.append(ascii(details[:2]).encode())


for _method in _LIST_READERS.split():
    setattr(_Arguments, _method, _noting(_method))
_arguments = _Arguments()


def watch_files() -> None:
    """Starts watching the files that imports open. Python 3.7 has no audit hooks, so there it does nothing."""
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)
