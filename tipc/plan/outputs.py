"""Finds jobs that write the same output file. Such a job could pass its checks on a file that another job wrote."""

import os
import re
from collections.abc import Iterable, Iterator

from tipc.errors import Fault
from tipc.model.job import Group, Job
from tipc.model.paths import real_outputs
from tipc.plan.overwriting import Writer, misled_reader, waits_for
from tipc.plan.planner import Planner

_WILDCARD = re.compile(r"[*?[]")


class Outputs:
    """Collects the jobs' output paths, to find jobs that write the same one.

    Paths inside `job.dir` are ignored, since each job has a folder of its own.
    """

    def __init__(self, planners: Iterable[Planner]) -> None:
        self._planners = {planner.key: planner for planner in planners}
        self._writers: dict[str, list[Writer]] = {}  # This keeps each step's latest writer, in plan order.
        self._contested: set[str] = set()
        self._folders: set[str] = set()  # These folders hold an output.
        self._glob_starts: set[str] = set()  # Each is a metric's glob, up to its first wildcard.
        self._warned: set[Group] = set()
        self._compared: dict[str, str] = {}  # This gives the id of the job that writes each `agree` file.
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
            planner, earlier = self._planners[job.key.file], self._writers.get(path, [])
            writer = Writer.of(job, planner, planned)
            if earlier:
                self._contested.add(path)
                self._judge(job, planned, writer, earlier)
            self._writers[path] = [*(other for other in earlier if other.step is not writer.step), writer]
            self._folders.update(_parents(path))
            if job.rules.outputs[planned] == "metrics" and _WILDCARD.search(planned):
                self._glob_starts.add(_WILDCARD.split(path)[0])

    @property
    def needs_locks(self) -> bool:
        return bool(self._contested or self._glob_starts) or not self._folders.isdisjoint(self._writers)

    def locks(self, job: Job) -> tuple[list[str], list[str]]:
        """Returns the paths that the job must lock while it runs, as `(exclusive, shared)`.

        For example, a job that creates the folder `out` locks it exclusively. Jobs that write `out/a.txt` and
        `out/b.txt` share a lock on `out`, so they can run together, but not while the first job runs.
        """
        paths = real_outputs(job)
        own = [path for path in paths if path in self._contested or path in self._folders]
        if self._glob_starts:  # `resnet*.json` must not find the file that a resnet50 job writes meanwhile.
            starts = {path[:end] for path in paths for end in range(len(path) + 1)}
            own += [f"{start}*" for start in sorted(starts & self._glob_starts) if f"{start}*" not in own]
        return own, [
            folder for path in paths for folder in _parents(path) if folder in self._writers and folder not in own
        ]

    def _refuse(self, job: Job, path: str, other_id: str) -> None:
        """Records an error for two jobs that write the same `agree` file.

        Even if they ran one after the other, the second could overwrite the file before tipc had compared it.
        """
        if (step := job.key.groups[0]) not in self._refused:
            self._refused.add(step)
            message = (
                f"{other_id} and {job.id} both write {os.path.relpath(path)}, so one could replace it before it is "
                "compared; put the axes in the path, or use {{ job.dir }}"
            )
            self.errors.append(self._planners[step.file].spec.origin.fault_at(("steps", job.step, "agree"), message))

    def _judge(self, job: Job, path: str, writer: Writer, earlier: list[Writer]) -> None:
        if (step := job.key.groups[0]) in self._refused:
            return
        origin, key = writer.planner.spec.origin, ("steps", job.step, job.rules.outputs[path])
        advice = "put the axes in the path, or use {{ job.dir }}"
        if found := misled_reader(writer, earlier):
            other, reader = found
            self._refused.add(step)
            order = "`serial = true`" if other.planner is writer.planner else "one `lock` for both files"
            message = (
                f"{other.id} and {job.id} both create {os.path.relpath(path)}, so a job of {reader.name} could read "
                f"the wrong one; {advice}, or have each read before the next is written, with `after` or {order}"
            )
            self.errors.append(origin.fault_at(key, message))
        elif step not in self._warned and not _is_meant(writer, earlier[-1]):
            self._warned.add(step)
            message = f"{earlier[-1].id} and {job.id} both create {os.path.relpath(path)}, so they take turns"
            self.warnings.append(origin.warning_at(key, f"{message} and the later replaces it; {advice}"))


def _is_meant(writer: Writer, other: Writer) -> bool:
    if writer.lock is not None and writer.lock == other.lock:
        return True
    rules = writer.planner.file_rules
    if writer.planner is not other.planner:
        return rules.lock is not None and rules.lock == other.planner.file_rules.lock
    return rules.serial or waits_for(writer.step, other.step)


def _parents(path: str) -> Iterator[str]:
    while (path := os.path.dirname(path)) != "/":
        yield path
