"""Tells a real change in a series of nightly values from its usual scatter. Here, larger always means worse."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import NormalDist, fmean, median, median_low, variance
from typing import NamedTuple

FEWEST = 3  # earlier values; with fewer, the scatter cannot be told
_WINDOW, _STRIDE = 12, 3  # nights in a level, and between the ends of two levels
_SPANS = (1, 3, 6, 12)  # of the latest nights, whose median is held against the levels
_STEPS = 30  # older runs may have had another scatter
_OUTLIER = 7  # times the median step between two nights, which is nearly 7 standard deviations
_MOST_LENT = 30  # degrees of freedom
_FEWEST_FOR_A_TAIL, _TAIL = 200, 0.02


class Scatter(NamedTuple):
    variance: float
    freedom: float


class Rise(NamedTuple):
    """Describes a rise from an earlier `level` to the value `now`. Each is the median of one or more nights."""

    level: float
    now: float
    score: float  # the rise beyond what rounding explains, in standard errors
    before: range  # the places of the level's values
    after: range


def scatter_of(values: Sequence[float], resolution: float) -> Scatter:
    """Estimates the noise in a series of nightly values.

    It uses the differences between consecutive nights, so that a spike or a lasting shift does not inflate the result.
    """
    steps = [abs(after - before) for before, after in pairwise(values[-_STEPS - 1 :])]
    usual, least = max(median(steps), resolution), max(median_low(steps), resolution)
    # In a young history, half of the steps may be changes of level, and the median then lies between the two kinds.
    bound = _OUTLIER * (least if usual > _OUTLIER**2 * least else usual)
    kept = [step for step in steps if step <= bound]
    # Neighbouring steps share a value, so each is worth about two thirds of a degree of freedom.
    return Scatter(fmean([step * step for step in kept]) / 2 + resolution**2 / 12, (2 * len(kept) + 1) / 3)


def pooled(scatters: Sequence[Scatter]) -> list[Scatter]:
    """Steadies noise estimates by moving each variance towards their geometric mean (Smyth's moderated variance).

    The more alike the variances are, the further they move.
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
    """Finds the clearest rise of the latest values above an earlier level, or returns `None`.

    Without `lasting`, the last value is compared only with the nights just before it. With `lasting`, older levels
    count too, so a rise is reported for as long as the value stays high.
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
    """Estimates how many independent tests `rise_of` makes on this many values."""
    return 1 + count / 6


def start_of(values: Sequence[float], rise: Rise) -> int:
    """Returns the index at which the latest stretch of high values begins."""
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
    """Returns the score that Student's t exceeds with this chance, by Wallace's approximation."""
    normal = -NormalDist().inv_cdf(chance) * (8 * freedom + 3) / (8 * freedom + 1)
    return math.sqrt(freedom * math.expm1(normal**2 / freedom))


def tail_limit(chance: float, scores: Sequence[float]) -> float:
    """Returns the score that is exceeded with probability `chance`, judging by the `scores` of earlier nights.

    Real scores are used because timings have far more high outliers than a bell curve predicts.
    """
    # Those far out are real changes, such as a regression that is not mended yet, and would hide the next one.
    scores = [score for score in scores if score < _OUTLIER]
    if len(scores) < _FEWEST_FOR_A_TAIL:
        return 0
    *highest, start = sorted(scores, reverse=True)[: max(int(len(scores) * _TAIL), 20) + 1]
    # An exponential tail is fitted by its median.
    return start + (median(highest) - start) * math.log2(len(highest) / len(scores) / chance)


def _median_variance(count: int) -> float:
    return 1 / count if count <= 2 else 1.4 / count
