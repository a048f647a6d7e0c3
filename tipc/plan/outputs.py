"""Jobs that name the same output, where one could pass on a file that the other wrote."""

import os
from collections.abc import Iterable, Iterator

from tipc.errors import Fault
from tipc.model.job import Group, Job
from tipc.model.paths import real_outputs
from tipc.plan.planner import Planner
from tipc.plan.steps import StepNode


class Outputs:
    """The paths that the jobs of a plan must write. Those in a job's own folder cannot clash, and are left out."""

    def __init__(self, planners: Iterable[Planner]) -> None:
        self._planners = {planner.key: planner for planner in planners}
        self._writers: dict[str, tuple[str, str, str, str | None]] = {}  # the first one's id, file, step and lock
        self._contested: set[str] = set()
        self._folders: set[str] = set()  # all that hold an output
        self._warned: set[tuple[str, str]] = set()
        self._compared: dict[str, str] = {}  # by whom each is written
        self._refused: set[Group] = set()
        self.warnings: list[Fault] = []
        self.errors: list[Fault] = []

    def add(self, job: Job) -> None:
        if not job.rules.has_checks:
            return
        for path, planned in real_outputs(job, compared=True).items():
            if (other_id := self._compared.setdefault(path, job.id)) != job.id:
                self._refuse(job, planned, other_id)
        for path, planned in real_outputs(job).items():
            first = self._writers.setdefault(path, (*job.key, job.rules.lock))
            if first[0] != job.id:
                self._contested.add(path)
                self._warn(job, planned, *first)
            self._folders.update(_parents(path))

    @property
    def needs_locks(self) -> bool:
        return bool(self._contested) or not self._folders.isdisjoint(self._writers)

    def locks(self, job: Job) -> tuple[list[str], list[str]]:
        """Those of its outputs that it must have to itself, and the other jobs' outputs that hold one of its own."""
        paths = real_outputs(job)
        own = [path for path in paths if path in self._contested or path in self._folders]
        return own, [
            folder for path in paths for folder in _parents(path) if folder in self._writers and folder not in own
        ]

    def _refuse(self, job: Job, path: str, other_id: str) -> None:
        """Taking turns is not enough for a file that is read after its job has ended."""
        if (step := job.key.groups[0]) not in self._refused:
            self._refused.add(step)
            message = (
                f"{other_id} and {job.id} both write {os.path.relpath(path)}, so one could replace it before it is "
                "compared; put the axes in the path, or use {{ job.dir }}"
            )
            self.errors.append(self._planners[step.file].spec.origin.fault_at(("steps", job.step, "agree"), message))

    def _warn(self, job: Job, path: str, other_id: str, file: str, step: str, lock: str | None) -> None:
        key, planner = job.key, self._planners[job.key.file]
        if (key.file, key.step) in self._warned or (lock is not None and lock == job.rules.lock):
            return
        if file == key.file and (job.rules.file.serial or _waits_for(planner.steps[job.step], planner.steps[step])):
            return
        self._warned.add((key.file, key.step))
        message = (
            f"{other_id} and {job.id} both create {os.path.relpath(path)}, so they take turns and the later replaces "
            "it; put the axes in the path, or use {{ job.dir }}"
        )
        self.warnings.append(planner.spec.origin.warning_at(("steps", job.step, job.rules.outputs[path]), message))


def _parents(path: str) -> Iterator[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path


def _waits_for(step: StepNode, other: StepNode) -> bool:
    seen, stack = set[StepNode](), [step]
    while stack:
        current = stack.pop()
        stack += (new := {*current.needs, *current.after} - seen)
        seen |= new
    return other in seen
