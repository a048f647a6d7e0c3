"""Provides the names that every template knows."""

import os
from typing import Any

from tipc.matrix.limits import MAX_ENTRIES
from tipc.matrix.spec import MatrixSpec


def built_in_values(spec: MatrixSpec, mode: str) -> dict[str, Any]:
    """Returns the values of built-in names such as `mode` and `root`. A var with the same name hides a built-in."""
    values = {"name": spec.table["name"], "mode": mode, "root": os.getcwd(), "version": _version, "range": _range}
    return {name: value for name, value in values.items() if name not in spec.vars}


def _range(*bounds: int) -> list[int]:
    # Beyond 18 digits, numbers can share one hash, and a set of them would take minutes to make.
    if any(abs(bound) >= 10**18 for bound in bounds) or len(range(*bounds)) > MAX_ENTRIES:
        raise ValueError(f"a range may have at most {MAX_ENTRIES:,} numbers, of up to 18 digits")
    return list(range(*bounds))


def _version(text: object) -> object:
    from tipc.matrix.versions import Version

    return Version(str(text))
