"""Reads a job's metrics from its output and its files, and checks them against their bounds."""

import json
import math
from collections.abc import Iterator, Sequence

from tipc.judging.csv_files import read_columns
from tipc.judging.curves import judge_points, point_name
from tipc.judging.evidence import Evidence, Verdict
from tipc.judging.files import Unusable, is_csv
from tipc.judging.json_files import documents, values_at
from tipc.judging.numbers import PatternTooSlow
from tipc.judging.output import excerpt, log_pieces, printed_value, read_output
from tipc.judging.series import MetricValue, Series, Unreadable, broken_bound, measured, median_of, unit_text
from tipc.model.curves import Curve
from tipc.model.rules import Metric

_START_AFRESH = "remove the file before the job starts, or write it in {{ job.dir }}"


def read_metrics(evidence: Evidence, verdict: Verdict) -> None:
    """Reads a job's metrics into the verdict. Also checks `fail_on`, so that the log is read only once."""
    metrics = evidence.rules.metrics
    series = {metric.name: Series(metric) for metric in metrics}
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
            _read_files(path, in_file, series, evidence, verdict)
        except Unusable as error:
            verdict.problems.append(f"{', '.join(metric.name for metric in in_file)}: {error}")
            metrics = tuple(metric for metric in metrics if metric.file != path)
    for metric in metrics:
        _take(metric, series[metric.name], evidence, verdict)


def judge_metrics(metrics: Sequence[Metric], repeats: Sequence[Verdict], verdict: Verdict) -> None:
    for metric in metrics:
        if not (readings := [each.readings[metric.name] for each in repeats if metric.name in each.readings]):
            continue
        unit = next((reading.unit for reading in readings if math.isfinite(reading.value)), "")
        if odd := next((reading for reading in readings if not reading.in_unit(unit)), None):
            _report_bad_value(
                metric, f"{metric.name} is {odd.text} in one repeat, but has {unit_text(unit)} in another", verdict
            )
        readings = [reading.in_unit(unit) or MetricValue(math.nan, reading.text) for reading in readings]
        value, text, *_ = verdict.readings[metric.name] = median_of(readings)
        if len(repeats) > 1:
            verdict.samples[metric.name] = [reading.value for reading in readings]
        if metric.is_curve:  # A median would hide a spike, so every repeat is kept.
            own = [each.curves[metric.name] for each in repeats if metric.name in each.curves]
            unit = own[0].unit
            alike = [curve.repeats[0] for each in own if (curve := each.in_unit(unit))]
            curve = verdict.curves[metric.name] = Curve(unit, alike, own[-1].first_bad)
            if curve.first_bad or judge_points(metric, curve, verdict):
                continue
        is_median = len(readings) > 1 and math.isfinite(value)
        claim = f"{metric.name} is {text}" + (f" (the median of {len(readings)})" if is_median else "")
        if broken := broken_bound(metric, value):
            verdict.problems.append(f"{claim}, {broken}")
        elif not math.isfinite(value) and text and not odd:
            _report_bad_value(metric, f"{metric.name} is {text!r}, which is not a number", verdict)


def _report_bad_value(metric: Metric, message: str, verdict: Verdict) -> None:
    """Fails the job with this message if the metric has a bound, and otherwise only warns."""
    (verdict.problems if metric.is_bounded else verdict.warnings).append(message)


def _read_files(
    pattern: str, metrics: list[Metric], series: dict[str, Series], evidence: Evidence, verdict: Verdict
) -> None:
    paths = evidence.written_matches(pattern)
    has_curve = any(metric.is_curve for metric in metrics)
    if paths[1:] and has_curve:
        names_found = " and ".join(map(evidence.name, paths[:2]))
        raise Unusable(f"a curve comes from one file, but the job wrote {names_found}; narrow the glob")
    # Files have no order, so each must give the same first or last value.
    ends: dict[str, dict[object, str]] = {metric.name: {} for metric in metrics}
    for path in paths:
        name, start = evidence.name(path), evidence.earlier.appended_at(path)
        if start and has_curve:  # A seeded training that now runs for longer looks like one that appends.
            raise Unusable(
                f"{name} begins with what it held before, so the curve's start is not known; {_START_AFRESH}"
            )
        if start and (bounded := [metric for metric in metrics if metric.is_bounded]):
            _check_old_records(path, start, bounded, evidence)
        if start and any(metric.take != "last" or metric.skip for metric in metrics):
            verdict.warnings.append(f"{name} begins with what it held before, so only the later records were read")
        own = {metric.name: Series(metric) for metric in metrics if paths[1:] and metric.take in ("first", "last")}
        for metric in metrics:
            series[metric.name].start_again()
        for metric, value in _file_values(path, start, metrics, evidence):
            series[metric.name].add(value, f"{metric.key} in {name} is {value.text}")
            if metric.name in own:
                own[metric.name].add(value)
        for metric_name, values in own.items():
            if (reading := values.reading()) is not None:
                ends[metric_name].setdefault(reading, name)
    if names := next((list(each.values()) for each in ends.values() if len(each) > 1), None):
        advice = "narrow the glob, or `take` their min, max, mean or median"
        raise Unusable(f"{names[0]} and {names[1]} have different values; {advice}")


def _file_values(
    path: str, start: int, metrics: list[Metric], evidence: Evidence
) -> Iterator[tuple[Metric, MetricValue]]:
    name = evidence.name(path)
    for metric, value in (_csv_values if is_csv(path) else _json_values)(path, start, metrics, evidence):
        evidence.checkpoint()
        if (number := as_value(value, metric.unit or "")) is None:
            shown = evidence.mask(value)[:40] if isinstance(value, str) else value
            what = "an object" if isinstance(value, dict) else json.dumps(shown)
            wanted = f"a number in {metric.unit}" if metric.unit else "a number"
            raise Unusable(f"{metric.key} in {name} is {what}, not {wanted}")
        yield metric, number


def _json_values(path: str, start: int, metrics: list[Metric], evidence: Evidence) -> Iterator[tuple[Metric, object]]:
    for record in documents(path, evidence.name(path), evidence.checkpoint, start):
        yield from ((metric, value) for metric in metrics for value in values_at(record, metric.key or ""))


def _csv_values(path: str, start: int, metrics: list[Metric], evidence: Evidence) -> Iterator[tuple[Metric, object]]:
    name = evidence.name(path)
    rows, columns = read_columns(path, name, [metric.key or "" for metric in metrics], evidence, start)
    for metric in metrics:
        if not (cells := columns[metric.key or ""]):
            continue
        # `skip` counts rows, filled or not. So each of those rows gives a placeholder, which the series drops.
        skipped = set(rows[: metric.skip])
        yield from ((metric, math.nan) for _ in skipped)
        for line, cell in cells:
            if line in skipped:
                continue
            if not cell:
                first = next(number for number, text in cells if text)
                advice = f" (if the column starts late, write skip = {rows.index(first)})" if line < first else ""
                problem = f"{metric.key} is empty in line {line} of {name}, where a value is due"
                raise Unusable(f"{problem}; it may stand for a NaN{advice}")
            yield metric, cell


def _check_old_records(path: str, start: int, metrics: list[Metric], evidence: Evidence) -> None:
    """Raises `Unusable` if the old records in a metric file, those before byte `start`, could fail the job.

    tipc normally skips the old records, assuming that the job appended to the file. But a training with a fixed seed
    can overwrite the file with the same first records, and then they are the job's own. tipc cannot tell which
    happened, so skipping them could hide a failure.
    """
    name = evidence.name(path)
    whole, new = ({metric.name: Series(metric) for metric in metrics} for _ in range(2))
    problem = f"{name} begins with what it held before, and the job may have written that again"
    try:
        for metric, value in _file_values(path, 0, metrics, evidence):
            whole[metric.name].add(value)
    except Unusable as error:
        raise Unusable(f"{problem}: {error}; {_START_AFRESH}") from None
    if any(metric.is_relative for metric in metrics):
        for metric, value in _file_values(path, start, metrics, evidence):
            new[metric.name].add(value)
    for metric in metrics:
        if (reading := whole[metric.name].reading()) is None:
            continue
        if isinstance(reading, Unreadable):
            raise Unusable(f"{problem}: {metric.name} cannot be read, as {reading.why}; {_START_AFRESH}")
        differs = metric.is_relative and reading != new[metric.name].reading()
        if differs or not math.isfinite(reading.value) or broken_bound(metric, reading.value):
            raise Unusable(f"{problem}: {metric.name} would then be {reading.text}; {_START_AFRESH}")


def as_value(value: object, unit: str) -> MetricValue | None:
    if isinstance(value, str):
        return printed_value(value, unit)
    return measured(float(value), unit) if isinstance(value, int | float) and not isinstance(value, bool) else None


def _take(metric: Metric, values: Series, evidence: Evidence, verdict: Verdict) -> None:
    if (reading := values.reading()) is None:
        if values.seen:
            cause = f"`skip` leaves out {metric.skip}, and there were only {values.seen}"
        elif metric.file and is_csv(metric.file):
            cause = f"the column {metric.key!r} of {evidence.name(metric.file)} is empty"
        elif metric.file:
            cause = f"{evidence.name(metric.file)} has no key {metric.key!r}"
        elif metric.label:
            cause = f"no line has a number after {metric.label!r} and a = or :"
        else:
            cause = f"no line matches {metric.pattern!r}"
        fails = metric.is_bounded or metric.file
        (verdict.problems if fails else verdict.warnings).append(f"{metric.name} was not found: {cause}")
        return
    if metric.is_curve:
        verdict.curves[metric.name] = values.curve()
    if isinstance(reading, Unreadable):
        name = metric.name
        if curve := verdict.curves.get(name):
            curve.mark(len(curve.repeats[0]))
            name = point_name(metric, curve.first_bad)
        quoted = excerpt(reading.line, reading.place, evidence.mask)
        _report_bad_value(metric, f"{name} cannot be read from {quoted!r}: {reading.why}", verdict)
        verdict.readings[metric.name] = MetricValue(math.nan, "")  # The empty text keeps it from being reported twice.
        return
    verdict.readings[metric.name] = reading._replace(text=evidence.mask(reading.text)[:40])
    if values.not_finite and math.isfinite(reading.value):
        verdict.warnings.append(f"{metric.name} had values that are NaN or infinite, although its {metric.take} is not")
