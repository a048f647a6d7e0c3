"""Judges a variant's metrics against its reference's, once both have passed their own checks."""

from collections.abc import Iterator
from decimal import Decimal

from tipc.execute.checks.evidence import Verdict
from tipc.execute.checks.series import MetricValue, number_text
from tipc.execute.references import Reference
from tipc.model.job import Job
from tipc.model.margin import is_within
from tipc.model.results import differing_values
from tipc.model.rules import Metric


def compare_metrics(job: Job, verdict: Verdict, reference: Reference) -> None:
    other = differing_values(reference.job.params, job.params)
    for metric in job.rules.metrics:
        if not metric.is_relative:
            continue
        if (base := reference.result.metrics.get(metric.name)) is None:
            verdict.problems.append(f"{metric.name} cannot be compared, as {other} has no value for it")
        else:
            verdict.problems += _problems(metric, verdict.readings[metric.name], float(base), other)


def _problems(metric: Metric, reading: MetricValue, base: float, other: str) -> Iterator[str]:
    value, claim, theirs = reading.value, f"{metric.name} is {reading.text}", f"the {number_text(base)} of {other}"
    is_better = metric.direction == ("higher" if value > base else "lower")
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
