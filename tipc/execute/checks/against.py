"""Judges a variant's metrics against its reference's, once both have passed their own checks."""

import math
from collections.abc import Iterator
from decimal import Decimal

from tipc.execute.checks.evidence import Verdict
from tipc.execute.checks.metrics import broken_bound
from tipc.execute.checks.series import MetricValue, measured
from tipc.execute.references import Reference
from tipc.model.job import Job
from tipc.model.margin import is_within
from tipc.model.results import differing_values
from tipc.model.rules import Metric


def compare_metrics(job: Job, verdict: Verdict, reference: Reference) -> None:
    other = differing_values(reference.job.params, job.params)
    for metric in job.rules.metrics:
        name, reading = metric.name, verdict.readings.get(metric.name)
        base, unit = reference.result.metrics.get(name), reference.result.units.get(name, "")
        if base is None or reading is None:
            if metric.is_relative:
                verdict.problems.append(f"{name} cannot be compared, as {other} has no value for it")
            continue
        theirs, converted = measured(float(base), unit), reading.in_unit(unit)
        if converted is None or math.isinf(converted.value):
            if metric.is_bounded:
                problem = f"{name} is {reading.text}, which cannot be compared with the {theirs.text} of {other}"
                verdict.problems.append(problem)
            continue
        if converted is not reading:
            verdict.readings[name] = converted
            if name in verdict.samples:
                samples = (measured(value, reading.unit).in_unit(unit) for value in verdict.samples[name])
                verdict.samples[name] = [sample.value for sample in samples if sample]
            if broken := broken_bound(metric, converted.value):  # the bounds are meant in one unit for both
                verdict.problems.append(f"{name} is {converted.text}, {broken}")
        if metric.is_relative:
            verdict.problems += _problems(metric, converted, theirs.value, f"the {theirs.text} of {other}")


def _problems(metric: Metric, reading: MetricValue, base: float, theirs: str) -> Iterator[str]:
    value, claim = reading.value, f"{metric.name} is {reading.text}"
    is_better = metric.better == ("higher" if value > base else "lower")
    if metric.within is not None and not is_better and not is_within(metric.within, value, base):
        gap = abs(value - base)
        amount = f"{gap / abs(base) * 100:.4g}%" if metric.within.endswith("%") and base else f"{gap:.6g}"
        yield f"{claim}, {amount} {'above' if value > base else 'below'} {theirs}, so not within {metric.within}"
    if metric.min_ratio is None and metric.max_ratio is None:
        return
    if not base:
        yield f"{claim}, which has no ratio to {theirs}"
        return
    if base < 0 and None in (metric.min_ratio, metric.max_ratio):  # a score of -20 would be twice as good as one of -10
        yield f"{claim}, and a ratio to {theirs} grows as the value falls; use `within` for negative values"
        return
    ratio = Decimal(repr(value)) / Decimal(repr(base))  # in binary floating point, 0.3 / 0.1 is less than 3
    if metric.min_ratio is not None and ratio < Decimal(repr(float(metric.min_ratio))):
        yield f"{claim}, {float(ratio):.5g} times {theirs}, below the min_ratio {metric.min_ratio}"
    if metric.max_ratio is not None and ratio > Decimal(repr(float(metric.max_ratio))):
        yield f"{claim}, {float(ratio):.5g} times {theirs}, above the max_ratio {metric.max_ratio}"
