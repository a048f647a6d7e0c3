"""Declares the options that `ab` and `bisect` share."""

from collections.abc import Callable
from functools import cache

import click

from tipc.cli.messages import note
from tipc.cli.options import OptionPath, combined
from tipc.cli.run_options import card_options, job_options
from tipc.commits.side import DEFAULT_ROUNDS

commit_options = combined(
    click.option(
        "--rounds",
        type=int,
        default=DEFAULT_ROUNDS,
        show_default=True,
        help="The most times to run a job at each commit.",
    ),
    click.option(
        "--link",
        "links",
        multiple=True,
        metavar="PATH",
        type=OptionPath(),
        help="Let other commits see this untracked file or folder.",
    ),
    job_options,
    card_options,
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
)


def progress(quiet: bool) -> Callable[[str], None]:
    """Returns a function that prints progress messages. It skips any message that it has already printed."""
    return (lambda text: None) if quiet else cache(note)
