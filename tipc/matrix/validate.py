"""Finds every fault that shows without planning."""

import copy
import re
from collections.abc import Collection, Iterator
from typing import Any

from tipc.errors import listing, suggest
from tipc.matrix.expression import KEYWORDS
from tipc.matrix.formula import entries
from tipc.matrix.literals import hopeless_comparisons
from tipc.matrix.origin import Origin
from tipc.matrix.outline import (
    BUILT_IN,
    JOB_NAMES,
    LATE_NAMES,
    Condition,
    Outline,
    columns,
    dependency_order,
    names_read,
    settings,
)
from tipc.matrix.shape import shape_problems
from tipc.matrix.values import BadValue, KeyPath

Problems = Iterator[BadValue]
MAX_VAR_DEPTH = 100
_MOST_SUGGESTIONS = 50  # each compares with every known name
# Keys that are worked out before some facts about the job exist.
_TOO_EARLY = {"when": frozenset(JOB_NAMES), "gpus": frozenset(JOB_NAMES), "lock": LATE_NAMES}
_TOO_EARLY |= dict.fromkeys(("timeout", "retries"), LATE_NAMES)


def validate(table: dict[str, Any], origin: Origin) -> Outline:
    misshapen = shape_problems(table)
    if any(len(problem.path) < 2 and problem.path[:1] in ((), ("steps",)) for problem in misshapen):
        raise origin.error(*misshapen)
    outline = Outline(_without(table, misshapen), origin)
    broken_links = list(_link_problems(outline))
    problems = [*_axis_problems(outline), *broken_links, *_name_problems(outline), *_pattern_problems(outline)]
    try:
        outline.link_steps()
        _order_vars(outline)
        if not broken_links and not misshapen:  # or all that follows from those would be reported too
            problems += _scope_problems(outline)
    except BadValue as error:
        if error.path:  # a cycle; an expression that cannot be read has been reported already
            problems.append(error)
    if problems or misshapen:
        raise origin.error(*misshapen, *problems)
    return outline


def _without(table: dict[str, Any], problems: list[BadValue]) -> dict[str, Any]:
    """The table with its misshapen parts blanked, so that the rest can still be checked."""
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


def _axis_problems(outline: Outline) -> Problems:
    reserved = KEYWORDS | {"job", "self"} | ({"mode"} if outline.modes else set())
    owner = dict.fromkeys(outline.vars, "a var")
    for name in reserved & outline.vars.keys():
        yield BadValue(f"{name!r} is built in; choose another name", ("vars", name))
    for axis, values in outline.axes.items():
        for name in columns(axis, values):
            if name in reserved or name in owner:
                yield BadValue(f"{name!r} is {owner.get(name, 'built in')} too; choose another name", ("axes", axis))
            owner[name] = f"in the axis {axis!r}"
        if isinstance(values, list):
            yield from value_problems(axis, values)


def value_problems(axis: str, values: list[Any]) -> Problems:
    names = columns(axis, values)
    seen = set()
    for index, value in enumerate(values):
        row = value if isinstance(value, dict) else {axis: value}
        if isinstance(value, dict) != isinstance(values[0], dict) or row.keys() != set(names):
            yield BadValue(f"every entry must be like the first, which sets {listing(names)}", ("axes", axis, index))
        elif (texts := tuple(str(row[name]) for name in names)) in seen:
            yield BadValue(f"{', '.join(texts)} is repeated; remove one", ("axes", axis, index))
        else:
            seen.add(texts)


def _link_problems(outline: Outline) -> Problems:
    targets = {"over": ("axis", outline.axes), "modes": ("mode", outline.modes)}
    for name, step in outline.steps.items():
        for key in ("over", "needs", "after", "modes"):
            kind, known = targets.get(key, ("step", outline.steps))
            for index, word in enumerate(step.get(key, ())):
                if word not in known:
                    is_column = key == "over" and word in outline.axis_of
                    advice = f"; it is a column of {outline.axis_of[word]!r}" if is_column else suggest(word, known)
                    yield BadValue(f"unknown {kind} {word!r}{advice}", ("steps", name, key, index))


def _pattern_problems(outline: Outline) -> Problems:
    for name, step in outline.steps.items():
        fail_on = step.get("fail_on", [])
        for pattern in [fail_on] if isinstance(fail_on, str) else fail_on:
            yield from _one_pattern_problems(pattern, ("steps", name, "fail_on"), groups=0)
        for label, metric in step.get("metrics", {}).items():
            yield from _one_pattern_problems(metric["pattern"], ("steps", name, "metrics", label, "pattern"), groups=1)


def _one_pattern_problems(pattern: str, path: KeyPath, groups: int) -> Problems:
    try:
        if re.compile(pattern).groups < groups:
            yield BadValue("put ( ) around the part that is the number", path)
    except (re.error, OverflowError) as error:
        yield BadValue(f"not a regular expression: {error}", path)


def _file_settings(outline: Outline) -> Iterator[tuple[KeyPath, Any]]:
    table = outline.table
    yield from (((key,), table[key]) for key in ("lock", "status_log") if key in table)
    yield from ((("exclude", index), Condition(text)) for index, text in enumerate(table.get("exclude", ())))
    for index, requirement in enumerate(table.get("require", ())):
        yield ("require", index, "that"), Condition(requirement["that"])
        yield ("require", index, "message"), requirement.get("message", "")
    for axis, values in outline.axes.items():
        if isinstance(values, dict):
            yield ("axes", axis), _selectors(values)


def _selectors(axis: Any) -> Any:
    """An axis table without its values, which are plain text and not templates."""
    return {**axis, **{key: _selectors(entry) for key, entry in entries(axis)}} if isinstance(axis, dict) else ""


def _name_problems(outline: Outline) -> Problems:
    known = dict.fromkeys([*outline.vars, *outline.axis_of, *BUILT_IN, *JOB_NAMES])
    everything = [
        *_file_settings(outline),
        *(((key, name), value) for key in ("vars", "env") for name, value in outline.table.get(key, {}).items()),
        *((("steps", name, *path), value) for name, step in outline.steps.items() for path, value in settings(step)),
    ]
    reported = 0
    for path, setting in everything:
        try:
            unknown = [name for name in names_read(setting) if name not in known]
        except BadValue as error:
            yield BadValue(error.message, path)
            continue
        for name in sorted(unknown):
            reported += 1
            if name in outline.axes:
                yield BadValue(f"{name!r} has rows; use {listing(columns(name, outline.axes[name]))}", path)
            elif name != "exists":
                advice = suggest(name, known) if reported <= _MOST_SUGGESTIONS else ""
                yield BadValue(f"unknown name {name!r}{advice}", path)
            elif path[0] != "require":
                yield BadValue("exists() is known only in `require`; in a step, use `skip_if`", path)
        if isinstance(setting, Condition):
            yield from (BadValue(message, path) for message in hopeless_comparisons(setting, outline))
        if isinstance(setting, dict):
            yield from _entry_problems(setting, path, outline.modes)


def _entry_problems(formula: Any, path: KeyPath, modes: Collection[str]) -> Problems:
    for key, entry in entries(formula) if isinstance(formula, dict) else ():
        if modes and formula.get("by") == "mode" and key not in (*modes, "default"):
            yield BadValue(f"unknown mode {key!r}{suggest(key, modes)}", (*path, key))
        yield from _entry_problems(entry, (*path, key), modes)


def _order_vars(outline: Outline) -> None:
    reads = {name: sorted(names_read(value) & outline.vars.keys()) for name, value in outline.vars.items()}
    depth: dict[str, int] = {}
    for name in dependency_order(reads, "vars"):
        depth[name] = 1 + max((depth[other] for other in reads[name]), default=0)
        if depth[name] > MAX_VAR_DEPTH:
            raise BadValue(f"vars may build on each other at most {MAX_VAR_DEPTH} deep", ("vars", name))


def _scope_problems(outline: Outline) -> Problems:
    """Names that exist, but not where they are used."""
    used = {axis for axes in outline.step_axes.values() for axis in axes}
    for axis in outline.axes.keys() - used:
        yield BadValue("no step uses this axis; add it to a step's `over`, or remove it", ("axes", axis))
    for path, setting in _file_settings(outline):
        for name in sorted(outline.reach(names_read(setting))):
            if name in JOB_NAMES or (name in outline.axis_of and path[0] not in ("exclude", "require")):
                yield BadValue(f"{name!r} differs from job to job, so it cannot be used here", path)
    modes: dict[str, list[str]] = {}
    for name in outline.order:
        step = outline.steps[name]
        modes[name] = [
            mode
            for mode in step.get("modes", outline.modes or [""])
            if all(mode in modes[need] for need in step.get("needs", ()))
        ]
        out_of_play = {column for column, axis in outline.axis_of.items() if axis not in outline.step_axes[name]}
        for path, setting in settings(step):
            barred = out_of_play | _TOO_EARLY.get(str(path[0]), frozenset())
            if barred.isdisjoint(outline.reach(names_read(setting))):
                continue
            reached = {word for mode in modes[name] for word in outline.reach(names_read(setting, mode), mode)}
            for word in sorted(barred & reached):
                advice = f"add {outline.axis_of[word]!r} to its `over`" if word in out_of_play else "it comes later"
                yield BadValue(f"{word!r} is not known to this step here; {advice}", ("steps", name, *path))
