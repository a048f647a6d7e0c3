"""Lists the formats of `tipc report`. To add a format, add an entry to `FORMATS`."""

from pathlib import PurePath
from pkgutil import resolve_name
from typing import NamedTuple

from tipc.model.results import Results


class Format(NamedTuple):
    suffix: str
    function: str  # This "module:name" turns `Results` into text. It is imported only when it is used.
    purpose: str  # `--help` shows this.
    has_colour: bool = False  # The function also takes `colour=True`.
    has_trends: bool = False  # The report needs the history of every job, which is slower to read.

    def render(self, results: Results, colour: bool) -> str:
        function = resolve_name(self.function)
        text: str = function(results, colour=colour) if self.has_colour else function(results)
        return text


FORMATS = {
    "table": Format(".txt", "tipc.reports.summary:table_report", "for a terminal", has_colour=True),
    "markdown": Format(".md", "tipc.reports.markdown:markdown", "for a pull request or a job summary"),
    "junit": Format(".xml", "tipc.reports.junit:junit", "for a CI server's list of tests"),
    "html": Format(".html", "tipc.reports.html_report:html_report", "for a browser, in one file", has_trends=True),
    "json": Format(".json", "tipc.reports.json_report:json_report", "for programs"),
}


def format_for(file: str) -> Format:
    """Returns the format that the file's suffix stands for, or the table format for an unknown suffix."""
    suffix = PurePath(file).suffix.lower()
    return next((each for each in FORMATS.values() if each.suffix == suffix), FORMATS["table"])
