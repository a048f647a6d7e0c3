"""A value that is compared with an axis which never has it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jinja2 import nodes

from tipc.matrix.doubts.cases import Cases, advice_for
from tipc.matrix.doubts.comparisons import Comparison, Side, comparisons
from tipc.model.values import BadValue, KeyPath


class Absent(NamedTuple):
    claim: str
    advice: str


def absent_values(tree: nodes.Expr, cases: Cases, path: KeyPath) -> Iterator[Absent]:
    for left, operator, right in (part for whole in comparisons(tree) for part in _entry_by_entry(whole)):
        if cases.varies(left.names) == cases.varies(right.names):
            continue
        is_left = cases.varies(left.names)
        subject, given = (left, right) if is_left else (right, left)
        constants = cases.values(given.names, given.value) if operator[0] not in "<>" else []
        values = cases.values(subject.names, subject.value) if constants else []
        if not values:
            continue
        constant, is_open = constants[0], cases.may_have_others(subject.names, path)
        is_several = isinstance(constant, list | tuple | dict)
        if operator == "==":
            # A var on the other side is mostly a switch, such as `only = ""`.
            yield from _never_equal(subject, values, [constant], is_open or bool(given.names - {"version"}))
        elif operator == "in" and is_left and is_several:
            yield from _never_equal(subject, values, list(constant), is_open)
        elif operator == "in" and is_left and isinstance(constant, str):
            yield from _never_equal(subject, values, re.findall(r"[^\s,|]+", constant), True)
        elif operator == "in" and all(isinstance(value, list | tuple) for value in values):
            yield from _never_equal(subject, [each for value in values for each in value], [constant], is_open)
        elif is_left != (operator == "in") and not is_open and all(isinstance(value, str) for value in values):
            yield from _never_part(subject, operator, values, list(constant) if is_several else [constant])


def _entry_by_entry(whole: Comparison) -> Iterator[Comparison]:
    """Takes `(a, b) == (1, 2)` and `(a, b) in [(1, 2)]` apart, and `a in [1, b]` too."""
    left, right = whole.left.node, whole.right.node
    if not isinstance(right, nodes.List | nodes.Tuple):
        yield whole
    elif whole.operator == "in":
        for item in right.items:
            yield from _entry_by_entry(Comparison(whole.left, "==", Side(item)))
    elif whole.operator == "==" and isinstance(left, nodes.List | nodes.Tuple):
        yield from (Comparison(Side(a), "==", Side(b)) for a, b in zip(left.items, right.items, strict=False))
    else:
        yield whole


def _never_equal(subject: Side, values: list[Any], wanted: list[Any], is_open: bool) -> Iterator[Absent]:
    for each in wanted:
        # A sum such as `size % 8 == 0` states a rule, and names no value.
        is_value = bool(each) if isinstance(each, str) else subject.name and isinstance(each, int | float)
        if is_value and not _is_among(each, values) and (advice := advice_for(each, values, is_open)):
            yield Absent(f"{_described(subject)} is never {each!r}", advice)


def _is_among(wanted: object, values: list[Any]) -> bool:
    try:
        return wanted in values
    except BadValue:  # a version against a word, which planning reports
        return True


def _never_part(subject: Side, operator: str, values: list[str], wanted: list[Any]) -> Iterator[Absent]:
    verb = {"in": "contains", "startswith": "starts with", "endswith": "ends with"}[operator]
    test = getattr(str, "__contains__" if operator == "in" else operator)
    for each in wanted:
        # `',' in gpu` asks for a form, and not for a value.
        if isinstance(each, str) and re.search(r"\w\w", each) and not any(test(value, each) for value in values):
            yield Absent(f"{_described(subject)} never {verb} {each!r}", advice_for(each, values, False) or "")


def _described(side: Side) -> str:
    return side.name or f"what this makes of {' and '.join(sorted(side.names - {'version', 'range'}))}"
