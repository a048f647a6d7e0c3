"""Lists the places in a matrix that can refer to a var or an axis: templates, conditions, `by` and `env` tables."""

from collections.abc import Iterator
from typing import Any

from tipc.matrix.expression import ExpressionText
from tipc.matrix.formula import entries
from tipc.matrix.keys import STEP
from tipc.matrix.spec import MatrixSpec
from tipc.model.values import KeyPath


def all_settings(spec: MatrixSpec) -> Iterator[tuple[KeyPath, Any]]:
    yield from file_settings(spec)
    for key in ("vars", "env"):
        yield from (((key, name), value) for name, value in spec.table.get(key, {}).items())
    for name, step in spec.steps.items():
        yield from ((("steps", name, *path), value) for path, value in STEP.settings(step))


def file_settings(spec: MatrixSpec) -> Iterator[tuple[KeyPath, Any]]:
    """Yields each setting outside `[steps]`, `[vars]` and `[env]` that can refer to a var or an axis.

    Each comes with its place in the file, such as `("exclude", 0)`.
    """
    table = spec.table
    yield from (((key,), table[key]) for key in ("lock", "status_log") if key in table)
    yield from ((("exclude", index), ExpressionText(text)) for index, text in enumerate(table.get("exclude", ())))
    for index, requirement in enumerate(table.get("require", ())):
        yield ("require", index, "that"), ExpressionText(requirement["that"])
        yield ("require", index, "message"), requirement.get("message", "")
    for axis, values in spec.axes.items():
        if isinstance(values, dict):
            yield ("axes", axis), _selectors(values)


def _selectors(axis: Any) -> Any:
    """Copies an axis's `by` or `env` table, with "" in place of each list of values.

    The values are left out because they are plain data, not templates.
    """
    return {**axis, **{key: _selectors(entry) for key, entry in entries(axis)}} if isinstance(axis, dict) else ""
