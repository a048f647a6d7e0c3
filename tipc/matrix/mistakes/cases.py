"""Works out the values that names can have, in all modes, as far as the file tells."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tipc.errors import closest, listing
from tipc.matrix.built_in import built_in_values
from tipc.matrix.expression import Values
from tipc.matrix.formula import TemplateValues, axis_words, entries, tables, template_values
from tipc.matrix.limits import OverLimit
from tipc.matrix.spec import MatrixSpec, is_job_name
from tipc.model.values import BadValue, KeyPath

_MOST_CASES = 10_000


class Cases:
    def __init__(self, spec: MatrixSpec) -> None:
        self.spec = spec
        self._scopes: dict[tuple[bool, frozenset[str]], list[TemplateValues]] = {}

    def values(self, names: Iterable[str], read: Callable[[Values], Any]) -> list[Any]:
        """Returns what `read` gives for each combination of values that these names can have.

        A combination for which `read` fails is skipped, since a condition may keep any job from reaching it.
        """
        found = []
        for scope in self._scopes_of(names):
            try:
                found.append(read(scope))
            except OverLimit:
                raise
            except BadValue:
                continue
        return found

    def _scopes_of(self, names: Iterable[str]) -> list[TemplateValues]:
        """Returns a scope for each combination of the modes and axis values that these names depend on.

        Returns no scopes if the values are not known before planning, or if there are too many combinations.
        """
        reached = self.spec.reach(names)
        if "exists" in reached or any(map(is_job_name, reached)):
            return []
        key = "mode" in reached, self.spec.axes_behind(reached)
        if key not in self._scopes:
            modes = self.spec.modes if self.spec.modes and "mode" in reached else [""]
            parts = [[built_in_values(self.spec, mode) for mode in modes], *map(self._rows, sorted(key[1]))]
            mixes = itertools.product(*parts) if math.prod(map(len, parts)) <= _MOST_CASES else ()
            known = ({name: value for part in mix for name, value in part.items()} for mix in mixes)
            self._scopes[key] = [template_values(values, self.spec.vars, {}) for values in known]
        return self._scopes[key]

    def varies(self, names: Iterable[str]) -> bool:
        """Says whether the names differ between the jobs or modes of the matrix as it is written."""
        return self.spec.varies(names) or ("mode" in self.spec.reach(names) and "mode" not in self.spec.vars)

    def are_all_listed(self, names: Iterable[str], path: KeyPath) -> bool:
        """Says whether the matrix lists every value that `names` can take, so that any other value must be a mistake.

        More values may come from `--set`, the environment, or another matrix that includes the key at `path`.
        """
        spec, reached = self.spec, self.spec.reach(names)
        # A constant var is there to be changed with --set, and each matrix has its own `name`.
        if not all(self.varies([name]) for name in reached & {"name", *spec.vars}):
            return False
        return not self.read_variables(names) and not self.may_be_shared(path, names)

    def read_variables(self, names: Iterable[str]) -> bool:
        axes = {**self.spec.axes, **self.spec.origin.replaced_axes}
        written = (axes[name] if top == "axes" else self.spec.vars[name] for top, name in self.sources(names))
        return any("by" not in table for each in written for _, table in tables(each))

    def may_be_shared(self, path: KeyPath, names: Iterable[str]) -> bool:
        """Says whether the key at `path` may also serve other matrices, which give `names` other values.

        That is so if the key is in an included file, and a var, axis or mode behind `names` is set in a different file.
        """
        origin = self.spec.origin
        keys = [*self.sources(names), *([("modes",)] if "mode" in self.spec.reach(names) else [])]
        if not origin.file_of or not origin.is_included(path):
            return False
        return any(origin.file_of(key) != origin.file_of(path) for key in keys)

    def sources(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """Returns the key paths of the vars and axes that these names depend on."""
        variables = self.spec.reach(names) & self.spec.vars.keys()
        return [("vars", name) for name in variables] + [("axes", axis) for axis in self.spec.axes_behind(names)]

    def _rows(self, axis: str) -> list[dict[str, Any]]:
        both = self.spec.origin.replaced_axes.get(axis, []), self.spec.axes[axis]
        values = {repr(value): value for written in both for value in _axis_values(written)}
        return [value if isinstance(value, dict) else {axis: value} for value in values.values()]


def _axis_values(written: Any) -> list[Any]:
    if not isinstance(written, dict):
        return written if isinstance(written, list) else axis_words(written)
    values = [value for _, entry in entries(written) for value in _axis_values(entry)]
    if "by" not in written:
        words = os.environ.get(written["env"], "")
        values += words.split() if values and isinstance(values[0], str) else axis_words(words)
    return values


def advice_for(wanted: object, values: Sequence[Any], are_all_listed: bool) -> str | None:
    """Returns advice on what to write in place of `wanted`, which is not among `values`.

    Returns `None` if `wanted` may be correct, because `values` does not list every possible value.
    """
    for value in values:
        if isinstance(value, str) != isinstance(wanted, str) and str(value).lower() == str(wanted).lower():
            return f"; text equals only text, so write {value!r}"
    if not are_all_listed:
        return None
    match = closest(str(wanted), (value for value in values if isinstance(value, str)))
    return f"; did you mean {match!r}?" if match else f"; choose from {listing(dict.fromkeys(map(repr, values)), 8)}"
