"""Judges a metric for `tipc ab`, which runs two versions in turns so that machine drift affects both alike."""

import math
from collections.abc import Sequence
from statistics import fmean, median, variance
from typing import NamedTuple

from tipc.analysis.verdicts.changes import Change, kind_of_move
from tipc.analysis.verdicts.noise import student_limit
from tipc.analysis.verdicts.one_unit import aligned
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.model.margin import is_within
from tipc.model.results import JobResult

Pair = tuple[JobResult, JobResult]  # The base version is first, and the new one second.

FALSE_ALARMS = 0.02  # This is the chance that anything in one comparison is called worse by luck.
_NEGLIGIBLE = "5%"  # Without some default tolerance, a noisy metric could never be called unchanged.
_TRIMMED = 0.2  # This share is dropped at each end, so that a cold cache or a busy moment spoils nothing.
_LARGEST_LOG = 100  # The interval of two or three pairs can be too wide for a float.


class Estimate(NamedTuple):
    """Says how far a metric moved from the base version to the new one.

    `shift` is `new - base`. If `is_relative`, it is `log(new / base)` instead.
    """

    base: float
    shift: float
    error: float  # This is the standard error of the shift.
    freedom: int
    deviation: float  # This is the standard deviation of a single pair's shift.
    is_relative: bool
    resolution: float

    @property
    def difference(self) -> float:
        return self.value(self.shift) - self.base

    def value(self, shift: float) -> float:
        return self.base * math.exp(min(shift, _LARGEST_LOG)) if self.is_relative else self.base + shift

    def bounds(self, chance: float = 0.025) -> tuple[float, float]:
        """Returns the confidence interval of the metric in the new version. Each version must have run at least twice.

        `chance` is the probability of each tail, so 0.025 gives a 95% interval.
        """
        reach = student_limit(chance, self.freedom) * self.error
        return self.value(self.shift - reach), self.value(self.shift + reach)

    def differs(self, chance: float) -> bool:
        return self.freedom > 0 and abs(self.shift) > student_limit(chance, self.freedom) * self.error


def shift_between(base: float, new: float, is_relative: bool) -> float:
    return math.log(new) - math.log(base) if is_relative else new - base


def estimate(values: Sequence[float], resolution: float) -> Estimate:
    """Estimates how far a metric moved between two versions. `values` alternates: base, new, base, new, and so on.

    The estimate is the mean difference within a (base, new) pair. The highest and lowest 20% of the differences are
    left out, as in Tukey and McLaughlin's trimmed mean.
    """
    base, is_relative = median(values[::2]), min(values) > 0
    shifts = sorted(shift_between(*pair, is_relative) for pair in zip(values[::2], values[1::2], strict=True))
    cut = int(len(shifts) * _TRIMMED)
    kept = shifts[cut : len(shifts) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    # Two values that were rounded to a digit may differ by more than they show.
    rounding = (resolution / base if is_relative else resolution) / math.sqrt(6)
    spread = math.sqrt(variance(winsorized)) * len(shifts) / len(kept) if len(shifts) > 1 else 0
    deviation = math.hypot(spread, rounding)
    error = deviation / math.sqrt(len(shifts))
    return Estimate(base, fmean(kept), error, len(kept) - 1, deviation, is_relative, resolution)


def as_change(found: Estimate, kind: str, job: JobResult, name: str, rounds: int) -> Change:
    interval = None
    if found.freedom and found.base:
        low, high = ((end - found.base) / abs(found.base) for end in found.bounds())
        interval = low, high
    change = Change(kind, job.id, found.base, found.value(found.shift), name, allowed=job.allow_failure)
    return change._replace(resolution=found.resolution, rounds=rounds, interval=interval)


def judge(pairs: Sequence[Pair], name: str, tolerances: Tolerances, chance: float) -> Change | None:
    """Decides whether a metric got better or worse from the base version to the new one.

    `chance` is the accepted risk of a false alarm. Returns `None` if the base version never reported the metric.
    """
    pairs = [(base, new) for base, new in pairs if base.metrics.get(name) is not None]
    if not pairs:
        return None
    for base, new in pairs:
        if new.metrics.get(name) is None:
            shown = "NaN" if name in new.metrics else None
            return Change("lost", new.id, base.metrics[name], shown, name, allowed=new.allow_failure)
    base, job = pairs[-1]
    scale = aligned([result for pair in pairs for result in pair], name)
    if scale.unit_problem:
        change = Change("incomparable", job.id, base.metrics[name], job.metrics[name], name, note=scale.unit_problem)
        return change._replace(allowed=job.allow_failure)
    found, own = estimate(scale.values, scale.resolution), job.tolerances.get(name)
    has_tolerance = tolerances.is_set(name, own)

    def is_tolerated(value: float) -> bool:
        if scale.is_one_digit(found.base, value):
            return True
        if has_tolerance:
            return tolerances.allow(name, found.base, value, own)
        return is_within(_NEGLIGIBLE, value, found.base)

    new_value = found.value(found.shift)
    move = kind_of_move(job.better.get(name), found.base, new_value)
    change = as_change(found, "undecided", job, name, len(pairs))
    if found.freedom:
        low, high = found.bounds()
        nearest = min(max(found.base, low), high)  # This end of the interval is the smallest change.
        if found.differs(chance) and not (has_tolerance and tolerances.allow(name, found.base, nearest, own)):
            return change._replace(kind=move)
        if is_tolerated(low) and is_tolerated(high) and (has_tolerance or nearest == found.base):
            return change._replace(kind="unchanged")
    return change._replace(looks_worse=move == "worse" and not is_tolerated(new_value))
