"""Checks a matrix for every fault that can be found without planning its jobs."""

import copy
import re
from collections.abc import Collection, Iterator
from typing import Any

from tipc.errors import listing, suggest
from tipc.masking import SHORTEST, is_secret_name, is_surely_secret
from tipc.matrix.expression import KEYWORDS, needed_step
from tipc.matrix.formula import entries, leaves, tables
from tipc.matrix.keys import STEP
from tipc.matrix.links import link_problems, need_problems, step_conflicts
from tipc.matrix.origin import Origin
from tipc.matrix.schema import shape_problems
from tipc.matrix.settings import all_settings, file_settings
from tipc.matrix.spec import (
    BUILT_IN,
    JOB_NAMES,
    MatrixSpec,
    columns,
    dependency_order,
    is_job_name,
    is_late,
    names_read,
)
from tipc.model.values import BadValue, KeyPath

Problems = Iterator[BadValue]
MAX_VAR_DEPTH = 100
_MOST_SUGGESTIONS = 50  # A suggestion is slow, since it looks at every known name.
SECRET_ADVICE = "would become part of job ids, which cannot be masked; use a var"
# This matches `user:password@`, and `https://token@`. It does not match `ssh://git@host`.
_CREDENTIALS = re.compile(r"://[^/@:\s]*:[^/@\s]+@|https?://[^/?#@\s]+@", re.IGNORECASE)


def validate(table: dict[str, Any], origin: Origin) -> MatrixSpec:
    misshapen = shape_problems(table)
    if any(len(problem.path) < 2 and problem.path[:1] in ((), ("steps",)) for problem in misshapen):
        raise origin.error(*misshapen)
    spec = MatrixSpec(_without(table, misshapen), origin)
    broken_links = list(link_problems(spec))
    problems = [*_axis_problems(spec), *broken_links, *_name_problems(spec), *_key_problems(spec)]
    try:
        spec.link_steps()
        _order_vars(spec)
        if not broken_links and not misshapen:  # Otherwise their consequences would be reported too.
            problems += [*_scope_problems(spec), *step_conflicts(spec)]
    except BadValue as error:
        if error.path:  # This is a cycle. A broken expression has no path, and was reported above.
            problems.append(error)
    if problems or misshapen:
        raise origin.error(*misshapen, *problems)
    return spec


def _without(table: dict[str, Any], problems: list[BadValue]) -> dict[str, Any]:
    """Returns the table without the values that `problems` point to, so that the rest can still be checked."""
    table = copy.deepcopy(table) if problems else table
    for top, *rest in (problem.path for problem in problems):
        if top == "steps" and len(rest) > 1:
            table["steps"][rest[0]].pop(rest[1], None)
        elif top in ("steps", "vars", "axes") and rest:
            table[top][rest[0]] = {"steps": {}, "vars": "", "axes": [""]}[top]
        else:
            table.pop(str(top), None)
    table.setdefault("steps", {})
    return table


def _axis_problems(spec: MatrixSpec) -> Problems:
    reserved = KEYWORDS | {"job", "self"} | ({"mode"} if spec.modes else set())
    owner = dict.fromkeys(spec.vars, "a var")
    for name in reserved & spec.vars.keys():
        yield BadValue(f"{name!r} is built in; choose another name", ("vars", name))
    for axis, values in spec.axes.items():
        for name in columns(axis, values):
            if name in reserved or name in owner:
                yield BadValue(f"{name!r} is {owner.get(name, 'built in')} too; choose another name", ("axes", axis))
            owner[name] = f"in the axis {axis!r}"
        if isinstance(values, list):
            yield from value_problems(axis, values)
            continue
        for path, table in tables(values, ("axes", axis)):
            if "by" not in table and is_secret_name(table["env"]):
                yield BadValue(f"${table['env']} {SECRET_ADVICE}, or if it is no secret, rename the variable", path)
        for path, value in leaves(values, ("axes", axis)):
            if holds_credentials(value):
                yield BadValue(f"the credentials in this URL {SECRET_ADVICE}", path)


def holds_credentials(value: object) -> bool:
    return isinstance(value, str) and _CREDENTIALS.search(value) is not None


def value_problems(axis: str, values: list[Any]) -> Problems:
    names = columns(axis, values)
    seen = set()
    for index, value in enumerate(values):
        row = value if isinstance(value, dict) else {axis: value}
        if any(map(holds_credentials, row.values())):
            yield BadValue(f"the credentials in this URL {SECRET_ADVICE}", ("axes", axis, index))
        elif any(is_surely_secret(name) and len(str(cell)) >= SHORTEST for name, cell in row.items()):
            yield BadValue(f"a secret {SECRET_ADVICE}; if it is none, rename the axis", ("axes", axis, index))
        elif isinstance(value, dict) != isinstance(values[0], dict) or row.keys() != set(names):
            yield BadValue(f"every entry must be like the first, which sets {listing(names)}", ("axes", axis, index))
        elif (texts := tuple(str(row[name]) for name in names)) in seen:
            yield BadValue(f"{', '.join(texts)} is repeated; remove one", ("axes", axis, index))
        else:
            seen.add(texts)


def _key_problems(spec: MatrixSpec) -> Problems:
    for name, step in spec.steps.items():
        yield from (problem.under("steps", name) for problem in STEP.problems(step))


def _name_problems(spec: MatrixSpec) -> Problems:
    known = dict.fromkeys([*spec.vars, *spec.axis_of, *BUILT_IN, *JOB_NAMES])
    reported = 0
    for path, setting in all_settings(spec):
        try:
            unknown = [name for name in names_read(setting) if name not in known and not needed_step(name)]
        except BadValue as error:
            yield BadValue(error.message, path)
            continue
        for name in sorted(unknown):
            reported += 1
            if name in spec.axes:
                yield BadValue(f"{name!r} has rows; use {listing(columns(name, spec.axes[name]))}", path)
            elif name == "needs":
                yield BadValue("write needs.STEP.dir, .host or .port, or needs['STEP'].dir for a name with a -", path)
            elif name != "exists":
                advice = suggest(name, known) if reported <= _MOST_SUGGESTIONS else ""
                yield BadValue(f"unknown name {name!r}{advice}", path)
            elif path[0] != "require":
                yield BadValue("exists() is known only in `require`; in a step, use `skip_if`", path)
        if isinstance(setting, dict):
            yield from _entry_problems(setting, path, spec.modes)


def _entry_problems(formula: Any, path: KeyPath, modes: Collection[str]) -> Problems:
    for key, entry in entries(formula) if isinstance(formula, dict) else ():
        if modes and formula.get("by") == "mode" and key not in (*modes, "default"):
            yield BadValue(f"unknown mode {key!r}{suggest(key, modes)}", (*path, key))
        yield from _entry_problems(entry, (*path, key), modes)


def _order_vars(spec: MatrixSpec) -> None:
    reads = {name: sorted(names_read(value) & spec.vars.keys()) for name, value in spec.vars.items()}
    depth: dict[str, int] = {}
    for name in dependency_order(reads, "vars"):
        depth[name] = 1 + max((depth[other] for other in reads[name]), default=0)
        if depth[name] > MAX_VAR_DEPTH:
            raise BadValue(f"vars may build on each other at most {MAX_VAR_DEPTH} deep", ("vars", name))


def _scope_problems(spec: MatrixSpec) -> Problems:
    """Finds names that are used in the wrong place, such as an axis in a step that does not have that axis."""
    used = {axis for axes in spec.step_axes.values() for axis in axes}
    for axis in spec.axes.keys() - used:
        if not spec.origin.is_included(("axes", axis)):  # A matrix need not use every axis that it includes.
            yield BadValue("no step uses this axis; add it to a step's `over`, or remove it", ("axes", axis))
    for path, setting in file_settings(spec):
        for name in sorted(spec.reach(names_read(setting))):
            if is_job_name(name) or (name in spec.axis_of and path[0] not in ("exclude", "require")):
                yield BadValue(f"{name!r} differs from job to job, so it cannot be used here", path)
    modes: dict[str, list[str]] = {}
    for name in spec.order:
        step = spec.steps[name]
        modes[name] = [
            mode
            for mode in step.get("modes", spec.modes or [""])
            if all(mode in modes[need] for need in step.get("needs", ()))
        ]
        for path, setting in STEP.settings(step):
            stage = STEP.keys[str(path[0])].stage
            reached = {word for mode in modes[name] for word in spec.reach(names_read(setting, mode), mode)}
            for word in sorted(reached):
                yield from (problem.under("steps", name, *path) for problem in _use_problems(spec, name, word, stage))


def _use_problems(spec: MatrixSpec, step: str, name: str, stage: str) -> Problems:
    if name in spec.axis_of:
        if spec.axis_of[name] not in spec.step_axes[step]:
            yield BadValue(f"{name!r} is not known to this step here; add {spec.axis_of[name]!r} to its `over`")
    elif (stage == "plan" and is_job_name(name)) or (stage == "queue" and is_late(name)):
        yield BadValue(f"{name!r} is not known to this step here; it comes later")
    elif needed := needed_step(name):
        yield from need_problems(spec, step, *needed)
