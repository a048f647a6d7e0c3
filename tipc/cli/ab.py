"""Implements `tipc ab`."""

from typing import Any

import click

from tipc.analysis.verdicts.tolerance import Tolerances
from tipc.cli.compare import comparison_options
from tipc.cli.destination import wants_colour, write_report
from tipc.cli.exits import Exit, exiting_as
from tipc.cli.inputs import Inputs, input_options
from tipc.cli.messages import note
from tipc.cli.options import GroupedCommand
from tipc.cli.other_commits import commit_options, progress
from tipc.commits.ab import compare_with
from tipc.execute.options import Options
from tipc.reports.comparison_report import as_json, as_text
from tipc.session.settings import refuse_masked
from tipc.session.since import select_since


@click.command("ab", cls=GroupedCommand)
@click.argument("ref")
@input_options
@click.option("-j", "--jobs", type=int, metavar="N", help="Run N jobs at once. Default: 1, to keep timings steady.")
@commit_options
@comparison_options
def command(
    ref: str, rounds: int, links: tuple[str, ...], quiet: bool, limits: tuple[str, ...], style: str, **given: Any
) -> None:
    """Compare your working tree with the commit REF. Exit 1 on a regression.

    The jobs run at REF and in your working tree in turn, on the same GPUs. They repeat until tipc can tell a real
    change in each metric from noise. No earlier runs are needed.

    \b
    Examples:
      tipc ab main suite.toml --gpus 0 --link data
      tipc ab origin/main suite.toml --since origin/main --format markdown
    """
    inputs = Inputs.take_from(given)
    refuse_masked(inputs.settings)
    if (suite := select_since(inputs.suite(quiet), inputs.inputs)) is None:
        note(f"no job is touched since {inputs.since}, so none ran")
    found = compare_with(
        ref, suite, Options(**given), tolerances=Tolerances(limits), rounds=rounds, links=links, notify=progress(quiet)
    )
    if style == "table":
        text = as_text(found.comparison, found.as_run, found.gaps, wants_colour())
    else:
        text = as_json(found.comparison, found.gaps) if style == "json" else found.markdown()
    with exiting_as(Exit.OK if found.ok else Exit.FAILED):
        write_report(text, "-")
