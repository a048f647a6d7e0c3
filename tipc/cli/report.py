"""Implements `tipc report`."""

from pathlib import Path

import click

from tipc.cli.destination import check_destination, wants_colour, write_report
from tipc.cli.messages import note
from tipc.cli.options import OptionPath
from tipc.reports.formats import FORMATS, format_for
from tipc.reports.merge import read_merged
from tipc.store.folder import latest_folder
from tipc.store.history.database import HistoryError
from tipc.store.history.reading import with_past

_FORMAT_HELP = "\b\nFormats:\n" + "\n".join(
    f"  {name:10} {each.suffix:7} {each.purpose}" for name, each in FORMATS.items()
)
partial_option = click.option(
    "--partial", is_flag=True, help="Accept run folders that do not make one whole run, as when a shard is missing."
)


@click.command("report", epilog=_FORMAT_HELP)
@click.argument("folders", nargs=-1, metavar="[RUN_DIR]...", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "style",
    type=click.Choice(list(FORMATS)),
    help="The report's format. Default: chosen by the suffix of the -o file, or else table.",
)
@click.option(
    "-o", "--output", default="-", metavar="FILE", type=OptionPath(), help="Where to write. Default: standard output."
)
@partial_option
def command(folders: tuple[Path, ...], style: str | None, output: str, partial: bool) -> None:
    """Write a report on a run, even an unfinished one.

    RUN_DIR defaults to the latest run. Several run folders, such as shards, are merged into one report.

    \b
    Examples:
      tipc report
      tipc report --format markdown >> "$GITHUB_STEP_SUMMARY"
      tipc report shard-1 shard-2 -o report.html
    """
    results = read_merged(folders or [latest_folder()], allow_partial=partial)
    check_destination(output, results.folders)
    chosen = FORMATS[style] if style else format_for(output)
    try:
        results = with_past(results, trends=chosen.has_trends)
    except HistoryError as error:
        note(f"warning: {error}")
    write_report(chosen.render(results, colour=output == "-" and wants_colour()), output)
