"""The options of `run` and `plan` that go by earlier runs."""

import os
from collections.abc import Callable, Collection
from itertools import pairwise

import click

from tipc.cli.exits import Exit
from tipc.cli.inputs import Function
from tipc.cli.messages import note
from tipc.cli.paths import OptionPath
from tipc.loading import SUFFIXES
from tipc.plan.suite import Suite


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


def rerun_options(function: Function) -> Function:
    changed = click.option("--changed", is_flag=True, help="Reuse the jobs that last passed with the same inputs.")
    inputs = click.option(
        "--inputs", multiple=True, metavar="GLOB", help="Files whose content decides the result of every job."
    )
    failed: Callable[[Function], Function] = run_folder_option(
        "--failed", "Select the failed and blocked jobs of a run. Default: the latest."
    )
    return changed(inputs(failed(function)))


def select_failed(suite: Suite, folder: str | None) -> tuple[Suite, Collection[str]]:
    """Also returns the ids of the jobs that failed themselves. Exits if there is nothing to run."""
    if folder is None:
        return suite, ()
    from tipc.session.reruns import Failures

    failures = Failures(suite, folder or True)
    for text in failures.notes:
        note(text)
    if failures.suite is None:
        note(f"no job failed in {failures.folder}, so none ran")
        raise click.exceptions.Exit(Exit.OK)
    return failures.suite, failures.broke_off
