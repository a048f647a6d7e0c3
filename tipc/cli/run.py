"""Implements `tipc run`."""

import os
import shlex
import stat
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tipc.cli.destination import check_destination, wants_colour, write_report
from tipc.cli.exits import Exit, exiting_as
from tipc.cli.inputs import Inputs, input_options, note_what_has_no_jobs
from tipc.cli.messages import note
from tipc.cli.options import OptionPath
from tipc.cli.plan import format_option, print_plan
from tipc.cli.progress import Progress
from tipc.cli.recall import request_of
from tipc.cli.run_options import (
    WithOptionalFolders,
    card_options,
    executor_options,
    job_options,
    rerun_options,
    run_folder_option,
)
from tipc.cli.screen import Screen
from tipc.cli.screen_thread import ScreenThread
from tipc.errors import RunError, TipcError
from tipc.execute.options import DEFAULT_GRACE, Options
from tipc.model.results import Results
from tipc.session.resuming import choose_folder
from tipc.session.run import Outcome, run_suite
from tipc.session.settings import variable_assignments, without_secrets
from tipc.store.journal_reader import read_results


@click.command("run", cls=WithOptionalFolders)
@input_options
@click.option("-j", "--jobs", type=int, metavar="N", help="Run N jobs at once. Default: 1, or enough to fill --gpus.")
@card_options
@click.option(
    "--out", metavar="DIR", type=OptionPath(), help="The folder for results and logs. Default: a new one in .tipc/runs."
)
@run_folder_option("--resume", "Continue a run, skipping the jobs that passed. Default: --out, or the latest run.")
@rerun_options
@job_options
@executor_options
@click.option("--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option(
    "--grace",
    type=float,
    default=DEFAULT_GRACE,
    show_default=True,
    metavar="SECONDS",
    help="The time between SIGTERM and SIGKILL when tipc stops a job.",
)
@click.option("--junit", metavar="FILE", type=OptionPath(dir_okay=False), help="Also write a JUnit report.")
@click.option(
    "--update-golden",
    is_flag=True,
    help="Save this run's results as the expected ones, in the `golden` and `with` files.",
)
@click.option("--interactive", is_flag=True, help="Run a single job on your terminal, so that a debugger works.")
@click.option("--dry-run", is_flag=True, help="Only list the jobs, as `tipc plan` does.")
@format_option
@click.option("-q", "--quiet", is_flag=True, help="Print only the closing summary.")
@click.option("-v", "--verbose", is_flag=True, help="Also print each command, and the output of parallel jobs.")
def command(junit: str | None, dry_run: bool, style: str, quiet: bool, verbose: bool, **given: Any) -> None:
    """Run the jobs. Exit 0 if the run passed, 1 if it failed, 2 on bad input, 130 if interrupted.

    PATH is a TOML matrix, a legacy config (a .txt file of Paddle's TIPC), or a folder of them. MODE is one of the modes
    that the matrix lists. GPU_ID is the GPU for a legacy config's inference.

    \b
    Examples:
      tipc run matrix.toml --gpus 0,1,2,3
      tipc run config.txt lite_train_lite_infer --python python3
      tipc run matrix.toml --resume
    """
    if style != "table" and not dry_run:
        raise TipcError("--format goes with --dry-run; for the results in another format, use `tipc report`")
    inputs, failed = Inputs.take_from(given), given.pop("failed")
    given["resume"] = False if given["resume"] is None else given["resume"] or True
    options = Options(**given, inputs=inputs.inputs)
    inputs, suite, settings, broke_off, untried = request_of(inputs, failed, options, quiet)
    options = replace(options, inputs=inputs.inputs, ignore_env=inputs.ignore_env, broke_off=broke_off)
    if dry_run:
        with exiting_as(Exit.OK):
            print_plan(suite, style, options)
    rerun = variable_assignments(suite) + inputs.rerun(_repeated_options(given))
    options = replace(options, settings=without_secrets(suite, settings), rerun=rerun)
    folder = choose_folder(suite, options)
    if junit is not None:
        check_destination(junit, [folder], [planner.source for planner in suite.planners])
    with ExitStack() as stack:
        listeners = []
        if not quiet:
            progress = Progress(Screen() if options.interactive else _choose_screen(), folder, verbose)
            listeners.append(stack.enter_context(closing(ScreenThread(progress, has_debugger=options.interactive))))
        try:
            outcome = run_suite(suite, options, folder, listeners)
        except RunError as error:
            with suppress(TipcError):  # A second error must not hide the first.
                _write_junit(read_results(folder), junit)
            raise RunError(f"{error}; the run was stopped. Once that is put right, {_resume_advice(folder)}") from None
    if not quiet:
        note_what_has_no_jobs(suite)
    _close(outcome, junit, untried, quiet)


def _choose_screen() -> Screen:
    # What goes into a pipe may come out on the terminal, as with `| tee`, where a panel would draw over it.
    is_piped = stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    is_plain = os.environ.get("TERM") == "dumb" or os.environ.get("CI")
    is_logging = click.get_current_context().find_root().params["debug"]
    if sys.stderr.isatty() and not (is_piped or is_plain or is_logging):
        from tipc.cli.live import LiveScreen

        return LiveScreen()
    return Screen()


def _close(outcome: Outcome, junit: str | None, untried: Sequence[str], quiet: bool) -> None:
    from tipc.reports.outcomes import tally
    from tipc.reports.summary import summary

    results, whole = outcome.results, outcome.whole_folder
    if outcome.history_problem:
        note(f"warning: {outcome.history_problem}")
    status = Exit.OK if results.ok and not untried else Exit.FAILED
    try:
        _write_junit(results, junit)
    except TipcError as error:
        note(f"error: {error}")
        status = Exit.FAILED
    with exiting_as(Exit.INTERRUPTED if results.interrupted else status):
        print(("" if quiet else "\n") + summary(results, wants_colour()), end="", flush=True)
        if results.ok and not whole.ok:
            note(f"those jobs passed, but the run in {whole.folder} has not: {tally(whole)}")
        if results.ok and untried:
            note(f"those jobs passed, but {'; '.join(untried)}")
        if results.interrupted:
            note(f"interrupted; {_resume_advice(results.folder)}")


def _write_junit(results: Results, path: str | None) -> None:
    if path is not None:
        from tipc.reports.junit import junit

        write_report(junit(results), path)


def _resume_advice(folder: Path) -> str:
    return f"add --resume {shlex.quote(str(folder))} to go on"


def _repeated_options(given: dict[str, Any]) -> list[str]:
    """Returns the options, such as `--gpus` and `--timeout`, to keep in the command that reruns one failed job."""
    words = ["--gpus", given["gpus"]] if given["gpus"] else []
    words += ["--accelerator", given["accelerator"]] if given["accelerator"] else []
    words += ["--timeout", f"{given['timeout']:g}"] if given["timeout"] else []
    words += [word for module in given["preload"] for word in ("--preload", module)]
    words += ["--executor", given["executor"]] if given["executor"] != "local" else []
    return words + [f"--executor-option={option}" for option in given["executor_options"]]
