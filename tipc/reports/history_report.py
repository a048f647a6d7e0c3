"""Writes what `tipc history` prints: the results and metrics of jobs over recent runs."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tipc.analysis.verdicts.news import run_name
from tipc.analysis.verdicts.one_unit import in_latest_units
from tipc.model.past import Past, PastResult, PastRun
from tipc.reports.metric_tables import aligned_table, rounded
from tipc.text import duration, one_line

_BARS = "▁▂▃▄▅▆▇█"
_MOST_IN_FULL = 3  # Up to this many jobs get a table each. More get a line each.


class JobHistory(NamedTuple):
    id: str
    mode: str
    past: Past
    metrics: Sequence[str]  # Only these are shown.


def as_json(histories: Sequence[JobHistory]) -> str:
    jobs = [
        {
            "id": history.id,
            "mode": history.mode,
            "last_good": run_record(history.past.last_good),
            "first_bad": run_record(history.past.first_bad),
            "results": [_record(result, history.metrics) for result in history.past.results],
        }
        for history in histories
    ]
    return json.dumps({"format": 1, "jobs": jobs}, indent=2) + "\n"


def run_record(run: PastRun | None) -> dict[str, object] | None:
    return run._asdict() if run else None


def as_text(histories: Sequence[JobHistory]) -> str:
    has_modes = len({history.mode for history in histories}) > 1
    names = [
        one_line(history.id + f" in mode {history.mode}" * (has_modes and bool(history.mode))) for history in histories
    ]
    if len(histories) <= _MOST_IN_FULL:
        return "\n\n".join(map(_in_full, names, histories)) + "\n"
    rows = [row for name, history in zip(names, histories, strict=True) for row in _in_brief(name, history)]
    table = aligned_table(["job", "oldest to newest", "latest"], rows, 3)
    return f"{table}\n\n. passed, ~ passed after a retry, F failed, T timed out, b blocked since\n"


def _in_full(name: str, history: JobHistory) -> str:
    rows = [
        [
            time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(result.run.started)),
            result.run.commit[:10] + "+edits" * result.run.dirty,
            "flaky" if result.flaky else result.status,
            duration(result.seconds),
            *(rounded(result.metrics[each]) if each in result.metrics else "" for each in history.metrics),
        ]
        for result in in_latest_units(history.past.results)
    ]
    heading = ["run", "commit", "status", "time", *map(one_line, history.metrics)]
    lines = [name, aligned_table(heading, rows, 3)]
    if bad := history.past.first_bad:
        good = history.past.last_good
        lines.append(f"{f'last good {run_name(good)}' if good else 'it has never passed'}; first bad {run_name(bad)}")
    if blocked := history.past.blocked:
        lines.append(f"it has not run since, and was last blocked at {run_name(blocked[-1])}")
    return "\n".join(lines)


def _in_brief(name: str, history: JobHistory) -> Iterator[list[str]]:
    results = in_latest_units(history.past.results)
    marks = "".join(
        "~" if each.flaky else "." if each.status == "passed" else each.status[0].upper() for each in results
    )
    latest = "blocked" if history.past.blocked else f"{results[-1].status} in {duration(results[-1].seconds)}"
    yield [name, marks + "b" * len(history.past.blocked), latest]
    for metric in history.metrics:
        values = [result.metrics.get(metric) for result in results]
        if known := [value for value in values if value is not None]:
            low, span = min(known) / 2, (max(known) / 2 - min(known) / 2) or 1  # Halving prevents an overflow.
            bars = "".join("·" if value is None else _BARS[round((value / 2 - low) / span * 7)] for value in values)
            yield [
                f"- {one_line(metric)}",
                bars,
                f"{rounded(known[-1])} ({rounded(min(known))} to {rounded(max(known))})",
            ]


def _record(result: PastResult, metrics: Sequence[str]) -> dict[str, object]:
    values = {name: value for name, value in result.metrics.items() if name in metrics}
    outcome = {"status": result.status, "flaky": result.flaky, "seconds": result.seconds, "metrics": values}
    units = {name: unit for name, unit in result.units.items() if name in metrics}
    return result.run._asdict() | outcome | ({"units": units} if units else {})
