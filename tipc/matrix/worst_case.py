"""Estimates the cost of one operation in a Jinja expression, such as `*` or `| sort`, without running it."""

import math
import re
from collections.abc import Sequence
from typing import Any

from tipc.matrix.limits import check_digits, check_size, size_of

_PERCENT_WIDTH = re.compile(r"[%)][-#0 +]*(\*|\d*)(?:\.(\*|\d*))?")
_STEP = 20  # One step of a loop in Python takes as long as handling this many characters.


def worst_case(name: str, subject: Any, arguments: Sequence[Any]) -> int:
    """Estimates an operation's highest possible cost, in characters processed.

    Raises `OverLimit` for an operation whose result would be too large, such as `'x' * 10**10`.
    """
    # The estimate leaves out the cost of reading the input once.
    (length, entries), given = size_of(subject), sum(size_of(each).characters for each in arguments)
    number = max((abs(each) for each in arguments if isinstance(each, int)), default=0)
    match name:
        case "**" if isinstance(subject, int) and isinstance(arguments[0], int) and abs(subject) > 1:
            check_digits(math.log10(abs(subject)) * max(min(arguments[0], 10**9), 0))
        case "round":
            check_digits(number)
        case "*":
            for value, times in ((subject, arguments[0]), (arguments[0], subject)):
                if isinstance(times, int) and isinstance(value, str | bytes | list | tuple):
                    check_size(*(amount * times for amount in size_of(value)))
        case "%" | "format" | "odd" | "even" | "divisibleby" if not isinstance(subject, int | float):
            text = str(subject)  # Each of these applies `%` to its subject.
            check_size(_percent_widths(text, arguments))
            return text.count("%") * (_STEP + given) + text.count(")") * _STEP
        case "batch" | "center" | "ljust" | "rjust" | "slice" | "to_bytes" | "zfill":
            check_size(number)
            return number * given if name == "batch" else 0  # `batch` can fill a row with its second argument.
        case "expandtabs" | "indent" | "tojson":
            check_size(number)
            return length * (given + number)
        case "replace" if all(isinstance(each, str) for each in (subject, *arguments[:2])):
            # Only the matches count, so that a long text may go into a long template. Keywords may put `new` first.
            return max(map(str(subject).count, arguments[:2]), default=0) * given
        case "groupby" | "join" | "max" | "min" | "sort" | "unique":
            return (entries or length) * (_STEP + given)
        case "replace" | "translate" | "trim" | "strip" | "lstrip" | "rstrip":
            return length * given
        case "rfind" | "rindex" | "rpartition" | "rsplit":
            return length * given
        case "encode" | "decode" | "pprint" | "striptags" | "unescape" | "urlize" | "wordwrap":
            return length * (length + given)
        case "sum" if any(isinstance(each, list | tuple) for each in arguments):
            return entries * (entries + given) // 10  # Each list is added to a copy of those before it.
    return 0


def _percent_widths(template: str, arguments: Sequence[Any]) -> int:
    widths = [width for pair in _PERCENT_WIDTH.findall(template) for width in pair if width]
    if "*" in widths:  # The widths are among the values.
        values = arguments[0] if arguments and isinstance(arguments[0], tuple) else arguments
        widths += [abs(value) for value in values if isinstance(value, int)]
    return sum(int(width) for width in widths if width != "*")
