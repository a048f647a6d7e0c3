"""One HTML page that needs no other file. The results go in as JSON, which the page's script shows as text."""

import html
import json
from collections.abc import Mapping
from importlib.resources import files
from string import Template

from tipc.errors import listing
from tipc.model.results import JobResult, Results
from tipc.reports.analysis import Group, analyse
from tipc.reports.findings import Finding
from tipc.reports.metric_tables import beside_reference
from tipc.reports.outcomes import OUTCOMES, asides, begun_without_result, ending, outcome, tally, verdict
from tipc.reports.timeline import lanes
from tipc.text import one_line

_SCRIPTS = ("dom.js", "grid.js", "charts.js", "jobs.js", "filters.js", "main.js")


def html_report(results: Results) -> str:
    data = json.dumps(_data(results), separators=(",", ":"), allow_nan=False)
    title = listing(results.sources, 2) + (f" · {results.mode}" if results.mode else "")
    return Template(_asset("page.html")).substitute(
        title=html.escape(one_line(title)),
        verdict=verdict(results),
        tally=html.escape(tally(results)),
        style=_asset("page.css"),
        script="\n".join(map(_asset, _SCRIPTS)),
        data=data.replace("<", "\\u003c"),  # so that nothing in it can end its element
    )


def _asset(name: str) -> str:
    return files("tipc.reports").joinpath("page", name).read_text(encoding="utf-8")


def _data(results: Results) -> dict[str, object]:
    groups, overall = analyse(results)
    places = {job.id: place for place, job in enumerate(results.jobs)}
    several_files = len({job.source for job in results.jobs}) > 1
    notes = [text for text, _ in asides(results)]
    return {
        "outcomes": OUTCOMES,
        "unfinished": results.unfinished,
        "notes": notes + ([f"begun: {begun_without_result(results)}"] if results.running else []),
        "overall": list(map(_sentence, overall)),
        "groups": [_group(group, places) for group in groups],
        "jobs": [_job(results, job, several_files) | _judging(results, job, places) for job in results.jobs],
        "lanes": lanes(results.jobs),
    }


def _group(group: Group, places: Mapping[str, int]) -> dict[str, object]:
    return {
        "error": one_line(f"{listing(group.tests)}: {group.error}" if group.tests else group.error),
        "tests": list(map(one_line, group.tests)),
        "findings": list(map(_sentence, group.findings)),
        "jobs": [places[job.id] for job in group.jobs],
    }


def _judging(results: Results, job: JobResult, places: Mapping[str, int]) -> dict[str, object]:
    """Its reference's place among the jobs, how it compares, and its own tests, the failed ones first."""
    tests = sorted(job.tests, key=lambda case: case.status != "failed")
    facts: dict[str, object] = {"agreed": list(map(one_line, job.agreed)), "tests": [case._asdict() for case in tests]}
    facts = {name: value for name, value in facts.items() if value}
    if (place := places.get(job.reference or "")) is not None:
        changes = [(name, beside_reference(job, name, results.jobs[place])) for name in job.metrics]
        facts |= {"reference": place, "changes": changes}
    return facts


def _sentence(finding: Finding) -> list[str]:
    """Prose and users' text in turn. `one_line` leaves no line break in either."""
    return finding.sentence(lambda text: f"\n{one_line(text)}\n").split("\n")


def _job(results: Results, job: JobResult, with_file: bool) -> dict[str, object]:
    params = [("(file)", job.source)] if with_file else []
    facts = {
        "reason": "" if outcome(job) == "passed" and not job.unexpected_pass else one_line(ending(job)),
        "log": results.log_path(job),
        "cwd": "" if job.cwd == "." else job.cwd,
        "cards": ",".join(job.gpus),
        **{name: getattr(job, name) for name in ("command", "tail", "rerun", "node", "attempts")},
    }
    return {
        "id": one_line(job.id),
        "step": one_line(job.step),
        "outcome": outcome(job),
        "seconds": job.seconds,
        "params": [(axis, one_line(str(value))) for axis, value in (*params, *job.params.items())],
        "metrics": list(job.metrics.items()),
        **{name: value for name, value in facts.items() if value},
    }
