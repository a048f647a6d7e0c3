"""Tells a real change of a metric from its usual scatter."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

FEWEST = 5  # earlier values; with fewer, the scatter cannot be told
_RECENT = 12
_BLOCK = 6
_STEPS = 60  # older runs may have had another level, and with it another scatter
_SIGMAS = 3.0  # so that about one value in 700 is called worse by chance
_OUTLIER = 4.5  # standard deviations
_MEDIAN_TO_SIGMA = 1.4826  # for normal noise


class Expectation(NamedTuple):
    value: float
    limit: float  # how far from it a new value may be by chance


def recent_level(values: Sequence[float]) -> Expectation:
    """From the latest values. A spike among them is left out, or it would widen the limit for a dozen runs."""
    middle = median(recent := values[-_RECENT:])
    kept = [middle + distance for distance in _without_outliers([value - middle for value in recent])]
    mean = middle + fmean([value - middle for value in kept])  # exact where all are the same
    scatter = math.sqrt(math.fsum((value - mean) * (value - mean) for value in kept) / (len(kept) - 1))
    return Expectation(mean, _limit(scatter, len(kept) - 1, len(kept)))


def best_level(values: Sequence[float], direction: str | None) -> Expectation | None:
    """The best level that it has held for six runs, or the first where neither way is better.

    A slow drift drags the recent level along and widens its limit. It moves neither this level nor this limit, as the
    scatter is taken from the differences between neighbouring runs.
    """
    if len(values) <= _BLOCK:
        return None
    last = len(values) - _BLOCK
    levels = [median(values[start : start + _BLOCK]) for start in (*range(0, last, _BLOCK), last)]
    level = levels[0] if direction is None else max(levels) if direction == "higher" else min(levels)
    steps = _without_outliers([after - before for before, after in pairwise(values[-_STEPS - 1 :])])
    scatter = math.sqrt(fmean([step * step for step in steps]) / 2)
    # The best of many levels is better than the true one by luck, and by more the more there are.
    luck = 0.46 * math.sqrt(2 * math.log(len(levels))) * scatter
    return Expectation(level, _limit(scatter, len(steps) * 2 / 3, _BLOCK * 3 / 4) + luck)


def _without_outliers(distances: Sequence[float]) -> Sequence[float]:
    """At most a sixth are dropped. More than that is how the metric behaves."""
    bound = _OUTLIER * _MEDIAN_TO_SIGMA * median(map(abs, distances))
    kept = [distance for distance in distances if abs(distance) <= bound]
    return kept if len(distances) - len(kept) <= len(distances) / 6 else distances


def _limit(scatter: float, freedom: float, size: float) -> float:
    """Student's prediction interval, which is wider the fewer values it rests on. The series is Fisher's."""
    z = _SIGMAS
    quantile = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return quantile * scatter * math.sqrt(1 + 1 / size)
