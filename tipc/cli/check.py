"""Implements `tipc check`."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import click

from tipc.cli.exits import Exit, exiting_as
from tipc.cli.inputs import dialect_option, driver_option
from tipc.cli.messages import note, say
from tipc.errors import Fault, TipcError, count, listing
from tipc.loading import LoadOptions, load_all, require_existing
from tipc.session.checking import JOBS_PER_MODE, Checker
from tipc.text import one_line

_LISTED_IN_FULL = 12  # A warning that occurs more often than this gets only a few examples.
_EXAMPLES = 3
_PAGE = 100  # If the list would have more lines than this, each warning gets one example.


@click.command("check")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
@dialect_option
@driver_option
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@click.option("--all", "every_place", is_flag=True, help="List every occurrence of a repeated warning.")
def command(paths: tuple[str, ...], dialect: str | None, driver: str | None, strict: bool, every_place: bool) -> None:
    """Find the mistakes in matrix files and legacy configs. No job runs. Exit 1 on an error.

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


def distinct(faults: Iterable[Fault]) -> list[Fault]:
    """Removes repeated faults, and sorts the rest by file and line.

    If several matrices include the same faulty file, its fault is listed once and names those matrices.
    """
    readers: dict[Fault, dict[str, None]] = defaultdict(dict)
    for fault in faults:
        readers[replace(fault, modes=())].update({fault.included_by: None} if fault.included_by else {})
    merged = (replace(fault, included_by=listing(files, 2)) for fault, files in readers.items())
    return sorted(merged, key=lambda fault: (fault.file, fault.line or 0))


def grouped_lines(faults: Sequence[Fault]) -> list[str]:
    """Returns the lines that `tipc check` prints for the faults.

    A long or repetitive list is condensed: errors come first, and warnings with the same message are grouped.
    """
    places: dict[str, list[Fault]] = defaultdict(list)
    for fault in faults:
        if fault.warning:
            places[fault.message].append(fault)
    groups = sorted(places.values(), key=len)
    if len(faults) <= _PAGE and all(len(group) <= _LISTED_IN_FULL for group in groups):
        return [str(fault) for fault in faults]
    errors = [str(fault) for fault in faults if not fault.warning]
    warnings = list(_cut_short(groups, _LISTED_IN_FULL, _EXAMPLES))
    return errors + (warnings if len(errors) + len(warnings) <= _PAGE else list(_cut_short(groups, 2, 1)))


def _cut_short(groups: list[list[Fault]], in_full: int, examples: int) -> Iterator[str]:
    for group in groups:
        yield from map(str, group if len(group) <= in_full else group[:examples])
        if len(group) > in_full:
            # This line is written as a warning, since scripts take any other line for an error.
            rest = f"  and {len(group) - examples:,} more places, {len(group):,} with --all"
            yield str(Fault(rest, None, group[0].message, warning=True))
