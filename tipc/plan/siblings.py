"""Finds the job that `builds_on` or `against` names: one of the same step, with some of its values replaced."""

from tipc.errors import listing
from tipc.matrix.keys import STEP
from tipc.model.job import EdgeKind
from tipc.model.values import BadValue, Scalar
from tipc.plan.namespace import Choice, Namespace, params_of
from tipc.plan.steps import Cell

SIBLING_KEYS = {"builds_on": EdgeKind.PASSED, "against": EdgeKind.REFERENCE}


def sibling_of(namespace: Namespace, cell: Cell, key: str) -> Cell:
    """It may be the job itself, or one that the matrix drops."""
    spec, combination = namespace.spec, dict(cell.combination)
    scope = namespace.scope(params_of(combination))
    wanted: dict[str, Scalar] = dict(STEP.keys[key].kind.resolve(spec.steps[cell.step.name][key], scope, "."))
    for axis in dict.fromkeys(spec.axis_of[name] for name in wanted):
        own = combination[axis]
        values = {name: value for name, value in wanted.items() if name in own.params}
        combination[axis] = own if _has(own, values) else _choose(namespace.choices(axis), own, values)
    return Cell(cell.step, combination)


def _choose(choices: list[Choice], own: Choice, values: dict[str, Scalar]) -> Choice:
    """Of several rows that have the values, the one whose other columns are the job's own."""
    named = " and ".join(f"{name}={value}" for name, value in values.items())
    if not (matching := [choice for choice in choices if _has(choice, values)]):
        there = dict.fromkeys(", ".join(str(choice.params[name]) for name in values) for choice in choices)
        raise BadValue(f"no job has {named}; there are {listing(there, 8)}")
    if len(matching) > 1 and not (matching := [each for each in matching if _has(each, own.params | values)]):
        raise BadValue(f"several rows have {named}; name more of their columns")
    return matching[0]


def _has(choice: Choice, values: dict[str, Scalar]) -> bool:
    """Values are compared as they print, as in a `by` table, so `3.10` is not `3.1`."""
    return all(str(choice.params[name]) == str(value) for name, value in values.items())
