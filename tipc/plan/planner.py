"""The jobs of one matrix in one mode."""

import math
import os
from collections.abc import Iterator
from functools import cached_property

from tipc.matrix.expression import as_text, parse_expression
from tipc.matrix.formula import evaluate
from tipc.matrix.outline import BUILT_IN, Outline
from tipc.matrix.values import BadValue
from tipc.plan.axes import Picks, Space, id_text, params_of
from tipc.plan.combinations import Combinations
from tipc.plan.job import FileRules, Job
from tipc.plan.recipe import Recipe
from tipc.plan.selection import Selection, equalities
from tipc.plan.tree import Node, all_pass, build_tree, make_test

Point = tuple[Node, Picks]  # a job before its text is worked out
_SAMPLE = 2000


class Planner:
    def __init__(self, outline: Outline, mode: str, selection: Selection) -> None:
        self.outline, self.selection = outline, selection
        self.space = Space(outline, mode)
        self.nodes = build_tree(self.space)
        self.source = os.path.relpath(outline.origin.file) if outline.origin.file else ""
        self.key = id_text(os.path.splitext(self.source)[0] or outline.table["name"])
        self.names = {*outline.vars, *outline.axis_of, *BUILT_IN}
        knows_names = all(parse_expression(text).names <= self.names for text in selection.where)
        where = selection.where if knows_names else ()
        # Each equality that an expression insists on can cut a loop short on its own.
        terms = [term for text in where for term in equalities(text)]
        self._where = [make_test(self.space, text, True, ("--where",)) for text in (*terms, *where)]
        self._only = {job_id for job_id in selection.only if job_id.startswith(f"{self.key}:")}
        self._selectable = dict.fromkeys(node for node in self.nodes if knows_names and self._may_be_selected(node))
        labels = self._is_in_an_id if selection.only else None
        self._combinations = Combinations(self.space, selection.pairwise, self._where, labels)
        self._recipes: dict[Node, Recipe] = {}

    def points(self) -> Iterator[Point]:
        """The selected jobs and what they need, in order."""
        stack = [self._expand([node for node in self.nodes if node.parent is None], {})]
        while stack:
            for node, picks in stack[-1]:
                if not self.selection.filters or self._is_selected(node, picks) or self.is_needed(node, picks):
                    yield node, picks
                    if node.children:
                        stack.append(self._expand(node.children, picks))
                        break
            else:
                stack.pop()

    def job(self, node: Node, picks: Picks) -> Job:
        if node not in self._recipes:
            self._recipes[node] = Recipe(self.space, node.name, self.source, self._file_rules)
        needs = tuple([self.job_id(need, picks) for need in node.needs])
        return self._recipes[node].job(self.job_id(node, picks), params_of(picks), needs)

    def job_id(self, node: Node, picks: Picks) -> str:
        return f"{self.key}:{node.name}{''.join([picks[axis].label for axis in node.axes])}"

    def is_needed(self, node: Node, picks: Picks) -> bool:
        """Whether a selected job needs this one. Looking ahead keeps the plan lazy and its memory flat."""
        return any(
            self._is_selected(later, completed)
            for later in self._selectable_dependents[node]
            for completed in self._combinations.of(later, node, picks)
        )

    def is_thinned(self, node: Node) -> bool:
        return any(map(self._combinations.is_thinned, node.lineage()))

    def size(self, sampled: bool) -> float:
        """The most jobs that there can be; if `sampled`, an estimate of how many the conditions leave."""
        return sum(self._step_size(node, sampled) for node in self.nodes if self._is_reachable(node))

    def _step_size(self, node: Node, sampled: bool) -> float:
        lineage = node.lineage()
        thinned = [step for step in lineage if self._combinations.is_thinned(step)]
        options = {axis: self._combinations.options(axis) for axis in node.axes}
        # A covering array has about as many rows as its two longest axes have pairs.
        dropped = {axis for step in thinned for axis in sorted(step.own_axes, key=lambda a: len(options[a]))[:-2]}
        size = math.prod(float(len(options[axis])) for axis in node.axes if axis not in dropped)
        tests = [test for step in lineage for test in step.tests]
        tests += [test for test in self._where if test.axes.issubset(node.axes)]
        if not (sampled and tests and size):
            return size
        import random

        draw = random.Random(0).choice
        tested = [axis for axis in node.axes if any(axis in test.axes for test in tests)]
        trials = max(_SAMPLE // len(self.nodes), 100)
        samples = ({axis: draw(options[axis])[axis] for axis in tested} for _ in range(trials))
        return size * sum(all_pass(self.space, tests, picks) for picks in samples) / trials

    def _expand(self, nodes: list[Node], picks: Picks) -> Iterator[Point]:
        for node in filter(self._is_reachable, nodes):
            for completed in self._combinations.of(node, node.parent, picks):
                yield node, completed

    def _may_be_selected(self, node: Node) -> bool:
        prefix = f"{self.key}:{node.name}:"
        return (
            (not self.selection.steps or node.name in self.selection.steps)
            and (not self.selection.only or any(f"{job_id}:".startswith(prefix) for job_id in self._only))
            and all(test.axes.issubset(node.axes) for test in self._where)
        )

    def _is_selected(self, node: Node, picks: Picks) -> bool:
        # `--where` has been applied already, while the combinations were made.
        return node in self._selectable and (not self.selection.only or self.job_id(node, picks) in self._only)

    def _is_reachable(self, node: Node) -> bool:
        return not self.selection.filters or node in self._selectable or bool(self._selectable_dependents[node])

    def _is_in_an_id(self, label: str) -> bool:
        return any(f"{label}:" in f"{job_id}:" for job_id in self._only)

    @cached_property
    def _selectable_dependents(self) -> dict[Node, list[Node]]:
        dependents: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self._selectable:
            for need in node.lineage()[:-1]:
                dependents[need].append(node)
        return dependents

    @cached_property
    def _file_rules(self) -> FileRules:
        table = self.outline.table

        def text(key: str) -> str | None:
            try:
                return as_text(evaluate(table.get(key, ""), self.space.scope({}))) or None
            except BadValue as error:
                raise BadValue(error.message, error.path or (key,)) from None

        return FileRules(
            self.key,
            table["name"],
            self.space.mode,
            serial=table.get("serial", False),
            lock=text("lock"),
            status_log=text("status_log"),
            status_line=table.get("status_line"),
        )
