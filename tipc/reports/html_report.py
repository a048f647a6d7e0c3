"""One HTML page that needs no other file. The results go in as JSON, which the page's script shows as text."""

import html
import json
from importlib.resources import files
from string import Template

from tipc.errors import listing
from tipc.model.results import JobResult, Results
from tipc.reports.analysis import analyse
from tipc.reports.findings import Finding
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
        "groups": [
            {"error": one_line(error), "findings": list(map(_sentence, findings)), "jobs": [places[j.id] for j in jobs]}
            for error, jobs, findings in groups
        ],
        "jobs": [_job(results, job, several_files) for job in results.jobs],
        "lanes": lanes(results.jobs),
    }


def _sentence(finding: Finding) -> list[str]:
    """Prose and users' text in turn. `one_line` leaves no line break in either."""
    return finding.sentence(lambda text: f"\n{one_line(text)}\n").split("\n")


def _job(results: Results, job: JobResult, with_file: bool) -> dict[str, object]:
    params = [("(file)", job.source)] if with_file else []
    facts = {
        "reason": "" if outcome(job) == "passed" else one_line(ending(job)),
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
