"""The options of `run` and `plan` that go by earlier runs."""

import os
from collections.abc import Callable
from itertools import pairwise

import click

from tipc.cli.inputs import Function
from tipc.cli.paths import OptionPath
from tipc.executors.registry import EXECUTORS
from tipc.loading import SUFFIXES


class WithOptionalFolders(click.Command):
    """In `tipc run --failed m.toml`, the file cannot be the run folder that the option may take, so it is a matrix."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        moved = [
            place
            for place, (word, following) in enumerate(pairwise(args))
            if word in ("--failed", "--resume") and following.endswith(SUFFIXES) and os.path.isfile(following)
        ]
        rest = [word for place, word in enumerate(args) if place not in moved]
        return super().parse_args(ctx, rest + [args[place] for place in moved])


def run_folder_option(name: str, description: str) -> Callable[[Function], Function]:
    """Its value is "" where it is given without a folder."""
    return click.option(name, metavar="[RUN_DIR]", is_flag=False, flag_value="", type=OptionPath(), help=description)


def key_options(function: Function) -> Function:
    """An earlier pass counts only if it meets these, so `plan --changed` takes them too."""
    for option in (
        click.option("--retries", type=int, metavar="N", help="How often to try a failed job again, for every step."),
        click.option(
            "--timeout", type=float, metavar="SECONDS", help="The time limit of each attempt, for every step."
        ),
        click.option(
            "--preload", multiple=True, metavar="MODULE", help="Import this once, and fork Python jobs from there."
        ),
        click.option("--gpus", metavar="0,1,2,3|all|free", help="The pool of cards that jobs lease from."),
        click.option(
            "--executor-option",
            "executor_options",
            multiple=True,
            metavar="OPTION",
            help="Passed to the cluster, as in --executor-option=--partition=gpu.",
        ),
        click.option("--executor", type=click.Choice(EXECUTORS), default="local", help="Where the jobs run."),
    ):
        function = option(function)
    return function


def rerun_options(function: Function) -> Function:
    changed = click.option("--changed", is_flag=True, help="Reuse the jobs that last passed with the same inputs.")
    failed: Callable[[Function], Function] = run_folder_option(
        "--failed", "Select the jobs whose latest result is no pass, or those of one run."
    )
    return changed(failed(function))
