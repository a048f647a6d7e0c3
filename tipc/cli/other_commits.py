"""The options that `ab` and `bisect` share."""

from collections.abc import Callable
from functools import cache

import click

from tipc.cli.inputs import Function
from tipc.cli.messages import note
from tipc.cli.paths import OptionPath
from tipc.commits.side import DEFAULT_ROUNDS
from tipc.execute.accelerators import ACCELERATORS

_OPTIONS = (
    click.option(
        "--rounds", type=int, default=DEFAULT_ROUNDS, show_default=True, help="The most runs of a job on each side."
    ),
    click.option(
        "--link", "links", multiple=True, metavar="PATH", type=OptionPath(), help="Untracked data that the jobs need."
    ),
    click.option("--gpus", metavar="0,1,2,3|all|free", help="The pool of cards that jobs lease from."),
    click.option("--gpu-memory", metavar="SIZE", help="Let one-card jobs share a card, each taking this much."),
    click.option("--card-memory", metavar="SIZE", help="The size of each card, where the driver cannot be asked."),
    click.option("--accelerator", type=click.Choice(ACCELERATORS), help="Whose variables name a job's cards."),
    click.option("--timeout", type=float, metavar="SECONDS", help="The time limit of each attempt, for every step."),
    click.option("--retries", type=int, metavar="N", help="How often to try a failed job again, for every step."),
    click.option("--preload", multiple=True, metavar="MODULE", help="Import this once, and fork Python jobs from it."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
)


def commit_options(function: Function) -> Function:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def progress(quiet: bool) -> Callable[[str], None]:
    """Each round would repeat the same remarks, so a text is shown only once."""
    return (lambda text: None) if quiet else cache(note)
