"""Implements `tipc compare`."""

from contextlib import suppress
from pathlib import Path

import click

from tipc.analysis.verdicts.changes import Comparison
from tipc.analysis.verdicts.comparison import compare
from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.cli.destination import wants_colour, write_report
from tipc.cli.exits import Exit, exiting_as
from tipc.cli.messages import note
from tipc.cli.options import combined
from tipc.cli.report import partial_option
from tipc.errors import TipcError, count, listing
from tipc.model.results import Results
from tipc.reports.comparison_report import as_json, as_markdown, as_text
from tipc.reports.merge import read_merged
from tipc.store.folder import latest_folder

comparison_options = combined(
    click.option(
        "--tolerance",
        "limits",
        multiple=True,
        metavar="[METRIC=]AMOUNT[%]",
        help="Ignore changes up to this size, as in 5% or accuracy=0.002. Can be repeated.",
    ),
    click.option(
        "--format",
        "style",
        type=click.Choice(["table", "markdown", "json"]),
        default="table",
        help="How to print the comparison.",
    ),
)


@click.command("compare")
@click.argument("folders", nargs=-1, metavar="[[BASE_DIR] RUN_DIR]", type=click.Path(path_type=Path))
@comparison_options
@partial_option
def command(folders: tuple[Path, ...], limits: tuple[str, ...], style: str, partial: bool) -> None:
    """Show which jobs newly fail and which metrics changed. Exit 1 on a regression.

    Given two run folders, compare the second with the first. Given one, compare it with the earlier runs in the
    history, allowing for each metric's noise. Given none, do the same for the latest run.

    \b
    Examples:
      tipc compare
      tipc compare runs/main runs/branch --tolerance 5% --tolerance accuracy=0.002
    """
    if len(folders) > 2:
        raise TipcError("name one run folder or two; the shards of one run go into a folder together")
    tolerances = Tolerances(limits)
    runs = [(folder, read_merged([folder], allow_partial=partial)) for folder in folders or [latest_folder()]]
    why_incomplete = [f"{folder}: {why}" for folder, run in runs for why in run.gaps]
    for _, run in runs:
        if run.unfinished:
            note(f"warning: {listing(run.folders)} has {count(run.unfinished, 'job')} with no result")
    new = runs[-1][1]
    if len(runs) == 2:
        found = _with_each_other(runs[0][1], new, tolerances, why_incomplete)
    else:
        why_incomplete += [f"{count(new.unfinished, 'job')} with no result"] if new.unfinished and not partial else []
        found = _with_history(new, tolerances, why_incomplete)
    if style == "table":
        text = as_text(found, new, why_incomplete, wants_colour())
    else:
        text = as_json(found, why_incomplete) if style == "json" else as_markdown(found, new, why_incomplete)
    with exiting_as(Exit.FAILED if why_incomplete or any(change.regression for change in found.changes) else Exit.OK):
        write_report(text, "-")


def _with_each_other(base: Results, new: Results, tolerances: Tolerances, why_incomplete: list[str]) -> Comparison:
    if base.mode != new.mode:
        note(f"warning: the runs have different modes, {base.mode!r} and {new.mode!r}")
    if not why_incomplete and {job.id for job in base.jobs}.isdisjoint(job.id for job in new.jobs):
        raise TipcError("the runs have no job in common; an id begins with the matrix's path from where tipc ran")
    return compare(base, new, tolerances)


def _with_history(run: Results, tolerances: Tolerances, why_incomplete: list[str]) -> Comparison:
    from tipc.analysis.verdicts.regressions import compare_with_history
    from tipc.store.history.database import HistoryError
    from tipc.store.history.pending import catch_up
    from tipc.store.history.reading import with_past

    with suppress(HistoryError):  # A read-only history will do.
        catch_up()
    run = with_past(run, absent=True)
    # Pipelines often allow this error's status 2. An incomplete run must not get away with that, so it goes on to fail.
    if not why_incomplete and not any(job.id in run.past for job in run.jobs):
        mode = f" in mode {run.mode}" if run.mode else ""
        raise TipcError(f"too little history: it has no earlier result of these jobs{mode}; see `tipc history add`")
    return compare_with_history(run, tolerances)
