"""The faults that `tipc check` has found, as lines that a person can get through."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tipc.errors import Fault, listing

_LISTED_IN_FULL = 12  # a warning with more places than this is cut short
_EXAMPLES = 3
_PAGE = 100  # lines; where the list would be longer, each warning gets one example


def distinct(faults: Iterable[Fault]) -> list[Fault]:
    """In the order of their places. A fault of a shared file is listed once, with all the matrices that have it."""
    readers: dict[Fault, dict[str, None]] = defaultdict(dict)
    for fault in faults:
        readers[replace(fault, modes=())].update({fault.included_by: None} if fault.included_by else {})
    merged = (replace(fault, included_by=listing(files, 2)) for fault, files in readers.items())
    return sorted(merged, key=lambda fault: (fault.file, fault.line or 0))


def grouped_lines(faults: Sequence[Fault]) -> list[str]:
    """Every error, and then the warnings from the rarest on. With few repeats, the order of the places stays."""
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
            # It has the form of a warning, since scripts take any other line for an error.
            rest = f"  and {len(group) - examples:,} more places, {len(group):,} with --all"
            yield str(Fault(rest, None, group[0].message, warning=True))
