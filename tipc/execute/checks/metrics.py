"""Reads a job's metrics, from its output and its files, and holds them to their bounds."""

import json
import math
from collections.abc import Sequence

from tipc.execute.checks.evidence import Evidence, Verdict
from tipc.execute.checks.files import Unusable
from tipc.execute.checks.json_files import documents, values_at
from tipc.execute.checks.numbers import PatternTooSlow, to_float
from tipc.execute.checks.output import log_pieces, read_output
from tipc.execute.checks.series import Series, median_of, number_text
from tipc.model.rules import Metric


def read_metrics(evidence: Evidence, verdict: Verdict) -> None:
    """Applies `fail_on` too, in the same pass over the output."""
    metrics = evidence.rules.metrics
    series = {metric.name: Series(metric.take, metric.skip) for metric in metrics}
    printed = [metric for metric in metrics if not metric.file]
    try:
        if printed or evidence.rules.fail_on:
            pieces = log_pieces(evidence.log, evidence.checkpoint)
            verdict.problems += read_output(evidence.rules, pieces, series, evidence.mask)
    except PatternTooSlow as error:
        verdict.problems.append(str(error))
        return
    except OSError as error:
        verdict.problems.append(f"cannot check its output, as its log cannot be read: {error.strerror}")
        return
    for path in dict.fromkeys(metric.file for metric in metrics if metric.file):
        in_file = [metric for metric in metrics if metric.file == path]
        try:
            _read_file(path, in_file, series, evidence, verdict)
        except Unusable as error:
            verdict.problems.append(f"{', '.join(metric.name for metric in in_file)}: {error}")
            metrics = tuple(metric for metric in metrics if metric.file != path)
    for metric in metrics:
        _take(metric, series[metric.name], evidence, verdict)


def judge_metrics(metrics: Sequence[Metric], repeats: Sequence[Verdict], verdict: Verdict) -> None:
    for metric in metrics:
        if not (readings := [each.readings[metric.name] for each in repeats if metric.name in each.readings]):
            continue
        value, text = verdict.readings[metric.name] = median_of(readings)
        if len(repeats) > 1:
            verdict.samples[metric.name] = [reading.value for reading in readings]
        is_median = len(readings) > 1 and math.isfinite(value)
        claim = f"{metric.name} is {text}" + (f" (the median of {len(readings)})" if is_median else "")
        if metric.min is not None and value < metric.min:
            verdict.problems.append(f"{claim}, below the minimum {metric.min}")
        elif metric.max is not None and value > metric.max:
            verdict.problems.append(f"{claim}, above the maximum {metric.max}")
        elif not math.isfinite(value):
            message = f"{metric.name} is {text!r}, which is not a number"
            (verdict.problems if metric.is_bounded else verdict.warnings).append(message)


def _read_file(
    path: str, metrics: list[Metric], series: dict[str, Series], evidence: Evidence, verdict: Verdict
) -> None:
    name = evidence.written(path)
    start = evidence.earlier.appended_at(path)
    if start and any(metric.take != "last" or metric.skip for metric in metrics):
        verdict.warnings.append(f"{name} begins with what it held before, so only the records after that were read")
    for document in documents(path, name, evidence.checkpoint, start):
        for metric in metrics:
            for value in values_at(document, metric.key or ""):
                evidence.checkpoint()
                if (number := _as_number(value)) is None:
                    what = "an object" if isinstance(value, dict) else json.dumps(_masked(value, evidence))
                    raise Unusable(f"{metric.key} in {name} is {what}, not a number")
                series[metric.name].add(number, number_text(number))


def _as_number(value: object) -> float | None:
    if isinstance(value, str):
        number = to_float(value)
        return None if math.isnan(number) and value.strip().lstrip("+-").lower() != "nan" else number
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def _masked(value: object, evidence: Evidence) -> object:
    return evidence.mask(value)[:40] if isinstance(value, str) else value


def _take(metric: Metric, values: Series, evidence: Evidence, verdict: Verdict) -> None:
    if (reading := values.reading()) is None:
        if values.seen:
            cause = f"`skip` leaves out {metric.skip}, and there were only {values.seen}"
        elif metric.file:
            cause = f"{evidence.name(metric.file)} has no key {metric.key!r}"
        elif metric.label:
            cause = f"no line has a number after {metric.label!r} and a = or :"
        else:
            cause = f"no line matches {metric.pattern!r}"
        fails = metric.is_bounded or metric.file
        (verdict.problems if fails else verdict.warnings).append(f"{metric.name} was not found: {cause}")
        return
    verdict.readings[metric.name] = reading._replace(text=evidence.mask(reading.text)[:40])
    if values.not_finite and math.isfinite(reading.value):
        verdict.warnings.append(f"{metric.name} had values that are NaN or infinite, although its {metric.take} is not")
