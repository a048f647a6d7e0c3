"""Evaluates formulas.

A formula is a value as the matrix file writes it: `2`, `"out/{{ model }}"`, a list, `{ by = "mode", quick = 1 }` or
`{ env = "SIZE", default = 8 }`.
"""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from tipc.errors import listing
from tipc.matrix.expression import Values
from tipc.matrix.limits import MAX_ALL_VARS, OverLimit, check_size, size_of
from tipc.matrix.template import parse_template
from tipc.model.values import BadValue, KeyPath, Scalar, convert_like, infer_type


class Unset(BadValue):
    """Raised when an `env` table has no `default` and its environment variable is not set."""

    def __init__(self, variable: str) -> None:
        super().__init__(f"the environment variable {variable} is not set; set it, or add a `default`")
        self.variable = variable


class TemplateValues(dict[str, Any]):
    """Holds the values that a template can name. A var is worked out when it is first used."""

    __slots__ = ("characters", "failures", "variables")
    variables: Values
    failures: Mapping[str, BadValue]  # These are kept so that a failing var is evaluated only once.
    characters: int

    def __missing__(self, name: str) -> Any:
        if name in self.failures:
            raise self.failures[name].with_traceback(None)
        try:
            value = evaluate(self.variables[name], self)
            self.characters += len(value) if type(value) is str else size_of(value).characters
            if self.characters > MAX_ALL_VARS:
                raise OverLimit(f"the vars may hold at most {MAX_ALL_VARS:,} characters in all")
        except BadValue as error:
            error.path = error.path or ("vars", name)
            self.failures = {**self.failures, name: error}
            raise
        self[name] = value
        return value


def template_values(known: Values, variables: Values, failures: Mapping[str, BadValue]) -> TemplateValues:
    scope = TemplateValues(known)
    scope.variables, scope.failures, scope.characters = variables, failures, 0
    return scope


def evaluate(formula: Any, scope: Values) -> Any:
    if isinstance(formula, str):
        return parse_template(formula).evaluate(scope)
    if isinstance(formula, list):
        return list(_entries_of(formula, scope))
    if not isinstance(formula, dict):
        return formula
    chosen = choose(formula, scope)
    if not isinstance(chosen, dict):
        return evaluate(chosen, scope)
    name, text = chosen["env"], os.environ[chosen["env"]]
    try:
        return read_as(text, chosen.get("default", ""))
    except BadValue as error:
        raise BadValue(f"${name}: {error.message}") from None


def _entries_of(formulas: list[Any], scope: Values) -> Iterator[Any]:
    characters = entries = 0
    for formula in formulas:
        value = evaluate(formula, scope)
        if isinstance(formula, str) and "{{" in formula:
            size = size_of(value)
            check_size(characters := characters + size.characters, entries := entries + size.entries)
        yield value


def choose(formula: Any, scope: Values) -> Any:
    """Picks the entry of a `by` or `env` table that applies. In quick mode, `{ by = "mode", quick = 1 }` gives 1.

    If SIZE is unset or empty, `{ env = "SIZE", default = 8 }` gives 8. If SIZE has a value, the table is returned
    unchanged, and the caller must read SIZE from the environment.
    """
    while isinstance(formula, dict):
        if "by" in formula:
            formula = _branch(formula, scope[formula["by"]])
        elif os.environ.get(formula["env"]):
            break  # The caller reads the variable.
        elif "default" in formula:
            formula = formula["default"]
        else:
            raise Unset(formula["env"])
    return formula


def _branch(table: Mapping[str, Any], value: object) -> Any:
    text = str(value)
    for key in (text, text.lower() if isinstance(value, bool) else text, "default"):
        if key in table and key != "by":
            return table[key]
    entries = listing(key for key in table if key != "by")
    raise BadValue(f"no entry for {table['by']} = {text!r} (there are {entries}); add one, or a `default`")


def read_as(text: str, replaced: Any) -> Any:
    """Converts text from `--set` or the environment to the type of the value that it replaces.

    For example, "4" becomes 4 if it replaces a number, and "1 2" becomes [1, 2] if it replaces a list of numbers.
    """
    examples = [leaf for _, leaf in leaves(replaced) if leaf != ""]
    if any(
        isinstance(leaf, str) and leaf.startswith("{{") and len(parse_template(leaf).pieces) == 1 for leaf in examples
    ):
        examples += [0, False]  # An expression may give any type.
    if _holds_list(replaced):
        return [convert_like(word, examples) for word in text.split()]
    return convert_like(text, examples)


def axis_words(value: Scalar | None) -> list[Scalar]:
    """Splits the `default` of an axis's `env` table into axis values. For example, "1 2" gives [1, 2]."""
    if isinstance(value, str):
        return [infer_type(word) for word in value.split()]
    return ["word", 0] if value is None else [value]  # With no default, a word may be text or a number.


def _holds_list(formula: Any) -> bool:
    return any(map(_holds_list, formula.values())) if isinstance(formula, dict) else isinstance(formula, list)


def leaves(formula: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yields each plain value in a formula, with its key path. `{ by = "mode", quick = 1, full = 9 }` has 1 and 9."""
    if isinstance(formula, list):
        for index, item in enumerate(formula):
            yield from leaves(item, (*path, index))
    elif isinstance(formula, dict):
        for key, entry in entries(formula):
            yield from leaves(entry, (*path, key))
    else:
        yield path, formula


def tables(formula: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """Yields every `by` or `env` table in a formula, with its path."""
    if isinstance(formula, dict):
        yield path, formula
        for key, entry in entries(formula):
            yield from tables(entry, (*path, key))


def entries(table: Mapping[str, Any]) -> list[tuple[str, Any]]:
    selector = "by" if "by" in table else "env"
    return [(key, entry) for key, entry in table.items() if key != selector]


def names_in(formula: Any, mode: str | None = None) -> frozenset[str]:
    """Returns the names that a formula uses, such as `model` in `"out/{{ model }}"`.

    If `mode` is given, only that mode's entry in a `by = "mode"` table counts.
    """
    if isinstance(formula, str):
        return parse_template(formula).names
    if isinstance(formula, list):
        return frozenset().union(*(names_in(item, mode) for item in formula))
    if not isinstance(formula, dict):
        return frozenset()
    if mode and formula.get("by") == "mode":
        return names_in(formula.get(mode, formula.get("default")), mode) | {"mode"}
    inner = names_in([entry for _, entry in entries(formula)], mode)
    return inner | {formula["by"]} if "by" in formula else inner
