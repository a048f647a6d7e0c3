"""Goes through a valid matrix for all that deserves a warning."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from tipc.masking import is_secret_name
from tipc.matrix.doubts.cases import Cases, advice_for
from tipc.matrix.doubts.home import unexpanded_homes
from tipc.matrix.expression import Expression, ExpressionText, parse_expression
from tipc.matrix.formula import entries, evaluate, leaves, names_in, tables
from tipc.matrix.limits import OverLimit
from tipc.matrix.settings import all_settings
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.template import parse_template
from tipc.model.values import BadValue, KeyPath

Doubts = Iterator[BadValue]
_MOST_PER_KEY = 20  # each is compared with every value of its axis, for a suggestion


def doubts(spec: MatrixSpec) -> Doubts:
    yield from unexpanded_homes(spec)
    yield from _secret_axes(spec)
    yield from _misplaced_include(spec)
    cases = Cases(spec)
    with suppress(OverLimit):  # planning reports it
        yield from _counts_of_cards(cases)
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


def _in_expression(expression: Expression, path: KeyPath, cases: Cases) -> Doubts:
    if expression.tree is None:
        return
    from tipc.matrix.doubts.values import absent_values
    from tipc.matrix.doubts.versions import misordered_versions

    yield from (BadValue(claim + advice, path) for claim, advice in absent_values(expression.tree, cases, path))
    yield from (BadValue(message, path) for message in islice(misordered_versions(expression.tree, cases), 1))


def _unused_entries(table: dict[str, Any], path: KeyPath, cases: Cases) -> Doubts:
    """A mistyped key of a `by` table leaves its value to the default."""
    name = table.get("by")
    if name is None or not (values := cases.values([name], lambda scope: scope[name])):
        return
    texts = dict.fromkeys(map(str, values))
    keys = {*texts, *(str(value).lower() for value in values if isinstance(value, bool)), "default"}
    for key, _ in entries(table):
        if key not in keys and (advice := advice_for(key, list(texts), cases.may_have_others([name], (*path, key)))):
            yield BadValue(f"{name} is never {key!r}{advice}", (*path, key))


def _counts_of_cards(cases: Cases) -> Doubts:
    """Ids start at 0 and counts at 1. Text, as in `gpus = "2"`, is taken to be meant as an id."""
    for name, step in cases.spec.steps.items():
        written = step.get("gpus", "")
        values = cases.values(names_in(written), partial(evaluate, written))
        numbers = [value for value in values if isinstance(value, int) and value != -1]
        if numbers and min(numbers) > 0 and all(isinstance(value, int) for value in values):
            number = max(numbers)
            message = f"{number} is the id of one card, not a count; write gpu_count = {number}, or the id in quotes"
            yield BadValue(message, ("steps", name, "gpus"))


def _secret_axes(spec: MatrixSpec) -> Doubts:
    for axis, written in spec.axes.items():
        for path, table in tables(written, ("axes", axis)):
            if "by" not in table and is_secret_name(table["env"]):
                message = f"${table['env']} would become part of job ids, which cannot be masked; read it in a var"
                yield BadValue(message, path)


def _misplaced_include(spec: MatrixSpec) -> Doubts:
    for top in ("vars", "axes"):
        if any(str(leaf).endswith(".toml") for _, leaf in leaves(spec.table.get(top, {}).get("include", ""))):
            yield BadValue("to include files, move this above the first [table]", (top, "include"))
