"""Builds a table of metrics for each step. A variant, such as int8, is listed under its reference, such as fp32."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tipc.errors import count
from tipc.model.results import JobResult, Results, differing_values, finite
from tipc.model.units import convert
from tipc.reports.outcomes import outcome

_MOST_ROWS, _MOST_METRICS = 60, 10
_AS_A_RATIO = 0.25  # A larger change reads better as 1.8x than as +80%.


class MetricTable(NamedTuple):
    heading: list[str]
    rows: list[list[str]]
    names: int  # This many columns at the left identify the job. The others hold numbers.


def metric_tables(results: Results, most_rows: int = _MOST_ROWS) -> tuple[list[MetricTable], str]:
    """Returns a table of metrics for each step, and a note on any rows or columns that did not fit."""
    by_id = {job.id: job for job in results.jobs}
    references = {job.reference for job in results.jobs}
    steps: defaultdict[str, list[JobResult]] = defaultdict(list)
    for job in results.jobs:
        if job.metrics or (job.attempts and (job.reference or job.id in references)):
            steps[job.step].append(job)
    tables, left_out, rows_left = [], [], most_rows
    # The rows are shared equally between the steps. Small steps go first, so that large ones get their spare rows.
    shares = {}
    for place, step in enumerate(sorted(steps, key=lambda step: len(steps[step]))):
        shares[step] = min(len(steps[step]), rows_left // (len(steps) - place))
        rows_left -= shares[step]
    for step, jobs in steps.items():
        if shown := list(_under_references(jobs))[: shares[step]]:
            metrics = list(dict.fromkeys(name for job in shown for name in job.metrics))
            tables.append(_table(shown, _axes(jobs), metrics[:_MOST_METRICS], by_id))
            left_out += [f"{count(len(metrics) - _MOST_METRICS, 'metric')}"] if metrics[_MOST_METRICS:] else []
    if hidden := sum(map(len, steps.values())) - sum(shares.values()):
        left_out.append(f"the metrics of {count(hidden, 'job')}")
    return tables, f"Not shown: {' and '.join(left_out)}. The HTML and JSON reports have them all." if left_out else ""


def aligned_table(heading: Sequence[str], rows: Sequence[Sequence[str]], names: int, style: str = "simple") -> str:
    """Lays a table out in one of tabulate's styles. The first `names` columns are aligned left, and the rest right."""
    from tabulate import tabulate  # It is slow to import, and a run needs it only after its last job.

    alignment = ["left"] * names + ["right"] * (len(heading) - names)
    return tabulate(rows, heading, style, colalign=alignment, disable_numparse=True)


def rounded(value: float | None) -> str:
    """Rounds to four significant digits, but keeps every digit before the decimal point."""
    if value is None:
        return "NaN"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def beside_reference(job: JobResult, name: str, reference: JobResult | None) -> str:
    """Shows a metric with its change from the reference job, as in `0.91 (-0.4%)` or `1,520 (1.8x)`."""
    value, base = job.metrics[name], reference.metrics.get(name) if reference else None
    shown = rounded(value)
    if reference and value is not None:
        value = finite(convert(value, job.units.get(name, ""), reference.units.get(name, "")))
    if value is None or base is None:
        return shown
    if value == base:
        change = "same"
    elif not base or value / base < 0:
        change = f"{value - base:+.3g}"
    elif abs(value / base - 1) >= _AS_A_RATIO and base > 0:
        change = f"{float(f'{value / base:.3g}'):g}x"
    else:
        change = f"{float(f'{(value - base) / abs(base) * 100:.2g}'):+g}%"
    return f"{shown} ({change})"


def _under_references(jobs: Sequence[JobResult]) -> Iterator[JobResult]:
    ids = {job.id for job in jobs}
    variants: defaultdict[str | None, list[JobResult]] = defaultdict(list)
    for job in jobs:
        variants[job.reference if job.reference in ids else None].append(job)
    stack = variants.pop(None, [])[::-1]
    while stack:
        yield (job := stack.pop())
        stack += variants.pop(job.id, [])[::-1]
    yield from (job for rest in variants.values() for job in rest)  # Merged runs may disagree on the reference.


def _axes(jobs: Sequence[JobResult]) -> list[str]:
    """Returns the axes on which the jobs differ."""
    axes = dict.fromkeys(axis for job in jobs for axis in job.params)
    return [axis for axis in axes if len({str(job.params.get(axis)) for job in jobs}) > 1]


def _table(jobs: list[JobResult], axes: list[str], metrics: list[str], by_id: Mapping[str, JobResult]) -> MetricTable:
    references = [by_id.get(job.reference or "") for job in jobs]
    columns = [("step", [job.step for job in jobs])]
    if len({job.source for job in jobs}) > 1:
        columns.insert(0, ("file", [job.source for job in jobs]))
    columns += [(axis, [str(job.params.get(axis, "")) for job in jobs]) for axis in axes]
    pairs = list(zip(jobs, references, strict=True))
    if any(references):
        columns.append(
            ("against", [differing_values(other.params, job.params) if other else "" for job, other in pairs])
        )
    if not metrics or any(outcome(job) != "passed" for job in jobs):
        columns.append(("result", list(map(outcome, jobs))))
    names = len(columns)
    for name in metrics:
        has_one_unit = len({job.units.get(name) for job in jobs if job.metrics.get(name) is not None}) < 2
        columns.append((name, [_cell(job, name, other, has_one_unit) for job, other in pairs]))
    rows = [list(row) for row in zip(*(cells for _, cells in columns), strict=True)]
    return MetricTable([title for title, _ in columns], rows, names)


def _cell(job: JobResult, name: str, reference: JobResult | None, has_one_unit: bool) -> str:
    """Formats one value. Its unit is shown only if the column has several units."""
    if name not in job.metrics:
        return ""
    number, _, change = beside_reference(job, name, reference).partition(" ")
    return " ".join(filter(None, [number, "" if has_one_unit else job.units.get(name), change]))
