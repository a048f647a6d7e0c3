"""Makes one number of all the values that a metric had: `skip` and `take` in a run, and the median over repeats."""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple


class MetricValue(NamedTuple):
    value: float
    text: str  # as the job wrote it, where it did


class Series:
    def __init__(self, take: str, skip: int) -> None:
        self._take, self._skip = take, skip
        self._chosen: MetricValue | None = None
        self._values = array("d")  # only for a mean or a median
        self.seen = self.not_finite = 0

    def add(self, value: float, text: str) -> None:
        self.seen += 1
        if self.seen <= self._skip:
            return
        self.not_finite += not math.isfinite(value)
        chosen, take = self._chosen, self._take
        if take == "last" or (take == "first" and chosen is None):
            self._chosen = MetricValue(value, text)
        elif take == "first" or (chosen and math.isnan(chosen.value)):
            return
        elif math.isnan(value):  # it has no place in any order, so it spoils every statistic
            self._chosen = MetricValue(value, text)
        elif take in ("mean", "median"):
            self._values.append(value)
        elif chosen is None or (value < chosen.value if take == "min" else value > chosen.value):
            self._chosen = MetricValue(value, text)

    def reading(self) -> MetricValue | None:
        if self._chosen or not (values := self._values):
            return self._chosen
        if self._take == "median":
            return _median(values)
        return _derived(sum(values) if self.not_finite else math.fsum(value / len(values) for value in values))


def median_of(readings: Sequence[MetricValue]) -> MetricValue:
    """A repeat without a finite value is not outvoted by the others."""
    spoilt = next((reading for reading in readings if not math.isfinite(reading.value)), None)
    return spoilt or (readings[0] if len(readings) == 1 else _median([reading.value for reading in readings]))


def _median(values: Sequence[float]) -> MetricValue:
    ordered = sorted(values)
    low, high = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
    return MetricValue(low, number_text(low)) if low == high else _derived(low / 2 + high / 2)


def _derived(value: float) -> MetricValue:
    """Without the last digits, which are rounding noise: the mean of 0.9 and 0.9 must not miss a minimum of 0.9."""
    return MetricValue(value := float(f"{value:.15g}"), number_text(value))


def number_text(value: float) -> str:
    return repr(value).removesuffix(".0")
