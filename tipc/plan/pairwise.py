"""`--pairwise`: few combinations that still hold every allowed pair of values."""

from collections.abc import Callable

import covertable

from tipc.plan.namespace import Combination, Namespace
from tipc.plan.steps import Filter, StepNode, all_pass


def covering_rows(namespace: Namespace, step: StepNode, inherited: Combination) -> list[Combination]:
    """Values for the step's own axes, in the order that the full loops would reach them."""
    axes = step.own_axes

    def combination(row: dict[str, int]) -> Combination:
        return {axis: namespace.choices(axis)[row[axis]] for axis in axes if axis in row}

    def allowed(condition: Filter) -> Callable[[dict[str, int]], bool]:
        own = [axis for axis in axes if axis in condition.axes]
        known: dict[tuple[int, ...], bool] = {}

        def check(row: dict[str, int]) -> bool:
            if (key := tuple(row[axis] for axis in own)) not in known:
                known[key] = all_pass(namespace, [condition], inherited | combination(row))
            return known[key]

        return check

    if not all_pass(namespace, [condition for condition in step.filters if condition.axes.isdisjoint(axes)], inherited):
        return []
    constraints = [
        {"operator": "fn", "requires": sorted(condition.axes.intersection(axes)), "evaluate": allowed(condition)}
        for condition in step.filters
        if not condition.axes.isdisjoint(axes)
    ]
    # Constrained axes go first, so that the search meets a dead end before it has filled in all the others.
    by_constraint = sorted(axes, key=lambda axis: not any(axis in condition.axes for condition in step.filters))
    factors = {axis: list(range(len(namespace.choices(axis)))) for axis in by_constraint}
    rows = {tuple(row[axis] for axis in axes) for row in covertable.make(factors, constraints=constraints)}
    return [combination(dict(zip(axes, row, strict=True))) for row in sorted(rows)]
