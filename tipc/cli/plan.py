"""Implements `tipc plan`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import click

from tipc.cli.inputs import Inputs, input_options, note_what_has_no_jobs
from tipc.cli.messages import say
from tipc.cli.recall import request_of
from tipc.cli.run_options import WithOptionalFolders, executor_options, job_options, rerun_options
from tipc.errors import TipcError, count
from tipc.execute.options import Options
from tipc.model.job import Job
from tipc.model.values import params_json
from tipc.plan.secrets import masker_for
from tipc.plan.suite import Suite
from tipc.text import one_line

_ROWS_PER_WIDTH = 500  # Columns are sized for this many rows at a time, so that a long table starts at once.


def _masked(suite: Suite, jobs: Iterator[Job]) -> Iterator[Job]:
    mask = masker_for(suite.planners)
    for job in jobs:
        mask.learn_from(*job.texts)
        job.command, job.cwd = mask(job.command), mask(job.cwd)
        job.env = {name: mask(value) for name, value in job.env.items()}
        yield job


def _jsonl(suite: Suite, jobs: Iterator[Job]) -> Iterator[str]:
    for job in _masked(suite, jobs):
        start = json.dumps({"id": job.id, "source": job.source, "step": job.step})[:-1]
        end = json.dumps({"command": job.command, "cwd": job.cwd, "env": job.env, "needs": job.needs})[1:]
        yield f'{start}, "params": {params_json(job.params)}, {end}'


def _shell(suite: Suite, jobs: Iterator[Job]) -> Iterator[str]:
    from tipc.cli.shell_script import script_lines

    return script_lines(suite, jobs)


def _table(suite: Suite, jobs: Iterator[Job]) -> Iterator[str]:
    total, jobs = 0, _masked(suite, jobs)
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
    "--format",
    "style",
    type=click.Choice(list(FORMATS)),
    default="table",
    help="How `plan` and --dry-run list the jobs.",
)


def print_changed(suite: Suite, style: str, options: Options) -> None:
    """Prints only the jobs that `--changed` would run, each with the reason."""
    from tipc.session.reusing import plan_changed

    if style == "shell":
        raise TipcError("--format shell cannot go with --changed, since a script would lack what the reused jobs made")
    jobs, reasons = plan_changed(suite, options)
    running = [job for job in jobs if job.id in reasons]
    if style == "jsonl":
        for job, line in zip(running, _jsonl(suite, iter(running)), strict=True):
            print(f'{line[:-1]}, "why": {json.dumps(reasons[job.id])}}}')
    elif running:
        width = max(len(job.id) for job in running)
        for job_id, why in [("ID", "WHY IT WOULD RUN"), *((job.id, reasons[job.id]) for job in running)]:
            print(one_line(f"{job_id:{width}}  {why}"))
    sys.stdout.flush()
    say(f"{count(len(running), 'job')} would run, and {len(jobs) - len(running):,} would be reused")


def print_plan(suite: Suite, style: str, options: Options) -> None:
    if options.changed:
        print_changed(suite, style, options)
        return
    jobs = suite.jobs()
    if (first := next(jobs, None)) is None:
        raise suite.why_empty()
    for number, line in enumerate(FORMATS[style](suite, chain([first], jobs))):
        sys.stdout.write(f"{line}\n")
        if not number:
            sys.stdout.flush()
    note_what_has_no_jobs(suite)


@click.command("plan", cls=WithOptionalFolders)
@input_options
@rerun_options
@job_options
@executor_options
@format_option
def command(style: str, failed: str | None, **given: Any) -> None:
    """List the jobs and their commands, without running them.

    \b
    Examples:
      tipc plan matrix.toml --where "amp and gpu != '-1'"
      tipc plan config.txt lite_train_lite_infer --format shell
    """
    inputs = Inputs.take_from(given)
    options = Options(**given, inputs=inputs.inputs)
    inputs, suite, *_ = request_of(inputs, failed, options)
    print_plan(suite, style, replace(options, inputs=inputs.inputs, ignore_env=inputs.ignore_env))
