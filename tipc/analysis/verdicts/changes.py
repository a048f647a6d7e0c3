"""Holds the results of comparing runs: single changes, and groups of jobs in which a metric moved together."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from tipc.analysis.contrast import JobIndex, named_sets
from tipc.analysis.findings import AxisValues, Clause, Quote, phrase
from tipc.analysis.verdicts.news import run_name
from tipc.model.past import PastRun
from tipc.model.results import JobResult

# These are the kinds of change and their headings, in the order shown.
KINDS = {
    "worse": "metrics that got worse",
    "newly_failing": "newly failing",
    "lost": "metrics that vanished or are no longer a number",
    "incomparable": "metrics whose units cannot be compared",
    "unfinished": "passed before, and did not finish now",
    "undecided": "metrics that are undecided after the last round",
    "not_run": "passed before, and blocked or skipped now",
    "still_failing": "still failing",
    "fixed": "fixed",
    "better": "metrics that got better",
    "moved": "metrics that moved, with no known good direction",
    "unchanged": "metrics that are unchanged",
    "added": "added",
    "removed": "removed",
    "not_selected": "not selected now",
}
_REGRESSIONS = ("newly_failing", "lost", "incomparable", "worse", "unfinished")


class Change(NamedTuple):
    kind: str
    id: str
    base: str | float | None  # This is a status or a metric's value, or `None` if there is none.
    new: str | float | None
    metric: str | None = None
    error: str | None = None
    allowed: bool = False  # The job's step allows failure.
    note: str | None = None  # It explains a problem with units, or says since when the job has failed.
    resolution: float = 0  # It is 0.01 for a value printed as `1.25`.
    tests: tuple[str, ...] = ()  # These tests broke inside a job that was failing already.
    rounds: int = 0  # This counts the rounds of `tipc ab` in which both sides gave a value.
    interval: tuple[float, float] | None = None  # This is the 95% confidence interval of `relative`.
    looks_worse: bool = False  # The change is undecided, but its best estimate is beyond the tolerance.

    @property
    def regression(self) -> bool:
        return (self.kind in _REGRESSIONS or self.looks_worse) and not self.allowed

    @property
    def relative(self) -> float | None:
        """Returns the change as a share of the base value, or `None` if that cannot be computed."""
        if isinstance(self.base, str | None) or isinstance(self.new, str | None) or not self.base:
            return None
        share = (self.new - self.base) / abs(self.base)
        return share if math.isfinite(share) and self.kind != "incomparable" else None

    @property
    def percent(self) -> str:
        return "" if self.relative is None else _percent(self.relative)

    def figures(self) -> str:
        """Shows both values, as in `0.910 -> 0.880 (-3.3%)`."""
        interval = f", between {_between(self.interval)}" if self.interval else ""
        share = f" ({self.percent}{interval})" if self.percent else ""
        return f"{figure(self.base, self.resolution)} -> {figure(self.new, self.resolution)}{share}"


class Group(NamedTuple):
    """Holds the jobs of one step in which a metric moved together. A group may be a single job."""

    conditions: Clause | None  # They are empty for a whole step, and `None` for a single job.
    jobs: Sequence[JobResult]
    changes: Sequence[Change]  # There is one for each job.
    last_good: PastRun
    first_bad: PastRun

    @property
    def metric(self) -> str:
        return self.changes[0].metric or ""

    @property
    def step(self) -> str:
        return self.jobs[0].step

    @property
    def values(self) -> Mapping[str, tuple[str, ...]]:
        if self.conditions is None:
            return {axis: (str(value),) for axis, value in self.jobs[0].params.items()}
        return dict(self.conditions)

    @property
    def change(self) -> float | None:
        """Returns the median relative change of the jobs, such as -0.3 for 30% less. It is `None` if all began at 0."""
        shares = [each.relative for each in self.changes if each.relative is not None]
        return median(shares) if shares else None

    @property
    def size(self) -> str:
        if len(figures := {each.figures() for each in self.changes}) == 1:
            return figures.pop()
        return "moved from 0" if self.change is None else _percent(self.change)

    def where(self, quote: Quote) -> str:
        """Names the jobs, as in `infer with model=vit and batch=8`."""
        clause = phrase(tuple(AxisValues(*each) for each in self.values.items()), quote)
        return quote(self.step) + (f" with {clause}" if clause else "")

    def sentence(self, quote: Quote) -> str:
        size = self.size
        if len(self.jobs) == 1:
            text = f"{quote(self.jobs[0].id)}: {quote(self.metric)} {size}"
        else:
            text = f"{quote(self.metric)} {size} in {len(self.jobs):,} jobs of {self.where(quote)}"
            ends = [end for each in self.changes for end in each.interval or ()]
            text += f", each between {_between(ends)}" if ends and "between" not in size else ""
        text += " (failure is allowed)" * all(each.allowed for each in self.changes)
        # The two sides of an A/B comparison are the user's own choice, and need no mention.
        has_span = self.changes[0].kind == "worse" and not self.changes[0].rounds
        return f"{text}; {span(self.last_good, self.first_bad)}" if has_span else text


@dataclass
class Comparison:
    changes: list[Change] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)  # Only the moves of metrics are grouped.
    unjudged: list[tuple[str, str]] = field(default_factory=list)  # These jobs and metrics have too little history.

    def add(self, group: Group) -> None:
        self.groups.append(group)
        self.changes += group.changes

    def groups_of(self, kind: str) -> list[Group]:
        """Returns the groups of this kind, the largest change first."""
        found = [group for group in self.groups if group.changes[0].kind == kind]
        return sorted(found, key=lambda group: -math.inf if group.change is None else -abs(group.change))


def figure(value: str | float | None, resolution: float) -> str:
    """Formats a value with as many digits as the job printed: two decimals if `resolution` is 0.01.

    A `resolution` of 0 means that the number of digits is not known.
    """
    if isinstance(value, str | None):
        return value or "absent"
    if not 1e-9 < resolution < 1e9 or abs(value) > 1e15:
        return f"{value:.12g}"
    return f"{value:.{max(math.ceil(-math.log10(resolution) - 0.01), 0)}f}"


def span(last_good: PastRun, first_bad: PastRun) -> str:
    return f"last good {run_name(last_good)}, first bad {run_name(first_bad)}"


def kind_of_move(direction: str | None, before: float, after: float) -> str:
    return "moved" if not direction else "better" if (after > before) == (direction == "higher") else "worse"


def grouped(moves: Sequence[Change], judged: Sequence[JobResult], before: PastRun, now: PastRun) -> Iterator[Group]:
    """Groups the changes of a metric for the report, so that it can say "all jobs with `model=vit`" in one line.

    `judged` holds all the jobs that were compared, changed or not. A change that fits no group is yielded by itself.
    """
    by_id = {job.id: job for job in judged}
    families: defaultdict[tuple[str, str | None, str], dict[str, Change]] = defaultdict(dict)
    for move in moves:
        families[by_id[move.id].step, move.metric, move.kind][move.id] = move
    for (step, metric, _), left in families.items():
        others = [job for job in judged if job.step == step and metric in job.metrics and job.id not in left]
        for clause, jobs in named_sets([by_id[job_id] for job_id in left], JobIndex(others)) if len(left) > 1 else ():
            yield Group(clause, jobs, [left.pop(job.id) for job in jobs], before, now)
        yield from (Group(None, [by_id[job_id]], [move], before, now) for job_id, move in left.items())


def _between(shares: Sequence[float]) -> str:
    return f"{_percent(min(shares))} and {_percent(max(shares))}"


def _percent(share: float) -> str:
    return f"{share * 100:+,.1f}%" if abs(share) >= 0.001 else f"{share * 100:+.2g}%"
