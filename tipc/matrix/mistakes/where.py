"""Finds likely mistakes in `--where`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from tipc.matrix.expression import parse_expression
from tipc.matrix.limits import OverLimit
from tipc.matrix.mistakes.advice import OTHER_TYPE
from tipc.matrix.mistakes.cases import Cases
from tipc.matrix.mistakes.values import absent_values
from tipc.matrix.mistakes.versions import misordered_versions
from tipc.matrix.spec import BUILT_IN, MatrixSpec


def where_mistakes(specs: Sequence[MatrixSpec], text: str) -> Iterator[str]:
    names, tree = (expression := parse_expression(text)).names, expression.tree
    matrices = [Cases(spec) for spec in specs if tree and names <= {*spec.vars, *spec.axis_of, *BUILT_IN}]
    with suppress(OverLimit):  # Selecting the jobs reports it.
        for cases in matrices:
            yield from misordered_versions(tree, cases)
        absent = [dict(absent_values(tree, cases, ())) for cases in matrices]
        for claim in dict.fromkeys(claim for each in absent for claim in each):
            advices = [each[claim] for each in absent if claim in each]
            if len(advices) == len(absent):  # No matrix has the value.
                yield claim + max(advices, key=lambda advice: "did you mean" in advice)
            elif any(OTHER_TYPE in advice for advice in advices):
                yield f"in some matrices, {claim}, since {OTHER_TYPE}; compare as text, with `| string`"
