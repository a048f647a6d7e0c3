"""Lists the values that a matrix's axes and vars can have in any mode, without planning its jobs."""

import itertools
import math
import os
from collections.abc import Callable, Iterable
from typing import Any

from tipc.matrix.built_in import built_in_values
from tipc.matrix.expression import Values
from tipc.matrix.formula import TemplateValues, axis_words, entries, tables, template_values
from tipc.matrix.limits import OverLimit
from tipc.matrix.spec import MatrixSpec, is_job_name
from tipc.model.values import BadValue, KeyPath

_MOST_CASES = 10_000
_SAMPLE = 1000


class Cases:
    def __init__(self, spec: MatrixSpec) -> None:
        self.spec = spec
        self._scopes: dict[tuple[bool, frozenset[str]], list[TemplateValues]] = {}
        self._sampled: set[tuple[bool, frozenset[str]]] = set()

    def values(self, names: Iterable[str], read: Callable[[Values], Any]) -> list[Any]:
        """Calls `read` once for each combination of the named vars' and axes' values, and returns the results."""
        found = []
        for scope in self._scopes_of(names):
            try:
                found.append(read(scope))
            except OverLimit:
                raise
            except BadValue:
                # This need not be an error, since `exclude` or `when` may drop the combination.
                continue
        return found

    def _scopes_of(self, names: Iterable[str]) -> list[TemplateValues]:
        """Returns one set of template values for each combination of the modes and axes that `names` depend on.

        If there are too many combinations, it returns a sample.
        """
        reached = self.spec.reach(names)
        # A name such as `job.gpus` has no value yet, so there is nothing to list.
        if "exists" in reached or any(map(is_job_name, reached)):
            return []
        key = "mode" in reached, self.spec.axes_behind(reached)
        if key not in self._scopes:
            modes = self.spec.modes if self.spec.modes and "mode" in reached else [""]
            parts = [[built_in_values(self.spec, mode) for mode in modes], *map(self._rows, sorted(key[1]))]
            mixes: Iterable[Iterable[dict[str, Any]]] = itertools.product(*parts)
            if math.prod(map(len, parts)) > max(_MOST_CASES, *map(len, parts)):
                import random

                draw = random.Random(0).random  # Python keeps this method's numbers the same in every release.
                mixes = ([part[int(draw() * len(part))] for part in parts] for _ in range(_SAMPLE))
                self._sampled.add(key)
            known = ({name: value for part in mix for name, value in part.items()} for mix in mixes)
            self._scopes[key] = [template_values(values, self.spec.vars, {}) for values in known]
        return self._scopes[key]

    def varies(self, names: Iterable[str]) -> bool:
        """Says whether any of these names can have different values in different jobs or modes."""
        return self.spec.varies(names) or ("mode" in self.spec.reach(names) and "mode" not in self.spec.vars)

    def are_all_listed(self, names: Iterable[str], path: KeyPath) -> bool:
        """Says whether the matrix lists every value that these vars or axes can take in the setting at `path`.

        More values could come from `--set`, from the environment, or from another matrix that includes this setting.
        """
        spec, reached = self.spec, self.spec.reach(names)
        if not self.varies(names) or ("mode" in reached, spec.axes_behind(reached)) in self._sampled:
            return False
        # A constant var is there to be changed with --set, and each matrix has its own `name`.
        if not all(self.varies([name]) for name in reached & {"name", *spec.vars}):
            return False
        return not self.read_variables(names) and not self.may_be_shared(path, names)

    def how_to_add_values(self, names: Iterable[str]) -> str:
        """Returns a hint for an error message, on how to allow more values for an axis or for `mode`."""
        if self.spec.axes_behind(names):
            return "to allow other values, read the axis from an `env` table"
        return "to allow another mode, add it to `modes`"

    def read_variables(self, names: Iterable[str]) -> bool:
        axes = {**self.spec.axes, **self.spec.origin.replaced_axes}
        written = (axes[name] if top == "axes" else self.spec.vars[name] for top, name in self.sources(names))
        return any("by" not in table for each in written for _, table in tables(each))

    def may_be_shared(self, path: KeyPath, names: Iterable[str]) -> bool:
        """Says whether the setting at `path` is in an included file, but uses a var or axis defined in another file.

        For example, common.toml has `when = "size == 'large'"`, and each model's file includes it and lists its own
        sizes. It is then no mistake if this model has no `large`.
        """
        origin = self.spec.origin
        if not origin.file_of or not origin.is_included(path):
            return False
        return any(origin.file_of(key) != origin.file_of(path) for key in self.sources(names))

    def sources(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """Returns the vars and axes that these names depend on, each as a pair such as `("axes", "model")`."""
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
