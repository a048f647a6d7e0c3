"""What planning produces."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tipc.matrix.gpus import GpuRequest
from tipc.matrix.values import Scalar


class Metric(NamedTuple):
    name: str
    pattern: re.Pattern[str]
    minimum: float | None
    maximum: float | None
    better: str | None  # "higher" or "lower"


class FileRules(NamedTuple):
    """What all the jobs of one matrix share."""

    key: str  # the start of their ids
    name: str
    mode: str
    serial: bool = False
    lock: str | None = None
    status_log: str | None = None
    status_line: str | None = None


class Rules(NamedTuple):
    """How a job is to be run and judged. Paths are relative to the current folder."""

    file: FileRules
    after: tuple[str, ...] = ()
    late_names: frozenset[str] = frozenset()  # which of `job.gpus`, `job.dir` and `job.port` it uses
    interpreter: str | None = None
    lock: str | None = None
    log: str | None = None
    timeout: float | None = None
    retries: int = 0
    metrics: tuple[Metric, ...] = ()
    fail_on: tuple[re.Pattern[str], ...] = ()
    creates: tuple[str, ...] = ()
    skip_if: str | None = None
    show: str | None = None
    allow_failure: bool = False
    always: bool = False


class Grant(NamedTuple):
    """What a job is given when it starts. `None` leaves a value as it stands in the plan."""

    cards: tuple[str, ...] | None = None
    folder: str | None = None
    port: int | None = None


@dataclass(slots=True, kw_only=True)
class Job:
    """One command to run. `gpus`, `rules` and `render` serve the runner, and are not public API."""

    id: str
    source: str
    step: str
    params: Mapping[str, Scalar]
    command: str
    cwd: str
    env: Mapping[str, str]
    needs: tuple[str, ...]
    gpus: GpuRequest | None = field(repr=False)  # None where the step does not say
    rules: Rules = field(repr=False)
    render: Callable[["Job", Grant], "Job"] = field(repr=False, compare=False)

    def granted(self, grant: Grant) -> "Job":
        """This job with its real cards, folder and port."""
        return self.render(self, grant)
