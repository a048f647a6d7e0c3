"""Finds the environment variables that decide what a matrix plans."""

from collections.abc import Iterator
from typing import Any

from tipc.matrix.formula import leaves
from tipc.matrix.spec import MatrixSpec
from tipc.shell.words import variables_in


def variables_read(spec: MatrixSpec) -> set[str]:
    """Returns the environment variables that a matrix reads, with `{ env = "NAME" }` or with `$NAME` under `[env]`."""
    formulas = [formula for table in (spec.table, *spec.steps.values()) for formula in table.get("env", {}).values()]
    texts = (leaf for _, leaf in leaves(formulas) if isinstance(leaf, str))
    return {*_in_tables(spec.table), *(name for text in texts for name in variables_in(text))}


def _in_tables(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("env"), str) and value.keys() <= {"env", "default"}:
            yield value["env"]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _in_tables(item)
