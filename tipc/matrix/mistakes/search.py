"""Searches a valid matrix for likely mistakes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from tipc.matrix.expression import Expression, ExpressionText, parse_expression
from tipc.matrix.formula import entries, evaluate, leaves, names_in, tables
from tipc.matrix.limits import OverLimit
from tipc.matrix.mistakes.advice import advice_for
from tipc.matrix.mistakes.cases import Cases
from tipc.matrix.mistakes.home import unexpanded_homes
from tipc.matrix.overrides import Overrides, override
from tipc.matrix.settings import all_settings
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.template import parse_template
from tipc.model.values import BadValue, KeyPath

Mistakes = Iterator[BadValue]
_MOST_PER_KEY = 20  # A suggestion is slow, since it looks at every value of the axis.


def checked(spec: MatrixSpec, overrides: Overrides | None = None) -> MatrixSpec:
    """Raises an error if a hand-written matrix has a likely mistake, and otherwise returns the matrix.

    The `--set` values in `overrides` are checked as if they were written in the file.
    """
    if found := list(_mistakes(spec, override(spec, overrides or {}))):
        raise spec.origin.error(*found)
    # The planner makes further checks on hand-written matrices.
    spec.origin = replace(spec.origin, is_handwritten=True)
    return spec


def _mistakes(written: MatrixSpec, spec: MatrixSpec) -> Mistakes:
    yield from unexpanded_homes(spec)
    yield from _misplaced_include(written)
    cases = Cases(spec)
    with suppress(OverLimit):  # Planning reports it.
        yield from counts_of_cards(written)
        for path, setting in all_settings(spec):
            for inner, table in tables(setting, path):
                yield from islice(_unused_entries(table, inner, cases), _MOST_PER_KEY)
            for inner, leaf in leaves(setting, path):
                for expression in _expressions(leaf):
                    yield from islice(_in_expression(expression, inner, cases), _MOST_PER_KEY)


def _expressions(leaf: Any) -> list[Expression]:
    if isinstance(leaf, ExpressionText):
        return [parse_expression(leaf)]
    pieces = parse_template(leaf).pieces if isinstance(leaf, str) else ()
    return [piece for piece in pieces if not isinstance(piece, str)]


def _in_expression(expression: Expression, path: KeyPath, cases: Cases) -> Mistakes:
    if expression.tree is None:
        return
    from tipc.matrix.mistakes.values import absent_values
    from tipc.matrix.mistakes.versions import misordered_versions

    yield from (BadValue(claim + advice, path) for claim, advice in absent_values(expression.tree, cases, path))
    yield from (BadValue(message, path) for message in islice(misordered_versions(expression.tree, cases), 1))


def _unused_entries(table: dict[str, Any], path: KeyPath, cases: Cases) -> Mistakes:
    """Finds a mistyped key in a `by` table. With `resnt = 5`, the model `resnet` would silently get the `default`."""
    name = table.get("by")
    if name is None or "default" not in table:
        return
    values = cases.values([name], lambda scope: scope[name])
    spellings = {str(each): {str(each), str(each).lower() if isinstance(each, bool) else str(each)} for each in values}
    # If every value has a key of its own, an extra key does no harm.
    if defaulted := [text for text, keys in spellings.items() if keys.isdisjoint(table)]:
        known = {"default"}.union(*spellings.values(), ("true", "false") if isinstance(values[0], bool) else ())
        for key in (key for key, _ in entries(table) if key not in known):
            is_listed = cases.are_all_listed([name], (*path, key))
            candidates = list(spellings) if is_listed else defaulted
            if_meant = cases.how_to_add_values([name]) if is_listed else "if both are values, give each an entry"
            if advice := advice_for(key, candidates, is_listed, if_meant):
                yield BadValue(f"{name} is never {key!r}{advice}", (*path, key))


def counts_of_cards(spec: MatrixSpec) -> Mistakes:
    """Finds a `gpus = 2` that was probably meant as `gpu_count = 2`."""
    cases = Cases(spec)
    for name, step in spec.steps.items():
        names = names_in(written := step.get("gpus", ""))
        if cases.read_variables(names) or any("by" not in table for _, table in tables(written)):
            continue
        values = cases.values(names, partial(evaluate, written))
        numbers = [value for value in values if isinstance(value, int) and value != -1]
        # Text such as "2" is clearly an id. So are numbers that include 0, as in [0, 1, 2].
        if numbers and min(numbers) > 0 and all(isinstance(value, int) for value in values):
            number = max(numbers)
            advice = f'write gpu_count = {number}, or for the id, text such as "{number}"'
            message = f"{number} is the id of one card, not a count; {advice}"
            yield BadValue(message, ("steps", name, "gpus"))


def _misplaced_include(spec: MatrixSpec) -> Mistakes:
    for top in ("vars", "axes", "env"):
        if any(str(leaf).endswith(".toml") for _, leaf in leaves(spec.table.get(top, {}).get("include", ""))):
            yield BadValue("to include files, move this above the first [table]; or else rename it", (top, "include"))
