"""The values that names can have, in all modes, as far as the file tells."""

import itertools
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from tipc.errors import edit_distance, listing, suggest
from tipc.matrix.built_in import built_in_values
from tipc.matrix.expression import Values
from tipc.matrix.formula import Scope, axis_words, entries, new_scope, tables
from tipc.matrix.limits import OverLimit
from tipc.matrix.spec import MatrixSpec, is_job_name
from tipc.model.values import BadValue, KeyPath

_MOST_CASES = 10_000


class Cases:
    def __init__(self, spec: MatrixSpec) -> None:
        self.spec = spec
        self._scopes: dict[tuple[bool, frozenset[str]], list[Scope]] = {}

    def values(self, names: Iterable[str], read: Callable[[Values], Any]) -> list[Any]:
        """What `read` makes of these names. A case in which it fails is left out, as a condition may guard it."""
        found = []
        for scope in self._scopes_of(names):
            try:
                found.append(read(scope))
            except OverLimit:
                raise
            except BadValue:
                continue
        return found

    def _scopes_of(self, names: Iterable[str]) -> list[Scope]:
        """One for each mix of the modes and axis values behind these names; none if that cannot be known."""
        reached = self.spec.reach(names)
        if "exists" in reached or any(map(is_job_name, reached)):
            return []
        key = "mode" in reached, self.spec.axes_behind(reached)
        if key not in self._scopes:
            modes = self.spec.modes if self.spec.modes and "mode" in reached else [""]
            parts = [[built_in_values(self.spec, mode) for mode in modes], *map(self._rows, sorted(key[1]))]
            mixes = itertools.product(*parts) if math.prod(map(len, parts)) <= _MOST_CASES else ()
            known = ({name: value for part in mix for name, value in part.items()} for mix in mixes)
            self._scopes[key] = [new_scope(values, self.spec.vars, {}) for values in known]
        return self._scopes[key]

    def varies(self, names: Iterable[str]) -> bool:
        """Whether they differ between the jobs or modes of the matrix as it is written."""
        return self.spec.varies(names) or ("mode" in self.spec.reach(names) and "mode" not in self.spec.vars)

    def may_have_others(self, names: Iterable[str], path: KeyPath) -> bool:
        """Whether the setting at `path` may well be there for values that the file does not give."""
        spec, reached = self.spec, self.spec.reach(names)
        variables = reached & spec.vars.keys()
        if any(not spec.varies([name]) for name in variables):  # such a var is there to be changed with --set
            return True
        keys = [("vars", name) for name in variables] + [("axes", axis) for axis in spec.axes_behind(reached)]
        if any("by" not in table for top, name in keys for _, table in tables(spec.table[top][name])):
            return True
        # A shared file serves matrices that each set their own values.
        file_of, sources = spec.origin.file_of, [*keys, *([("modes",)] if "mode" in reached else [])]
        return bool(file_of and spec.origin.is_included(path) and any(file_of(key) != file_of(path) for key in sources))

    def _rows(self, axis: str) -> list[dict[str, Any]]:
        values = {repr(value): value for value in _axis_values(self.spec.axes[axis])}
        return [value if isinstance(value, dict) else {axis: value} for value in values.values()]


def _axis_values(written: Any) -> list[Any]:
    if not isinstance(written, dict):
        return written if isinstance(written, list) else axis_words(written)
    values = [value for _, entry in entries(written) for value in _axis_values(entry)]
    if "by" not in written:
        words = os.environ.get(written["env"], "")
        values += words.split() if values and isinstance(values[0], str) else axis_words(words)
    return values


def advice_for(wanted: object, values: Sequence[Any], may_have_others: bool) -> str | None:
    """The end of a warning that `wanted` is not among `values`, or `None` where that is no cause for one."""
    text = str(wanted)
    for value in values:
        if str(value).lower() == text.lower():
            is_same_type = isinstance(value, str) == isinstance(wanted, str)
            return f"; did you mean {value!r}?" if is_same_type else f"; text equals only text, so write {value!r}"
    words = dict.fromkeys(value for value in values if isinstance(value, str))
    if may_have_others:
        return f"; did you mean {slip!r}?" if (slip := slip_for(text, words)) else None
    if isinstance(wanted, str) and (advice := suggest(text, words)).endswith("?"):
        return advice
    return f"; choose from {listing(dict.fromkeys(map(repr, values)), 8)}"


def slip_for(text: str, words: Collection[str]) -> str | None:
    """Stricter than `closest`, since `cpu` and `gpu`, `adam` and `adamw` or `vit_b` and `vit_l` are all meant."""
    for word in words:
        is_comparable = 4 <= len(text) <= 100 and abs(len(word) - len(text)) <= 1 and word[0] == text[0]
        if is_comparable and re.findall(r"\d+", word) == re.findall(r"\d+", text) and edit_distance(word, text) == 1:
            stem = min(len(word), len(text)) - (len(word) == len(text))
            if word[:stem] != text[:stem]:
                return word
    return None
