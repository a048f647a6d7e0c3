"""`tipc compare`."""

import sys
from pathlib import Path

import click

from tipc.cli.destination import write_report
from tipc.cli.exits import Exit, exiting_as
from tipc.cli.messages import note
from tipc.errors import count
from tipc.model.results import Results
from tipc.reports.comparison import compare
from tipc.reports.comparison_report import as_json, as_markdown, as_text
from tipc.reports.tolerance import Tolerances
from tipc.store.journal_reader import read_results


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
def command(base_dir: Path, new_dir: Path, limits: tuple[str, ...], style: str) -> None:
    """Say what newly fails and which metrics moved. Exit 1 on a regression.

    \b
    Example:
      tipc compare runs/main runs/branch --tolerance 5% --tolerance accuracy=0.002
    """
    from tipc.reports.summary import wants_colour

    tolerances = Tolerances(limits)
    base, new = read_results(base_dir), read_results(new_dir)
    changes = compare(base, new, tolerances)
    _note_doubts(base, new)
    if style == "table":
        text = as_text(changes, wants_colour(sys.stdout))
    else:
        text = as_json(changes) if style == "json" else as_markdown(changes)
    with exiting_as(Exit.FAILED if any(change.regression for change in changes) else Exit.OK):
        write_report(text, "-")


def _note_doubts(base: Results, new: Results) -> None:
    for run in (base, new):
        if run.unfinished:
            note(f"warning: {run.folder} has {count(run.unfinished, 'job')} with no result")
    if base.mode != new.mode:
        note(f"warning: the runs have different modes, {base.mode!r} and {new.mode!r}")
    if {job.id for job in base.jobs}.isdisjoint(job.id for job in new.jobs):
        note("warning: the runs have no job in common; an id begins with the matrix's path from where tipc ran")
