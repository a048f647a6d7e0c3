"""Finds comparisons that get versions wrong. For example, `py < 3.9` is true for 3.10, which is the number 3.1."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jinja2 import nodes

from tipc.matrix.expression import Values
from tipc.matrix.mistakes.cases import Cases
from tipc.matrix.mistakes.comparisons import ParsedComparison, Side, comparisons
from tipc.matrix.versions import Version
from tipc.model.values import BadValue

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda one, several: one in several,
}
_ORDERINGS: dict[str, Callable[..., Any]] = {"max": max, "min": min, "sort": sorted}
_DOTTED = re.compile(r"v?[0-9]{1,9}(\.[0-9]{1,9})*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9]+)?")
# Numbers such as 3.10 and 3.11 are taken for versions. Those below 1, and those such as 1.15 or 1.33, are amounts.
_LATE_RELEASE = re.compile(r"[1-9][0-9]*\.1[0-46-9]")


def misordered_versions(tree: nodes.Expr, cases: Cases) -> Iterator[str]:
    for comparison in comparisons(tree):
        if comparison.operator in _TESTS and (message := _first_wrong_answer(comparison, cases)):
            yield message
    for node in (tree, *tree.find_all(nodes.Filter)):
        if isinstance(node, nodes.Filter) and node.name in _ORDERINGS and node.node and not node.kwargs:
            side, order = Side(node.node), _ORDERINGS[node.name]
            for items in cases.values(side.names, _as_written(node.node)):
                if _is_misordered(items, order) and _are_versions(items):
                    yield f"`{node.name}` does not order these as versions; compare them with version()"
                    break


def _first_wrong_answer(comparison: ParsedComparison, cases: Cases) -> str | None:
    left, symbol, right = comparison
    names, test = left.names | right.names, _TESTS[symbol]
    readers = _as_written(left.node), _as_written(right.node), left.value, right.value
    rows = cases.values(names, lambda scope: [read(scope) for read in readers])
    written = [each for row in rows for side in row[:2] for each in _entries(side)]
    if all(isinstance(each, int) for each in written) or _says_number(left, cases) or _says_number(right, cases):
        return None
    for one, other, one_value, other_value in rows:
        if (symbol == "in") != isinstance(other, list | tuple) or not _are_dotted([one, *_entries(other)]):
            continue
        try:
            answer = test(one_value, other_value)
        except (TypeError, BadValue):  # Planning reports it.
            continue
        if answer == test(_version(one), [*map(_version, other)] if symbol == "in" else _version(other)):
            continue
        claim = f"{one!r} {symbol} {other!r} is {str(answer).lower()}"
        if isinstance(one_value, Version) or isinstance(other_value, Version):
            return f"{claim}, since a bare 3.10 is the number 3.1 even beside version(); put versions in quotes"
        # If `==` or `in` is wrongly false, values.py already reports a value that the axis never has.
        if (answer or symbol not in ("==", "in")) and _are_versions(written):
            how = "text" if isinstance(one_value, str) else "numbers"
            advice = f"compare versions with version(), as in {_example(comparison, other)}"
            return f"as {how}, {claim}; {advice}, and amounts as numbers with `| float`"
    return None


def _says_number(side: Side, cases: Cases) -> bool:
    """Says whether one side of a comparison is marked as a number, not a version, as in `scale | float < 3.9`."""
    match side.node:
        case nodes.Filter(name="float", node=nodes.Expr() as inner):
            return not any(isinstance(value, str) for value in cases.values(side.names, Side(inner).value))
    return False


def _example(comparison: ParsedComparison, other: object) -> str:
    left, symbol, right = comparison
    if left.name and not right.names and symbol != "in":
        return f"version({left.name}) {symbol} '{other}'"
    return f"version({min(left.names | right.names, default='python')}) >= '3.10'"


def _as_written(node: nodes.Expr) -> Callable[[Values], Any]:
    """Returns a function that gives the node's value as the user spelt it, before any `| float` or `version()`.

    The spelling matters, since `| float` would turn 3.10 into 3.1.
    """
    match node:
        case nodes.Const(value=value):
            return lambda _: value
        case nodes.List(items=items) | nodes.Tuple(items=items):
            readers = [_as_written(item) for item in items]
            return lambda values: [read(values) for read in readers]
        case nodes.Filter(name="float", node=nodes.Expr() as inner):
            return _as_written(inner)
        case nodes.Call(node=nodes.Name(name="version"), args=[inner]):
            return _as_written(inner)
    return Side(node).value


def _entries(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _are_dotted(values: Iterable[Any]) -> bool:
    return all(len(text := str(value)) < 50 and _DOTTED.fullmatch(text) for value in values)


def _version(value: object) -> Version:
    return Version(str(value))


def _is_misordered(items: Any, order: Callable[..., Any]) -> bool:
    if not isinstance(items, list) or not items or not _are_dotted(items):
        return False
    is_one_type = len({isinstance(item, str) for item in items}) == 1
    return is_one_type and str(order(items)) != str(order(items, key=_version))


def _are_versions(values: list[Any]) -> bool:
    """Says whether any value looks like a version, such as the text '3.9' or the number 3.10."""
    dotted = [value for value in values if _are_dotted([value])]
    is_text = any(isinstance(value, str) and not re.fullmatch(r"0\.[0-9]+", value) for value in dotted)
    return is_text or any(_LATE_RELEASE.fullmatch(str(value)) for value in dotted)
