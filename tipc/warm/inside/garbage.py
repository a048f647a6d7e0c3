"""Makes a job with `preload` exit faster, by hiding the preloaded objects from the garbage collector.

Scanning them at exit would take most of a short job's time, so tipc calls `gc.freeze`. The risk is that some `__del__`
method never runs, and a file is left unflushed. If that could happen, tipc undoes the freeze at exit.
"""

from __future__ import annotations

import gc
import io


def freeze() -> None:
    """Hides the preloaded objects from the garbage collector, so that jobs exit faster.

    A hidden object's `__del__` method might never run. So if any object has a `__del__` written in Python, nothing is
    hidden.
    """
    # Finalisers written in C do not matter, since no file is open at this point.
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
