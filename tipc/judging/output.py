"""Searches a job's output for its metrics and for `fail_on`."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tipc.judging.files import Checkpoint
from tipc.judging.labels import is_heading, labelled_values, table_cell
from tipc.judging.numbers import located_values, matches, outline
from tipc.judging.quantities import to_quantity
from tipc.judging.series import MetricValue, Series, Unreadable, measured
from tipc.model.rules import Metric, Rules
from tipc.text import strip_controls

# A longer line is searched in overlapping pieces, since a pattern such as `.*x` takes quadratic time.
LONGEST_LINE = 1 << 14
_CONTEXT = 1024  # A piece overlaps each neighbour by this many characters.
_LONGEST_ESCAPE = 64
# This also matches a NaN that touches another rank's output.
_NOT_FINITE = r"(?i:(?<![A-Za-z_])(?:nan(?![o_])|inf(?:inity)?(?![oe_]))|nan\b)"
_ANY_NAN = re.compile(_NOT_FINITE)
_NAN_WITH_LABEL = re.compile(rf"[=:]\s*['\"]?-?{_NOT_FINITE}")
_INFINITE_SETTING = re.compile(r"(?<=[\w'\"])(?:=|: )-?inf\b")  # An example is `Namespace(loss='ce', max_norm=inf)`.
_NAN_AFTER_VALUE = re.compile(r"\s*[-+0-9.e]+[\s,(]*-?(?:nan|NaN)[\s)]*$")
# A no-break space counts as a plain one, unless it sets thousands apart.
_NO_BREAK_SPACE = re.compile(r"(?<![0-9])\u00a0|\u00a0(?![0-9]{3})")
# tipc cannot convert these units. A word before `=` or `:` is the next label, and not a unit.
_FOREIGN_UNIT = re.compile(
    r"[\])]*\s*[\[(]?(?:%|(?:(?i:week|wk|month|year|yr|cycle)s?|[mkMG]?(?:Wh?|J|Hz))\b(?!\s?[=:]))"
)
_NAN = MetricValue(math.nan, "nan")


class Piece(NamedTuple):
    """Holds a line of a log, or a piece of a very long line.

    Neighbouring pieces overlap. To avoid counting a value twice, each piece owns the values that begin between its
    `start` and `end`.
    """

    text: str
    start: int = 0
    end: float = math.inf


class _Reader:
    """Collects one metric's values from the lines of a log."""

    def __init__(self, metric: Metric, series: Series) -> None:
        self._series, self._source = series, metric.label or metric.pattern or ""
        self._read = labelled_values if metric.label else located_values
        around = outline(metric.pattern or "")
        self._unit, self._named_unit = metric.unit or "", around.unit
        # A pattern may be meant to gather all the numbers of a line, for a statistic.
        self._one_per_line = bool(metric.label) or (around.has_words and metric.take in ("first", "last", "curve"))
        self._watched_lines = 0.0  # For this many more lines, an unlabelled NaN may be this metric's.
        self._has_table_row = False

    def read(self, line: str, own_start: int, own_end: float) -> None:
        texts = self._read(self._source, line)
        if texts and self._read is labelled_values and (cell := table_cell(self._source, line)):
            # `| loss | acc |` is a header. But after a row such as `| loss | 0.3 |`, a word stands in place of a value.
            if is_heading(cell) and not self._has_table_row:
                texts = {}
            else:
                self._has_table_row = True
        if not (texts or self._watched_lines):
            return
        values = {place: self._value(text, line, place) for place, text in texts.items()}
        if self._one_per_line and len(values) > 1:
            values = _unless_different(values, line)
        for place, value in values.items():
            if own_start <= place < own_end:
                self._series.add(value, line, place)
        if self._has_stray_nan(line, values):
            self._series.note_not_finite(_NAN)

    def _value(self, text: str, line: str, place: int) -> MetricValue | Unreadable:
        """Parses the text of a value, and converts it to the metric's unit.

        With the pattern `took (.+) ms`, a bare `12` is read as 12 ms.
        """
        unit = self._unit or self._named_unit
        if self._unit and not self._named_unit and self._has_foreign_unit(text, line, place):
            return Unreadable(f"the word after it is not a unit that converts to {unit}", line, place)
        if self._named_unit and (found := to_quantity(text)):
            if not found.unit:
                text += f" {self._named_unit}"
            elif found.unit.startswith(self._named_unit):  # The pattern names only the start, as in MB for MB/s.
                unit = self._unit
        return printed_value(text, unit) or Unreadable(
            _why_unreadable(text, unit, self._read is labelled_values), line, place
        )

    def _has_foreign_unit(self, text: str, line: str, place: int) -> bool:
        """Says whether the number `text` is followed by a unit that tipc cannot convert, as in `2 weeks`."""
        if not (found := to_quantity(text)) or found.unit or not math.isfinite(found.value):
            return False
        return bool(_FOREIGN_UNIT.match(line, line.find(text, max(place - len(text) + 1, 0)) + len(text)))

    def _has_stray_nan(self, line: str, values: Mapping[int, MetricValue | Unreadable]) -> bool:
        """Says whether the line has a stray NaN, which could be this metric's value cut off from its label.

        That happens when a printed tensor wraps onto the next line, or when another process's output cuts in.
        """
        is_unreadable = any(isinstance(value, Unreadable) for value in values.values())
        if is_unreadable:
            self._watched_lines = math.inf if len(values) > 1 else max(self._watched_lines, 2)
        if not self._watched_lines:
            return ("nan" in line or "NaN" in line) and any(_NAN_AFTER_VALUE.match(line, place) for place in values)
        self._watched_lines -= 1
        return bool(_ANY_NAN.search((_INFINITE_SETTING if is_unreadable else _NAN_WITH_LABEL).sub("", line)))


def _unless_different(values: dict[int, MetricValue | Unreadable], line: str) -> dict[int, MetricValue | Unreadable]:
    """Marks a metric's values as unreadable when one line gives two different ones, as in `acc: 0.1, best acc: 0.9`."""
    numbers = {place: value for place, value in values.items() if isinstance(value, MetricValue)}
    if len(numbers) == len(values) and len({(each.value, each.unit) for each in numbers.values()}) == 1:
        return values
    why = "the line has several different values"
    # NaN and infinity are kept, so that they still fail the job.
    finite = [place for place, each in numbers.items() if math.isfinite(each.value)]
    return values | {place: Unreadable(why, line, place) for place in finite}


def printed_value(text: str, unit: str) -> MetricValue | None:
    """Parses a printed value and converts it to `unit`, if one is given. Returns `None` if it cannot be read."""
    if (found := to_quantity(text, unit)) is None:
        return None
    if not math.isfinite(found.value):
        return MetricValue(found.value, text, found.unit)
    return (measured(*found) if unit else MetricValue(found.value, text, found.unit)).as_printed(text)


def _why_unreadable(text: str, unit: str, has_label: bool) -> str:
    if to_quantity(text):
        return f"it cannot be converted to {unit}"
    if not unit and to_quantity(text, "s"):
        return 'a time in several parts needs a `unit`, such as "s"'
    return "it is not one number" if text or has_label else "the pattern finds no number there"


def read_output(
    rules: Rules, pieces: Iterator[Piece], series: Mapping[str, Series], mask: Callable[[str], str]
) -> list[str]:
    """Reads each metric's values from a log into `series`. Returns a message for each `fail_on` that matched."""
    problems: list[str] = []
    unmatched = list(rules.fail_on)
    readers = [_Reader(metric, series[metric.name]) for metric in rules.metrics if not metric.file]
    for line, own_start, own_end in pieces:
        plain = _NO_BREAK_SPACE.sub(" ", line) if "\u00a0" in line else line
        for reader in readers:
            reader.read(plain, own_start, own_end)
        for pattern in unmatched:
            if hits := matches(pattern, line):
                problems.append(f"fail_on: {pattern!r} matched {excerpt(line, hits[0].start(), mask)!r}")
                unmatched = [other for other in unmatched if other != pattern]
    return problems


def excerpt(line: str, place: int, mask: Callable[[str], str]) -> str:
    start = len(mask(line[:place]))
    return mask(line)[max(start - 80, 0) : start + 120].strip()


def log_pieces(log: str, checkpoint: Checkpoint) -> Iterator[Piece]:
    """Yields the log's lines without control characters. A very long line comes as several overlapping pieces."""
    with open(log, encoding="utf-8", errors="replace") as stream:  # This also ends a line at a carriage return.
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
