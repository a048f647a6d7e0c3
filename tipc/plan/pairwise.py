"""`--pairwise`: few combinations that still hold every allowed pair of values."""

from collections.abc import Iterable
from functools import lru_cache

from tipc.plan.covering import Constraint, covering_array
from tipc.plan.namespace import Combination, Namespace
from tipc.plan.steps import Filter, StepNode, all_pass


def covering_rows(namespace: Namespace, step: StepNode, inherited: Combination) -> list[Combination]:
    """Values for the step's own axes, in the order that the full loops would reach them."""
    axes = step.own_axes
    choices = [namespace.choices(axis) for axis in axes]

    def combination(numbers: Iterable[int], places: tuple[int, ...]) -> Combination:
        return {axes[number]: choices[number][place] for number, place in zip(numbers, places, strict=True)}

    def constraint(condition: Filter) -> Constraint:
        own = [number for number, axis in enumerate(axes) if axis in condition.axes]

        @lru_cache(maxsize=100_000)
        def allows(places: tuple[int, ...]) -> bool:
            return all_pass(namespace, [condition], inherited | combination(own, places))

        return Constraint(own, allows)

    settled = [condition for condition in step.filters if condition.axes.isdisjoint(axes)]
    if not all(choices) or not all_pass(namespace, settled, inherited):
        return []
    constraints = [constraint(condition) for condition in step.filters if not condition.axes.isdisjoint(axes)]
    return [combination(range(len(axes)), row) for row in covering_array([*map(len, choices)], constraints)]
