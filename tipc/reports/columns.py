"""Lines up a table for the terminal.

Every run ends with one, and importing `tabulate` for that would add a fifth to the time of a short run.
"""

from collections.abc import Sequence


def in_columns(heading: Sequence[str], rows: Sequence[Sequence[str]], names: int) -> str:
    """The first `names` columns stand to the left, and the rest, which hold numbers, to the right."""
    widths = [max(len(title) + 2, *(len(row[column]) for row in rows)) for column, title in enumerate(heading)]

    def line(cells: Sequence[str]) -> str:
        columns = enumerate(zip(cells, widths, strict=True))
        return "  ".join(cell.ljust(width) if n < names else cell.rjust(width) for n, (cell, width) in columns).rstrip()

    return "\n".join(map(line, (heading, ["-" * width for width in widths], *rows)))
