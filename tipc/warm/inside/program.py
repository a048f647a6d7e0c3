"""Sets up and runs a job's script or module as Python itself would."""

from __future__ import annotations

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

libc = ctypes.CDLL(None)
_INTERRUPTED = 130 if sys.hexversion >= 0x03080000 else 1


class Program:
    def __init__(self, job: dict[str, Any]) -> None:
        self.is_module: bool = job["is_module"]
        self.target = os.fsdecode(job["target"])
        self.argv = ["-m" if self.is_module else self.target, *map(os.fsdecode, job["arguments"])]
        self.env: dict[bytes, bytes] = job["env"]
        self.file = os.path.join(os.getcwd(), self.target) if sys.hexversion >= 0x03090000 else self.target
        self.folders = [os.getcwd() if self.is_module else os.path.dirname(os.path.realpath(self.target))]
        if sys.flags.isolated or getattr(sys.flags, "safe_path", False):
            self.folders = []  # With -I or -P, Python puts no folder first in `sys.path`.
        self._words = [*map(os.fsdecode, job["words"])]

    def introduce(self) -> None:
        """Sets `sys.argv`, `sys.orig_argv` and `__main__.__file__` for this job's command."""
        sys.argv = list(self.argv)
        if hasattr(sys, "orig_argv"):
            sys.orig_argv = [sys.orig_argv[0], *self._words[1:]]
        names = vars(sys.modules["__main__"])
        names.pop("__file__", None)
        if not self.is_module:
            names["__file__"] = self.file

    def run(self) -> int:
        """Runs the program and returns its exit status, unless it raises `SystemExit`."""
        if not self.is_module:
            return self._run_script()
        import runpy

        try:
            runpy._run_module_as_main(self.target)  # type: ignore[attr-defined]  # `python -m` calls this too.
        except SystemExit:
            raise
        except BaseException as error:
            failure = error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        else:
            return 0
        sys.last_type, sys.last_value, sys.last_traceback = type(failure), failure, failure.__traceback__
        sys.excepthook(type(failure), failure, failure.__traceback__)
        return _failure_status()

    def _run_script(self) -> int:
        """Runs the script as `python script.py` would, and returns its exit status.

        It uses Python's C API, since `compile` accepts badly encoded files that Python itself refuses.
        """
        path = os.fsencode(self.file)
        libc.fopen.restype = ctypes.c_void_p
        file = libc.fopen(path, b"rbe")
        if not file:
            print(f"{sys.executable}: can't open file {self.file!r}", file=sys.stderr)
            return 2
        del vars(sys.modules["__main__"])["__file__"]
        has_failed = ctypes.PyDLL(None).PyRun_SimpleFileExFlags(ctypes.c_void_p(file), path, 1, None)
        return _failure_status() if has_failed else 0


def new_main_module() -> Any:
    """Returns an empty `__main__` module, like the one that Python creates before it runs a script."""
    module = type(sys)("__main__")
    vars(module).update(__loader__=sys.__spec__.loader, __builtins__=sys.modules["builtins"])
    if "__annotations__" in vars(sys.modules["__main__"]):
        module.__annotations__ = {}
    return module


def _failure_status() -> int:
    return _INTERRUPTED if getattr(sys, "last_type", None) is KeyboardInterrupt else 1
