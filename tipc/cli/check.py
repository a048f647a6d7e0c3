"""`tipc check`."""

import sys

import click

from tipc.cli.exits import Exit, exiting_as
from tipc.cli.fault_list import distinct, grouped_lines
from tipc.cli.inputs import dialect_option, driver_option
from tipc.cli.messages import note, say
from tipc.errors import TipcError, count, listing
from tipc.loading import LoadOptions, load_all, require_existing
from tipc.session.checking import JOBS_PER_MODE, Checker
from tipc.text import one_line


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
@dialect_option
@driver_option
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option("--all", "every_place", is_flag=True, help="List every place of a warning that repeats.")
def command(paths: tuple[str, ...], dialect: str | None, driver: str | None, strict: bool, every_place: bool) -> None:
    """Report every fault of every file, for all modes.

    \b
    Example:
      tipc check test_tipc/configs
    """
    require_existing(paths)
    loaded = load_all(paths, LoadOptions(dialect, driver=driver))
    if not (files := len(loaded.matrices) + len(loaded.errors)):
        raise TipcError("; ".join([f"no matrix to check in {listing(paths)}", *loaded.notes()]))
    checker = Checker([matrix for _, matrix in loaded.matrices])
    faults = distinct([*(fault for error in loaded.errors for fault in error.faults), *checker.faults])
    errors = sum(not fault.warning for fault in faults)
    with exiting_as(Exit.FAILED if errors or (strict and faults) else Exit.OK):
        for line in map(str, faults) if every_place else grouped_lines(faults):
            print(one_line(line))
        sys.stdout.flush()
        if checker.cut_short:
            note(f"{listing(checker.cut_short)}: only the first {JOBS_PER_MODE:,} jobs of each mode were planned")
        for text in loaded.notes():
            note(text)
        say(f"{count(files, 'file')}: {count(errors, 'error')}, {count(len(faults) - errors, 'warning')}")
