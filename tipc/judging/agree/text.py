"""Compares two text files line by line.

Numbers must be within the tolerance. Spacing is ignored, and all other text must be equal.
"""

import io
import math
import re
from collections.abc import Generator
from contextlib import closing
from itertools import zip_longest

from tipc.judging.agree.differences import Differences, File, Mismatch, distance
from tipc.judging.files import Unusable, opened

# Digits in a name, a date or a version are text, as in img_12.jpg. A decimal may have a unit, as in 1.5ms.
# An integer may end a sentence. One of over 100 digits is text, as a float would lose most of them.
_TOKEN = re.compile(
    r"""(?P<integer> [-+]?[0-9]{1,100}+ \.?+ ) (?![.\w]|-\w)
      | (?P<decimal> [-+]? (?![0-9]{101})
        (?> (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][-+]?[0-9]+)? | (?i:nan|inf(?:inity)?) ) ) (?![.-]?\w)
      | (?P<measure> [-+]?[0-9]++\.[0-9]++ ) (?=[^\W\d_]{1,5}\b(?!\.\w))
      | (?> \w+ (?:[.-]\w+)* )
      | \S
    """,
    re.VERBOSE,
)


def compare_text(ours: File, theirs: File, found: Differences) -> None:
    with closing(_lines(ours)) as our_lines, closing(_lines(theirs)) as their_lines:
        pairs, has_values = zip_longest(our_lines, their_lines), False
        for paired, (line, expected) in enumerate(pairs):
            if line is None or expected is None:
                counts = paired, paired + 1 + sum(found.checkpoint() is None for _ in pairs)
                raise Mismatch("it has {:,} lines instead of {:,}".format(*counts if line is None else counts[::-1]))
            _compare_line(line[0], line[1], expected[1], found)
            has_values = has_values or bool(line[1].strip("[](){}, \t"))
    if not (has_values or found.differing):
        found.total = 0


def _compare_line(number: int, line: str, expected: str, found: Differences) -> None:
    for one, other in zip_longest(_TOKEN.finditer(line), _TOKEN.finditer(expected)):
        found.checkpoint()
        if one and other and one.lastgroup and other.lastgroup:
            value, wanted = _number(one), _number(other)
            if not found.agree(value, wanted):
                found.add(f"line {number}, column {one.start() + 1}", value, wanted, distance(value, wanted))
            continue
        found.total += 1
        if one and other and one[0] == other[0]:
            continue
        shown = "", ""
        if found.is_worst(math.inf):
            shown = _excerpt(line, one, found), _excerpt(expected, other, found)
        found.add(f"line {number}", *shown)


def _number(token: re.Match[str]) -> float:
    return int(token[0].removesuffix(".")) if token.lastgroup == "integer" else float(token[0])


def _excerpt(line: str, token: re.Match[str] | None, found: Differences) -> str:
    return found.quoted(line, token.start() if token else len(line))


def _lines(file: File) -> Generator[tuple[int, str], None, None]:
    """Yields the line number and the text of each line that is not empty."""
    with opened(*file) as stream:
        for number, line in enumerate(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape"), 1):
            if "\0" in line:
                raise Unusable(f"{file.name} is not UTF-8 text, and its name does not end in .npy, .npz or .json")
            if line := line.rstrip():
                yield number, line
