"""Works out a matrix's structure: the order of its steps, each step's axes, and the names that each var uses."""

import heapq
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tipc.matrix.expression import ExpressionText, needed_step, parse_expression
from tipc.matrix.formula import names_in
from tipc.matrix.origin import Origin
from tipc.model.values import BadValue

BUILT_IN = ("name", "mode", "root", "version", "range")
JOB_NAMES = ("job.id", "job.gpus", "job.gpu_count", "job.dir", "job.port")


class MatrixSpec:
    """Holds a matrix as a TOML table, with the order of its steps and the axes of each. `validate` makes one."""

    def __init__(self, table: dict[str, Any], origin: Origin) -> None:
        self.table, self.origin = table, origin
        self.modes: list[str] = table.get("modes", [])
        self.vars: dict[str, Any] = table.get("vars", {})
        self.axes: dict[str, Any] = table.get("axes", {})
        self.steps: dict[str, dict[str, Any]] = table["steps"]
        self.axis_of = {column: axis for axis, values in self.axes.items() for column in columns(axis, values)}
        self.order: list[str] = []
        self.step_axes: dict[str, tuple[str, ...]] = {}
        self._reached: dict[tuple[str, str | None], frozenset[str]] = {}

    def link_steps(self) -> None:
        """Works out the order of the steps, and the axes of each.

        For example, if `infer` needs `train`, then `infer` comes later and inherits the axes of `train`. Where
        dependencies leave a choice, steps keep their order in the file.
        """
        waits = {name: waited_for(step) for name, step in self.steps.items()}
        self.order = dependency_order({name: self.steps.keys() & others for name, others in waits.items()}, "steps")
        for name in self.order:
            step = self.steps[name]
            inherited = [axis for need in step.get("needs", ()) for axis in self.step_axes.get(need, ())]
            own = step.get("over", () if waits[name] else self.axes)
            self.step_axes[name] = tuple(dict.fromkeys([*inherited, *own]))

    def reach(self, names: Iterable[str], mode: str | None = None) -> frozenset[str]:
        """Returns `names` plus every name that they depend on.

        For example, with the var `out = "runs/{{ model }}"`, the names `["out"]` give `{"out", "model"}`.
        """
        reached = set(names)
        for name in reached & self.vars.keys():
            if (name, mode) not in self._reached:
                self._reached[name, mode] = self.reach(names_in(self.vars[name], mode), mode)
            reached |= self._reached[name, mode]
        return frozenset(reached)

    def varies(self, names: Iterable[str]) -> bool:
        """Says whether any of these names can differ from job to job."""
        return any(name in self.axis_of or is_job_name(name) for name in self.reach(names))

    def axes_behind(self, names: Iterable[str], mode: str | None = None) -> frozenset[str]:
        return frozenset(self.axis_of[name] for name in self.reach(names, mode) if name in self.axis_of)


def is_job_name(name: str) -> bool:
    return name in JOB_NAMES or needed_step(name) is not None


def waited_for(step: dict[str, Any]) -> list[str]:
    """Returns the names of the steps that this step waits for."""
    return [name for key in ("needs", "after", "after_matching") for name in step.get(key, ())]


def is_late(name: str) -> bool:
    """Says whether a name, such as `job.port`, has no value until the job starts."""
    return is_job_name(name) and name not in ("job.id", "job.gpu_count")


def columns(axis: str, values: Any) -> list[str]:
    """Returns the names that an axis gives to templates.

    A plain axis gives its own name. An axis of rows such as `{ gpu = "0", amp = true }` gives `gpu` and `amp`.
    """
    return list(values[0]) if isinstance(values, list) and isinstance(values[0], dict) else [axis]


def dependency_order(waits: Mapping[str, Iterable[str]], table: str) -> list[str]:
    rank = {name: index for index, name in enumerate(waits)}
    sorter = TopologicalSorter(waits)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise BadValue(f"a cycle: {' -> '.join(cycle)}; remove one link", (table, cycle[0])) from None
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (rank[name], name))
        order.append(heapq.heappop(ready)[1])
        sorter.done(order[-1])
    return order


def names_read(setting: Any, mode: str | None = None) -> frozenset[str]:
    return parse_expression(setting).names if isinstance(setting, ExpressionText) else names_in(setting, mode)
