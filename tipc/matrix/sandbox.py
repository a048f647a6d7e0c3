"""Compiles an expression with Jinja's sandbox."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tipc.matrix.words import Raw, as_text, raw
from tipc.model.values import BadValue

_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_JINJA.globals.clear()
_JINJA.filters["raw"] = raw
del _JINJA.filters["random"]  # a plan must come out the same every time


def compile_expression(source: str) -> tuple[frozenset[str], Callable[[Mapping[str, Any]], Any]]:
    """The names that it reads, and the function that works it out."""
    try:
        function = _JINJA.compile_expression(source, undefined_to_none=False)
        tree = _JINJA.parse("{{ " + source + " }}")
    except (TemplateSyntaxError, RecursionError, SyntaxError, ValueError) as error:
        raise BadValue(f"cannot read the expression {source!r}: {_syntax_advice(source) or error}") from None
    roots = {node.name for node in tree.find_all(nodes.Name)}

    def argument(values: Mapping[str, Any], name: str) -> Any:
        try:
            return values[name]
        except BadValue as error:  # harmless in a branch that is not taken
            return StrictUndefined(hint=error.message, exc=partial(_reraise, error))  # type: ignore[arg-type]

    def evaluate(values: Mapping[str, Any]) -> Any:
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
            raise BadValue(f"cannot work out {source!r}: {error}") from None

    return frozenset(_names(tree)), evaluate


def _names(node: nodes.Node) -> Iterator[str]:
    """A field of `job` or of a needed step counts as one name, such as `job.gpus` or `needs.server.port`."""
    match _dotted(node):
        case ["job", field]:
            yield f"job.{field}"
        case ["needs", step, field]:
            yield f"needs.{step}.{field}"
        case [name]:
            yield name
        case _:
            for child in node.iter_child_nodes():
                yield from _names(child)


def _dotted(node: nodes.Node) -> list[str]:
    """The words of `a.b['c']`, or none if the node is anything else."""
    match node:
        case nodes.Name(name=name):
            return [name]
        case nodes.Getattr(node=inner, attr=word) | nodes.Getitem(node=inner, arg=nodes.Const(value=str(word))):
            return [*words, word] if (words := _dotted(inner)) else []
    return []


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
