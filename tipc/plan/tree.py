"""Nests a matrix's steps as the loops of a script would nest them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tipc.matrix.expression import Expression, Values, parse_expression
from tipc.matrix.values import BadValue, KeyPath
from tipc.plan.axes import Picks, Space, params_of


class Test(NamedTuple):
    """A condition that a combination must meet, as soon as its axes have values."""

    expression: Expression
    wanted: bool
    axes: frozenset[str]
    path: KeyPath

    def passes(self, scope: Values) -> bool:
        try:
            return bool(self.expression.evaluate(scope)) == self.wanted
        except BadValue as error:
            error.path = error.path or self.path
            raise


def make_test(space: Space, source: str, wanted: bool, path: KeyPath) -> Test:
    expression = parse_expression(source)
    return Test(expression, wanted, space.outline.axes_behind(expression.names, space.mode), path)


def all_pass(space: Space, tests: list[Test], picks: Picks) -> bool:
    scope = space.scope(params_of(picks))
    return all(test.passes(scope) for test in tests)


@dataclass(eq=False)
class Node:
    """A step that runs in this mode."""

    name: str
    axes: tuple[str, ...]
    own_axes: tuple[str, ...]
    needs: list["Node"]
    tests: list[Test]
    parent: "Node | None" = None  # each job comes straight after this step's matching job
    place: tuple[int, ...] = ()  # sorts in the order that the loops reach the steps
    children: list["Node"] = field(default_factory=list)

    def lineage(self) -> list["Node"]:
        """All that this step needs, directly or not, and then itself."""
        seen, stack = {self}, [self]
        while stack:
            new = set(stack.pop().needs) - seen
            seen |= new
            stack += new
        return sorted(seen, key=lambda node: node.place)


def build_tree(space: Space) -> list[Node]:
    """The steps of this mode, each after those that it waits for."""
    outline = space.outline
    excludes = [
        make_test(space, text, False, ("exclude", index)) for index, text in enumerate(outline.table.get("exclude", ()))
    ]
    nodes: dict[str, Node] = {}
    for index, name in enumerate(outline.order):
        step, axes = outline.steps[name], outline.step_axes[name]
        if space.mode not in step.get("modes", [space.mode]) or not all(n in nodes for n in step.get("needs", ())):
            continue
        needs = [nodes[need] for need in step.get("needs", ())]
        tests = [
            test
            for test in excludes
            if test.axes.issubset(axes) and not any(test.axes.issubset(need.axes) for need in needs)
        ]
        if "when" in step:
            tests.append(make_test(space, step["when"], True, ("steps", name, "when")))
        own_axes = tuple(axis for axis in axes if not any(axis in need.axes for need in needs))
        node = nodes[name] = Node(name, axes, own_axes, needs, tests, place=(index,))
        last = max(needs, key=lambda need: need.place, default=None)
        # A step that waits for all jobs of another cannot sit inside a loop that is still making them.
        if last and all(nodes[other].place[0] < last.place[0] for other in step.get("after", ()) if other in nodes):
            node.parent, node.place = last, (*last.place, index)
            last.children.append(node)
    return list(nodes.values())
