"""Builds the job graph of one matrix in one mode: which jobs exist, their ids, and the edges between them."""

import itertools
import math
import os
from collections.abc import Iterator
from functools import cached_property

from tipc.matrix.keys import MATRIX
from tipc.matrix.spec import MatrixSpec
from tipc.model.job import Edge, EdgeKind, Group, Job
from tipc.model.rules import FileRules
from tipc.model.values import BadValue, KeyPath
from tipc.plan.builder import JobBuilder
from tipc.plan.namespace import Combination, Namespace, id_text, params_of
from tipc.plan.references import check_compared_files
from tipc.plan.siblings import SIBLING_KEYS, Siblings
from tipc.plan.steps import Cell, StepNode, all_pass, build_steps

_MOST_MATCHING = 1_000_000  # One job may wait for this many jobs of another step.


class Planner:
    def __init__(self, spec: MatrixSpec, mode: str) -> None:
        self.spec = spec
        self.namespace = Namespace(spec, mode)
        self.steps = {step.name: step for step in build_steps(self.namespace)}
        self.source = os.path.relpath(spec.origin.file) if spec.origin.file else ""
        self.key = id_text(os.path.splitext(self.source)[0] or spec.table["name"])
        self._builders: dict[tuple[StepNode, bool], JobBuilder] = {}
        self._siblings = Siblings(self.namespace)
        self._sibling_keys = {
            step: keys
            for name, step in self.steps.items()
            if (keys := [key for key in SIBLING_KEYS if key in spec.steps[name]])
        }

    def links(self, cell: Cell) -> list[tuple[EdgeKind, Cell]]:
        """Returns the jobs that `cell` depends on, as (kind of edge, job).

        These come from `needs`, `builds_on` and `against`, but not from `after` or `after_matching`.
        """
        links = [
            (EdgeKind.READY if need.is_service else EdgeKind.PASSED, _cell_of(need, cell.combination))
            for need in cell.step.needs
        ]
        for key in self._sibling_keys.get(cell.step, ()):
            try:
                links += [(SIBLING_KEYS[key], sibling)] if (sibling := self._sibling(cell, key)) else []
            except BadValue as error:
                raise error.at("steps", cell.step.name, key) from None
        return links

    def awaited(self, cell: Cell) -> Iterator[Cell]:
        """Yields the jobs that `cell` waits for through `after_matching`."""
        for step in cell.step.after_matching:
            yield from self.matching(step, cell.combination, ("steps", cell.step.name, "after_matching"))

    def matching(self, step: StepNode, values: Combination, path: KeyPath) -> Iterator[Cell]:
        """Yields the step's jobs that have these axis values. An axis that the step lacks is ignored.

        If there are too many jobs, it raises an error that blames the TOML key at `path`.
        """
        choices = [[values[axis]] if axis in values else self.namespace.choices(axis) for axis in step.axes]
        if math.prod(map(len, choices)) > _MOST_MATCHING:
            message = f"this must see all of {step.name}, which has over {_MOST_MATCHING:,} combinations"
            raise BadValue(f"{message}; use fewer axes, or leave this step out with --step", path)
        cells = (Cell(step, dict(zip(step.axes, row, strict=True))) for row in itertools.product(*choices))
        return filter(self.exists, cells)

    @property
    def links_other_values(self) -> bool:
        """Says whether an edge can join jobs whose axis values differ, such as an int8 job and its fp32 reference."""
        return bool(self._sibling_keys) or any(step.after_matching for step in self.steps.values())

    def link_targets(self) -> set[StepNode]:
        """Returns the steps whose single jobs others can depend on, as through `needs` or `against`."""
        named = {other for step in self.steps.values() for other in (*step.needs, *step.after_matching)}
        return named | self._sibling_keys.keys()

    def job(self, cell: Cell) -> Job:
        job, reference = self._build(cell)
        if job.rules.agree:
            check_compared_files(job, self._build(reference)[0] if reference and job.rules.compared else None)
        return job

    def job_id(self, cell: Cell) -> str:
        step, combination = cell
        return f"{self.key}:{step.name}{''.join([combination[axis].label for axis in step.axes])}"

    def find(self, job_id: str) -> Cell | None:
        """Finds the job with this id, without going through the others."""
        key, name, *values = job_id.split(":") if ":" in job_id else ("", "")
        if key != self.key or (step := self.steps.get(name)) is None:
            return None
        combination = {}
        for axis in step.axes:
            choices = self.namespace.choices_by_label(axis)
            columns = next(iter(choices), "").count(":")
            if (choice := choices.get("".join(f":{value}" for value in values[:columns]))) is None:
                return None
            combination[axis], values = choice, values[columns:]
        return None if values or not self.exists(cell := Cell(step, combination)) else cell

    def exists(self, cell: Cell) -> bool:
        """Says whether this job and all the jobs that it needs survive `exclude` and `when`."""
        filters = [each for step in cell.step.lineage() for each in step.filters]
        return all_pass(self.namespace, filters, cell.combination)

    @cached_property
    def file_rules(self) -> FileRules:
        rules, scope = {}, self.namespace.scope({})
        for name in MATRIX.keys.keys() & FileRules._fields & self.spec.table.keys():
            try:
                rules[name] = MATRIX.keys[name].kind.resolve(self.spec.table[name], scope, ".")
            except BadValue as error:
                raise error.at(name) from None
        return FileRules(key=self.key, mode=self.namespace.mode, **rules)

    def _build(self, cell: Cell) -> tuple[Job, Cell | None]:
        """Returns the job, and the reference job that its `against` names, if any."""
        step, combination = cell
        links = self.links(cell)
        reference = dict(links).get(EdgeKind.REFERENCE) if step in self._sibling_keys else None
        if (builder := self._builders.get((step, is_variant := reference is not None))) is None:
            builder = JobBuilder(self.namespace, step.name, self.source, self.file_rules, is_variant=is_variant)
            self._builders[step, is_variant] = builder
        edges = [Edge(kind, self.job_id(other)) for kind, other in links]
        edges += [Edge(EdgeKind.ENDED, Group(self.key, other.name)) for other in step.after]
        if step.after_matching:
            edges += [Edge(EdgeKind.ENDED, self.job_id(other)) for other in self.awaited(cell)]
        named = {
            name: self.job_id(Cell(self.steps[name], combination)) for name in builder.named_steps if name in self.steps
        }
        return builder.job(self.job_id(cell), params_of(combination), tuple(edges), named), reference

    def _sibling(self, cell: Cell, key: str) -> Cell | None:
        if (other := self._siblings.of(cell, key)) == cell:
            return None
        if not self.exists(other):
            raise BadValue(f"for {self.job_id(cell)} this names {self.job_id(other)}, which `exclude` or `when` drops")
        if SIBLING_KEYS[key] is EdgeKind.PASSED and other.order() > cell.order():
            raise BadValue(f"{self.job_id(cell)} comes before {self.job_id(other)}; put that value first in its axis")
        chain = [cell, other]
        while key == "against" and (further := self._siblings.of(chain[-1], key)) != chain[-1]:
            if further in chain:
                raise BadValue(f"a cycle: {' -> '.join(map(self.job_id, [*chain[chain.index(further) :], further]))}")
            chain.append(further)
        return other


def _cell_of(step: StepNode, combination: Combination) -> Cell:
    return Cell(step, {axis: combination[axis] for axis in step.axes})
