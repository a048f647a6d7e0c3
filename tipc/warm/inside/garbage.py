"""Keeps the garbage collector off the imports' objects. Going through them at exit is most of a short job's time.

A frozen cycle is never collected, and so nothing that it holds is finalised. Where that could matter, as for a file
that is not flushed yet, the collector gets everything back.
"""

from __future__ import annotations

import gc
import io


def freeze() -> None:
    """After the imports. They have left no file open, so only a finaliser that is written in Python counts."""
    for kind in set(map(type, gc.get_objects())):
        # pyparsing's, which setuptools and Matplotlib bring, only warns of a grammar that was left unfinished.
        if hasattr(_finaliser(kind), "__code__") and "pyparsing" not in str(kind.__module__):
            return
    gc.freeze()


def thaw_if_needed() -> None:
    """The job's last exit handler. Frozen objects are not listed, so it looks at the job's own."""
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if _finaliser(kind)}
    if any(type(each) in kinds and not _is_closed_file(each) for each in objects):
        gc.unfreeze()


def _finaliser(kind: type) -> object:
    return next((vars(base)["__del__"] for base in kind.__mro__ if "__del__" in vars(base)), None)


def _is_closed_file(candidate: object) -> bool:
    try:
        return isinstance(candidate, io.IOBase) and type(candidate).__module__ == "_io" and candidate.closed
    except ValueError:  # it has been detached from its file
        return True
