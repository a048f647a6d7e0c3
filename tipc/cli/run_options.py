"""Declares the options of `run` that `plan`, `ab` or `bisect` take too."""

import os
from itertools import pairwise

import click

from tipc.cli.options import Decorator, GroupedCommand, OptionPath, combined
from tipc.execute.accelerators import ACCELERATORS
from tipc.executors.registry import EXECUTORS
from tipc.loading import SUFFIXES


class WithOptionalFolders(GroupedCommand):
    """A command that accepts `--resume matrix.toml` and `--failed matrix.toml`.

    Both options take an optional run folder, and click would mistake the matrix file for that folder. So this class
    reorders the arguments to `matrix.toml --resume` before click parses them.
    """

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
        "--gpu-memory", metavar="SIZE", help="Let one-GPU jobs share a GPU. Each needs this much memory, as in 3GB."
    ),
    click.option("--card-memory", metavar="SIZE", help="The memory of each GPU, if tipc cannot detect it."),
    click.option(
        "--accelerator",
        type=click.Choice(ACCELERATORS),
        help="The kind of GPU. It decides which *_VISIBLE_DEVICES variable jobs get.",
    ),
)
# The next two groups decide whether an earlier pass can be reused, so `plan --changed` takes them too.
job_options = combined(
    click.option("--gpus", metavar="0,1,2,3|all|free", help="The GPUs to spread the jobs over."),
    click.option("--timeout", type=float, metavar="SECONDS", help="Limit each attempt's time. Overrides the matrix."),
    click.option("--retries", type=int, metavar="N", help="Retry a failed job up to N times. Overrides the matrix."),
    click.option(
        "--preload",
        multiple=True,
        metavar="MODULE",
        help="Import this module, such as torch, just once for all Python jobs.",
    ),
)
executor_options = combined(
    click.option("--executor", type=click.Choice(EXECUTORS), default="local", help="Where the jobs run."),
    click.option(
        "--executor-option",
        "executor_options",
        multiple=True,
        metavar="OPTION",
        help="Pass this option to Slurm or Ray, as in --executor-option=--partition=gpu.",
    ),
)
rerun_options = combined(
    click.option("--changed", is_flag=True, help="Skip the jobs that passed before and have not changed since."),
    run_folder_option("--failed", "Select the jobs that did not pass last time, or did not pass in RUN_DIR."),
)
