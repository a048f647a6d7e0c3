"""Compiles an expression with Jinja's sandbox."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, nodes
from jinja2.environment import TemplateExpression
from jinja2.lexer import TOKEN_FLOAT, TokenStream
from jinja2.parser import Parser

from tipc.matrix.limits import MAX_EXPRESSION, OverLimit
from tipc.matrix.metering import MeteredEnvironment, metered
from tipc.matrix.words import Raw, as_text
from tipc.model.values import BadValue, TypedFloat

_JINJA = MeteredEnvironment()
_UNREADABLE = (TemplateSyntaxError, RecursionError, MemoryError, SyntaxError, ValueError)


def parse_tree(source: str) -> nodes.Expr:
    """Parses an expression. Its numbers keep their spelling, so that a check can tell 3.10 from 3.1."""
    if len(source) > MAX_EXPRESSION:
        raise OverLimit(f"an expression may have at most {MAX_EXPRESSION:,} characters")
    try:
        words = list(_JINJA.lexer.tokeniter(source, None, state="variable"))
        spellings = (TypedFloat(text) for _, kind, text in words if kind == TOKEN_FLOAT)
        tokens = (
            token._replace(value=next(spellings)) if token.type == TOKEN_FLOAT else token  # type: ignore[arg-type]
            for token in _JINJA.lexer.wrap(words)
        )
        parser = Parser(_JINJA, "")
        parser.stream = TokenStream(tokens, None, None)
        tree = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f"unexpected {str(parser.stream.current.value)!r}")
    except _UNREADABLE as error:
        raise _unreadable(source, error) from None
    return tree


def compile_tree(tree: nodes.Expr, source: str) -> Callable[[Mapping[str, Any]], Any]:
    """Returns a function that works out `tree`. Error messages quote `source`."""
    try:
        program = nodes.Template([nodes.Assign(nodes.Name("result", "store"), tree, lineno=1)], lineno=1)
        program.set_environment(_JINJA)
        function = TemplateExpression(_JINJA.from_string(program), undefined_to_none=False)
        roots = Counter(node.name for node in program.find_all(nodes.Name) if node.ctx == "load")
    except _UNREADABLE as error:
        raise _unreadable(source, error) from None

    def argument(values: Mapping[str, Any], name: str) -> Any:
        try:
            return values[name]
        except OverLimit:
            raise
        except BadValue as error:  # The error is harmless in a branch that is not taken.
            return StrictUndefined(hint=error.message, exc=partial(_reraise, error))  # type: ignore[arg-type]

    def evaluate(values: Mapping[str, Any]) -> Any:
        arguments = {name: argument(values, name) for name in roots}
        try:
            result = metered(partial(function, arguments), [(arguments[name], times) for name, times in roots.items()])
            # Turning a strict Undefined into text raises; `a if b` with no `else` gives no text and no word.
            if isinstance(result, Undefined):
                return Raw(result)
            if callable(result):
                raise TypeError("this is a function; call it with ()")
            as_text(result)  # This raises if a list has an undefined entry.
            return result
        except OverLimit as error:
            raise OverLimit(f"cannot work out {_short(source)!r}: {error.message}") from None
        except BadValue:
            raise
        except Exception as error:
            raise BadValue(f"cannot work out {_short(source)!r}: {_short(str(error))}") from None

    return evaluate


def names_in_tree(node: nodes.Node) -> Iterator[str]:
    """Yields the names that an expression reads. `job.gpus` and `needs.server.port` each count as one name."""
    match _dotted(node):
        case ["job", field]:
            yield f"job.{field}"
        case ["needs", step, field]:
            yield f"needs.{step}.{field}"
        case [name]:
            yield name
        case _:
            for child in node.iter_child_nodes():
                yield from names_in_tree(child)


def _dotted(node: nodes.Node) -> list[str]:
    """Returns ["a", "b", "c"] for the node of `a.b['c']`, and [] for a node that is not such a chain."""
    match node:
        case nodes.Name(name=name):
            return [name]
        case nodes.Getattr(node=inner, attr=word) | nodes.Getitem(node=inner, arg=nodes.Const(value=str(word))):
            return [*words, word] if (words := _dotted(inner)) else []
    return []


def _reraise(error: BadValue, _: str) -> BadValue:
    return error


def _short(text: str) -> str:
    return text if len(text) <= 200 else f"{text[:200]}…"


def _unreadable(source: str, error: Exception) -> BadValue:
    is_deep = isinstance(error, RecursionError | MemoryError) or "too many nested" in str(error)
    reason = "it is nested too deeply" if is_deep else _syntax_advice(source[:1000]) or _short(str(error))
    return BadValue(f"cannot read the expression {_short(source)!r}: {reason}")


def _syntax_advice(source: str) -> str | None:
    if "{{" in source:
        return "it is an expression already, so leave out the {{ }}"
    if re.search(r"&&|\|\||!(?!=)", source):
        return "write `and`, `or` and `not`"
    if re.fullmatch(r"[^(]*[^=!<>(]=[^=].*", source):
        return "compare with ==, and put text in quotes"
    return None
