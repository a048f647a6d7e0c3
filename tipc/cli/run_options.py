"""Declares the options of `run` that `plan`, `ab` or `bisect` take too."""

import os
from itertools import pairwise

import click

from tipc.cli.options import Decorator, GroupedCommand, OptionPath, combined
from tipc.execute.accelerators import ACCELERATORS
from tipc.executors.registry import EXECUTORS
from tipc.loading import SUFFIXES


class WithOptionalFolders(GroupedCommand):
    """Lets a matrix file follow `--failed` or `--resume` without being mistaken for the option's run folder."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        moved = [
            place
            for place, (word, following) in enumerate(pairwise(args))
            if word in ("--failed", "--resume") and following.endswith(SUFFIXES) and os.path.isfile(following)
        ]
        rest = [word for place, word in enumerate(args) if place not in moved]
        return super().parse_args(ctx, rest + [args[place] for place in moved])


def run_folder_option(name: str, description: str) -> Decorator:
    """Makes an option that may be followed by a run folder. If the option is given alone, its value is ""."""
    return click.option(name, metavar="[RUN_DIR]", is_flag=False, flag_value="", type=OptionPath(), help=description)


card_options = combined(
    click.option(
        "--gpu-memory", metavar="SIZE", help="Let one-card jobs share a card, each taking this much, as in 3GB."
    ),
    click.option("--card-memory", metavar="SIZE", help="The size of each card, where the driver cannot be asked."),
    click.option("--accelerator", type=click.Choice(ACCELERATORS), help="Whose variables name a job's cards."),
)
# The next two groups decide whether an earlier pass can be reused, so `plan --changed` takes them too.
job_options = combined(
    click.option("--gpus", metavar="0,1,2,3|all|free", help="The pool of cards that jobs lease from."),
    click.option("--timeout", type=float, metavar="SECONDS", help="The time limit of each attempt, for every step."),
    click.option("--retries", type=int, metavar="N", help="How often to try a failed job again, for every step."),
    click.option("--preload", multiple=True, metavar="MODULE", help="Import this once, and fork Python jobs from it."),
)
executor_options = combined(
    click.option("--executor", type=click.Choice(EXECUTORS), default="local", help="Where the jobs run."),
    click.option(
        "--executor-option",
        "executor_options",
        multiple=True,
        metavar="OPTION",
        help="Passed to the cluster, as in --executor-option=--partition=gpu.",
    ),
)
rerun_options = combined(
    click.option("--changed", is_flag=True, help="Reuse the jobs that last passed with the same inputs."),
    run_folder_option("--failed", "Select the jobs whose latest result is no pass, or those of one run."),
)
