"""A Jinja sandbox that counts an expression's work, and refuses a large result before it is made.

Jinja has no loops in expressions, so work comes only from operators, filters, tests and methods. Each is charged for
what it reads and gives. Counting, unlike a clock, refuses the same expressions on every machine.
"""

import math
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter

from tipc.matrix.limits import OverLimit, Size, check_digits, check_size, size_of
from tipc.matrix.words import raw

MAX_STEPS = 500_000  # one for each list entry or 20 characters handled, and 20 for each call
_CHARACTERS_PER_STEP = 20
_CALL = 20

# These go through a text letter by letter, in Python.
_BY_LETTER = frozenset({"batch", "indent", "join", "list", "slice", "title", "translate", "urlencode", "wordcount"})
# The time of these can grow with the square of the text's length,
_QUADRATIC = frozenset({"encode", "decode", "pprint", "striptags", "unescape", "urlize", "wordwrap"})
# and that of these with its length times their argument's.
_SEARCHING = frozenset({"lstrip", "rfind", "rindex", "rpartition", "rsplit", "rstrip", "strip", "trim"})
_PERCENT_WIDTH = re.compile(r"[%)][-#0 +]*(\*|\d*)(?:\.(\*|\d*))?")


class _Meter(threading.local):
    left: float = 0

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0:
            raise OverLimit(f"an expression may take at most {MAX_STEPS:,} operations")

    def read(self, value: object, times: int = 1) -> Size:
        size = size_of(value)
        self.spend(times * (size.entries + size.characters / _CHARACTERS_PER_STEP))
        return size

    def result(self, value: Any) -> Any:
        """A lazy result becomes a list, so that it is paid for here."""
        if isinstance(value, Iterator):
            items, value = value, []
            for item in items:
                value.append(item)
                check_size(0, len(value))
        size = self.read(value)
        check_size(*size)
        if isinstance(value, int):
            check_digits(size.characters)
        return value


_METER = _Meter()


def metered(work: Callable[[], Any], reads: Sequence[tuple[object, int]]) -> Any:
    """Works out one expression. `reads` are the values of its names, each with how often it names them."""
    _METER.left = MAX_STEPS
    for value, times in reads:
        _METER.read(value, times)
    return _METER.result(work())


class MeteredEnvironment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self) -> None:
        # The optimizer would work out constants while it compiles.
        super().__init__(undefined=StrictUndefined, optimized=False)
        self.globals.clear()
        self.filters["raw"] = raw
        del self.filters["random"]  # a plan must come out the same every time
        self.filters = {name: _metering(name, function) for name, function in self.filters.items()}
        self.tests = {name: _metering("is " + name, function) for name, function in self.tests.items()}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator in ("+", "%") and isinstance(left, int | float):  # the usual case, and one that cannot grow
            return super().call_binop(context, operator, left, right)
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and abs(left) > 1:
            check_digits(math.log10(abs(left)) * max(min(right, 10**9), 0))
        elif operator == "%" and isinstance(left, str | bytes):
            _check_percent(left, right)
        elif operator == "*":
            for value, times in ((left, right), (right, left)):
                if isinstance(times, int) and isinstance(value, str | bytes | list | tuple):
                    check_size(*(amount * times for amount in _METER.read(value)))
        return _METER.result(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(function, StrictUndefined):
            subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
            name = getattr(function, "__name__", "")
            if name == "join" and len(args) == 1:  # the filter has them the other way round
                _before_call(name, args[0], [subject], {})
            else:
                _before_call(name, subject, args, kwargs)
            if isinstance(subject, str) and name in ("format", "format_map"):
                _FormatCheck(self).vformat(subject, args, args[0] if name == "format_map" and args else kwargs)
        return _METER.result(super().call(context, function, *args, **kwargs))

    def getitem(self, obj: Any, argument: Any) -> Any:
        _METER.spend(4)  # `attribute="a.b.c"` comes here for each word and each entry
        return super().getitem(obj, argument)

    def getattr(self, obj: Any, attribute: str) -> Any:
        _METER.spend(4)
        return super().getattr(obj, attribute)


class _FormatCheck(SandboxedFormatter):
    """Goes through `str.format` once beforehand, since a width may itself be put together from fields."""

    _characters = 0

    def format_field(self, value: Any, format_spec: str) -> str:
        _METER.spend(_CALL)
        check_size(sum(map(int, re.findall(r"\d+", format_spec))))
        text = str(super().format_field(value, format_spec))
        self._characters += len(text)
        check_size(self._characters)
        return text


def _metering(name: str, function: Any) -> Any:
    first = int(hasattr(function, "jinja_pass_arg"))  # Jinja hands some filters itself before their subject

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        subject, *rest = args[first:]
        _before_call(name, subject, rest, kwargs)
        if name == "format":
            _check_percent(str(subject), kwargs or tuple(rest))
        elif name in ("is odd", "is even", "is divisibleby") and isinstance(subject, str | bytes):
            _check_percent(subject, rest[0] if rest else 2)  # they apply `%` to whatever they get
        return _METER.result(function(*args, **kwargs))

    return call


def _before_call(name: str, subject: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """For the filter or method of this name."""
    arguments = [*args, *kwargs.values()]
    size = _METER.read(subject)
    text = sum(_METER.read(each).characters for each in arguments if not isinstance(each, int))
    width = max((abs(each) for each in arguments if isinstance(each, int)), default=0)
    pieces = size.entries or size.characters
    _METER.spend(_CALL + (pieces if name in _BY_LETTER else 0))
    if name in _QUADRATIC:
        _METER.spend(size.characters**2 / _CHARACTERS_PER_STEP)
    elif name in _SEARCHING:
        _METER.spend(size.characters * text / 200)
    match name:
        case "center" | "ljust" | "rjust" | "zfill" | "to_bytes":
            check_size(width)
        case "batch" | "slice":
            check_size(0, width)
            _METER.spend(width * 4)
        case "groupby" | "sort" | "unique" | "min" | "max":  # each entry gets a key, which may be a long default
            check_size(0, pieces)
            _METER.spend(pieces * (2 + text / _CHARACTERS_PER_STEP))
        case "round":
            check_digits(width)
        case "join" | "wordwrap" | "urlize":
            check_size(pieces * text)
        case "indent":
            check_size((len(str(subject).splitlines()) + 1) * (width + text))
        case "expandtabs":
            check_size(_as_str(subject).count("\t") * (width or 8))
        case "tojson":
            check_size((size.entries + 1) * (width + text))
            _METER.spend(size.entries * 4)
        case "replace":
            old, new = (_as_str(_argument(args, kwargs, index, key)) for index, key in enumerate(("old", "new")))
            check_size(_as_str(subject).count(old) * max(len(new) - len(old), 0))
        case "translate":
            table = args[0].values() if args and isinstance(args[0], dict) else args[0] if args else ()
            check_size(size.characters * max((len(each) for each in table if isinstance(each, str)), default=1))
        case "sum" if any(isinstance(each, list | tuple) for each in arguments):
            _METER.spend(size.entries * (size.entries + text) / 200)  # each list is added to a copy of the rest


def _argument(args: Sequence[Any], kwargs: Mapping[str, Any], index: int, name: str) -> Any:
    return args[index] if index < len(args) else kwargs.get(name, "")


def _as_str(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _check_percent(template: str | bytes, values: Any) -> None:
    text = _as_str(template)
    fields = text.count("%")
    _METER.spend(fields + text.count(")"))
    widths = [width for pair in _PERCENT_WIDTH.findall(text) for width in pair if width]
    total = sum(int(width) for width in widths if width != "*")
    if "*" in widths and isinstance(values, tuple):
        total += sum(abs(value) for value in values if isinstance(value, int))
    if isinstance(values, dict):  # one entry can fill every field
        total += fields * max((_METER.read(value).characters for value in values.values()), default=0)
    check_size(total)
