"""Finds likely mistakes in `--where`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from tipc.matrix.expression import parse_expression
from tipc.matrix.limits import OverLimit
from tipc.matrix.mistakes.cases import Cases
from tipc.matrix.mistakes.values import absent_values
from tipc.matrix.mistakes.versions import misordered_versions
from tipc.matrix.spec import BUILT_IN, MatrixSpec


def where_mistakes(specs: Sequence[MatrixSpec], text: str) -> Iterator[str]:
    names, tree = (expression := parse_expression(text)).names, expression.tree
    matrices = [Cases(spec) for spec in specs if tree and names <= {*spec.vars, *spec.axis_of, *BUILT_IN}]
    with suppress(OverLimit):  # selecting reports it
        for cases in matrices:
            yield from misordered_versions(tree, cases)
        # A value is absent only if no matrix has it.
        absent = [dict(absent_values(tree, cases, ())) for cases in matrices]
        for claim in absent[0] if absent else ():
            if all(claim in each for each in absent):
                yield claim + max((each[claim] for each in absent), key=lambda advice: "did you mean" in advice)
