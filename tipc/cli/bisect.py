"""Implements `tipc bisect`."""

import os
from dataclasses import replace
from typing import Any

import click

from tipc import git
from tipc.cli.destination import write_report
from tipc.cli.exits import Exit, exiting_as
from tipc.cli.inputs import Inputs, matrix_options
from tipc.cli.messages import note
from tipc.cli.options import GroupedCommand
from tipc.cli.other_commits import commit_options, progress
from tipc.commits.bisection import bisect
from tipc.commits.ends import choose_ends, recalled_run
from tipc.errors import TipcError
from tipc.execute.options import Options
from tipc.reports.bisection_report import as_json, as_text
from tipc.session.settings import refuse_masked
from tipc.store.settings import ONLY_FOR_REUSE, as_typed, with_replaced


@click.command("bisect", cls=GroupedCommand)
@click.argument("job_id", metavar="ID")
@click.argument("arguments", nargs=-1, metavar="[PATH... [MODE]]", type=click.Path())
@click.option("--metric", metavar="NAME", help="Find where this metric changed, instead of where the job broke.")
@click.option("--good", metavar="REF", help="A good commit. Default: that of the job's last good run.")
@click.option("--bad", metavar="REF", help="A bad commit. Default: the first bad run's, or HEAD with --good.")
@matrix_options
@commit_options
@click.option(
    "--format", "style", type=click.Choice(["table", "json"]), default="table", help="How to print the answer."
)
def command(
    job_id: str,
    metric: str | None,
    good: str | None,
    bad: str | None,
    rounds: int,
    links: tuple[str, ...],
    quiet: bool,
    style: str,
    **given: Any,
) -> None:
    """Find the commit that broke a job or changed its metric. Exit 1 unless exactly one commit is to blame.

    ID is the job's id. By default, the matrix file, its settings and the good and bad commits come from the job's
    earlier runs.

    \b
    Examples:
      tipc bisect nightly:train:model=vit --link data
      tipc bisect nightly:infer:batch=8 nightly.toml --metric ips --good v1.2
    """
    git.top_folder()  # Outside a repository this raises, before any less helpful error can.
    suite = _as_last_run(job_id, Inputs.take_from(given)).suite(quiet)
    good, bad = choose_ends(job_id, suite.mode, metric, good, bad)
    options, notify = Options(**given), progress(quiet)
    found = bisect(job_id, suite, options, good=good, bad=bad, metric=metric, rounds=rounds, links=links, notify=notify)
    with exiting_as(Exit.OK if found.first_bad else Exit.FAILED):
        write_report(as_json(found) if style == "json" else as_text(found), "-")


def _as_last_run(job_id: str, given: Inputs) -> Inputs:
    """Fills in what the user left out, such as the matrix file or a `--set`, from the job's last run.

    This makes the bisection run the same command as the one that failed.
    """
    inputs, mode = given, next((word for word in given.arguments[1:] if not os.path.exists(word)), None)
    if run := recalled_run(job_id, mode):
        [source] = [job.source for job in run.results.jobs if job.id == job_id]
        if source and not given.arguments:
            inputs = replace(given, arguments=[source, run.results.mode] if run.results.mode else [source])
        earlier = {name: values for name, values in run.settings.items() if name not in ONLY_FOR_REUSE}
        inputs = inputs.with_settings(with_replaced(earlier, given.settings))
        if taken := {name: values for name, values in earlier.items() if name not in given.settings}:
            note(f"as in the job's last run: {as_typed(taken)}")
    if not inputs.arguments:
        raise TipcError(f"the history knows no matrix of {job_id}; name it after the id, and give --good")
    refuse_masked(inputs.settings)
    return inputs
