"""Compiles an expression with Jinja's sandbox."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tipc.matrix.expression import Expression, Raw, Values, as_text, failure, names_used, raw, reader
from tipc.matrix.values import BadValue

_REMEMBERED = 1024  # results per expression; jobs mostly repeat the same few
_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_JINJA.globals.clear()
_JINJA.filters["raw"] = raw
del _JINJA.filters["random"]  # a plan must come out the same every time


def compile_expression(source: str) -> Expression:
    try:
        function = _JINJA.compile_expression(source, undefined_to_none=False)
        tree = _JINJA.parse("{{ " + source + " }}")
    except (TemplateSyntaxError, RecursionError, SyntaxError, ValueError) as error:
        raise BadValue(f"cannot read the expression {source!r}: {_syntax_advice(source) or error}") from None
    roots = {node.name for node in tree.find_all(nodes.Name)}
    attributes = {
        f"job.{node.attr}"
        for node in tree.find_all(nodes.Getattr)
        if isinstance(node.node, nodes.Name) and node.node.name == "job"
    }
    names = names_used(roots, attributes)
    readers = [reader(name) for name in names]
    known: dict[str, Any] = {}

    def argument(values: Values, name: str) -> Any:
        try:
            return values[name]
        except BadValue as error:  # harmless in a branch that is not taken
            return StrictUndefined(hint=error.message, exc=partial(_reraise, error))  # type: ignore[arg-type]

    def work_out(values: Values) -> Any:
        try:
            result = function({name: argument(values, name) for name in roots})
            # Turning a strict Undefined into text raises; `a if b` with no `else` gives no text and no word.
            if isinstance(result, Undefined):
                return Raw(result)
            if callable(result):
                raise TypeError("this is a function; call it with ()")
            result = list(result) if isinstance(result, Iterator) else result
            as_text(result)  # fails on what cannot be printed, such as an undefined entry of a list
            return result
        except BadValue:
            raise
        except Exception as error:
            raise failure(source, error) from None

    def remember(values: Values) -> Any:
        try:
            key = repr([read(values) for read in readers])  # unlike ==, this tells True from 1 and 3.10 from 3.1
        except BadValue:
            return work_out(values)
        if key not in known:
            if len(known) >= _REMEMBERED:
                known.clear()
            known[key] = work_out(values)
        return known[key]

    return Expression(names, work_out if "exists" in names else remember)


def _reraise(error: BadValue, _: str) -> BadValue:
    return error


def _syntax_advice(source: str) -> str | None:
    if "{{" in source:
        return "it is an expression already, so leave out the {{ }}"
    if re.search(r"&&|\|\||!(?!=)", source):
        return "write `and`, `or` and `not`"
    if re.fullmatch(r"[^(]*[^=!<>(]=[^=].*", source):
        return "compare with ==, and put text in quotes"
    return None
