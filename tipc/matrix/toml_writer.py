"""A `Matrix` as TOML, laid out as a person would write it."""

from typing import Any

import tomlkit

from tipc.matrix.spec import MatrixSpec
from tipc.model.values import TypedFloat, TypedInt
from tipc.text import one_line

_WIDTH = 120
_STEP_ORDER = ("modes", "needs", "after", "over", "when", "gpus", "cwd", "env", "lock", "timeout", "run")


def to_toml(spec: MatrixSpec) -> str:
    top = {key: value for key, value in spec.table.items() if key not in ("vars", "axes", "env", "steps")}
    blocks = [_section(None, top)]
    blocks += [_section([key], spec.table[key]) for key in ("vars", "axes", "env") if key in spec.table]
    for name, step in spec.steps.items():
        ordered = {key: step[key] for key in (*_STEP_ORDER, *step) if key in step}
        blocks.append(_section(["steps", name], ordered))
    if spec.origin.leftovers and (leftovers := spec.origin.leftovers()):
        blocks.append("\n".join(f"# {one_line(line)}".rstrip() for line in leftovers))
    return "\n\n".join(blocks) + "\n"


def _section(path: list[str] | None, table: dict[str, Any]) -> str:
    lines = [f"[{tomlkit.key(path).as_string()}]"] if path else []
    for key, value in table.items():
        lines += _entry([key], value)
    return "\n".join(lines)


def _entry(path: list[str], value: Any) -> list[str]:
    start = f"{tomlkit.key(path).as_string()} = "
    line = start + _inline(value)
    has_rows = isinstance(value, list) and len(value) > 1 and any(isinstance(item, dict) for item in value)
    if isinstance(value, list) and (has_rows or len(line) > _WIDTH):
        return [f"{start}[", *(f"  {_inline(item)}," for item in value), "]"]
    if isinstance(value, dict) and len(line) > _WIDTH:  # an inline table cannot be broken across lines
        return [line for key, item in value.items() for line in _entry([*path, key], item)]
    return [line]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{tomlkit.key(key).as_string()} = {_inline(item)}" for key, item in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, TypedFloat | TypedInt):
        return value.text
    if isinstance(value, str):
        spares_escapes = ('"' in value or "\\" in value) and "'" not in value and value.isprintable()
        return tomlkit.string(value, literal=spares_escapes).as_string()
    return str(tomlkit.item(value).as_string())
