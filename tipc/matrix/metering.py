"""Refuses an expression that would take too much time or memory, before it does.

Jinja has no loops in expressions, so only calls and the operators `*`, `**` and `%` can turn a small input into a large
result. Each expression has a budget of operations, and each call or operator is charged for the size of its input and
its result. The few that can do far more work than that are charged for their worst case in advance. Unlike a time
limit, a count refuses the same expressions on every machine.
"""

import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import islice
from typing import Any

from jinja2 import StrictUndefined
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter

from tipc.matrix.limits import MAX_ENTRIES, OverLimit, Size, check_digits, check_size, size_of
from tipc.matrix.words import raw

MAX_OPERATIONS = 500_000  # Handling one list entry is one operation.
_CHARACTER = 1 / 20
_CALL = 20

# These filters and methods take a width or a count, and make a result of that size.
_PADDING = {"batch", "center", "ljust", "rjust", "slice", "to_bytes", "zfill"}
# These can insert their width, or their argument, at each character of their text.
_INDENTING = {"expandtabs", "indent", "tojson"}
# These can compare or replace each character of their text with a whole argument.
_SEARCHING = {"lstrip", "replace", "rfind", "rindex", "rpartition", "rsplit", "rstrip", "strip", "translate", "trim"}
# These go through a list, or the letters of a text, in Python, and can use their arguments at each step.
_LOOPING = {"batch", "groupby", "join", "list", "max", "min", "sort", "title", "unique", "urlencode", "wordcount"}
# The time of these can grow with the square of their text's length.
_QUADRATIC = {"encode", "decode", "pprint", "striptags", "unescape", "urlize", "wordwrap"}

_PERCENT_WIDTH = re.compile(r"[%)][-#0 +]*(\*|\d*)(?:\.(\*|\d*))?")
_budget = threading.local()


def metered(work: Callable[[], Any], reads: Sequence[tuple[object, int]]) -> Any:
    """Calls `work`, which evaluates one expression, with a fresh budget.

    `reads` has a pair for each name in the expression: the name's value, and how often the name occurs.
    """
    _budget.left = MAX_OPERATIONS
    for value, times in reads:
        _pay_for(value, times)
    return _checked(work())


class MeteredEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        # The optimizer would work out constants while it compiles, outside any budget.
        super().__init__(undefined=StrictUndefined, optimized=False)
        self.globals.clear()
        self.filters["raw"] = raw
        del self.filters["random"]  # A plan must come out the same every time.
        self.filters = {name: _metering(name, function) for name, function in self.filters.items()}
        self.tests = {name: _metering(name, function) for name, function in self.tests.items()}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and abs(left) > 1:
            check_digits(math.log10(abs(left)) * max(min(right, 10**9), 0))
        elif operator == "%":
            _check_percent(left, right)
        elif operator == "*":
            for value, times in ((left, right), (right, left)):
                if isinstance(times, int) and isinstance(value, str | bytes | list | tuple):
                    check_size(*(amount * times for amount in _pay_for(value)))
        return _checked(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(function, StrictUndefined):
            subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
            name, values = getattr(function, "__name__", ""), [subject, *args, *kwargs.values()]
            _pay_for_call(name, *(values[::-1] if name == "join" else values))  # The filter `join` has its list first.
            if isinstance(subject, str) and name in ("format", "format_map"):
                _pay(len(subject))
                _FormatCheck(self).vformat(subject, args, args[0] if name == "format_map" and args else kwargs)
        return _checked(super().call(context, function, *args, **kwargs))

    def getitem(self, obj: Any, argument: Any) -> Any:
        _pay(4)  # A filter's `attribute="a.b.c"` comes here for each word and each entry.
        return super().getitem(obj, argument)


class _FormatCheck(SandboxedFormatter):
    """Formats a string on trial, and refuses any field that would be too large.

    Reading the format string is not enough, since a width may come from an argument, as in `{:{}}`.
    """

    def format_field(self, value: Any, format_spec: str) -> str:
        check_size(sum(map(int, re.findall(r"\d+", format_spec))))
        return str(_checked(super().format_field(value, format_spec)))


def _metering(name: str, function: Any) -> Any:
    first = int(hasattr(function, "jinja_pass_arg"))  # Jinja passes itself to some filters, before their subject.

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        subject, *rest = args[first:]
        _pay_for_call(name, subject, *rest, *kwargs.values())
        if name in ("format", "odd", "even", "divisibleby"):  # Each applies `%` to its subject.
            _check_percent(str(subject) if name == "format" else subject, (*rest, *kwargs.values()))
        return _checked(function(*args, **kwargs))

    return call


def _pay_for_call(name: str, subject: Any, *arguments: Any) -> None:
    """Charges the budget for the input of a filter, test or method, and for its worst-case work on that input."""
    length, entries = _pay_for(subject)
    argument_length = sum(_pay_for(each).characters for each in arguments)
    width = max((abs(each) for each in arguments if isinstance(each, int)), default=0)
    _pay(_CALL)
    if name in _PADDING:
        check_size(width)
    if name in _INDENTING:
        check_size(width)
        _pay(length * (argument_length + width) * _CHARACTER)
    elif name == "replace" and all(isinstance(each, str) for each in (subject, *arguments[:2])):
        # A long text may go into a long template, so only the matches count. Keywords may put `new` before `old`.
        _pay(max(map(subject.count, arguments[:2]), default=0) * argument_length * _CHARACTER)
    elif name in _SEARCHING:
        _pay(length * argument_length * _CHARACTER)
    elif name in _LOOPING:
        _pay((entries or length) * (1 + argument_length * _CHARACTER))
    elif name in _QUADRATIC:
        _pay(length * (length + argument_length) * _CHARACTER)
    elif name == "round":
        check_digits(width)
    elif name == "sum" and any(isinstance(each, list | tuple) for each in arguments):
        _pay(entries * (entries + argument_length) / 200)  # Each list is added to a copy of those before it.


def _check_percent(template: Any, values: Any) -> None:
    if not isinstance(template, str | bytes):
        return
    text = str(template)
    _pay(text.count("%") * (1 + size_of(values).characters * _CHARACTER) + text.count(")"))
    widths = [width for pair in _PERCENT_WIDTH.findall(text) for width in pair if width]
    if "*" in widths and isinstance(values, tuple):  # The widths are among the values.
        widths += [abs(value) for value in values if isinstance(value, int)]
    check_size(sum(int(width) for width in widths if width != "*"))


def _checked(result: Any) -> Any:
    """Returns `result` after charging the budget for it and checking its size.

    An iterator is turned into a list first, so that its size is known.
    """
    if isinstance(result, Iterator):
        result = list(islice(result, MAX_ENTRIES + 1))
    size = _pay_for(result)
    check_size(*size)
    if isinstance(result, int):
        check_digits(size.characters)
    return result


def _pay_for(value: object, times: int = 1) -> Size:
    size = size_of(value)
    _pay(times * (size.entries + size.characters * _CHARACTER))
    return size


def _pay(operations: float) -> None:
    _budget.left -= operations
    if _budget.left < 0:
        raise OverLimit(f"an expression may take at most {MAX_OPERATIONS:,} operations")
