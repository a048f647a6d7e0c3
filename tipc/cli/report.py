"""`tipc report`."""

import sys
from pathlib import Path

import click

from tipc.cli.destination import check_destination, write_report
from tipc.cli.messages import note
from tipc.cli.paths import OptionPath
from tipc.model.results import Results
from tipc.reports.merge import read_merged
from tipc.store.folder import latest_folder
from tipc.store.history.database import HistoryError
from tipc.store.history.reading import with_past

_FORMATS = {".txt": "table", ".md": "markdown", ".xml": "junit", ".html": "html", ".json": "json"}
partial_option = click.option(
    "--partial", is_flag=True, help="Accept folders that do not add up to one run, such as some of the shards."
)


@click.command("report")
@click.argument("folders", nargs=-1, metavar="[RUN_DIR]...", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "style",
    type=click.Choice(list(_FORMATS.values())),
    help="Default: what the suffix of -o says, or else table.",
)
@click.option("-o", "--output", default="-", metavar="FILE", type=OptionPath(), help="Default: standard output.")
@partial_option
def command(folders: tuple[Path, ...], style: str | None, output: str, partial: bool) -> None:
    """Report on a run, finished or not. Default: the latest. Several folders, such as shards, make one report.

    \b
    Examples:
      tipc report
      tipc report --format markdown >> "$GITHUB_STEP_SUMMARY"
      tipc report shard-1 shard-2 -o report.html
    """
    results = read_merged(folders or [latest_folder()], accept_gaps=partial)
    check_destination(output, results.folders)
    style = style or _FORMATS.get(Path(output).suffix.lower(), "table")
    try:
        results = with_past(results, trends=style == "html")
    except HistoryError as error:
        note(f"warning: {error}")
    write_report(_render(results, style, to_screen=output == "-"), output)


def _render(results: Results, style: str, to_screen: bool) -> str:
    if style == "html":
        from tipc.reports.html_report import html_report

        return html_report(results)
    if style == "json":
        from tipc.reports.json_report import json_report

        return json_report(results)
    if style == "junit":
        from tipc.reports.junit import junit

        return junit(results)
    if style == "markdown":
        from tipc.reports.markdown import markdown

        return markdown(results)
    from tipc.reports.summary import table_report, wants_colour

    return table_report(results, to_screen and wants_colour(sys.stdout))
