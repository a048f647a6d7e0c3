"""Builds the data that the HTML page shows. Jobs refer to each other by their index in the list of jobs."""

import re
import time
from collections.abc import Mapping
from typing import Any

from tipc.analysis.failures import Group, analyse
from tipc.analysis.final_error import error_in, final_error
from tipc.analysis.findings import Finding
from tipc.analysis.verdicts.changes import figure
from tipc.analysis.verdicts.news import News, news, news_of_test, what_changed
from tipc.errors import listing
from tipc.model.results import Case, JobResult, Results
from tipc.reports.metric_tables import beside_reference
from tipc.reports.outcomes import OUTCOMES, asides, begun_without_result, ending, outcome
from tipc.reports.page_curves import PageCurves
from tipc.reports.page_moves import PageMoves, marked
from tipc.reports.timeline import lanes
from tipc.text import one_line

_TestPlaces = Mapping[tuple[str, str], int]


class _Stories:
    """Collects the HTML report's notes on whether a failure is new or old.

    Many failures have the same note. So each note is stored once, and jobs and tests refer to it by its index.
    """

    def __init__(self, results: Results) -> None:
        self._results, self._news = results, news(results)
        self._places: dict[News, int] = {}

    def of_job(self, job: JobResult) -> int | None:
        return self._place(self._news.get(job.id))

    def of_test(self, case: Case, job: JobResult) -> int | None:
        if case.status != "failed" or not job.failed or job.id not in self._news:
            return None
        found = news_of_test(case, job, self._results)
        return self._place(found and found._replace(changes=self._news[job.id].changes))

    def all(self) -> list[dict[str, str]]:
        return [
            {"kind": each.kind, "text": each.text, "changes": what_changed(each.changes, one_line)}
            for each in self._places
        ]

    def _place(self, found: News | None) -> int | None:
        if found is None:
            return None
        return self._places.setdefault(found._replace(last_good=None, first_bad=None), len(self._places))


def page_data(results: Results) -> dict[str, object]:
    groups, overall = analyse(results)
    places = {job.id: place for place, job in enumerate(results.jobs)}
    several_files = len({job.source for job in results.jobs}) > 1
    # Every job of a step has much the same tests, so each name is stored once.
    test_names = dict.fromkeys((case.classname, case.name) for job in results.jobs for case in job.tests)
    test_places = {name: place for place, name in enumerate(test_names)}
    notes = [text for text, _ in asides(results, folded={job.id for group in groups for job in group.followers})]
    stories, moves, curves = _Stories(results), PageMoves(results, places), PageCurves(results)
    jobs = [
        _identity(job, several_files)
        | _details(results, job, moves)
        | _tests_and_news(job, test_places, stories)
        | _links(results, job, places)
        for job in results.jobs
    ]
    return {
        "outcomes": (*OUTCOMES, "reused"),
        "unfinished": results.unfinished + (max(results.plan_size - results.total, 0) if results.gaps else 0),
        "notes": notes + ([f"begun: {begun_without_result(results)}"] if results.running else []),
        "overall": list(map(_sentence, overall)),
        "groups": [_group(group, places, test_places) for group in groups],
        "stories": stories.all(),
        "moves": list(moves.moves()),
        "slowdowns": list(moves.slowdowns()),
        "testNames": [one_line(".".join(filter(None, name))) for name in test_names],
        "jobs": jobs,
        "curves": [(place, curves.of(job)) for place, job in enumerate(results.jobs) if job.curves],
        "lanes": lanes(results.jobs, results.pool),
    }


def _group(group: Group, places: Mapping[str, int], test_places: _TestPlaces) -> dict[str, object]:
    names = [(case.classname, case.name) for case in group.jobs[0].failed_tests]
    return {
        "error": one_line(f"{listing(group.tests)}: {group.error}" if group.tests else group.error),
        "tests": list(map(one_line, group.tests)),
        "test": next((test_places[each] for each in names if {each[1], ".".join(each)} & {*group.tests}), None),
        "findings": list(map(_sentence, group.findings)),
        "jobs": [places[job.id] for job in group.jobs],
        "followers": [places[job.id] for job in group.followers],
    }


def _sentence(finding: Finding) -> list[str]:
    """Splits a sentence such as "all 4 failures have amp=True" into pieces, for the page to style.

    The pieces alternate between tipc's own words and the user's names or values, which the page shows as code.
    """
    return finding.sentence(marked).split("\n")


def _identity(job: JobResult, with_file: bool) -> dict[str, Any]:
    params = [("(file)", job.source)] if with_file else []
    return {
        "id": one_line(job.id),
        "step": one_line(job.step),
        "outcome": "reused" if job.reused else outcome(job),  # It must not look like a fresh pass.
        "seconds": job.seconds,
        "params": [(one_line(axis), one_line(str(value))) for axis, value in (*params, *job.params.items())],
        "metrics": [(one_line(name), value) for name, value in job.metrics.items()],
    }


def _details(results: Results, job: JobResult, moves: PageMoves) -> dict[str, Any]:
    """Returns what the page shows when a job is clicked. Empty values are left out, to keep the page small."""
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
        "printed": _printed(job, moves),
        "samples": [
            (one_line(name), ["NaN" if each is None else figure(each, moves.resolution(job, name)) for each in values])
            for name, values in job.samples.items()
        ],
        "earlier": [
            {"error": one_line(error_in(reason, tail)), "log": str(results.folder / log), "tail": tail}
            for reason, _, log, tail in job.earlier_attempts
        ],
        **{name: getattr(job, name) for name in ("command", "tail", "rerun", "node", "attempts")},
    }
    return {name: value for name, value in facts.items() if value}


def _printed(job: JobResult, moves: PageMoves) -> list[tuple[str, str]]:
    """Returns `(name, text)` for each metric that the page's JavaScript would format wrongly.

    For example, it would show `0.50` as `0.5`, so the page is given the text "0.50".
    """
    return [
        (one_line(name), text)
        for name, value in job.metrics.items()
        if value is not None
        and ((text := figure(value, moves.resolution(job, name))) != str(value).removesuffix(".0") or "e" in text)
    ]


def _tests_and_news(job: JobResult, test_places: _TestPlaces, stories: _Stories) -> dict[str, Any]:
    tests = [
        (test_places[case.classname, case.name], case.status, case.seconds)
        + ((case.message, case.details, stories.of_test(case, job)) if case.status != "passed" or case.message else ())
        for case in job.tests
    ]
    facts = {"tests": tests or None, "news": stories.of_job(job)}
    return {name: value for name, value in facts.items() if value is not None}


def _broken_metrics(job: JobResult) -> list[str]:
    """Returns the names of the metrics that failed a check, so that the page can show them in red."""
    if not job.failed:
        return []
    # The journal stores no bounds, so the names come from the reason, as in "top1 is 0.6, below the min 0.8".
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
