"""Writes the HTML report as one self-contained page, with the results embedded as JSON for its scripts to draw."""

import html
import json
import time
from importlib.resources import files
from string import Template

from tipc.errors import listing
from tipc.model.results import Results
from tipc.reports.left_out import by_reason, left_out_count
from tipc.reports.outcomes import tally, verdict
from tipc.reports.page_data import page_data
from tipc.reports.page_history import packed_history
from tipc.reports.page_scope import scope
from tipc.text import one_line

_OPEN_UP_TO = 5  # A longer list of the matrices that were left out starts collapsed.
_STYLES = ("page", "grid", "charts", "panel", "overview")
# The scripts are joined into one module, in this order.
_SCRIPTS = (
    *("dom", "text", "report", "address", "search", "filters", "overview", "grid", "jobs", "variants", "tests"),
    *("charts", "plot", "timeline", "history", "trends", "curves", "panel", "tip", "keyboard", "main"),
)


def html_report(results: Results) -> str:
    data = json.dumps(page_data(results), separators=(",", ":"), allow_nan=False)
    title = listing(results.sources, 2) + (f" · {results.mode}" if results.mode else "")
    return Template(_asset("page.html")).substitute(
        title=html.escape(one_line(title)),
        verdict=verdict(results),
        origin=html.escape(one_line(_origin(results))),
        scope=scope(results),
        tally=html.escape(tally(results)),
        left_out=_left_out(results),
        style="\n".join(_asset(f"{name}.css") for name in _STYLES),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
        data=data.replace("<", "\\u003c"),  # A `</script>` in the data must not end the script element.
        history=packed_history(results),
    )


def _left_out(results: Results) -> str:
    if not results.left_out:
        return ""
    items = [
        f"<dt>{html.escape(one_line(reason))}</dt>"
        + "".join(f'<dd class="id">{html.escape(one_line(path))}</dd>' for path in paths)
        for reason, paths in by_reason(results)
    ]
    opening = '<details id="left-out" open>' if len(results.left_out) <= _OPEN_UP_TO else '<details id="left-out">'
    return f"{opening}<summary>{left_out_count(results)}</summary><dl>{''.join(items)}</dl></details>"


def _asset(name: str) -> str:
    return files("tipc.reports").joinpath("page", name).read_text(encoding="utf-8")


def _origin(results: Results) -> str:
    date = time.strftime("%a %Y-%m-%d %H:%M %Z", time.localtime(results.started))
    commit = f"commit {results.commit[:10]}{' with edits' * results.dirty}"
    return f"{date} · {commit}" if results.commit else date
