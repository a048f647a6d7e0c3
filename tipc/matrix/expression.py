"""The Jinja expressions inside `{{ }}`, `when`, `exclude` and `--where`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from tipc.matrix.values import BadValue

if TYPE_CHECKING:
    from jinja2 import Environment

Values = Mapping[str, Any]
KEYWORDS = frozenset({"true", "false", "none", "True", "False", "None", "and", "or", "not", "if", "else", "in", "is"})
_REMEMBERED = 1024  # results per expression; jobs mostly repeat the same few
_LOOKUP = re.compile(r"((?:job\.)?[A-Za-z_]\w*)(\s*\|\s*raw)?", re.ASCII)


class Raw(str):
    """Text that `| raw` has marked as shell syntax."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"raw({str(self)!r})"


class Expression(NamedTuple):
    names: frozenset[str]  # attributes of `job` appear as `job.gpus`
    evaluate: Callable[[Values], Any]


def raw(value: object) -> Raw:
    return Raw(as_text(value))


def as_text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)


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
    from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, nodes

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

    names = frozenset(roots - {"job"} | attributes if attributes else roots)
    readers = [parse_expression(name).evaluate for name in names]
    known: dict[str, Any] = {}

    def argument(values: Values, name: str) -> Any:
        try:
            return values[name]
        except BadValue as error:  # harmless in a branch that is not taken
            return StrictUndefined(hint=error.message)

    def work_out(values: Values) -> Any:
        try:
            result = function({name: argument(values, name) for name in roots})
            # Turning a strict Undefined into text raises; `a if b` with no `else` gives no text and no word.
            if isinstance(result, Undefined):
                return Raw(result)
            return list(result) if isinstance(result, Iterator) else result
        except Exception as error:
            raise BadValue(f"cannot work out {source!r}: {error}") from None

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


def _syntax_advice(source: str) -> str | None:
    if "{{" in source:
        return "it is an expression already, so leave out the {{ }}"
    if re.search(r"&&|\|\||!(?!=)", source):
        return "write `and`, `or` and `not`"
    if re.fullmatch(r"[^(]*[^=!<>(]=[^=].*", source):
        return "compare with ==, and put text in quotes"
    return None
