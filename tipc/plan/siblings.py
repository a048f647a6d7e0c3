"""Finds the job that `builds_on` or `against` names: a job of the same step, with other values on some axes."""

from tipc.errors import listing
from tipc.matrix.keys import STEP
from tipc.model.job import EdgeKind
from tipc.model.values import BadValue, Scalar
from tipc.plan.namespace import Choice, Namespace, params_of
from tipc.plan.steps import Cell

SIBLING_KEYS = {"builds_on": EdgeKind.PASSED, "against": EdgeKind.REFERENCE}


class Siblings:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[Choice]]] = {}  # The keys are column names.

    def of(self, cell: Cell, key: str) -> Cell:
        """Returns the job that `cell` refers to in its step's `key`, which is "builds_on" or "against".

        With `against = { precision = "fp32" }`, it returns an int8 job's fp32 twin, even if `exclude` or `when` drops
        the twin from the plan. An fp32 job is its own twin.
        """
        spec, combination = self._namespace.spec, dict(cell.combination)
        scope = self._namespace.scope(params_of(combination))
        wanted: dict[str, Scalar] = dict(STEP.keys[key].kind.resolve(spec.steps[cell.step.name][key], scope, "."))
        for axis in dict.fromkeys(spec.axis_of[name] for name in wanted):
            own = combination[axis]
            values = {name: value for name, value in wanted.items() if name in own.params}
            combination[axis] = self._choose(axis, own, values)
        return Cell(cell.step, combination)

    def _choose(self, axis: str, own: Choice, values: dict[str, Scalar]) -> Choice:
        """Returns the entry of `axis` that has `values`, such as `precision=fp32`.

        If the axis is a table, several rows can have `precision=fp32`. It then picks the one that is otherwise the same
        as `own`, the current job's row.
        """
        if same := self._having(axis, own.params | values):
            return same[0]
        if len(matching := self._having(axis, values)) == 1:
            return matching[0]
        named = " and ".join(f"{name}={value}" for name, value in values.items())
        if matching:
            raise BadValue(f"several rows have {named}; name more of their columns")
        raise BadValue(f"no job has {named}; there are {listing(map(', '.join, self._indexes[tuple(values)]), 8)}")

    def _having(self, axis: str, values: dict[str, Scalar]) -> list[Choice]:
        """Returns the entries of `axis` that match `values`, such as `{"precision": "fp32"}`.

        Values are compared as text, so 3.10 is not 3.1.
        """
        if (index := self._indexes.get(names := tuple(values))) is None:
            index = self._indexes[names] = {}
            for choice in self._namespace.choices(axis):
                index.setdefault(tuple(str(choice.params[name]) for name in names), []).append(choice)
        return index.get(tuple(map(str, values.values())), [])
