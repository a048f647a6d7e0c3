"""`--pairwise`: few combinations that still hold every allowed pair of values."""

from collections.abc import Callable

import covertable

from tipc.plan.axes import Picks, Space
from tipc.plan.tree import Node, Test, all_pass


def covering_rows(space: Space, node: Node, inherited: Picks) -> list[Picks]:
    """Values for the step's own axes, in the order that the full loops would reach them."""
    axes = node.own_axes

    def picks(row: dict[str, int]) -> Picks:
        return {axis: space.choices(axis)[row[axis]] for axis in axes if axis in row}

    def allowed(test: Test) -> Callable[[dict[str, int]], bool]:
        own = [axis for axis in axes if axis in test.axes]
        known: dict[tuple[int, ...], bool] = {}

        def check(row: dict[str, int]) -> bool:
            if (key := tuple(row[axis] for axis in own)) not in known:
                known[key] = all_pass(space, [test], inherited | picks(row))
            return known[key]

        return check

    if not all_pass(space, [test for test in node.tests if test.axes.isdisjoint(axes)], inherited):
        return []
    constraints = [
        {"operator": "fn", "requires": sorted(test.axes.intersection(axes)), "evaluate": allowed(test)}
        for test in node.tests
        if not test.axes.isdisjoint(axes)
    ]
    # Constrained axes go first, so that the search meets a dead end before it has filled in all the others.
    by_constraint = sorted(axes, key=lambda axis: not any(axis in test.axes for test in node.tests))
    factors = {axis: list(range(len(space.choices(axis)))) for axis in by_constraint}
    rows = {tuple(row[axis] for axis in axes) for row in covertable.make(factors, constraints=constraints)}
    return [picks(dict(zip(axes, row, strict=True))) for row in sorted(rows)]
