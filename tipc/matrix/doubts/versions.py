"""Versions that are compared as numbers or as text, where `version()` would give another answer."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jinja2 import nodes

from tipc.matrix.doubts.cases import Cases
from tipc.matrix.doubts.comparisons import Comparison, Side, comparisons
from tipc.matrix.expression import Values
from tipc.matrix.versions import Version
from tipc.model.values import BadValue

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda one, several: one in several,
}
_ORDERINGS: dict[str, Callable[..., Any]] = {"max": max, "min": min, "sort": sorted}
# Both go by a name's last word: `min_python` holds a version, and `torch_lr` does not.
_VERSION_NAME = re.compile(
    r"(?:^|_)(?:v|ver|release|cp|cuda|cudnn|nccl|rocm|driver|toolkit|sdk|gcc|clang|ubuntu|paddle|tf|tensorflow|jax|trt"
    r"|tensorrt|onnx|onnxruntime|transformers|numpy|pandas|node|go)s?$|(?:version|py|pyver|python|torch|torchvision)\d?s?$",
    re.IGNORECASE,
)
_QUANTITY_NAME = re.compile(r"(?:^|_)(?:lr|rate|scale|ratio|factor|decay|threshold|temperature|weight)s?$", re.I)
_DOTTED = re.compile(r"v?[0-9]{1,9}(\.[0-9]{1,9})*((a|b|rc)[0-9]+)?(\.post[0-9]+)?(\.dev[0-9]+)?(\+[a-z0-9]+)?")
_SMALL_PARTS = re.compile(r"[1-9][0-9]?\.(1?[0-9]|20)")


def misordered_versions(tree: nodes.Expr, cases: Cases) -> Iterator[str]:
    for comparison in comparisons(tree):
        if comparison.operator in _TESTS and (message := _first_wrong_answer(comparison, cases)):
            yield message
    for node in (tree, *tree.find_all(nodes.Filter)):
        if isinstance(node, nodes.Filter) and node.name in _ORDERINGS and node.node and not node.kwargs:
            side, order = Side(node.node), _ORDERINGS[node.name]
            for items in cases.values(side.names, _as_written(node.node)):
                if _is_misordered(items, order) and _look_like_versions(items, side.names):
                    yield f"`{node.name}` does not order these as versions; compare them with version()"
                    break


def _first_wrong_answer(comparison: Comparison, cases: Cases) -> str | None:
    left, symbol, right = comparison
    names, test = left.names | right.names, _TESTS[symbol]
    readers = _as_written(left.node), _as_written(right.node), left.value, right.value
    rows = cases.values(names, lambda scope: [read(scope) for read in readers])
    written = [each for row in rows for side in row[:2] for each in _entries(side)]
    if all(isinstance(each, int) for each in written):
        return None
    for one, other, one_value, other_value in rows:
        if (symbol == "in") != isinstance(other, list | tuple) or not _are_dotted([one, *_entries(other)]):
            continue
        try:
            answer = test(one_value, other_value)
        except (TypeError, BadValue):  # planning reports it
            continue
        if answer == test(_version(one), [*map(_version, other)] if symbol == "in" else _version(other)):
            continue
        claim = f"{one!r} {symbol} {other!r} is {str(answer).lower()}"
        if isinstance(one_value, Version) or isinstance(other_value, Version):
            return f"{claim}, since a bare 3.10 is the number 3.1 even beside version(); put versions in quotes"
        # An equality that is wrongly false names a value that the axis never has, and gets that warning.
        if (answer or symbol not in ("==", "in")) and _look_like_versions(written, names):
            how = "text" if isinstance(one_value, str) else "numbers"
            return f"as {how}, {claim}; compare versions with version(), as in {_example(comparison, other)}"
    return None


def _example(comparison: Comparison, other: object) -> str:
    left, symbol, right = comparison
    if left.name and not right.names and symbol != "in":
        return f"version({left.name}) {symbol} '{other}'"
    return f"version({min(left.names | right.names, default='python')}) >= '3.10'"


def _as_written(node: nodes.Expr) -> Callable[[Values], Any]:
    """What a side holds before it is turned into a number or a version, and so loses its spelling."""
    match node:
        case nodes.Const(value=value):
            return lambda _: value
        case nodes.List(items=items) | nodes.Tuple(items=items):
            readers = [_as_written(item) for item in items]
            return lambda values: [read(values) for read in readers]
        case nodes.Filter(name="float", node=nodes.Expr() as inner):
            return _as_written(inner)
        case nodes.Call(node=nodes.Name(name="version"), args=[inner]):
            return _as_written(inner)
    return Side(node).value


def _entries(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _are_dotted(values: Iterable[Any]) -> bool:
    return all(len(text := str(value)) < 50 and _DOTTED.fullmatch(text) for value in values)


def _version(value: object) -> Version:
    return Version(str(value))


def _is_misordered(items: Any, order: Callable[..., Any]) -> bool:
    if not isinstance(items, list) or not items or not _are_dotted(items):
        return False
    is_one_type = len({isinstance(item, str) for item in items}) == 1
    return is_one_type and str(order(items)) != str(order(items, key=_version))


def _look_like_versions(values: list[Any], names: frozenset[str]) -> bool:
    """As opposed to quantities such as 0.25 and 0.3, which are right to compare as numbers."""
    if any(map(_VERSION_NAME.search, names)):
        return True
    if any(map(_QUANTITY_NAME.search, names)):
        return False
    dotted = [value for value in values if "." in str(value) and _are_dotted([value])]
    if any(isinstance(value, str) and not re.fullmatch(r"0\.\d+", value) for value in dotted):
        return True
    return bool(dotted) and all(_SMALL_PARTS.fullmatch(str(value)) for value in dotted) and _has_tenth_release(dotted)


def _has_tenth_release(values: list[Any]) -> bool:
    """Quantities run 1.1, 1.15, 1.2. Only versions have a 1.10, or both a 1.9 and a 1.11."""
    minors = {int(str(value).partition(".")[2]) for value in values}
    return 10 in minors or bool(minors & {8, 9} and minors & {11, 12, 13, 14})
