"""Judges a job's metrics against those of its reference or its golden file."""

import math
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import product
from typing import NamedTuple

from tipc.errors import count
from tipc.judging.curves import judge_points, point_name
from tipc.judging.evidence import Verdict
from tipc.judging.files import Checkpoint
from tipc.judging.series import MetricValue, broken_bound, measured
from tipc.model.curves import Curve, read_curves
from tipc.model.margin import is_within
from tipc.model.results import JobResult
from tipc.model.rules import Metric


class Expected(NamedTuple):
    """Holds the values that a job's metrics are compared with."""

    name: str  # It is a file's path, or a name such as `precision=fp32`.
    values: Mapping[str, MetricValue]
    curves: Mapping[str, Curve]

    @classmethod
    def of(cls, name: str, result: JobResult, log: str) -> "Expected":
        known = {metric: float(value) for metric, value in result.metrics.items() if value is not None}
        values = {metric: measured(value, result.units.get(metric, "")) for metric, value in known.items()}
        return cls(name, values, read_curves(log) if result.curves else {})


def with_values(metrics: Iterable[Metric], verdict: Verdict) -> list[Metric]:
    """Returns the metrics for which the job gave a usable number.

    A missing or NaN value has already been reported, so comparing it would only repeat the complaint.
    """
    names = {name for name, reading in verdict.readings.items() if math.isfinite(reading.value)}
    # A curve that ends in a NaN may have drifted before that point.
    names |= {name for name, curve in verdict.curves.items() if curve.first_bad > 1}
    return [metric for metric in metrics if metric.name in names]


def compare_metrics(metrics: Iterable[Metric], verdict: Verdict, expected: Expected, checkpoint: Checkpoint) -> None:
    other = expected.name
    for metric in metrics:
        name, reading, theirs = metric.name, verdict.readings.get(metric.name), expected.values.get(metric.name)
        if theirs is None or reading is None:
            if metric.is_relative:
                verdict.problems.append(f"{name} cannot be compared, as {other} has no value for it")
            continue
        converted = reading.in_unit(theirs.unit)
        if converted is None or (math.isinf(converted.value) and math.isfinite(reading.value)):
            if metric.is_bounded:
                problem = f"{name} is {reading.text}, which cannot be compared with the {theirs.text} of {other}"
                verdict.problems.append(problem)
            continue
        if converted is not reading:
            verdict.readings[name] = converted
            if name in verdict.samples:
                samples = (measured(value, reading.unit).in_unit(theirs.unit) for value in verdict.samples[name])
                verdict.samples[name] = [sample.value for sample in samples if sample]
            # The bounds apply in the unit of the expected value, so check them again after converting.
            if not metric.is_curve and (broken := broken_bound(metric, converted.value)):
                verdict.problems.append(f"{name} is {converted.text}, {broken}")
        if metric.is_curve:
            _compare_curves(metric, verdict, expected, theirs.unit, checkpoint)
        else:
            problems = _problems(metric, converted.value, theirs.value, f"the {theirs.text} of {other}")
            verdict.problems += [f"{name} is {converted.text}, {problem}" for problem in problems]


def _compare_curves(metric: Metric, verdict: Verdict, expected: Expected, unit: str, checkpoint: Checkpoint) -> None:
    """Checks a curve against the expected one, point by point, and reports where they first differ.

    With `repeat`, each of the job's curves is compared with each expected curve.
    """
    own, stored = verdict.curves[metric.name], expected.curves.get(metric.name)
    ours, theirs = own.in_unit(unit), stored and stored.in_unit(unit)
    if not (ours and theirs):
        verdict.problems.append(f"{metric.name} cannot be compared, as the curve of {expected.name} cannot be read")
        return
    if (ours is not own and judge_points(metric, ours, verdict)) or not metric.is_relative:
        return
    for (repeat, values), (its_repeat, bases) in product(enumerate(ours.repeats, 1), enumerate(theirs.repeats, 1)):
        repeat *= len(ours.repeats) > 1
        other = expected.name + f" in repeat {its_repeat}" * (len(theirs.repeats) > 1)
        differing = []
        for point, (value, base) in enumerate(zip(values, bases, strict=False), 1):
            checkpoint()
            if math.isfinite(value) and math.isfinite(base) and any(_problems(metric, value, base, other)):
                differing.append(point)
        if differing:
            own.mark(point := differing[0])
            value, base = values[point - 1], bases[point - 1]
            problem = next(_problems(metric, value, base, f"the {measured(base, unit).text} of {other}"))
            claim = f"{point_name(metric, point, repeat)} is {measured(value, unit).text}"
            verdict.problems.append(f"{claim}, {problem} (at {len(differing):,} of {count(len(values), 'point')})")
        # A curve stops at its first NaN, so its length says nothing.
        if not (math.isfinite(values[-1]) and math.isfinite(bases[-1])):
            return
        if len(values) != len(bases):  # The extra points of the longer curve would go unchecked.
            own.mark(point := min(len(values), len(bases)) + 1)
            claim = f"{point_name(metric, point, repeat)} {'is missing' if point > len(values) else 'has no match'}"
            verdict.problems.append(f"{claim}, as it has {count(len(values), 'point')} and {other} has {len(bases):,}")
        if differing or len(values) != len(bases):
            return


def _problems(metric: Metric, value: float, base: float, theirs: str) -> Iterator[str]:
    is_better = metric.better == ("higher" if value > base else "lower")
    if metric.within is not None and not is_better and not is_within(metric.within, value, base):
        difference = abs(value - base)
        amount = f"{difference / abs(base) * 100:.4g}%" if metric.within.endswith("%") and base else f"{difference:.6g}"
        yield f"{amount} {'above' if value > base else 'below'} {theirs}, so not within {metric.within}"
    if metric.min_ratio is None and metric.max_ratio is None:
        return
    if not base:
        yield f"which has no ratio to {theirs}"
        return
    # A score of -20 would be twice as good as one of -10.
    if base < 0 and None in (metric.min_ratio, metric.max_ratio):
        yield f"and a ratio to {theirs} grows as the value falls; use `within` for negative values"
        return
    ratio = Decimal(repr(value)) / Decimal(repr(base))  # In floats, 0.3 / 0.1 is less than 3.
    if metric.min_ratio is not None and ratio < Decimal(repr(float(metric.min_ratio))):
        yield f"{float(ratio):.5g} times {theirs}, below the min_ratio {metric.min_ratio}"
    if metric.max_ratio is not None and ratio > Decimal(repr(float(metric.max_ratio))):
        yield f"{float(ratio):.5g} times {theirs}, above the max_ratio {metric.max_ratio}"
