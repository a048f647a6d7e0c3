"""Lists the combinations of axis values for which a step has a job."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from tipc.plan.namespace import Combination, Namespace
from tipc.plan.steps import Filter, StepNode, all_pass


class _Loop(NamedTuple):
    options: Callable[[Combination], Iterable[Combination]]
    filters: list[Filter]  # These can first be tested in this loop.


class Combinations:
    def __init__(self, namespace: Namespace, pairwise: bool, where: list[Filter]) -> None:
        self._namespace, self._pairwise, self._where = namespace, pairwise, where
        self._loops: dict[StepNode, list[_Loop]] = {}
        self._covers: dict[tuple[StepNode, tuple[str, ...]], list[Combination]] = {}

    def of(self, step: StepNode, of_parent: Combination) -> Iterator[Combination]:
        """Yields the axis values of each job that `step` runs under one job of its parent step.

        `of_parent` holds that parent job's axis values. For a `train` job with `model=vit`, this yields every `infer`
        combination with `model=vit`.
        """
        if step not in self._loops:
            self._loops[step] = self._make_loops(step)
        loops = self._loops[step]
        stack = [(of_parent, iter(loops[0].options(of_parent)))]
        while stack:
            outer, options = stack[-1]
            filters, innermost = loops[len(stack) - 1].filters, len(stack) == len(loops)
            for option in options:
                inner = outer | option
                if filters and not all_pass(self._namespace, filters, inner):
                    continue
                if not innermost:
                    stack.append((inner, iter(loops[len(stack)].options(inner))))
                    break
                yield inner
            else:
                stack.pop()

    def is_thinned(self, step: StepNode) -> bool:
        return self._pairwise and len(step.own_axes) > 2  # With two axes, every combination is a pair.

    def _make_loops(self, last: StepNode) -> list[_Loop]:
        depth = dict.fromkeys(last.parent.axes if last.parent else (), 0)
        loops = [_Loop(partial(_fixed, [{}]), [])]
        filters: list[Filter] = []
        for step in last.looped_steps:
            if self.is_thinned(step):
                loops.append(_Loop(partial(self._cover, step), []))
                depth = dict.fromkeys(step.own_axes, len(loops) - 1) | depth
                continue
            for axis in step.own_axes:
                if axis not in depth:
                    depth[axis] = len(loops)
                    loops.append(_Loop(partial(_fixed, [{axis: each} for each in self._namespace.choices(axis)]), []))
            filters += step.filters
        # The matrix's own filters come first, since they may guard values on which `--where` would fail.
        for each in filters + [each for each in self._where if each.axes.issubset(last.axes)]:
            loops[max((depth[axis] for axis in each.axes), default=0)].filters.append(each)
        return loops

    def _cover(self, step: StepNode, outer: Combination) -> list[Combination]:
        tested = {axis for each in step.filters for axis in each.axes}.difference(step.own_axes)
        inherited = {axis: outer[axis] for axis in sorted(tested)}
        key = step, tuple(choice.label for choice in inherited.values())
        if key not in self._covers:
            self._covers[key] = _covering_rows(self._namespace, step, inherited)
        return [row for row in self._covers[key] if all(outer.get(axis, row[axis]) is row[axis] for axis in row)]


def _covering_rows(namespace: Namespace, step: StepNode, inherited: Combination) -> list[Combination]:
    """Picks the combinations of the step's own axes that `--pairwise` runs, and returns them in plan order.

    Each pair of values appears in at least one combination, unless `exclude` or `when` rules the pair out.
    """
    from tipc.plan.covering import Constraint, covering_array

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


def _fixed(options: list[Combination], _: Combination) -> list[Combination]:
    return options
