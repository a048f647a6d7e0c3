"""Guesses from a config's keys which Paddle project, such as PaddleOCR, it was written for."""

import importlib
import pkgutil
from functools import cache

from tipc.errors import Fault, MatrixError, TipcError, suggest
from tipc.legacy import dialects
from tipc.legacy.alignment import align
from tipc.legacy.dialect import Dialect
from tipc.legacy.lines import Line


@cache
def all_dialects() -> dict[str, type[Dialect]]:
    """Returns the dialect classes by name, such as "paddleocr". Finds them by importing all of `dialects/`."""
    found = {}
    for module in pkgutil.iter_modules(dialects.__path__, f"{dialects.__name__}."):
        for item in vars(importlib.import_module(module.name)).values():
            if isinstance(item, type) and issubclass(item, Dialect) and "name" in vars(item):
                found[item.name] = item
    return dict(sorted(found.items()))


def choose_dialect(lines: list[Line], file: str, name: str | None) -> type[Dialect]:
    known = all_dialects()
    if name is not None:
        if name not in known:
            raise TipcError(f"unknown dialect {name!r}{suggest(name, known)}")
        return known[name]
    keys = {line.key for line in lines}
    scores = {dialect: len(keys.intersection(dialect.marks.split(", "))) for dialect in known.values()}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    if scores[ranked[0]] >= scores[ranked[1]] + 3:
        return ranked[0]
    # The keys do not settle it, so the dialects whose expected lines fit the config best are preferred.
    misfits = {dialect: len(align(lines, dialect.layout).problems) for dialect in ranked}
    fitting = [dialect for dialect in ranked if misfits[dialect] == min(misfits.values())]
    # A lead of one key may be chance, since forks share many keys.
    candidates = [dialect.name for dialect in fitting if scores[dialect] >= scores[fitting[0]] - 1]
    if len(candidates) > 1:
        names = ", ".join(sorted(candidates))
        raise MatrixError(Fault(file, 1, f"cannot tell which driver this is for; choose --dialect from {names}"))
    return fitting[0]
