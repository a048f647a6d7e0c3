"""Compresses the jobs' earlier results for the HTML page, which unpacks them only when they are first needed."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence

from tipc.analysis.verdicts.changes import figure
from tipc.analysis.verdicts.news import run_name
from tipc.analysis.verdicts.one_unit import in_latest_units
from tipc.model.past import Past, PastResult, PastRun
from tipc.model.results import JobResult, Results
from tipc.reports.page_moves import shown_resolution
from tipc.store.history.reading import RECENT
from tipc.text import one_line


def packed_history(results: Results) -> str:
    """Returns the history as deflated JSON in base 64, or "" if no job has an earlier result."""
    earlier = [_earlier(past) if (past := results.past.get(job.id)) else () for job in results.jobs]
    if not any(earlier):
        return ""
    now = results.as_past
    runs = [*sorted({each.run for series in earlier for each in series} - {now}), now]
    places = {run: place for place, run in enumerate(runs)}
    history = {
        "runs": [one_line(run_name(run)) for run in runs],
        "days": [run_name(PastRun(run.started)) for run in runs],
        "jobs": [
            _columns(in_latest_units([*series, *_fresh_result(job, now)]), places)
            for job, series in zip(results.jobs, earlier, strict=True)
        ],
    }
    text = json.dumps(history, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(text.encode(), 5)).decode()


def _earlier(past: Past) -> Sequence[PastResult]:
    return [*past.results, *(PastResult(run, "blocked", 0, {}) for run in past.blocked)][-RECENT:]


def _fresh_result(job: JobResult, now: PastRun) -> list[PastResult]:
    """Returns this run's entry for the job's history, in a list.

    The list is empty for a skipped, cancelled or reused job, since this run has no new result for it.
    """
    if job.reused or job.status in ("skipped", "cancelled"):
        return []
    return [PastResult(now, job.status, job.seconds, job.metrics, job.flaky, job.units, job.resolutions)]


def _columns(series: Sequence[PastResult], places: Mapping[PastRun, int]) -> dict[str, object]:
    names = dict.fromkeys(name for each in series for name in each.metrics)
    return {
        "runs": [places[each.run] for each in series],
        "outcomes": "".join("~" if each.flaky else each.status[0] for each in series),
        "seconds": [None if each.status == "blocked" else float(f"{each.seconds:.3g}") for each in series],
        "metrics": [(one_line(name), [_printed(each, name) for each in series]) for name in names],
    }


def _printed(result: PastResult, name: str) -> str | None:
    value = result.metrics.get(name)
    return None if value is None else figure(value, shown_resolution(value, result.resolutions.get(name, 0)))
