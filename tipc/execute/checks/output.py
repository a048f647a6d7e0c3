"""Searches a job's output for its metrics and for `fail_on`."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tipc.execute.checks.files import Checkpoint
from tipc.execute.checks.labels import labelled_values
from tipc.execute.checks.numbers import located_values, matches, to_float
from tipc.execute.checks.series import Series
from tipc.model.rules import Rules
from tipc.text import strip_controls

# A longer line is searched in overlapping pieces, since a pattern such as `.*x` takes the square of its length.
LONGEST_LINE = 1 << 14
_CONTEXT = 1024  # what a piece shows on either side of the part that it answers for
_LONGEST_ESCAPE = 64


class Piece(NamedTuple):
    """A line, or part of one. A value that begins outside `start` and `end` belongs to another piece."""

    text: str
    start: int = 0
    end: float = math.inf


def read_output(
    rules: Rules, pieces: Iterator[Piece], series: Mapping[str, Series], mask: Callable[[str], str]
) -> list[str]:
    """Adds each metric's values to its series. Returns a problem for each `fail_on` that matched."""
    problems: list[str] = []
    unmatched = list(rules.fail_on)
    readers = [
        (labelled_values if metric.label else located_values, source, series[metric.name])
        for metric in rules.metrics
        if (source := metric.label or metric.pattern)
    ]
    for line, own_start, own_end in pieces:
        for read, source, values in readers:
            for place, text in read(source, line).items():
                if own_start <= place < own_end:
                    values.add(to_float(text), text)
        for pattern in unmatched:
            if hits := matches(pattern, line):
                start = len(mask(line[: hits[0].start()]))
                excerpt = mask(line)[max(start - 80, 0) : start + 120].strip()
                problems.append(f"fail_on: {pattern!r} matched {excerpt!r}")
                unmatched = [other for other in unmatched if other != pattern]
    return problems


def log_pieces(log: str, checkpoint: Checkpoint) -> Iterator[Piece]:
    """The output as plain lines, where a carriage return ends one too."""
    with open(log, encoding="utf-8", errors="replace") as stream:
        rest, start = "", 0
        while chunk := stream.read(LONGEST_LINE):
            whole, newline, rest = (rest + chunk).rpartition("\n")
            for line in strip_controls(whole).split("\n") if newline else ():
                checkpoint()
                yield Piece(line, start)
                start = 0
            if len(rest) > LONGEST_LINE:
                checkpoint()
                # An escape sequence at the very end may not be whole yet.
                cut = escape if (escape := rest.rfind("\x1b", -_LONGEST_ESCAPE)) >= 0 else len(rest)
                text, held = strip_controls(rest[:cut]), rest[cut:]
                if len(text) > 2 * _CONTEXT:
                    yield Piece(text, start, len(text) - _CONTEXT)
                    text, start = text[-2 * _CONTEXT :], _CONTEXT
                rest = text + held
        if rest:
            yield Piece(strip_controls(rest), start)
