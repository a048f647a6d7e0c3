"""Reads the columns of a CSV file whose first line names them."""

import csv
import io
import statistics
from collections.abc import Callable, Collection
from itertools import pairwise

from tipc.errors import count, listing
from tipc.judging.evidence import Evidence
from tipc.judging.files import Unusable, opened


def read_columns(
    path: str, name: str, columns: Collection[str], evidence: Evidence, start: int
) -> tuple[list[int], dict[str, list[tuple[int, str]]]]:
    """Reads the given columns of a CSV file, from byte `start` on.

    Returns the rows' line numbers, and each column's `(line number, cell)` pairs. A file with one row gives, for
    example, `([2], {"loss": [(2, "0.5")]})`.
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
    filled: dict[int, frozenset[str]] = {}  # It maps each line to the columns that have a value there.
    kinds: dict[frozenset[str], frozenset[str]] = {}  # Equal sets share their memory.
    values: dict[str, dict[int, str]] = {column: {} for column in columns}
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
                if len(cells) != len(header):  # The cells may have slipped into other columns.
                    raise Unusable(f"{line} has {count(len(cells), 'cell')}, but the header has {len(header)}")
                found = {column: cell for column, cell in zip(header, cells, strict=True) if cell and column in columns}
                if delimiter != "," and (column := next((each for each in found if "," in found[each]), None)):
                    raise Unusable(f"{column} in {line} has a comma, which may be a decimal one; write a point")
                kind = frozenset(column for column, cell in zip(header, cells, strict=True) if cell)
                filled[reader.line_num] = kinds.setdefault(kind, kind)
                for column, cell in found.items():
                    values[column][reader.line_num] = cell
    except csv.Error as error:
        raise Unusable(f"{name} is not valid CSV: {error} at line {reader.line_num}") from None
    # An empty cell is listed only where a value was expected, since there it may stand for NaN.
    for column in columns:
        values[column].update(dict.fromkeys(_missing_lines(column, filled), ""))
    return list(filled), {column: sorted(cells.items()) for column, cells in values.items()}


def _missing_lines(column: str, filled: dict[int, frozenset[str]]) -> list[int]:
    """Returns the numbers of the lines where a column should have a value, but is empty.

    For example, a column with values on lines 5, 10, 15 and 25 is missing only the one on line 20.
    """
    # A row with a column that never appears beside this one is of another kind, like Lightning's validation rows.
    beside = frozenset[str]().union(*(kind for kind in set(filled.values()) if column in kind))
    lines = [line for line, kind in filled.items() if kind <= beside]
    if not (places := [place for place, line in enumerate(lines) if column in filled[line]]):
        return []
    # It takes three values to show an interval. With fewer, every row should have a value.
    period = statistics.median_low(after - before for before, after in pairwise(places)) if len(places) > 2 else 1
    gaps = pairwise([-1, *places, len(lines)])
    return [lines[place] for before, after in gaps for place in range(before + period, after, period)]


def _check_header(header: list[str], columns: Collection[str], name: str, mask: Callable[[str], str]) -> None:
    for column in columns:
        if column not in header:
            names = listing([repr(mask(cell)[:60]) for cell in header], 8)
            raise Unusable(f"{name} has no column {column!r}; its first line has {names}")
        if header.count(column) > 1:
            raise Unusable(f"{name} has several columns called {column!r}")
