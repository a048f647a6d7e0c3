"""What the HTML page is told about a run. Jobs refer to each other by their place in the list."""

import math
import re
import time
from collections.abc import Mapping
from typing import Any

from tipc.errors import listing
from tipc.model.results import JobResult, Results
from tipc.reports.analysis import Group, analyse
from tipc.reports.comparison_report import describe
from tipc.reports.final_error import error_in, final_error
from tipc.reports.findings import Finding
from tipc.reports.metric_tables import beside_reference
from tipc.reports.outcomes import OUTCOMES, asides, begun_without_result, ending, outcome
from tipc.reports.page_curves import PageCurves
from tipc.reports.timeline import lanes
from tipc.reports.verdicts.changes import Change
from tipc.reports.verdicts.news import news, what_changed
from tipc.reports.verdicts.regressions import metric_changes
from tipc.reports.verdicts.tolerance import Tolerances
from tipc.text import one_line


def page_data(results: Results) -> dict[str, object]:
    groups, overall = analyse(results)
    places = {job.id: place for place, job in enumerate(results.jobs)}
    several_files = len({job.source for job in results.jobs}) > 1
    # Every job of a step has much the same tests, so each name is stored once.
    test_names = dict.fromkeys((case.classname, case.name) for job in results.jobs for case in job.tests)
    test_places = {name: place for place, name in enumerate(test_names)}
    notes = [text for text, _ in asides(results)]
    found, curves = news(results), PageCurves(results)
    # Many failures have the same changes, so these too are stored once.
    changes = {each: place for place, each in enumerate(dict.fromkeys(each.changes for each in found.values()))}
    return {
        "outcomes": (*OUTCOMES, "reused"),
        "unfinished": results.unfinished,
        "notes": notes + ([f"begun: {begun_without_result(results)}"] if results.running else []),
        "overall": list(map(_sentence, overall)),
        "groups": [_group(group, places) for group in groups],
        "news": [(places[job_id], each.kind, each.text, changes[each.changes]) for job_id, each in found.items()],
        "changes": [what_changed(each, one_line) for each in changes],
        "moves": [_move(each, places) for each in sorted(_metric_changes(results), key=_relative_size, reverse=True)],
        "testNames": [one_line(".".join(filter(None, name))) for name in test_names],
        "jobs": [
            _identity(job, several_files) | _details(results, job, test_places) | _links(results, job, places)
            for job in results.jobs
        ],
        "curves": [(place, curves.of(job)) for place, job in enumerate(results.jobs) if job.curves],
        "lanes": lanes(results.jobs, results.pool),
    }


def _group(group: Group, places: Mapping[str, int]) -> dict[str, object]:
    return {
        "error": one_line(f"{listing(group.tests)}: {group.error}" if group.tests else group.error),
        "tests": list(map(one_line, group.tests)),
        "findings": [*map(_sentence, group.findings), *[[group.consequences()]] * bool(group.followers)],
        "jobs": [places[job.id] for job in group.jobs],
    }


def _sentence(finding: Finding) -> list[str]:
    """Prose and users' text in turn. `one_line` leaves no line break in either."""
    return finding.sentence(lambda text: f"\n{one_line(text)}\n").split("\n")


def _metric_changes(results: Results) -> list[Change]:
    """Those that `tipc compare` names."""
    return metric_changes(results, Tolerances()).changes


def _relative_size(change: Change) -> float:
    base, new = change.base, change.new
    return abs(new / base - 1) if isinstance(base, int | float) and isinstance(new, int | float) and base else math.inf


def _move(change: Change, places: Mapping[str, int]) -> tuple[int, str, str, str]:
    kind = "worse" if change.kind in ("lost", "incomparable") else change.kind
    return places[change.id], one_line(change.metric or ""), kind, describe(change, one_line)


def _identity(job: JobResult, with_file: bool) -> dict[str, Any]:
    params = [("(file)", job.source)] if with_file else []
    return {
        "id": one_line(job.id),
        "step": one_line(job.step),
        "outcome": "reused" if job.reused else outcome(job),  # so that no view can take it for a fresh pass
        "seconds": job.seconds,
        "params": [(one_line(axis), one_line(str(value))) for axis, value in (*params, *job.params.items())],
        "metrics": [(one_line(name), value) for name, value in job.metrics.items()],
    }


def _details(results: Results, job: JobResult, test_places: Mapping[tuple[str, str], int]) -> dict[str, Any]:
    """Only those that it has, to keep the page small."""
    facts = {
        "error": one_line(final_error(job)) if job.failed else "",
        "reason": "" if outcome(job) == "passed" and not job.unexpected_pass else one_line(ending(job)),
        "reused": _reuse(job) if job.reused else "",
        "log": results.log_path(job),
        "cwd": "" if job.cwd == "." else job.cwd,
        "cards": ",".join(job.gpus),
        "memory": job.peak_memory,
        "cardMemory": job.peak_gpu_memory,
        "brokenMetrics": _broken_metrics(job),
        "warnings": list(map(one_line, job.warnings)),
        "agreed": list(map(one_line, job.agreed)),
        "stacks": [(one_line(listing(each.processes, 16)), each.text) for each in job.stacks],
        "samples": [(one_line(name), values) for name, values in job.samples.items()],
        "tests": [
            (test_places[case.classname, case.name], case.status, case.seconds)
            + ((case.message, case.details) if case.message or case.details else ())
            for case in job.tests
        ],
        "earlier": [
            {"error": one_line(error_in(reason, tail)), "log": str(results.folder / log), "tail": tail}
            for reason, _, log, tail in job.earlier_attempts
        ],
        **{name: getattr(job, name) for name in ("command", "tail", "rerun", "node", "attempts")},
    }
    return {name: value for name, value in facts.items() if value}


def _broken_metrics(job: JobResult) -> list[str]:
    """The checks join their problems into the reason, and start each one about a metric with its name."""
    if not job.failed:
        return []
    problem = "(^|; ){} (is|at point|cannot be) "
    return [one_line(name) for name in job.metrics if re.search(problem.format(re.escape(name)), job.reason)]


def _reuse(job: JobResult) -> str:
    when = time.strftime("on %Y-%m-%d %H:%M", time.localtime(job.started)) if job.started else "earlier"
    return f"did not run again: it passed {when}" + (f" in {one_line(job.reused_from)}" if job.reused_from else "")


def _links(results: Results, job: JobResult, places: Mapping[str, int]) -> dict[str, Any]:
    links: dict[str, Any] = {}
    if (place := places.get(job.blocked_by or "")) is not None:
        links["blocker"] = place
    if (place := places.get(job.reference or "")) is not None:
        links["reference"] = place
        links["changes"] = [beside_reference(job, name, results.jobs[place]).partition(" ")[2] for name in job.metrics]
    return links
