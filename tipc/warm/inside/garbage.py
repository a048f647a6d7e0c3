"""Speeds up a warm job's exit with `gc.freeze`, which keeps the collector from scanning preloaded objects.

The scan would take most of a short job's time. But objects that a frozen cycle holds are never finalised, so a file
might not be flushed. Where that could happen, the objects are unfrozen again at exit.
"""

from __future__ import annotations

import gc
import io


def freeze() -> None:
    """Calls `gc.freeze` on the preloaded objects, unless one of them has a finaliser written in Python.

    Finalisers written in C do not matter, since no file is open at this point.
    """
    for kind in set(map(type, gc.get_objects())):
        # pyparsing, which setuptools and Matplotlib import, has a finaliser that only prints a warning.
        if hasattr(_finaliser(kind), "__code__") and "pyparsing" not in str(kind.__module__):
            return
    gc.freeze()


def thaw_if_needed() -> None:
    """Undoes `gc.freeze` at exit if the job made an object that needs finalising, such as an open file."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if _finaliser(kind)}
    if any(type(each) in kinds and not _is_closed_file(each) for each in objects):
        gc.unfreeze()


def _finaliser(kind: type) -> object:
    return next((vars(base)["__del__"] for base in kind.__mro__ if "__del__" in vars(base)), None)


def _is_closed_file(candidate: object) -> bool:
    try:
        return isinstance(candidate, io.IOBase) and type(candidate).__module__ == "_io" and candidate.closed
    except ValueError:  # The stream has been detached from its file.
        return True
