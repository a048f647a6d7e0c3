"""Checks each point of a curve, such as a loss over time, against the metric's bounds, and saves the curve."""

import math

from tipc.judging.evidence import Verdict
from tipc.judging.series import broken_bound, measured
from tipc.model.curves import Curve, curves_path, write_curves
from tipc.model.rules import Metric


def point_name(metric: Metric, point: int, repeat: int = 0) -> str:
    """Names a point of a curve for messages, as in `loss at point 37`. Points and repeats count from 1."""
    skipped = f" (value {point + metric.skip}, counting the {metric.skip} skipped)" if metric.skip else ""
    return f"{metric.name} at point {point}{skipped}" + f" of repeat {repeat}" * bool(repeat)


def judge_points(metric: Metric, curve: Curve, verdict: Verdict) -> bool:
    """Fails the job if a point of the curve is out of bounds or NaN. Returns whether it found such a point."""
    for repeat, points in enumerate(curve.repeats, 1):
        for point, value in enumerate(points, 1):
            if broken := broken_bound(metric, value) if math.isfinite(value) else "which is not a number":
                name = point_name(metric, point, repeat * (len(curve.repeats) > 1))
                verdict.problems.append(f"{name} is {measured(value, curve.unit).text}, {broken}")
                verdict.curves[metric.name].mark(point)
                return True
    return False


def keep_curves(verdict: Verdict, log: str) -> None:
    try:
        if verdict.curves:
            write_curves(log, verdict.curves)
    except OSError as error:
        verdict.problems.append(f"its curves cannot be written to {curves_path(log)}: {error.strerror}")
