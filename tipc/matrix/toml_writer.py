"""Writes a matrix as TOML, laid out as a person would write it."""

import re
from typing import Any

import tomlkit

from tipc.matrix.as_meant import as_meant
from tipc.matrix.merging import merge
from tipc.matrix.spec import MatrixSpec, waited_for
from tipc.model.values import TypedFloat, TypedInt
from tipc.text import one_line

_WIDTH = 120
_STEP_ORDER = [
    "extends",
    "modes",
    "needs",
    "after",
    "after_matching",
    "over",
    "when",
    "gpus",
    "gpu_count",
    "cwd",
    "env",
    "lock",
    "timeout",
    "run",
]


def to_toml(spec: MatrixSpec, *, with_name: bool = True) -> str:
    spec = as_meant(spec)
    left_out = ("vars", "axes", "env", "steps", *(() if with_name else ("name",)))
    blocks = [_section(None, {key: value for key, value in spec.table.items() if key not in left_out})]
    blocks += [_section([key], spec.table[key]) for key in ("vars", "axes", "env") if spec.table.get(key)]
    by_command: dict[str, str] = {}  # This names the first step with each command.
    for name, step in spec.steps.items():
        base = by_command.setdefault(repr(step["run"]), name)
        keys = (base != name and _extending(step, base, spec)) or step
        blocks.append(_section(["steps", name], {key: keys[key] for key in (*_STEP_ORDER, *keys) if key in keys}))
    if spec.origin.leftovers and (leftovers := spec.origin.leftovers()):
        blocks.append("\n".join(f"# {one_line(line)}".rstrip() for line in leftovers))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _extending(step: dict[str, Any], base: str, spec: MatrixSpec) -> dict[str, Any] | None:
    """Rewrites a step to use `extends = base`. Returns `None` if that would change the step, or not shorten it."""
    inherited = spec.steps[base]
    over = [] if waited_for(step) else list(spec.axes)
    neutral = {"needs": [], "after": [], "after_matching": [], "over": over, "when": "true", "modes": spec.modes}
    wanted = {key: value for key, value in neutral.items() if key in inherited} | step
    own = {key: value for key, value in wanted.items() if repr(inherited.get(key)) != repr(value)}
    merged = merge(inherited, own, ("steps", base))
    is_exact = merged.keys() == wanted.keys() and all(repr(merged[key]) == repr(wanted[key]) for key in wanted)
    keys = {"extends": base, **own}
    return keys if is_exact and len(repr(keys)) < len(repr(step)) else None


def _section(path: list[str] | None, table: dict[str, Any]) -> str:
    lines = [f"[{tomlkit.key(path).as_string()}]"] if path else []
    for key, value in table.items():
        lines += _command(value) if key == "run" and path and path[0] == "steps" else _entry([key], value)
    return "\n".join(lines)


def _command(run: Any) -> list[str]:
    """Returns the TOML lines for a step's `run`. A long, simple command is written as one multi-line string."""
    lines = _entry(["run"], run)
    is_plain = isinstance(run, list) and all(
        isinstance(part, str) and re.fullmatch(r'[^\s"\\&|;<>][^"\\;<>]*', part) and part.isprintable() for part in run
    )
    return ('run = """' + " \\\n  ".join(run) + '"""').split("\n") if is_plain and len(lines) > 1 else lines


def _entry(path: list[str], value: Any) -> list[str]:
    start = f"{tomlkit.key(path).as_string()} = "
    line = start + _inline(value)
    is_pair = isinstance(value, dict) and len(value) <= 3 and not any(isinstance(each, dict) for each in value.values())
    if len(line) <= _WIDTH or is_pair:
        return [line]
    if isinstance(value, dict):  # An inline table cannot be broken across lines.
        return [line for key, item in value.items() for line in _entry([*path, key], item)]
    if not isinstance(value, list):
        return [line]
    rows: list[str] = []
    for text in map(_inline, value):
        if rows and path[-1] != "run" and not text.startswith("{") and len(rows[-1]) + len(text) + 2 <= _WIDTH:
            rows[-1] += f" {text},"
        else:
            rows.append(f"  {text},")
    return [f"{start}[", *rows, "]"]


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
        # tomlkit writes the escape character as \e, which only a later TOML knows.
        return re.sub(r"\\.", _as_toml_1_0, tomlkit.string(value).as_string()) if not spares_escapes else f"'{value}'"
    return str(tomlkit.item(value).as_string())


def _as_toml_1_0(escape: re.Match[str]) -> str:
    return r"\u001b" if escape[0] == r"\e" else escape[0]
