"""Compares a job's metrics with its `golden` file, and writes the expected files for --update-golden."""

import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tipc.judging.against import Expected, compare_metrics, with_values
from tipc.judging.evidence import UPDATE_ADVICE, Evidence, Verdict
from tipc.judging.files import Abandoned, Unusable, keep_copy
from tipc.judging.json_files import documents
from tipc.judging.metrics import as_value
from tipc.judging.series import MetricValue, Series, number_text
from tipc.model.rules import Metric
from tipc.model.units import is_unit


def check_golden(path: str, evidence: Evidence, verdict: Verdict) -> None:
    metrics = evidence.rules.golden_metrics
    if path in evidence.to_update:  # Only the last repeat's curve is stored, so the others must match it.
        curves = {name: replace(curve, repeats=curve.repeats[-1:]) for name, curve in verdict.curves.items()}
        metrics = [each.without_ratios() for each in metrics if each.is_curve and evidence.rules.repeat > 1]
        expected = Expected("the last repeat", dict(verdict.readings), curves)
    else:
        try:
            expected = _read(path, metrics, evidence)
        except Unusable as error:
            verdict.problems.append(f"golden: {error}; {UPDATE_ADVICE}")
            return
        for name in verdict.curves.keys() & expected.curves.keys():
            verdict.curves[name].golden = expected.curves[name]
    compare_metrics(with_values(metrics, verdict), verdict, expected, evidence.checkpoint)


def update_stored(evidence: Evidence, verdict: Verdict) -> None:
    """Saves the job's results as the new expected ones, for --update-golden. Call it only if the job has passed."""
    for path in evidence.to_update:
        real = os.path.realpath(path)  # This keeps a symbolic link in place.
        draft = os.path.join(os.path.dirname(real), f".tipc-{os.urandom(4).hex()}")
        try:
            if path == evidence.rules.golden:
                os.makedirs(os.path.dirname(real), exist_ok=True)
                with open(draft, "w", encoding="utf-8") as file:
                    file.write(_text(evidence.rules.golden_metrics, verdict, _entries_so_far(path)))
            else:
                keep_copy(evidence.candidate(path), f"the new {path}", draft, evidence.checkpoint)
            os.replace(draft, real)
            verdict.agreed.append(f"{path} was written by --update-golden")
        except Abandoned:
            verdict.is_partial = True
            return
        except Unusable as error:
            verdict.problems.append(f"--update-golden: {error}")
        except OSError as error:
            verdict.problems.append(f"--update-golden: {path} cannot be written: {error.strerror}")
        finally:
            with suppress(OSError):
                os.remove(draft)


def _entries_so_far(path: str) -> dict[str, object]:
    """Reads the golden file before an update, so that the metrics of other jobs that share it are kept."""
    with suppress(OSError, ValueError, RecursionError), open(path, encoding="utf-8-sig") as file:
        if isinstance(stored := json.load(file), dict):
            return stored
    return {}


def _text(metrics: Sequence[Metric], verdict: Verdict, stored: dict[str, object]) -> str:
    for metric in metrics:
        if curve := verdict.curves.get(metric.name):
            stored[metric.name] = [_entry(value, curve.unit) for value in curve.repeats[-1]]
        else:
            stored[metric.name] = _entry(verdict.readings[metric.name].value, verdict.readings[metric.name].unit)
    return json.dumps(stored, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def _entry(value: float, unit: str) -> float | str:
    """Formats a value for the golden file, such as `0.91` or `"850 ms"`."""
    # An unknown unit gets no space, as in "250W", because tipc could not read it back otherwise.
    return f"{number_text(value)}{' ' * is_unit(unit)}{unit}" if unit else value


def _read(path: str, metrics: Sequence[Metric], evidence: Evidence) -> Expected:
    stored, *others = documents(path, path, evidence.checkpoint)
    if others or not isinstance(stored, dict):
        raise Unusable(f"{path} is not one JSON object with a value for each metric")
    values, curves = {}, {}
    for metric in metrics:
        entry, series = stored.get(metric.name), Series(metric._replace(skip=0))
        if entry in (None, []) or isinstance(entry, list) != metric.is_curve:
            raise Unusable(f"{path} has no {'curve' if metric.is_curve else 'single value'} for {metric.name}")
        for each in entry if isinstance(entry, list) else [entry]:
            evidence.checkpoint()
            if (value := as_value(each, metric.unit or "")) is None or not math.isfinite(value.value):
                wanted = f"a number in {metric.unit}" if metric.unit else "a number"
                raise Unusable(f"{path} has {evidence.mask(json.dumps(each))[:40]} for {metric.name}, not {wanted}")
            series.add(value)
        if not isinstance(reading := series.reading(), MetricValue):
            raise Unusable(f"{path} has units for {metric.name} that do not go together")
        values[metric.name] = reading
        if metric.is_curve:
            curves[metric.name] = series.curve()
    return Expected(path, values, curves)
