"""`tipc plan`."""

import json
import sys
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import click

from tipc.cli.inputs import Inputs, input_options, note_what_has_no_jobs
from tipc.cli.messages import say
from tipc.errors import count
from tipc.model.job import Job
from tipc.model.values import params_json
from tipc.plan.suite import Suite
from tipc.text import one_line

_ROWS_PER_WIDTH = 500  # columns are sized for this many rows at a time, so that the table streams


def _jsonl(_: Suite, jobs: Iterator[Job]) -> Iterator[str]:
    for job in jobs:
        start = json.dumps({"id": job.id, "source": job.source, "step": job.step})[:-1]
        end = json.dumps({"command": job.command, "cwd": job.cwd, "env": job.env, "needs": job.needs})[1:]
        yield f'{start}, "params": {params_json(job.params)}, {end}'


def _shell(suite: Suite, jobs: Iterator[Job]) -> Iterator[str]:
    from tipc.cli.shell_script import script_lines

    return script_lines(suite, jobs)


def _table(_: Suite, jobs: Iterator[Job]) -> Iterator[str]:
    total = 0
    while chunk := list(islice(jobs, _ROWS_PER_WIDTH)):
        rows = [("ID", "COMMAND")] if not total else []
        rows += [(job.id, job.command if job.cwd == "." else f"(in {job.cwd}) {job.command}") for job in chunk]
        width = max(len(job_id) for job_id, _ in rows)
        yield from (one_line(f"{job_id:{width}}  {command}") for job_id, command in rows)
        total += len(chunk)
    sys.stdout.flush()
    say(count(total, "job"))


FORMATS = {"table": _table, "shell": _shell, "jsonl": _jsonl}
format_option = click.option(
    "--format", "style", type=click.Choice(list(FORMATS)), default="table", help="How to print the plan."
)


def print_plan(suite: Suite, style: str) -> None:
    jobs = suite.jobs()
    if (first := next(jobs, None)) is None:
        raise suite.why_empty()
    for number, line in enumerate(FORMATS[style](suite, chain([first], jobs))):
        sys.stdout.write(f"{line}\n")
        if not number:
            sys.stdout.flush()
    note_what_has_no_jobs(suite)


@click.command("plan")
@input_options
@format_option
def command(style: str, **options: Any) -> None:
    """Print the jobs, and run nothing.

    \b
    Examples:
      tipc plan matrix.toml --where "amp and gpu != '-1'"
      tipc plan config.txt lite_train_lite_infer --format shell
    """
    print_plan(Inputs.take_from(options).suite(), style)
