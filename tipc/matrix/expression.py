"""The Jinja expressions inside `{{ }}`, `when`, `exclude` and `--where`.

Jinja takes longer to load than a plan takes to make, so names and plain comparisons are worked out without it.
"""

import ast
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from tipc.matrix.values import BadValue

Values = Mapping[str, Any]
KEYWORDS = frozenset({"true", "false", "none", "True", "False", "None", "and", "or", "not", "if", "else", "in", "is"})
_LOOKUP = re.compile(r"((?:job\.)?[A-Za-z_]\w*)(\s*\|\s*raw)?", re.ASCII)
# The syntax that means the same to Python as to Jinja, and can reach nothing but the values.
_COMPARISON_TEXT = re.compile(r"(?:job\.|[\w\s<>=!()\[\],]|(?<!\w)'[^'\\]*'(?!'))++", re.ASCII)
_COMPARISON_NODES = (ast.Expression, ast.BoolOp, ast.boolop, ast.UnaryOp, ast.Not, ast.Compare, ast.cmpop, ast.List)
_COMPARISON_LEAVES = (ast.Name, ast.Attribute, ast.Constant, ast.Load)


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
    if (lookup := _LOOKUP.fullmatch(source)) and lookup[1] not in KEYWORDS:
        read = reader(lookup[1])
        return Expression(frozenset([lookup[1]]), (lambda values: raw(read(values))) if lookup[2] else read)
    if comparison := _comparison(source):
        return comparison
    from tipc.matrix.jinja import compile_expression

    return compile_expression(source)


def reader(name: str) -> Callable[[Values], Any]:
    attribute = name.partition(".")[2]
    return (lambda values: getattr(values["job"], attribute)) if attribute else itemgetter(name)


def names_used(roots: set[str], job_attributes: set[str]) -> frozenset[str]:
    """A bare `job` stays only where no attribute of it is read, and is then reported as unknown."""
    return frozenset(roots - {"job"} | job_attributes if job_attributes else roots)


def failure(source: str, error: Exception) -> BadValue:
    return BadValue(f"cannot work out {source!r}: {error}")


def _comparison(source: str) -> Expression | None:
    if len(source) > 500 or not _COMPARISON_TEXT.fullmatch(source) or re.search(r"\bis\b|\b[0-9]+[A-Za-z]", source):
        return None
    try:
        tree = ast.parse(source, mode="eval")
    except SyntaxError:
        return None
    nodes = list(ast.walk(tree))
    attributes = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    is_plain = all(isinstance(node, _COMPARISON_NODES + _COMPARISON_LEAVES) for node in nodes)
    if not is_plain or names & KEYWORDS or not all(map(_LOOKUP.fullmatch, attributes)):
        return None
    code = compile(tree, "<expression>", "eval")

    def evaluate(values: Values) -> Any:
        try:
            return eval(code, {"__builtins__": {}}, values)
        except TypeError as error:
            raise failure(source, error) from None

    return Expression(names_used(names, attributes), evaluate)
