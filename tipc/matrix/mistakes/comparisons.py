"""Finds the comparisons in an expression's syntax tree, and evaluates each side by itself."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jinja2 import nodes

from tipc.matrix.expression import Values
from tipc.matrix.sandbox import compile_tree, names_in_tree

_OPERATORS = {
    **dict.fromkeys(("eq", "ne", "equalto", "==", "!="), "=="),
    **dict.fromkeys(("in", "notin"), "in"),
    **dict.fromkeys(("lt", "lessthan", "<"), "<"),
    **dict.fromkeys(("le", "lteq", "<="), "<="),
    **dict.fromkeys(("gt", "greaterthan", ">"), ">"),
    **dict.fromkeys(("ge", "gteq", ">="), ">="),
}


class Side:
    def __init__(self, node: nodes.Expr) -> None:
        self.node, self.names = node, frozenset(names_in_tree(node))
        self.name = node.name if isinstance(node, nodes.Name) else None
        self.value: Callable[[Values], Any] = _evaluator(node)


class ParsedComparison(NamedTuple):
    """Holds one comparison, such as `model == 'vit'`. Negation is dropped, so `!=` is stored as `==`."""

    left: Side
    operator: str  # This is "startswith", "endswith" or a value of `_OPERATORS`.
    right: Side


def comparisons(tree: nodes.Expr) -> Iterator[ParsedComparison]:
    for node in (tree, *tree.find_all(nodes.Expr)):
        match node:
            case nodes.Compare(expr=left, ops=operands):
                for operand in operands:
                    yield ParsedComparison(Side(left), _OPERATORS[operand.op], Side(operand.expr))
                    left = operand.expr
            case nodes.Test(node=left, name=name, args=[right]) if name in _OPERATORS:
                yield ParsedComparison(Side(left), _OPERATORS[name], Side(right))
            case nodes.Call(node=nodes.Getattr(node=left, attr="startswith" | "endswith" as method), args=[right]):
                yield ParsedComparison(Side(left), method, Side(right))
            case (
                nodes.Getitem(node=nodes.Dict() as table, arg=key)
                | nodes.Call(node=nodes.Getattr(node=nodes.Dict() as table, attr="get"), args=[key, *_])
            ):
                yield ParsedComparison(Side(key), "in", Side(nodes.List([pair.key for pair in table.items], lineno=1)))


def _evaluator(node: nodes.Expr) -> Callable[[Values], Any]:
    match node:
        case nodes.Name(name=name):
            return lambda values: values[name]
        case nodes.Const(value=value):
            return lambda _: float(value) if isinstance(value, float) else value  # To Jinja, 3.10 is 3.1.
    compiled: list[Callable[[Values], Any]] = []

    def evaluate(values: Values) -> Any:
        if not compiled:
            compiled.append(compile_tree(node, ""))
        return compiled[0](values)

    return evaluate
