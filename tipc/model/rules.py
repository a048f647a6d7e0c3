"""How a job is to be run and judged. Fields are named after the keys of the matrix that set them."""

from collections.abc import Sequence
from typing import NamedTuple

RELATIVE_KEYS = ("within", "min_ratio", "max_ratio")  # those of a metric that need a reference


class Metric(NamedTuple):
    """It has one source: `pattern`, `label`, or `file` with `key`."""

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
    within: str | None = None  # a margin
    min_ratio: float | None = None
    max_ratio: float | None = None
    tolerance: str | None = None  # a margin, for comparing runs
    unit: str | None = None

    @property
    def direction(self) -> str | None:
        """The good direction, "higher" or "lower". A single bound implies it."""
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
    """An entry of `agree`. A tolerance is `None` unless the user wrote it."""

    file: str
    stored: str | None = None  # `with`; without it, the file is compared with the reference's
    atol: float | None = None
    rtol: float | None = None


class FileRules(NamedTuple):
    """What all the jobs of one matrix share."""

    key: str  # the start of their ids
    name: str
    mode: str
    serial: bool = False
    lock: str | None = None
    status_log: str | None = None
    status_line: str | None = None
    ignore_env: Sequence[str] = ()


class Rules(NamedTuple):
    """Paths are relative to the current folder."""

    file: FileRules
    late_names: frozenset[str] = frozenset()  # the names that it uses and that have no value until it starts
    interpreter: str | None = None
    ready: str | None = None
    gpu_memory: int | None = None  # in bytes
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
    has_against: bool = False  # its step has; the job itself may be the reference
    skip_if: str | None = None
    show: str | None = None
    allow_failure: bool = False
    allowed_error: str | None = None  # a pattern; with it, `allow_failure` holds only for a failure that shows this
    expects_failure: bool = False  # `allow_failure` singles this job out, so a pass is news
    always: bool = False

    @property
    def has_checks(self) -> bool:
        return bool(self.metrics or self.fail_on or self.creates or self.junit or self.agree)

    @property
    def outputs(self) -> dict[str, str]:
        """All that the job must write, each with the key that says so."""
        paths = dict.fromkeys(self.creates, "creates") | dict.fromkeys(self.junit, "junit")
        paths |= {metric.file: "metrics" for metric in self.metrics if metric.file}
        return paths | {entry.file: "agree" for entry in self.agree}

    @property
    def compared(self) -> list[str]:
        """The files that are compared between a variant and its reference, and so must outlast their job."""
        return [entry.file for entry in self.agree if entry.stored is None]

    @property
    def stored(self) -> list[str]:
        """The files that `with` and `golden` name."""
        return [path for path in (*(entry.stored for entry in self.agree), self.golden) if path]

    @property
    def golden_metrics(self) -> list[Metric]:
        """As they are held to `golden`. With `against`, a ratio such as a speed-up is meant for the reference."""
        metrics = (metric.without_ratios() if self.has_against else metric for metric in self.metrics)
        return [metric for metric in metrics if metric.is_relative]
