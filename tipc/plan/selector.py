"""Picks one matrix's jobs by `--where`, `--step` and `--only`, and adds their dependencies and clean-ups."""

import heapq
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import translate
from functools import cached_property

from tipc.matrix.expression import parse_expression
from tipc.matrix.spec import BUILT_IN, is_job_name
from tipc.model.values import BadValue
from tipc.plan.combinations import Combinations
from tipc.plan.namespace import Combination
from tipc.plan.planner import Planner
from tipc.plan.selection import Selection, equalities
from tipc.plan.steps import Cell, StepNode, all_pass, make_filter

WHERE = ("--where",)  # A fault in --where has this as its path, in place of a key's path.
_SAMPLE = 2000


class Selector:
    def __init__(self, planner: Planner, selection: Selection, globs: Sequence[str]) -> None:
        """Prepares to select from the planner's jobs. `globs` holds the `--only` values that have wildcards."""
        self.planner, self._selection = planner, selection
        spec, namespace = planner.spec, planner.namespace
        self.names = {*spec.vars, *spec.axis_of, *BUILT_IN}
        used = {name for text in selection.where for name in parse_expression(text).names}
        where = selection.where if used <= self.names else ()
        for name in sorted(filter(is_job_name, spec.reach(used if where else (), namespace.mode))):
            raise BadValue(f"it depends on {name}, which is not known until a job has been selected", WHERE)
        # A term such as `axis == 1` is also tested alone, to cut a loop short. A term with a var is not, since it
        # may raise an error without the terms before it.
        axes = spec.axis_of.keys()
        terms = [term for text in where for term in equalities(text) if parse_expression(term).names <= axes]
        self._where = [make_filter(namespace, text, True, WHERE) for text in (*terms, *where)]
        self._ids = set(selection.only)
        self._glob = re.compile("|".join(map(translate, globs))) if globs else None
        self._looks_up_ids = bool(self._ids) and not globs and not selection.pairwise
        self._steps = {
            step
            for step in planner.steps.values()
            if used <= self.names
            and (not selection.steps or step.name in selection.steps)
            and all(each.axes.issubset(step.axes) for each in self._where)
        }
        self._combinations = Combinations(namespace, selection.pairwise, self._where)

    def cells(self) -> Iterator[Cell]:
        """Yields the selected jobs, the jobs that they depend on and their clean-ups, in plan order."""
        if not self._brought_along:
            yield from self.selected()
            return
        last = None
        selected = ((cell.order(), cell) for cell in self.selected())
        for order, cell in heapq.merge(selected, self._brought_along, key=lambda entry: entry[0]):
            if order != last:
                yield cell
            last = order

    def selected(self) -> Iterator[Cell]:
        if self._looks_up_ids:
            found = (cell for job_id in self._ids if (cell := self.planner.find(job_id)) and cell.step in self._steps)
            namespace = self.planner.namespace
            yield from sorted(
                (cell for cell in found if all_pass(namespace, self._where, cell.combination)), key=Cell.order
            )
            return
        stack = [self._cells_under({}, [step for step in self.planner.steps.values() if step.parent is None])]
        while stack:
            for cell in stack[-1]:
                if cell.step in self._steps and (not self._ids or self._is_named(self.planner.job_id(cell))):
                    yield cell
                if cell.step.children:
                    stack.append(self._cells_under(cell.combination, cell.step.children))
                    break
            else:
                stack.pop()

    def is_thinned(self, step: StepNode) -> bool:
        return any(map(self._combinations.is_thinned, step.lineage()))

    def size(self, sampled: bool) -> float:
        """Estimates how many jobs there are, without planning them.

        By default this is an upper bound. With `sampled`, it uses a random sample to estimate how many jobs survive
        `exclude`, `when` and `--where`.
        """
        return len(self._ids) if self._looks_up_ids else sum(self._size(step, sampled) for step in self._visited)

    @cached_property
    def _brought_along(self) -> list[tuple[tuple[int, ...], Cell]]:
        """Lists the extra jobs that the selected jobs bring in: their dependencies and clean-ups, in plan order."""
        cells = self._linked()
        if self._selection.filters:
            cells += self._clean_ups(itertools.chain(cells, self.selected()))
        # These jobs are kept in memory, whereas the selected jobs are streamed.
        return sorted(((cell.order(), cell) for cell in cells), key=lambda entry: entry[0])

    def _linked(self) -> list[Cell]:
        """Returns the jobs that the selected jobs depend on, directly or not."""
        targets = self.planner.link_targets()
        may_part_siblings = self.planner.links_other_values and (self._where or self._selection.pairwise)
        may_part_gates = (self._selection.filters or self._selection.pairwise) and any(
            step.judged for selected in self._steps for step in selected.lineage()
        )
        if not may_part_gates and not (targets and (self._ids or targets - self._steps or may_part_siblings)):
            return []  # A job shares its values with the jobs that it needs, so those are selected already.
        found: dict[str, Cell] = {}
        judged: set[tuple[StepNode, tuple[str, ...]]] = set()
        for cell in self.selected():
            stack = [cell]
            while stack:
                current = stack.pop()
                for other in (*(other for _, other in self.planner.links(current)), *self._judged_by(current, judged)):
                    if (job_id := self.planner.job_id(other)) not in found:
                        found[job_id] = other
                        stack.append(other)
        return list(found.values())

    def _clean_ups(self, cells: Iterable[Cell]) -> list[Cell]:
        """Returns the clean-up (`always`) jobs to run after the jobs in `cells`.

        For example, a `model=vit` job brings in the clean-ups for `model=vit`, and those with no `model` axis.
        """
        planner, found = self.planner, []
        wanted: dict[StepNode, dict[tuple[tuple[str, str], ...], Combination]] = {
            step: {} for step in planner.steps.values() if step.is_clean_up and not step.is_service
        }
        needed, present = {need for step in wanted for need in step.needs}, set()

        def add(cell: Cell) -> None:
            if cell.step in needed:
                present.add(planner.job_id(cell))
            for step, values in wanted.items():
                # A clean-up that names no step follows every step.
                earlier = step.waited_for
                if cell.step in earlier if earlier else not cell.step.is_clean_up:
                    shared = {axis: cell.combination[axis] for axis in step.axes if axis in cell.combination}
                    values[tuple((axis, choice.label) for axis, choice in shared.items())] = shared

        for cell in cells if wanted else ():
            add(cell)
            if all(values and not step.axes and not step.needs for step, values in wanted.items()):
                break  # Stopping early lets a long plan stream.
        for step, values in wanted.items():
            for shared in values.values():
                where = [each for each in self._where if each.axes <= set(step.axes) and each.axes - shared.keys()]
                for cell in planner.matching(step, shared, ("steps", step.name, "after")):
                    # A clean-up is left out if it needs a job that will not run.
                    has_needs = all(planner.job_id(other) in present for _, other in planner.links(cell))
                    if has_needs and all_pass(planner.namespace, where, cell.combination):
                        found.append(cell)
                        add(cell)
        return found

    def _judged_by(self, gate: Cell, done: set[tuple[StepNode, tuple[str, ...]]]) -> Iterator[Cell]:
        """Yields the jobs to select along with the job `gate`, because of its `after` or `after_matching`.

        For example, a summary job with `model=vit` brings in the training jobs with `model=vit`.
        """
        if not gate.step.is_clean_up:
            yield from self.planner.awaited(gate)
        for step in gate.step.judged:
            shared = {axis: gate.combination[axis] for axis in step.axes if axis in gate.combination}
            if (key := (step, tuple(choice.label for choice in shared.values()))) in done:
                continue  # An earlier call has yielded these jobs.
            done.add(key)
            yield from self.planner.matching(step, shared, ("steps", gate.step.name, "after"))

    @cached_property
    def _visited(self) -> dict[StepNode, None]:
        """Lists the selected steps and their parent steps, since planning `infer` means looping over `train` too."""
        visited: dict[StepNode, None] = {}
        for step in reversed(self.planner.steps.values()):
            if step in self._steps or any(child in visited for child in step.children):
                visited[step] = None
        return visited

    def _cells_under(self, outer: Combination, steps: list[StepNode]) -> Iterator[Cell]:
        for step in steps:
            if step in self._visited:
                for combination in self._combinations.of(step, outer):
                    yield Cell(step, combination)

    def _is_named(self, job_id: str) -> bool:
        return job_id in self._ids or bool(self._glob and self._glob.match(job_id))

    def _size(self, step: StepNode, sampled: bool) -> float:
        namespace, lineage = self.planner.namespace, step.lineage()
        choices = {axis: namespace.choices(axis) for axis in step.axes}
        # A covering array has about as many rows as its two longest axes have pairs.
        thinned = filter(self._combinations.is_thinned, lineage)
        dropped = {axis for each in thinned for axis in sorted(each.own_axes, key=lambda a: len(choices[a]))[:-2]}
        size = math.prod(float(len(choices[axis])) for axis in step.axes if axis not in dropped)
        filters = [each for other in lineage for each in other.filters]
        filters += [each for each in self._where if each.axes.issubset(step.axes)]
        if not (sampled and filters and size):
            return size
        import random

        draw = random.Random(0).choice
        tested = [axis for axis in step.axes if any(axis in each.axes for each in filters)]
        trials = max(_SAMPLE // len(self.planner.steps), 100)
        samples = ({axis: draw(choices[axis]) for axis in tested} for _ in range(trials))
        return size * sum(all_pass(namespace, filters, sample) for sample in samples) / trials
