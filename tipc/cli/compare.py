"""`tipc compare`."""

import sys
from pathlib import Path

import click

from tipc.cli.destination import write_report
from tipc.cli.exits import Exit, exiting_as
from tipc.cli.messages import note
from tipc.cli.report import partial_option
from tipc.errors import TipcError, count, listing
from tipc.model.results import Results
from tipc.reports.comparison import compare
from tipc.reports.comparison_report import as_json, as_markdown, as_text
from tipc.reports.merge import read_merged
from tipc.reports.tolerance import Tolerances


@click.command("compare")
@click.argument("base_dir", type=click.Path(path_type=Path))
@click.argument("new_dir", type=click.Path(path_type=Path))
@click.option(
    "--tolerance",
    "limits",
    multiple=True,
    metavar="[METRIC=]AMOUNT[%]",
    help="How far every metric, or one, may move. Repeat it for several. Default: 0.",
)
@click.option("--format", "style", type=click.Choice(["table", "markdown", "json"]), default="table")
@partial_option
def command(base_dir: Path, new_dir: Path, limits: tuple[str, ...], style: str, partial: bool) -> None:
    """Say what newly fails and which metrics moved. Exit 1 on a regression.

    \b
    Example:
      tipc compare runs/main runs/branch --tolerance 5% --tolerance accuracy=0.002
    """
    from tipc.reports.summary import wants_colour

    tolerances = Tolerances(limits)
    base, new = (read_merged([folder], accept_gaps=partial) for folder in (base_dir, new_dir))
    _note_doubts(base, new)
    changes = compare(base, new, tolerances)
    gaps = [f"{folder}: {gap}" for folder, run in ((base_dir, base), (new_dir, new)) for gap in run.gaps]
    if style == "table":
        text = as_text(changes, gaps, wants_colour(sys.stdout))
    else:
        text = as_json(changes, gaps) if style == "json" else as_markdown(changes, gaps)
    with exiting_as(Exit.FAILED if gaps or any(change.regression for change in changes) else Exit.OK):
        write_report(text, "-")


def _note_doubts(base: Results, new: Results) -> None:
    for run in (base, new):
        if run.unfinished:
            note(f"warning: {listing(run.folders)} has {count(run.unfinished, 'job')} with no result")
    if base.mode != new.mode:
        note(f"warning: the runs have different modes, {base.mode!r} and {new.mode!r}")
    if {job.id for job in base.jobs}.isdisjoint(job.id for job in new.jobs):
        raise TipcError("the runs have no job in common; an id begins with the matrix's path from where tipc ran")
