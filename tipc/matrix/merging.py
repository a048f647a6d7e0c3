"""Merges a file with the files that it includes, and a step with the step that it `extends`."""

from collections.abc import Iterator, Sequence
from typing import Any

from tipc.errors import suggest
from tipc.matrix.schema import EXTENDS, shape_problems
from tipc.matrix.spec import dependency_order
from tipc.matrix.toml_document import Document
from tipc.model.values import BadValue, KeyPath
from tipc.shell.words import variables_in

MAX_EXTENDS_DEPTH = 20
# Setting one of these alternatives drops an inherited one, since TOML has no null with which a user could drop it.
_WAYS_TO_ASK_FOR_CARDS = ({"gpus"}, {"gpu_count"})
_METRIC_SOURCES = ({"label"}, {"pattern"}, {"file", "key"})


class Merged:
    """Merges several files into one table, and remembers where each key was written."""

    def __init__(self, documents: Sequence[Document]) -> None:
        """Merges the documents. Where two set the same key, the later one wins."""
        self._documents = documents
        self._bases: dict[str, list[str]] = {}  # These are the steps that each step extends, nearest first.
        self.table: dict[str, Any] = {}
        for document in documents:
            self.table = merge(self.table, document.table, ())
        self.table.pop("include", None)

    def extend_steps(self) -> list[BadValue]:
        """Applies every `extends`, or returns the problems that prevent it. Other faults are left to validation."""
        steps = self.table.get("steps")
        if not isinstance(steps, dict):
            return []
        base_of = {
            name: step["extends"] for name, step in steps.items() if isinstance(step, dict) and "extends" in step
        }
        if problems := [problem for name, base in base_of.items() for problem in _base_problems(name, base, steps)]:
            return problems
        try:
            order = dependency_order({name: {base} & base_of.keys() for name, base in base_of.items()}, "steps")
        except BadValue as cycle:
            return [BadValue(cycle.message, (*cycle.path, "extends"))]
        extended, bases = dict(steps), dict[str, list[str]]()
        for name in order:
            bases[name] = [base_of[name], *bases.get(base_of[name], ())]
            if len(bases[name]) > MAX_EXTENDS_DEPTH:
                message = f"steps may extend each other at most {MAX_EXTENDS_DEPTH} deep"
                return [BadValue(message, ("steps", name, "extends"))]
            own = {key: value for key, value in steps[name].items() if key != "extends"}
            extended[name] = merge(extended[base_of[name]], own, ("steps", name))
        self.table["steps"], self._bases = extended, bases
        return []

    def file_of(self, path: KeyPath) -> str:
        return self._written_at(path)[0].file

    def line_of(self, path: KeyPath) -> int:
        document, written = self._written_at(path)
        return document.source.line_of(written)

    def _written_at(self, path: KeyPath) -> tuple[Document, KeyPath]:
        path = path[: _depth_in(self.table, path)]
        bases = self._bases.get(str(path[1]), []) if len(path) > 2 and path[0] == "steps" else []
        for written in (path, *(("steps", base, *path[2:]) for base in bases)):
            for document in reversed(self._documents):
                if _depth_in(document.table, written) == len(written):
                    return document, written
        return self._documents[-1], path


def merge(base: Any, own: Any, path: KeyPath) -> Any:
    """Returns `base` overridden by `own`, and changes neither. Tables merge key by key; other values are replaced."""
    if not isinstance(base, dict) or not isinstance(own, dict):
        return own
    keys = path[2:] if path[:1] == ("steps",) else path
    is_formula = keys not in ((), ("vars",), ("axes",), ("env",), ("metrics",))
    if is_formula and _selector(own) not in (None, _selector(base)):
        return own  # The entries of `by = "model"` mean nothing under `by = "mode"`.
    if path[:1] == ("steps",) and len(path) == 2:
        base = _without_other_ways(base, own, _WAYS_TO_ASK_FOR_CARDS)
    elif keys[:1] == ("metrics",) and len(keys) == 2:
        base = _without_other_ways(base, own, _METRIC_SOURCES)
    merged = base | {key: merge(base.get(key), value, (*path, key)) for key, value in own.items()}
    return _in_order_of_use(merged, own) if keys == ("env",) else merged


def _without_other_ways(base: dict[str, Any], own: dict[str, Any], ways: Sequence[set[str]]) -> dict[str, Any]:
    unused = [way for way in ways if way.isdisjoint(own)]
    dropped = set[str]().union(*unused) if len(unused) < len(ways) else set()
    return {key: value for key, value in base.items() if key not in dropped}


def _selector(table: dict[str, Any]) -> object:
    return ("by", table["by"]) if "by" in table else "env" if "env" in table else None


def _in_order_of_use(merged: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Reorders a merged `[env]` so that each variable comes after the ones that it uses.

    For example, a file inherits `A`, changes it to `"$B"`, and adds `B`. Then `B` must move above `A`.
    """
    place = {name: index for index, name in enumerate(merged)}
    written = {name: index for index, name in enumerate(own)}
    for name in reversed(own):
        for used in variables_in(str(own[name])):
            if written.get(used, len(own)) < written[name]:
                place[used] = min(place[used], place[name])
    return {name: merged[name] for name in sorted(merged, key=lambda name: (place[name], written.get(name, 0)))}


def _base_problems(name: str, base: Any, steps: dict[str, Any]) -> Iterator[BadValue]:
    path = ("steps", name, "extends")
    if misshapen := shape_problems(base, EXTENDS, path):
        yield from misshapen
    elif base not in steps:
        yield BadValue(f"unknown step {base!r}{suggest(base, (other for other in steps if other != name))}", path)


def _depth_in(value: Any, path: KeyPath) -> int:
    """Counts how far `path` can be followed into nested tables. In `{"a": {"b": 1}}`, `("a", "x")` gives 1."""
    for depth, key in enumerate(path):
        if key not in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()):
            return depth
        value = value[key]
    return len(path)
