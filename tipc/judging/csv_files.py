"""Reads the columns of a CSV file whose first line names them."""

import csv
import io
import statistics
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise

from tipc.errors import count, listing
from tipc.judging.evidence import Evidence
from tipc.judging.files import Unusable, opened


def rows(path: str, name: str, columns: Collection[str], evidence: Evidence, start: int) -> Iterator[dict[str, str]]:
    """Yields the cells of these columns in each row, starting at byte `start`.

    Empty cells are left out, since Lightning gives each row only the metrics that were logged at that step.
    """
    with opened(path, name) as file:
        data = file.read()
    try:
        lines = io.StringIO(data.decode("utf-8-sig"), newline="").readlines()
    except UnicodeDecodeError:
        raise Unusable(f"{name} is not UTF-8 text") from None
    if not (first := next((line for line in lines if line.strip()), "")):
        raise Unusable(f"{name} is empty")
    delimiter, old_lines = max(",;\t", key=first.count), len(data[:start].splitlines())
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    filled: dict[int, frozenset[str]] = {}  # the columns that have a value, for each line
    kinds: dict[frozenset[str], frozenset[str]] = {}  # equal sets share their memory
    try:
        for row in reader:
            evidence.checkpoint()
            # A job that appends may write the header again.
            cells = [cell.strip() for cell in row]
            if not lines[reader.line_num - 1].strip(" \r\n") or cells == header or not (header or any(cells)):
                continue
            if not header:
                header = cells
                _check_header(header, columns, name, evidence.mask)
            elif reader.line_num > old_lines:
                line = f"line {reader.line_num} of {name}"
                if len(cells) != len(header):  # its cells may have slipped into other columns
                    raise Unusable(f"{line} has {count(len(cells), 'cell')}, but the header has {len(header)}")
                found = {column: cell for column, cell in zip(header, cells, strict=True) if cell and column in columns}
                if delimiter != "," and (column := next((each for each in found if "," in found[each]), None)):
                    raise Unusable(f"{column} in {line} has a comma, which may be a decimal one; write a point")
                kind = frozenset(column for column, cell in zip(header, cells, strict=True) if cell)
                filled[reader.line_num] = kinds.setdefault(kind, kind)
                yield found
    except csv.Error as error:
        raise Unusable(f"{name} is not valid CSV: {error} at line {reader.line_num}") from None
    for column in columns:
        if missing := _missing_line(column, filled):
            raise Unusable(
                f"{column} is empty in line {missing} of {name}, where a value is due; it may stand for a NaN"
            )


def _missing_line(column: str, filled: dict[int, frozenset[str]]) -> int | None:
    """Returns the number of the first line where `column` should have a value but is empty, which may hide a NaN.

    Values are expected at the column's usual interval, such as every fifth row. A row is not counted if it fills a
    column that never shares a row with `column`, as a validation row does among training rows.
    """
    beside = frozenset[str]().union(*(kind for kind in set(filled.values()) if column in kind))
    lines = [line for line, kind in filled.items() if kind <= beside]
    if not (places := [place for place, line in enumerate(lines) if column in filled[line]]):
        return None
    period = statistics.median_high([after - before for before, after in pairwise(places)] or [places[0] + 1])
    due = [before + period for before, after in pairwise(places) if after - before >= 2 * period]
    first = min([*due, places[-1] + period])
    return lines[first] if first < len(lines) else None


def _check_header(header: list[str], columns: Collection[str], name: str, mask: Callable[[str], str]) -> None:
    for column in columns:
        if column not in header:
            names = listing([repr(mask(cell)[:60]) for cell in header], 8)
            raise Unusable(f"{name} has no column {column!r}; its first line has {names}")
        if header.count(column) > 1:
            raise Unusable(f"{name} has several columns called {column!r}")
