"""Refuses an expression that would take too much time or memory.

Each expression has a budget of operations. Large inputs and results make a call cost more. A call that can
be very slow, such as `wordwrap`, is charged for its worst case before it runs. Counting operations gives the same
verdict on every machine, which a time limit would not.
"""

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
from tipc.matrix.worst_case import worst_case

MAX_OPERATIONS = 500_000  # Handling one list entry is one operation.
_CHARACTER = 1 / 20
_CALL = 20
_budget = threading.local()


def metered(work: Callable[[], Any], reads: Sequence[tuple[object, int]]) -> Any:
    """Evaluates one expression by calling `work`. Raises `OverLimit` if that takes too many operations.

    Reading a variable costs operations too. `reads` has a `(value, number of uses)` pair for each variable.
    """
    _budget.left = MAX_OPERATIONS
    for value, times in reads:
        _pay_for(value, times)
    return _pay_for_result(work())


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
        _pay(worst_case(operator, left, [right]) * _CHARACTER)
        return _pay_for_result(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(function, StrictUndefined):
            subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
            name = getattr(function, "__name__", "")
            if isinstance(subject, str) and name in ("format", "format_map"):
                _pay(len(subject))
                _FormatCheck(self).vformat(subject, args, args[0] if name == "format_map" and args else kwargs)
            else:
                _pay_for_call(name, subject, *args, *kwargs.values())
        return _pay_for_result(super().call(context, function, *args, **kwargs))

    def getitem(self, obj: Any, argument: Any) -> Any:
        _pay(4)  # A filter's `attribute="a.b.c"` comes here for each word and each entry.
        return super().getitem(obj, argument)


class _FormatCheck(SandboxedFormatter):
    """Tries out a call of `str.format`, and refuses a field that is too wide, as in `'{:{}}'.format(1, 10**10)`."""

    def format_field(self, value: Any, format_spec: str) -> str:
        check_size(sum(map(int, re.findall(r"\d+", format_spec))))
        return str(_pay_for_result(super().format_field(value, format_spec)))


def _metering(name: str, function: Any) -> Any:
    first = int(hasattr(function, "jinja_pass_arg"))  # Jinja passes itself to some filters, before their subject.

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        _pay_for_call(name, *args[first:], *kwargs.values())
        return _pay_for_result(function(*args, **kwargs))

    return call


def _pay_for_call(name: str, subject: Any, *arguments: Any) -> None:
    for value in (subject, *arguments):
        _pay_for(value)
    _pay(_CALL + worst_case(name, subject, arguments) * _CHARACTER)


def _pay_for_result(result: Any) -> Any:
    if isinstance(result, Iterator):  # Its size is unknown until it has run.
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
