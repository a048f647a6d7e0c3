"""Tells a real change in a metric's nightly values from noise.

It looks only for rises. To look for a fall, negate the values first.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import NormalDist, fmean, median, median_low, variance
from typing import NamedTuple

FEWEST = 3  # The noise cannot be estimated from fewer earlier values.
_WINDOW, _STRIDE = 12, 3  # An earlier level is the median of 12 nights, and one is taken every 3 nights.
_SPANS = (1, 3, 6, 12)  # The current level is tried as the median of each of these numbers of nights.
_STEPS = 30  # Only this many recent differences count, since older runs may have had other noise.
_OUTLIER = 7  # Seven times the median difference between nights is nearly 7 standard deviations.
_MOST_LENT = 30  # Pooling adds at most this many degrees of freedom.
_FEWEST_FOR_A_TAIL, _TAIL = 200, 0.02


class Scatter(NamedTuple):
    variance: float
    freedom: float


class Rise(NamedTuple):
    """Describes a rise in a metric's nightly values, from an earlier median (`level`) to the latest one (`now`)."""

    level: float
    now: float
    score: float  # This is the rise, less what rounding explains, in standard errors.
    before: range  # These are the indexes of the values that `level` comes from.
    after: range


def scatter_of(values: Sequence[float], resolution: float) -> Scatter:
    """Estimates the noise in a series of nightly values.

    It uses the differences between consecutive nights, so that a spike or a lasting shift does not inflate the result.
    """
    steps = [abs(after - before) for before, after in pairwise(values[-_STEPS - 1 :])]
    usual, least = max(median(steps), resolution), max(median_low(steps), resolution)
    # In a short history, half of the differences may be real changes. The lower median is then the noise.
    bound = _OUTLIER * (least if usual > _OUTLIER**2 * least else usual)
    kept = [step for step in steps if step <= bound]
    # Neighbouring steps share a value, so each is worth about two thirds of a degree of freedom.
    return Scatter(fmean([step * step for step in kept]) / 2 + resolution**2 / 12, (2 * len(kept) + 1) / 3)


def pooled(scatters: Sequence[Scatter]) -> list[Scatter]:
    """Improves each job's noise estimate by blending it with the average estimate of similar jobs.

    The better the jobs agree, the more weight the average gets. This is Smyth's moderated variance.
    """
    logs = [math.log(each.variance) + 1 / each.freedom for each in scatters if each.variance]
    if len(logs) < 4:
        return list(scatters)
    by_chance = fmean([2 / each.freedom + 2 / each.freedom**2 for each in scatters])
    lent = min(2 / max(variance(logs) - by_chance, 1e-9), _MOST_LENT, len(logs))
    usual = math.exp(fmean(logs))
    return [
        Scatter((lent * usual + each.freedom * each.variance) / (lent + each.freedom), lent + each.freedom)
        for each in scatters
    ]


def rise_of(values: Sequence[float], deviation: float, resolution: float, lasting: bool) -> Rise | None:
    """Returns the clearest rise in a metric's nightly values, or `None` if there is none.

    A rise tonight always counts. If `lasting` is true, an earlier rise that has lasted until tonight counts too.
    """
    count, found = len(values), None
    # The first night is a level by itself only if the second is plainly worse.
    first = 1 if values[1] - values[0] > _OUTLIER * deviation + resolution else 2
    ends = {*range(first, min(count, _WINDOW)), *range(count - 1, _WINDOW - 1, -_STRIDE)} if lasting else {count - 1}
    levels = [(range(max(end - _WINDOW, 0), end), median(values[max(end - _WINDOW, 0) : end])) for end in ends]
    for span in _SPANS if lasting else _SPANS[:1]:
        now = median(values[-span:])
        for before, level in levels:
            if before.stop <= count - span and now - level > resolution and values[-1] > (level + now) / 2:
                error = deviation * math.sqrt(_median_variance(span) + _median_variance(len(before)))
                score = (now - level - resolution) / error if error else math.inf
                if found is None or score > found.score:
                    found = Rise(level, now, score, before, range(count - span, count))
    return found


def tries(count: int) -> float:
    """Estimates how many independent comparisons it takes to search `count` nightly values for a rise.

    Each comparison could give a false alarm, so callers use this number to make their threshold stricter.
    """
    return 1 + count / 6


def start_of(values: Sequence[float], rise: Rise) -> int:
    """Finds the night on which a metric began to rise, and returns its index in the nightly `values`."""
    middle = (rise.level + rise.now) / 2
    start, lead, best = len(values) - 1, 0, 0
    # Going back in time, a low night takes two off the lead, so two of them in a row end the stretch.
    for place in range(len(values) - 1, rise.before.start, -1):
        lead += 1 if values[place] > middle else -2
        if lead > best:
            start, best = place, lead
        elif lead < best - 2:
            break
    return start


def student_limit(chance: float, freedom: float) -> float:
    """Returns the one-sided critical value of Student's t for the probability `chance`, by Wallace's approximation."""
    normal = -NormalDist().inv_cdf(chance) * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(normal**2 / freedom))


def tail_limit(chance: float, scores: Sequence[float]) -> float:
    """Estimates how far noise alone can lift a metric above its usual value, in standard deviations.

    With `chance=0.01`, noise goes over this limit on one night in a hundred. `scores` say how far the metric was above
    its usual value on earlier nights. Returns 0 if there are too few scores.
    """
    # Extreme scores are real changes, such as an unfixed regression. Keeping them would hide the next one.
    scores = [score for score in scores if score < _OUTLIER]
    if len(scores) < _FEWEST_FOR_A_TAIL:
        return 0
    *highest, start = sorted(scores, reverse=True)[: max(int(len(scores) * _TAIL), 20) + 1]
    # A normal distribution would give too low a limit, since timings often have spikes.
    # An exponential tail is fitted by its median.
    return start + (median(highest) - start) * math.log2(len(highest) / len(scores) / chance)


def _median_variance(count: int) -> float:
    return 1 / count if count <= 2 else 1.4 / count
