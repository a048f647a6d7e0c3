"""Reads the columns of a CSV file whose first line names them."""

import csv
import io
from collections.abc import Callable, Collection, Iterator

from tipc.errors import count, listing
from tipc.execute.checks.evidence import Evidence
from tipc.execute.checks.files import Unusable, opened


def rows(path: str, name: str, columns: Collection[str], evidence: Evidence, start: int) -> Iterator[dict[str, str]]:
    """The cells of these columns in each row from the byte at `start` on.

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
    try:
        for row in reader:
            evidence.checkpoint()
            # A job that appends may write the header again.
            if not any(cells := [cell.strip() for cell in row]) or cells == header:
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
                yield found
    except csv.Error as error:
        raise Unusable(f"{name} is not valid CSV: {error} at line {reader.line_num}") from None


def _check_header(header: list[str], columns: Collection[str], name: str, mask: Callable[[str], str]) -> None:
    for column in columns:
        if column not in header:
            names = listing([repr(mask(cell)[:60]) for cell in header], 8)
            raise Unusable(f"{name} has no column {column!r}; its first line has {names}")
        if header.count(column) > 1:
            raise Unusable(f"{name} has several columns called {column!r}")
