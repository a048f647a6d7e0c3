"""Defines what the checks look at (`Evidence`) and what they find (`Verdict`)."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tipc.judging.earlier import EarlierOutputs
from tipc.judging.files import Checkpoint, Unusable
from tipc.judging.series import MetricValue
from tipc.model.curves import Curve
from tipc.model.results import Case, JobResult, finite
from tipc.model.rules import Rules

UPDATE_ADVICE = "run with --update-golden to write it"


class Evidence(NamedTuple):
    """Holds what the checks need to know about one run of a job's command."""

    rules: Rules
    log: str
    folder: str  # This is `job.dir`.
    earlier: EarlierOutputs
    own_paths: Collection[str]  # tipc writes these itself.
    mask: Callable[[str], str]
    checkpoint: Checkpoint
    to_update: Sequence[str] = ()  # --update-golden will write these files if the job passes.

    def candidate(self, stored: str) -> str:
        """Returns the temporary path at which --update-golden keeps the new version of the golden file `stored`.

        The new version replaces the old one once the job has passed all its checks.
        """
        return f"{self.folder}.golden/{self.to_update.index(stored)}"

    def name(self, path: str) -> str:
        """Returns the name that messages use for one of the job's files."""
        return path.removeprefix(f"{self.folder}/")

    def written(self, path: str) -> str:
        """Raises `Unusable` unless the job wrote `path` this time. Returns the file's name for use in messages."""
        if why := self.earlier.why_not_written(path):
            raise Unusable(f"{self.name(path)} {why}")
        if os.path.isfile(path) and not self.earlier.has_new_content(path):
            raise Unusable(f"{self.name(path)} is left over from an earlier run")
        return self.name(path)

    def written_matches(self, pattern: str) -> list[str]:
        """Returns the files that the job wrote this time and that match `pattern`, a path or a glob.

        Raises `Unusable` if there are none.
        """
        is_named = self._is_of_another_job(pattern)  # The path may start with `needs.STEP.dir`.
        paths = [path for path in self.earlier.matches(pattern) if is_named or not self._is_of_another_job(path)]
        if not paths:
            raise Unusable(f"{self.name(pattern)} does not exist")
        if not (written := [path for path in paths if self.earlier.has_new_content(path)]):
            raise Unusable(f"{self.name(paths[0])} is left over from an earlier run")
        return written

    def _is_of_another_job(self, path: str) -> bool:
        path = os.path.abspath(path)
        return path.startswith(f"{os.path.dirname(self.folder)}/") and not path.startswith(f"{self.folder}/")


@dataclass(slots=True)
class Verdict:
    problems: list[str] = field(default_factory=list)  # These fail the job.
    warnings: list[str] = field(default_factory=list)
    readings: dict[str, MetricValue] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    curves: dict[str, Curve] = field(default_factory=dict)  # A curve's last point is also in `readings`.
    is_partial: bool = False  # The run was stopped before the checks had finished.
    tests: list[Case] = field(default_factory=list)
    agreed: list[str] = field(default_factory=list)
    created: str = ""
    compared: str = ""
    stored: str = ""

    def copy_to(self, result: JobResult) -> None:
        result.metrics = {name: finite(reading.value) for name, reading in self.readings.items()}
        result.units = {name: reading.unit for name, reading in self.readings.items() if reading.unit}
        known = {name: each.resolution for name, each in self.readings.items() if finite(each.resolution)}
        result.resolutions = {name: float(f"{resolution:.6g}") for name, resolution in known.items()}
        result.samples = {name: list(map(finite, values)) for name, values in self.samples.items()}
        result.curves = {name: len(curve.repeats[-1]) for name, curve in self.curves.items()}
        result.warnings, result.tests, result.agreed = self.warnings, self.tests, self.agreed
        result.created, result.compared, result.stored = self.created, self.compared, self.stored
