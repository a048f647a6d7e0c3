"""Goes through the combinations for which a step has a job."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from tipc.plan.axes import Picks, Space
from tipc.plan.tree import Node, Test, all_pass


class _Loop(NamedTuple):
    options: Callable[[Picks], Iterable[Picks]]
    tests: list[Test]  # those that this loop's values settle


class Combinations:
    def __init__(self, space: Space, pairwise: bool, prune: list[Test], labels: Callable[[str], bool] | None) -> None:
        """`prune` and `labels` say early which values no selected job can have."""
        self._space, self._pairwise, self._prune, self._labels = space, pairwise, prune, labels
        self._routes: dict[tuple[Node, Node | None], list[_Loop]] = {}
        self._covers: dict[tuple[Node, tuple[str, ...]], list[Picks]] = {}

    def of(self, node: Node, given: Node | None, picks: Picks) -> Iterator[Picks]:
        """The jobs of `node` that agree with `picks`, which is a job of the step `given`."""
        if (node, given) not in self._routes:
            self._routes[node, given] = self._route(node, given)
        loops = self._routes[node, given]
        stack = [(picks, iter(loops[0].options(picks)))]
        while stack:
            outer, options = stack[-1]
            tests, innermost = loops[len(stack) - 1].tests, len(stack) == len(loops)
            for option in options:
                inner = outer | option
                if tests and not all_pass(self._space, tests, inner):
                    continue
                if not innermost:
                    stack.append((inner, iter(loops[len(stack)].options(inner))))
                    break
                yield inner
            else:
                stack.pop()

    def is_thinned(self, node: Node) -> bool:
        return self._pairwise and len(node.own_axes) > 2  # with two axes, every combination is a pair

    def options(self, axis: str) -> list[Picks]:
        choices = self._space.choices(axis)
        return [{axis: choice} for choice in choices if self._labels is None or self._labels(choice.label)]

    def _route(self, node: Node, given: Node | None) -> list[_Loop]:
        if given and node.needs == [given]:
            steps = [node]
        else:
            settled = set(given.lineage() if given else ())
            steps = [step for step in node.lineage() if step not in settled]
        depth = dict.fromkeys(given.axes if given else (), 0)
        loops = [_Loop(partial(_fixed, [{}]), [])]
        tests: list[Test] = []
        for step in steps:
            if self.is_thinned(step):
                loops.append(_Loop(partial(self.cover, step), []))
                depth = dict.fromkeys(step.own_axes, len(loops) - 1) | depth
                continue
            for axis in step.own_axes:
                if axis not in depth:
                    depth[axis] = len(loops)
                    loops.append(_Loop(partial(_fixed, self.options(axis)), []))
            tests += step.tests
        # The matrix's own tests come first, since they may guard values on which `--where` would fail.
        for test in tests + [test for test in self._prune if test.axes.issubset(node.axes)]:
            loops[max((depth[axis] for axis in test.axes), default=0)].tests.append(test)
        return loops

    def cover(self, node: Node, picks: Picks) -> list[Picks]:
        from tipc.plan.pairwise import covering_rows

        tested = {axis for test in node.tests for axis in test.axes}.difference(node.own_axes)
        inherited = {axis: picks[axis] for axis in sorted(tested)}
        key = node, tuple(choice.label for choice in inherited.values())
        if key not in self._covers:
            self._covers[key] = covering_rows(self._space, node, inherited)
        return [row for row in self._covers[key] if all(picks.get(axis, row[axis]) is row[axis] for axis in row)]


def _fixed(options: list[Picks], _: Picks) -> list[Picks]:
    return options
