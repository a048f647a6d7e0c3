"""`tipc check`."""

import sys
from collections.abc import Iterator
from itertools import islice

import click
from more_itertools import ilen

from tipc.cli.exits import Exit, exiting_as
from tipc.cli.inputs import dialect_option
from tipc.cli.messages import note, say
from tipc.errors import Fault, MatrixError, TipcError, count, listing
from tipc.loading import LoadOptions, load_all, require_existing
from tipc.matrix.spec import MatrixSpec
from tipc.plan.selection import Selection
from tipc.plan.suite import Suite
from tipc.text import one_line

_JOBS_PER_MODE = 10_000


def _faults(matrix: MatrixSpec) -> Iterator[Fault]:
    origin = matrix.origin
    yield from origin.warnings
    jobs, failed = 0, False
    for mode in matrix.modes or [""]:
        try:
            jobs += (planned := ilen(islice(Suite([matrix], mode, Selection()).jobs(), _JOBS_PER_MODE)))
        except MatrixError as error:
            failed = True
            yield from error.faults
            yield from _faults_by_step(matrix, mode)
        else:
            if planned == _JOBS_PER_MODE:
                note(f"{origin.file}: only the first {planned:,} jobs of each mode were planned")
    if not jobs and not failed:
        yield origin.fault_at(("steps",), "no jobs in any mode: `exclude` and `when` drop every combination")


def _faults_by_step(matrix: MatrixSpec, mode: str) -> Iterator[Fault]:
    """A plan ends at its first fault, which may hide those of other steps."""
    for step in matrix.steps:
        try:
            ilen(islice(Suite([matrix], mode, Selection(steps=(step,))).jobs(), _JOBS_PER_MODE))
        except MatrixError as error:
            yield from error.faults
        except TipcError:  # the step does not run in this mode
            continue


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
@dialect_option
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
def command(paths: tuple[str, ...], dialect: str | None, strict: bool) -> None:
    """Report every fault of every file, for all modes.

    \b
    Example:
      tipc check test_tipc/configs
    """
    require_existing(paths)
    loaded = load_all(paths, LoadOptions(dialect))
    if not (files := len(loaded.matrices) + len(loaded.errors)):
        raise TipcError("; ".join([f"no matrix to check in {listing(paths)}", *loaded.notes()]))
    found = [fault for error in loaded.errors for fault in error.faults]
    found += [fault for _, matrix in loaded.matrices for fault in _faults(matrix)]
    faults = sorted(dict.fromkeys(found), key=lambda fault: (fault.file, fault.line or 0))
    errors = sum(not fault.warning for fault in faults)
    with exiting_as(Exit.FAILED if errors or (strict and faults) else Exit.OK):
        for fault in faults:
            print(one_line(str(fault)))
        sys.stdout.flush()
        for text in loaded.notes():
            note(text)
        say(f"{count(files, 'file')}: {count(errors, 'error')}, {count(len(faults) - errors, 'warning')}")
