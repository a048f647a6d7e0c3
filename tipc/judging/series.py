"""Reduces the values that a job reports for a metric to one number, such as the last value or the mean.

If the job's command runs several times (`repeat`), the result is the median of the runs' numbers.
"""

import math
import re
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from tipc.model.curves import Curve
from tipc.model.rules import Metric
from tipc.model.units import convert

# A time in several parts does not match, as its first number does not tell how fine it is.
_DIGITS = re.compile(r"[^0-9]*([0-9][0-9.,_]*+)(?:[eE][-+]?[0-9]+)?(?:[^0-9]*$|\s*(?:\u00b1|\+/?-))")


class MetricValue(NamedTuple):
    value: float
    text: str  # For a printed value, this is the job's own spelling.
    unit: str = ""
    resolution: float = 0  # It is 0.01 for `1.25`, and 0 if the printed form is not known.

    def as_printed(self, text: str) -> "MetricValue":
        """Returns a copy of this value that knows its printed precision. For the text `1.25`, `resolution` is 0.01."""
        units = float(re.sub("[.,_]", "", match[1])) if (match := _DIGITS.match(text)) else 0
        # Using a fraction of the value keeps this right after a conversion to another unit.
        return self._replace(resolution=abs(self.value) / units) if units else self

    def in_unit(self, unit: str) -> "MetricValue | None":
        """Converts the value, or returns `None` if it cannot. NaN and infinity are returned unchanged."""
        if unit == self.unit or not math.isfinite(self.value):
            return self
        value = convert(self.value, self.unit, unit)
        if value is None:
            return None
        return measured(value, unit)._replace(resolution=self.value and self.resolution * abs(value / self.value))


class Unreadable(NamedTuple):
    why: str
    line: str
    place: int = 0


class Series:
    """Collects the values of one metric from one run of a command. All are converted to the first value's unit."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._unit: str | None = None
        self._chosen: MetricValue | Unreadable | None = None
        self._values = array("d")  # They are kept only for a mean, a median or a curve.
        self._to_skip = metric.skip
        self.seen = 0
        self.not_finite: MetricValue | None = None  # This is the first NaN or infinity after `skip`.

    def start_again(self) -> None:
        """Prepares to read another file. With `skip = 2`, the first two values of that file are skipped too."""
        self._to_skip = self._metric.skip

    def add(self, value: MetricValue | Unreadable, line: str = "", place: int = 0) -> None:
        self.seen += 1
        self._to_skip -= 1
        if self._to_skip >= 0:
            return
        if isinstance(value, MetricValue):
            if self._unit is None and math.isfinite(value.value):
                self._unit = value.unit
            if converted := value.in_unit(self._unit or ""):
                value = converted
                if not math.isfinite(value.value):
                    self.note_not_finite(value)
            else:
                why = f"it has {unit_text(value.unit)}, but the first value has {unit_text(self._unit)}"
                value = Unreadable(why, line, place)
        self._choose(value)

    def note_not_finite(self, value: MetricValue) -> None:
        if self._to_skip < 0:
            self.not_finite = self.not_finite or value

    def curve(self) -> Curve:
        """Returns the values as a curve. It ends at the first value that is NaN, infinite or unreadable."""
        return Curve(self._unit or "", [self._values.tolist()])

    def reading(self) -> MetricValue | Unreadable | None:
        if self._metric.is_curve and self._values and not math.isfinite(self._values[-1]):
            return self._chosen
        if self.not_finite and self._metric.is_bounded:
            return self.not_finite
        if self._chosen or not (values := self._values):
            return self._chosen
        if self._metric.take == "median":
            return _median(values, self._unit or "")
        mean = sum(values) if self.not_finite else math.fsum(value / len(values) for value in values)
        return _derived(mean, self._unit or "")

    def _choose(self, new: MetricValue | Unreadable) -> None:
        chosen, take = self._chosen, self._metric.take
        if take == "curve":
            if not self._values or math.isfinite(self._values[-1]):
                self._values.append(math.nan if isinstance(new, Unreadable) else new.value)
                self._chosen = new
        elif take == "last" or (take == "first" and chosen is None):
            self._chosen = new
        elif take == "first" or isinstance(chosen, Unreadable) or (chosen and math.isnan(chosen.value)):
            return
        elif isinstance(new, Unreadable) or math.isnan(new.value):  # Such a value cannot be sorted or summed.
            self._chosen = new
        elif take in ("mean", "median"):
            self._values.append(new.value)
        elif chosen is None or (new.value < chosen.value if take == "min" else new.value > chosen.value):
            self._chosen = new


def broken_bound(metric: Metric, value: float) -> str | None:
    if metric.min is not None and value < metric.min:
        return f"below the minimum {metric.min}"
    return f"above the maximum {metric.max}" if metric.max is not None and value > metric.max else None


def median_of(readings: Sequence[MetricValue]) -> MetricValue:
    """Returns the median of readings that share a unit.

    If any reading is NaN or infinite, returns that one, so that good repeats cannot hide it.
    """
    first = readings[0]
    spoilt = next((reading for reading in readings if not math.isfinite(reading.value)), None)
    if spoilt or len(readings) == 1:
        return spoilt or first
    middle = _median([reading.value for reading in readings], first.unit)
    return middle._replace(resolution=min(reading.resolution for reading in readings))


def _median(values: Sequence[float], unit: str) -> MetricValue:
    ordered = sorted(values)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return measured(low, unit) if low == high else _derived(low / 2 + high / 2, unit)


def _derived(value: float, unit: str) -> MetricValue:
    """Rounds a computed value, such as a mean, so that 0.8999999999999999 does not fail `min = 0.9`."""
    return measured(float(f"{value:.15g}"), unit)


def measured(value: float, unit: str) -> MetricValue:
    return MetricValue(value, f"{number_text(value)} {unit}".rstrip(), unit)


def number_text(value: float) -> str:
    return repr(value).removesuffix(".0")


def unit_text(unit: str | None) -> str:
    return f"the unit {unit}" if unit else "no unit"
