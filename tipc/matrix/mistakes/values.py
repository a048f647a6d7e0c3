"""Finds comparisons of an axis or var with a value that it never has."""

import re
from collections.abc import Iterator
from typing import Any

from jinja2 import nodes

from tipc.matrix.mistakes.advice import advice_for
from tipc.matrix.mistakes.cases import Cases
from tipc.matrix.mistakes.comparisons import ParsedComparison, Side, comparisons
from tipc.model.values import BadValue, KeyPath


def absent_values(tree: nodes.Expr, cases: Cases, path: KeyPath) -> Iterator[tuple[str, str]]:
    """Yields a message and advice for each comparison with a value that never occurs, as in `model == 'resnte'`."""
    for left, operator, right in (part for whole in comparisons(tree) for part in _entry_by_entry(whole)):
        # The subject is the side that varies or, if neither does, the side that is not a literal.
        ranks = [(cases.varies(side.names), bool(side.names - {"version"})) for side in (left, right)]
        is_left = ranks[0] > ranks[1]
        if operator[0] in "<>" or ranks[0] == ranks[1]:
            continue
        subject, given = (left, right) if is_left else (right, left)
        constants = cases.values(given.names, given.value)
        if not constants or not (values := cases.values(subject.names, subject.value)):
            continue
        constant = constants[0]
        is_several = isinstance(constant, list | tuple | dict)
        wanted = list(constant) if is_several and operator != "==" else [constant]
        # A var such as `only = "all"` need not hold a value of the axis. The entries of a fixed list must.
        is_switch = bool(given.names - {"version"}) and (not is_several or cases.read_variables(given.names))
        is_shared = any(cases.may_be_shared(source, subject.names) for source in cases.sources(given.names))
        is_listed = cases.are_all_listed(subject.names, path) and not is_switch and not is_shared
        if operator == "==" or (operator == "in" and is_left and is_several):
            yield from _never_equal(subject, values, wanted, is_listed, cases)
        elif operator == "in" and all(isinstance(value, list | tuple) for value in values):
            yield from _never_equal(subject, [each for value in values for each in value], wanted, is_listed, cases)
        elif not is_listed or not all(isinstance(value, str) for value in values):
            continue
        elif operator == "in" and is_left and isinstance(constant, str):
            words = [word for word in re.findall(r"[^\s,|]+", constant) if not any(each in word for each in values)]
            yield from _never_equal(subject, values, words, is_listed, cases)
        elif is_left != (operator == "in"):
            yield from _never_part(subject, operator, values, wanted, cases)


def _entry_by_entry(whole: ParsedComparison) -> Iterator[ParsedComparison]:
    """Splits a comparison with a list or tuple into one per entry. `a in [1, b]` gives `a == 1` and `a == b`."""
    left, right = whole.left.node, whole.right.node
    if not isinstance(right, nodes.List | nodes.Tuple):
        yield whole
    elif whole.operator == "in":
        for item in right.items:
            yield from _entry_by_entry(ParsedComparison(whole.left, "==", Side(item)))
    elif whole.operator == "==" and isinstance(left, nodes.List | nodes.Tuple):
        yield from (ParsedComparison(Side(a), "==", Side(b)) for a, b in zip(left.items, right.items, strict=False))
    else:
        yield whole


def _never_equal(
    subject: Side, values: list[Any], wanted: list[Any], is_listed: bool, cases: Cases
) -> Iterator[tuple[str, str]]:
    is_meant = isinstance(subject.node, nodes.Filter) and subject.node.name == "string"
    if_unlisted = "" if is_meant else f"if not, compare `{subject.name or '…'} | string`"
    for each in wanted:
        # Arithmetic such as `size % 8 == 0` states a rule, and names no value. Nobody mistypes `true` as `false`.
        is_value = bool(each) if isinstance(each, str) else subject.name and isinstance(each, int | float)
        is_absent = is_value and not _is_among(each, values)
        is_sure = is_listed and not isinstance(each, bool)
        if_meant = cases.how_to_add_values(subject.names) if is_sure else if_unlisted
        if is_absent and (advice := advice_for(each, values, is_sure, if_meant)):
            yield f"{_described(subject)} is never {each!r}", advice


def _is_among(wanted: object, values: list[Any]) -> bool:
    try:
        return wanted in values
    except BadValue:  # A version was compared with a word, and planning reports that.
        return True


def _never_part(
    subject: Side, operator: str, values: list[str], wanted: list[Any], cases: Cases
) -> Iterator[tuple[str, str]]:
    verb = {"in": "contains", "startswith": "starts with", "endswith": "ends with"}[operator]
    test = getattr(str, "__contains__" if operator == "in" else operator)
    for each in wanted:
        # A test such as `',' in gpu` looks for punctuation, and names no value that could be mistyped.
        if isinstance(each, str) and re.search(r"\w\w", each) and not any(test(value, each) for value in values):
            advice = advice_for(each, values, True, cases.how_to_add_values(subject.names))
            yield f"{_described(subject)} never {verb} {each!r}", advice or ""


def _described(side: Side) -> str:
    return side.name or f"what this makes of {' and '.join(sorted(side.names - {'version', 'range'}))}"
