"""Declares the keys of a step, such as `run` and `timeout`.

`Step` holds the keys as the user wrote them. `Rules` holds their values for one job, with the templates filled in.

To add a key, give both classes a field of that name, and read it as `job.rules.NAME`. Validation, templates, the
schema and the TOML writer pick it up automatically.
"""

# ruff: noqa: RUF009  (`_key` makes a dataclass field, and not a shared default.)
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from tipc.model.values import Scalar

Table = Mapping[str, Any]
CommandParts = str | Sequence[str | Table]
RELATIVE_KEYS = ("within", "min_ratio", "max_ratio")  # These keys of a metric need something to compare with.


def _key(
    kind: str,
    description: str,
    *,
    stage: Literal["plan", "queue", "start"] = "start",
    default: Any = None,
    changes_result: bool = True,
) -> Any:
    """Declares a key that a step can have in a matrix file, such as `timeout`.

    `kind` names the type of its value (see `_KINDS` in matrix/keys.py). `description` is the help that editors show.
    If `changes_result` is true, editing the key's value stops tipc from reusing a job's earlier pass.

    `stage` says when the value's template is filled in:

    - "plan": while the jobs are listed, so the template cannot use `job`.
    - "queue": before the job starts, when `job` has only `id` and `gpu_count`.
    - "start": as the job starts, so it can use everything.
    """
    metadata = {"kind": kind, "description": description, "stage": stage, "changes_result": changes_result}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Step:
    """A step is one command, which runs once for each combination of its axes."""

    run: CommandParts = _key("command", "The command: a string, or parts joined by spaces.", default=MISSING)
    _: KW_ONLY
    over: Sequence[str] | None = _key("names", "The step's own axes; the first varies slowest.")
    needs: Sequence[str] | None = _key(
        "names", "Steps that must pass first, or services that must be ready. Their axes are inherited."
    )
    after: Sequence[str] | None = _key("names", "Steps to wait for, whatever their result.")
    after_matching: Sequence[str] | None = _key(
        "names", "Like `after`, but it waits only for the jobs that share this job's axis values."
    )
    builds_on: Table | None = _key(
        "other job", "This step's job with these values, and the rest the same, must pass first.", stage="plan"
    )
    against: Table | None = _key(
        "other job", "The reference: this step's job with these values, and the rest the same.", stage="plan"
    )
    when: str | None = _key("expression", "Jobs for which this is false are dropped.", stage="plan")
    modes: Sequence[str] | None = _key("modes", "The modes in which it runs.")
    gpus: str | int | Table | None = _key("card ids", "The cards: -1, 0, 0,1 or ip,ip;0,1.", stage="plan")
    gpu_count: int | str | Table | None = _key(
        "card count", "How many cards it needs, where their ids do not matter.", stage="plan"
    )
    gpu_memory: str | Table | None = _key(
        "size",
        "The most that it uses of its one card, which others may then share.",
        changes_result=False,
        stage="queue",
    )
    cpus: int | str | Table | None = _key(
        "processors", "How many processors it needs. Default: an equal part.", stage="queue"
    )
    preload: Sequence[str] | None = _key(
        "modules", "Modules to import once, in a process from which the jobs are forked."
    )
    cwd: str | Table | None = _key("path", "The folder that the command starts in.")
    env: Table | None = _key("variables", "Environment variables for this step.")
    ready: CommandParts | None = _key("command", "Makes the step a service, which is ready once this command exits 0.")
    log: str | Table | None = _key("path", "One more place for the output.", changes_result=False)
    timeout: float | str | Table | None = _key(
        "seconds", "Seconds that one attempt may take, or a service to get ready.", changes_result=False, stage="queue"
    )
    silence: float | str | Table | None = _key(
        "seconds", "Seconds that the job may go without output before it is ended as hung.", stage="queue"
    )
    retries: int | str | Table | None = _key(
        "count", "How often to try again after a failure.", changes_result=False, stage="queue"
    )
    repeat: int | str | Table | None = _key(
        "repeats", "How often to run the command. Metrics are the medians.", stage="queue"
    )
    lock: Scalar | Table | None = _key(
        "scalar", "Jobs with the same value never overlap.", changes_result=False, stage="queue"
    )
    metrics: Mapping[str, Table] | None = _key("metrics", "Numbers to read from the output or from a file.")
    fail_on: str | Sequence[str] | None = _key(
        "patterns", "Regular expressions that fail the job if its output matches."
    )
    inputs: str | Sequence[str] | Table | None = _key(
        "inputs",
        "The files that decide the result; !pattern excludes. Default: the whole project.",
        changes_result=False,
    )
    creates: str | Sequence[str] | Table | None = _key("paths", "Files or folders that the job must write.")
    agree: Sequence[Table] | Table | None = _key("agreements", "Files that must match the reference's, or stored ones.")
    golden: str | Table | None = _key(
        "path", "A JSON file of stored metrics to compare with, which --update-golden writes.", stage="queue"
    )
    junit: str | Sequence[str] | Table | None = _key(
        "paths", "JUnit files that the job writes. A failed test in them fails the job."
    )
    skip_if: CommandParts | None = _key("command", "A command; status 0 skips the job.")
    show: str | Table | None = _key("path", "A file to print afterwards.", changes_result=False)
    allow_failure: bool | Table = _key(
        "allowance", "The run passes although this job fails.", changes_result=False, stage="queue", default=False
    )
    always: bool = _key(
        "flag", "Runs even after --fail-fast or Ctrl-C, and in every shard.", changes_result=False, default=False
    )


class Metric(NamedTuple):
    """Describes a number to read from a job's output or files, such as accuracy, and the bounds it must meet."""

    name: str
    pattern: str | None = None
    min: float | None = None
    max: float | None = None
    better: str | None = None
    label: str | None = None
    file: str | None = None
    key: str | None = None
    take: str = "last"
    skip: int = 0
    within: str | None = None  # It is an amount or a percentage.
    min_ratio: float | None = None
    max_ratio: float | None = None
    tolerance: str | None = None  # It is like `within`, but for comparing runs.
    unit: str | None = None

    @property
    def direction(self) -> str | None:
        """Says which values are better, "higher" or "lower", or returns `None` if that is not known.

        Without `better`, a minimum alone implies "higher", and a maximum alone implies "lower".
        """
        has_floor = self.min is not None or self.min_ratio is not None
        has_ceiling = self.max is not None or self.max_ratio is not None
        if self.better or has_floor == has_ceiling:
            return self.better
        return "higher" if has_floor else "lower"

    @property
    def is_relative(self) -> bool:
        return any(getattr(self, key) is not None for key in RELATIVE_KEYS)

    @property
    def is_curve(self) -> bool:
        return self.take == "curve"

    @property
    def is_bounded(self) -> bool:
        return self.min is not None or self.max is not None or self.is_relative

    def without_ratios(self) -> "Metric":
        return self._replace(min_ratio=None, max_ratio=None)


class Agreement(NamedTuple):
    """Holds one entry of a step's `agree` key: an output file, what it must match, and how closely."""

    file: str
    stored: str | None = None  # This is the key `with`. Without it, the reference's file is compared.
    # A tolerance is `None` unless the user wrote it.
    atol: float | None = None
    rtol: float | None = None


class FileRules(NamedTuple):
    """Holds the rules that all the jobs of one matrix share."""

    key: str  # Every job id starts with this.
    name: str
    mode: str
    serial: bool = False
    lock: str | None = None
    status_log: str | None = None
    status_line: str | None = None
    ignore_env: Sequence[str] = ()


class Rules(NamedTuple):
    """Says how one job is run and judged. Paths are relative to the current folder.

    Most fields hold the value of the `Step` key with the same name, with its templates filled in.
    """

    file: FileRules
    # The job's templates use these names, which have no value until it starts.
    late_names: frozenset[str] = frozenset()
    interpreter: str | None = None
    ready: str | None = None
    gpu_memory: int | None = None  # This is in bytes.
    cpus: int | None = None
    preload: Sequence[str] = ()
    lock: str | None = None
    log: str | None = None
    timeout: float | None = None
    silence: float | None = None
    retries: int = 0
    repeat: int = 1
    metrics: tuple[Metric, ...] = ()
    fail_on: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    creates: tuple[str, ...] = ()
    junit: tuple[str, ...] = ()
    agree: tuple[Agreement, ...] = ()
    golden: str | None = None
    has_against: bool = False  # The step has `against`, though this job may be the reference.
    skip_if: str | None = None
    show: str | None = None
    allow_failure: bool = False
    allowed_error: str | None = None  # `allow_failure` then holds only for errors that match this pattern.
    expects_failure: bool = False  # `allow_failure` singles this job out, so a pass is reported as unexpected.
    always: bool = False

    @property
    def has_checks(self) -> bool:
        """Says whether the job has a check, such as `metrics` or `creates`, that can fail it even if it exits 0."""
        return bool(_checks_of(self) != _NO_CHECKS)

    @property
    def outputs(self) -> dict[str, str]:
        """Maps each path that the job must write to the step key that asks for it, such as "creates"."""
        paths = dict.fromkeys(self.creates, "creates") | dict.fromkeys(self.junit, "junit")
        paths |= {metric.file: "metrics" for metric in self.metrics if metric.file}
        return paths | {entry.file: "agree" for entry in self.agree}

    @property
    def compared(self) -> list[str]:
        """Lists the `agree` files that are compared with the reference job's files."""
        return [entry.file for entry in self.agree if entry.stored is None]

    @property
    def stored(self) -> list[str]:
        """Lists the files of expected results, which the step names in `golden` or in an `agree` entry's `with` key."""
        return [path for path in (*(entry.stored for entry in self.agree), self.golden) if path]

    @property
    def golden_metrics(self) -> list[Metric]:
        """Lists the metrics that are checked against the `golden` file."""
        # In a step with `against`, a ratio is to the reference's value, so it does not apply to the golden file.
        metrics = (metric.without_ratios() if self.has_against else metric for metric in self.metrics)
        return [metric for metric in metrics if metric.is_relative]


# A job that sets only these fields skips tipc/judging, which saves time. Every other field is taken to be a check, so
# forgetting to list a new one here costs only that time.
_NOT_CHECKS = {
    *("file", "late_names", "interpreter", "ready", "gpu_memory", "cpus", "preload", "lock", "log", "timeout"),
    *("silence", "retries", "repeat", "inputs", "has_against", "skip_if", "show", "allow_failure", "allowed_error"),
    *("expects_failure", "always"),
}
_checks_of = attrgetter(*(name for name in Rules._fields if name not in _NOT_CHECKS))
_NO_CHECKS = _checks_of(Rules(FileRules("", "", "")))
