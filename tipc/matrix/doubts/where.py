"""The warnings about `--where`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tipc.errors import Fault
from tipc.matrix.doubts.cases import Cases
from tipc.matrix.expression import Expression, parse_expression
from tipc.matrix.limits import OverLimit
from tipc.matrix.spec import BUILT_IN, MatrixSpec


def warned_of_where(specs: Sequence[MatrixSpec], where: Sequence[str]) -> MatrixSpec:
    """A copy of the first matrix, with these ahead of its own warnings."""
    messages: list[str] = []
    with suppress(OverLimit):  # selecting reports it
        for expression in map(parse_expression, where):
            known = [spec for spec in specs if expression.names <= {*spec.vars, *spec.axis_of, *BUILT_IN}]
            messages += _messages(expression, [Cases(spec) for spec in known]) if expression.tree and known else ()
    warned = copy.copy(specs[0])
    warnings = [Fault("--where", None, message, warning=True) for message in dict.fromkeys(messages)]
    warned.origin = replace(warned.origin, warnings=[*warnings, *warned.origin.warnings])
    return warned


def _messages(expression: Expression, matrices: list[Cases]) -> Iterator[str]:
    from tipc.matrix.doubts.values import absent_values
    from tipc.matrix.doubts.versions import misordered_versions

    # A value is absent only if no matrix has it.
    absent = dict(absent_values(expression.tree, matrices[0], ()))
    for cases in matrices[1:]:
        here = dict(absent_values(expression.tree, cases, ())) if absent else {}
        absent = {claim: old if old.endswith("?") else here[claim] for claim, old in absent.items() if claim in here}
    yield from (claim + advice for claim, advice in absent.items())
    yield from next(filter(None, (list(misordered_versions(expression.tree, cases)) for cases in matrices)), ())
