"""The Jinja expressions inside `{{ }}`, `when`, `exclude` and `--where`."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from tipc.matrix.values import BadValue

if TYPE_CHECKING:
    from jinja2 import Environment

Values = Mapping[str, Any]
KEYWORDS = frozenset({"true", "false", "none", "True", "False", "None", "and", "or", "not", "if", "else", "in", "is"})
_LOOKUP = re.compile(r"((?:job\.)?[A-Za-z_]\w*)(\s*\|\s*raw)?", re.ASCII)


class Raw(str):
    """Text that `| raw` has marked as shell syntax."""

    __slots__ = ()


class Expression(NamedTuple):
    names: frozenset[str]  # attributes of `job` appear as `job.gpus`
    evaluate: Callable[[Values], Any]


def raw(value: object) -> Raw:
    return Raw(as_text(value))


def as_text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


@lru_cache(maxsize=4096)
def parse_expression(source: str) -> Expression:
    source = source.strip()
    # Most expressions are a bare name, and those need not wait for Jinja to load.
    if (lookup := _LOOKUP.fullmatch(source)) and lookup[1] not in KEYWORDS:
        name, attribute = lookup[1], lookup[1].partition(".")[2]
        fetch: Callable[[Values], Any] = itemgetter(name)
        if attribute:
            fetch = lambda values: getattr(values["job"], attribute)  # noqa: E731
        return Expression(frozenset([name]), (lambda values: raw(fetch(values))) if lookup[2] else fetch)
    return _compile(source)


@cache
def _jinja() -> "Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    environment.globals.clear()
    environment.filters["raw"] = raw
    del environment.filters["random"]  # a plan must come out the same every time
    return environment


def _compile(source: str) -> Expression:
    from jinja2 import TemplateSyntaxError, Undefined, nodes

    try:
        function = _jinja().compile_expression(source, undefined_to_none=False)
        tree = _jinja().parse("{{ " + source + " }}")
    except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
        raise BadValue(f"cannot read the expression {source!r}: {_syntax_advice(source) or error}") from None
    roots = {node.name for node in tree.find_all(nodes.Name)}
    attributes = {
        f"job.{node.attr}"
        for node in tree.find_all(nodes.Getattr)
        if isinstance(node.node, nodes.Name) and node.node.name == "job"
    }

    def evaluate(values: Values) -> Any:
        arguments = {name: values[name] for name in roots}
        try:
            result = function(arguments)
            # Turning a strict Undefined into text raises; `a if b` with no `else` gives no text and no word.
            return Raw(result) if isinstance(result, Undefined) else result
        except Exception as error:
            raise BadValue(f"cannot work out {source!r}: {error}") from None

    return Expression(frozenset(roots - {"job"} | attributes if attributes else roots), evaluate)


def _syntax_advice(source: str) -> str | None:
    if "{{" in source:
        return "it is an expression already, so leave out the {{ }}"
    if re.search(r"&&|\|\||!(?!=)", source):
        return "write `and`, `or` and `not`"
    if re.fullmatch(r"[^(]*[^=!<>(]=[^=].*", source):
        return "compare with ==, and put text in quotes"
    return None
