"""Parses the Jinja expressions inside `{{ }}`, `when`, `exclude` and `--where`."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from tipc.matrix.limits import size_of
from tipc.matrix.words import raw
from tipc.model.values import BadValue

Values = Mapping[str, Any]
KEYWORDS = frozenset({"true", "false", "none", "True", "False", "None", "and", "or", "not", "if", "else", "in", "is"})
_LOOKUP = re.compile(r"((?:job\.)?[A-Za-z_]\w*)(\s*\|\s*raw)?", re.ASCII)
_REMEMBERED = 1024  # Each expression caches up to this many results, since many jobs share the same values.


class ExpressionText(str):
    """Marks a string as a bare expression, such as `amp and gpu == '0'`, so that it is not read as a template."""

    __slots__ = ()


class Expression(NamedTuple):
    names: frozenset[str]  # A name includes its fields, as in `job.gpus`.
    evaluate: Callable[[Values], Any]
    source: str
    tree: Any = None  # This is Jinja's syntax tree. A bare name has none, so most files never load Jinja.


@lru_cache(maxsize=4096)
def parse_expression(source: str) -> Expression:
    source = source.strip()
    if (lookup := _LOOKUP.fullmatch(source)) and lookup[1] not in KEYWORDS:
        read = _reader(lookup[1])
        return Expression(frozenset([lookup[1]]), (lambda values: raw(read(values))) if lookup[2] else read, source)
    from tipc.matrix.sandbox import compile_tree, names_in_tree, parse_tree

    evaluate = compile_tree(tree := parse_tree(source), source)
    names = frozenset(names_in_tree(tree))
    return Expression(names, evaluate if "exists" in names else _remembering(names, evaluate), source, tree)


def needed_step(name: str) -> tuple[str, str] | None:
    """Splits a name like `needs.server.port` into its step and field. Any other name gives `None`."""
    step, _, field = name.removeprefix("needs.").rpartition(".")
    return (step, field) if name.startswith("needs.") else None


def _reader(name: str) -> Callable[[Values], Any]:
    if needed := needed_step(name):
        return lambda values: getattr(values["needs"][needed[0]], needed[1])
    field = name.partition(".")[2]
    return (lambda values: getattr(values["job"], field)) if field else itemgetter(name)


def _remembering(names: frozenset[str], evaluate: Callable[[Values], Any]) -> Callable[[Values], Any]:
    readers = [_reader(name) for name in names]
    known: dict[str, Any] = {}

    def remember(values: Values) -> Any:
        try:
            key = repr([read(values) for read in readers])  # Unlike ==, this tells True from 1, and 3.10 from 3.1.
        except BadValue:
            return evaluate(values)
        if key not in known:
            result = evaluate(values)
            if len(known) >= _REMEMBERED // (1 + (len(key) + size_of(result).characters) // 10_000):
                known.clear()
            known[key] = result
        return known[key]

    return remember
