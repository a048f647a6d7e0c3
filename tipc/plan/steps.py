"""Arranges the steps of one mode as nested loops.

If `infer` needs `train`, then `train` is its parent: each `train` job is followed by its own `infer` jobs.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tipc.matrix.expression import Expression, Values, parse_expression
from tipc.model.values import BadValue, KeyPath
from tipc.plan.namespace import Combination, Namespace, params_of


class Filter(NamedTuple):
    """Holds one `when`, `exclude` or `--where` condition, with the axes that it depends on."""

    expression: Expression
    wanted: bool
    axes: frozenset[str]
    path: KeyPath

    def passes(self, scope: Values) -> bool:
        try:
            return bool(self.expression.evaluate(scope)) == self.wanted
        except BadValue as error:
            raise error.at(*self.path) from None


def make_filter(namespace: Namespace, source: str, wanted: bool, path: KeyPath) -> Filter:
    expression = parse_expression(source)
    return Filter(expression, wanted, namespace.spec.axes_behind(expression.names, namespace.mode), path)


def all_pass(namespace: Namespace, filters: list[Filter], combination: Combination) -> bool:
    scope = namespace.scope(params_of(combination))
    return all(each.passes(scope) for each in filters)


@dataclass(eq=False)
class StepNode:
    """Holds a step and its links to other steps.

    For example, if `infer` needs `train`, then `train` is the `parent` of `infer`, and has `infer` in its `children`.
    """

    name: str
    axes: tuple[str, ...]
    own_axes: tuple[str, ...]
    needs: list["StepNode"]
    after: list["StepNode"]
    after_matching: list["StepNode"]
    filters: list[Filter]
    is_service: bool
    is_clean_up: bool  # It has `always`, and no `metrics`, `junit` or `agree`.
    parent: "StepNode | None" = None  # Each job comes straight after the parent's matching job.
    place: tuple[int, ...] = ()  # This sorts the steps in the order that the loops reach them.
    children: list["StepNode"] = field(default_factory=list)

    @property
    def waited_for(self) -> list["StepNode"]:
        """Lists the steps named in this step's `needs`, `after` and `after_matching`."""
        return [*self.needs, *self.after, *self.after_matching]

    @property
    def judged(self) -> list["StepNode"]:
        """Lists the steps in `after` that must be selected whenever this step is.

        For example, selecting a `summary` step with `after = ["train"]` also selects `train`. The list is empty for a
        clean-up step, such as one that only deletes files, since that step is useful whichever jobs have run.
        """
        return [] if self.is_clean_up else self.after

    def lineage(self) -> list["StepNode"]:
        """Returns all the steps that this one needs, directly or not, and then itself."""
        seen, stack = {self}, [self]
        while stack:
            new = set(stack.pop().needs) - seen
            seen |= new
            stack += new
        return sorted(seen, key=lambda step: step.place)

    @cached_property
    def looped_steps(self) -> list["StepNode"]:
        """Lists the steps whose axes must be looped over to get this step's jobs from one job of its parent step.

        Say that `test` needs `data` and `train`, and that `train` is the parent. A `train` job fixes only the axes of
        `train`, so the list has `data` and `test`. But if `train` needs `data` too, then a `train` job also fixes the
        axes of `data`, and the list has only `test`.
        """
        if self.parent and self.needs == [self.parent]:
            return [self]
        settled = set(self.parent.lineage() if self.parent else ())
        return [step for step in self.lineage() if step not in settled]

    @cached_property
    def looped_axes(self) -> list[str]:
        """Lists the axes that this step adds to those of its parent, outermost loop first."""
        settled = self.parent.axes if self.parent else ()
        return list(dict.fromkeys(axis for step in self.looped_steps for axis in step.own_axes if axis not in settled))


class Cell(NamedTuple):
    """Identifies a job by its step and its values on that step's axes, before any template is filled in."""

    step: StepNode
    combination: Combination

    def order(self) -> tuple[int, ...]:
        """Returns a sort key that puts cells in plan order, which is the order of the nested loops."""
        order: list[int] = []
        step: StepNode | None = self.step
        while step:
            order[:0] = step.place[-1], *(self.combination[axis].number for axis in step.looped_axes)
            step = step.parent
        return tuple(order)


def build_steps(namespace: Namespace) -> list[StepNode]:
    """Returns the steps that run in the selected `--mode`. A step is listed after the steps that it waits for."""
    spec = namespace.spec
    excludes = [
        make_filter(namespace, text, False, ("exclude", index))
        for index, text in enumerate(spec.table.get("exclude", ()))
    ]
    steps: dict[str, StepNode] = {}
    for index, name in enumerate(spec.order):
        keys, axes = spec.steps[name], spec.step_axes[name]
        if namespace.mode not in keys.get("modes", [namespace.mode]) or not steps.keys() >= set(keys.get("needs", ())):
            continue
        needs = [steps[need] for need in keys.get("needs", ())]
        after = [steps[other] for other in keys.get("after", ()) if other in steps]
        matching = [steps[other] for other in keys.get("after_matching", ()) if other in steps]
        filters = [
            each
            for each in excludes
            if each.axes.issubset(axes) and not any(each.axes.issubset(need.axes) for need in needs)
        ]
        if "when" in keys:
            filters.append(make_filter(namespace, keys["when"], True, ("steps", name, "when")))
        own_axes = tuple(axis for axis in axes if not any(axis in need.axes for need in needs))
        is_clean_up = keys.get("always", False) and keys.keys().isdisjoint(("metrics", "junit", "agree"))
        step = StepNode(name, axes, own_axes, needs, after, matching, filters, "ready" in keys, is_clean_up)
        steps[name], step.place = step, (index,)
        last = max(needs, key=lambda need: need.place, default=None)
        # A step that waits for all jobs of another cannot sit inside a loop that is still making them.
        can_nest = last and all(other.place[0] < last.place[0] for other in after)
        if last and can_nest and all(other.place < (*last.place, index) for other in matching):
            step.parent, step.place = last, (*last.place, index)
            last.children.append(step)
    return list(steps.values())
