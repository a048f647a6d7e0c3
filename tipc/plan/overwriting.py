"""Finds plans in which a job's output could be overwritten before a later job has read it.

For example, two `train` jobs both create `model/`, so the first one's `infer` job might read the second one's model.
"""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple, Self

from tipc.model.job import Job
from tipc.model.values import Scalar
from tipc.plan.planner import Planner
from tipc.plan.steps import StepNode


class Writer(NamedTuple):
    """Describes a job that writes a certain path."""

    id: str
    planner: Planner
    step: StepNode
    params: Mapping[str, Scalar]
    needs: tuple[str, ...]
    lock: str | None
    work: int  # This hash is equal for jobs that run the same command in the same way.
    report: str | None  # This is the file's name, if a check reads the file and `creates` does not list it.

    @classmethod
    def of(cls, job: Job, planner: Planner, path: str) -> Self:
        has_own_values = job.rules.late_names or job.follows
        work = hash(job.id if has_own_values else (job.command, job.cwd, *job.env.items()))
        report = None if path in job.rules.creates else os.path.basename(path)
        return cls(job.id, planner, planner.steps[job.step], job.params, job.needs, job.rules.lock, work, report)


def misled_reader(new: Writer, earlier: list[Writer]) -> tuple[Writer, StepNode] | None:
    """Looks for a step that could read the wrong job's file, when several jobs write the same path.

    `new` is the latest job to write the path, and `earlier` lists the others. Returns the earlier job that clashes and
    the step at risk, or `None` if all is safe.
    """
    for old in earlier:
        if old.work != new.work and (reader := next(_misled(old, new), None)):
            return old, reader
    # If a step changes a file in place, its second job reads the file as its first job left it.
    last = earlier[-1]
    if last.step is new.step and any(new.step in _readers(old) for old in earlier[:-1]):
        return last, new.step
    return None


@lru_cache(maxsize=4096)
def waits_for(step: StepNode, other: StepNode) -> bool:
    seen, stack = set[StepNode](), [step]
    while stack:
        current = stack.pop()
        stack += (new := set(current.waited_for) - seen)
        seen |= new
    return other in seen


def _misled(old: Writer, new: Writer) -> Iterator[StepNode]:
    rules, first, second = new.planner.file_rules, old.step, new.step
    if old.planner is not new.planner:
        if rules.lock is None or rules.lock != old.planner.file_rules.lock:
            yield from (*_readers(old), *_readers(new))
        return
    if first is second and "builds_on" in new.planner.spec.steps[second.name] and old.id not in new.needs:
        yield second
    is_match = all(new.params.get(name, value) == value for name, value in old.params.items())
    waits_for_all = first not in second.lineage() and not any(each.after_matching for each in second.lineage())
    is_in_order = waits_for(second, first) and (is_match or waits_for_all)
    if not is_in_order and not rules.serial:
        yield from (*_readers(old), *_readers(new))
        return
    for reader in _readers(old):
        wants_the_new = first is not second and (reader is second or waits_for(reader, second))
        if not (wants_the_new or waits_for(second, reader) or (rules.serial and _comes_between(first, reader, second))):
            yield reader


def _comes_between(first: StepNode, reader: StepNode, second: StepNode) -> bool:
    """Says whether the plan orders these steps' jobs as `first`, `reader`, `second`.

    For example, `train_a, test, train_b` is safe: `test` reads the model before `train_b` overwrites it.
    """
    around_reader, around_second = _loops_around(reader), _loops_around(second)
    if first in around_reader and first not in around_second[1:]:
        return True
    shared = next((step.axes for step in around_reader if step in around_second), ())
    return reader.place < second.place and set(shared) <= set(first.axes) and first is not second


def _loops_around(step: StepNode) -> list[StepNode]:
    """Returns the step, its parent, its parent's parent and so on.

    The plan nests steps like loops. If `infer` needs `train`, it runs inside the loop over the `train` jobs. Its parent
    is then `train`, and the result is `[infer, train]`.
    """
    steps = [step]
    while steps[-1].parent:
        steps.append(steps[-1].parent)
    return steps


def _readers(writer: Writer) -> list[StepNode]:
    spec, followers = writer.planner.spec, _followers(writer.planner, writer.step)
    if writer.report is None:
        return followers
    return [step for step in followers if writer.report in repr([spec.steps[step.name]["run"], spec.vars])]


@lru_cache(maxsize=1024)
def _followers(planner: Planner, step: StepNode) -> list[StepNode]:
    """Returns the steps that wait for `step`. Clean-ups are left out, since what they read decides no result."""
    return [
        other
        for other in planner.steps.values()
        if not other.is_clean_up and any(step in each.lineage() for each in other.waited_for)
    ]
