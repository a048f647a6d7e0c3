"""Limits the size of computed values, so that a template such as `{{ 'x' * 10**12 }}` cannot exhaust memory."""

from collections.abc import ItemsView, KeysView, ValuesView
from typing import NamedTuple

from tipc.model.values import BadValue

MAX_CHARACTERS = 1_000_000
MAX_ENTRIES = 100_000
MAX_DIGITS = 1000
MAX_NESTING = 10
MAX_ALL_VARS = 20_000_000  # This counts the characters in all the vars of one job.
MAX_EXPRESSION = 100_000  # This counts characters as written.

_COLLECTIONS = (list, tuple, set, KeysView, ValuesView, ItemsView)


class OverLimit(BadValue):
    """Raised when a value is too large, or takes too much work to compute.

    Other errors in a var are reported only if a job uses the var. This error stops tipc at once, since going on to
    compute many more oversized vars would be slow.
    """


class Size(NamedTuple):
    characters: int  # This is about the value's length as text.
    entries: int = 0  # This counts the entries of lists and tables at any depth.


def size_of(value: object, depth: int = 0) -> Size:
    if isinstance(value, str | bytes):
        return Size(len(value))
    if isinstance(value, int):
        return Size(value.bit_length() * 3 // 10 + 1)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if not isinstance(value, _COLLECTIONS):
        return Size(20)
    if depth >= MAX_NESTING:
        raise OverLimit(f"lists may be nested at most {MAX_NESTING} deep")
    characters = len(value)
    entries = len(value) + (4 if depth else 0)  # An inner list takes as long to handle as five plain entries.
    for item in value:
        # The two common cases are spelt out, as a call for each entry would take five times as long.
        if type(item) is str:
            characters += len(item)
        elif type(item) is int:
            characters += item.bit_length() * 3 // 10 + 1
        else:
            inner = size_of(item, depth + 1)
            characters, entries = characters + inner.characters, entries + inner.entries
    return Size(characters, entries)


def check_size(characters: float, entries: float = 0) -> None:
    if entries > MAX_ENTRIES:
        raise OverLimit(f"a list may have at most {MAX_ENTRIES:,} entries")
    if characters > MAX_CHARACTERS:
        raise OverLimit(f"a value may grow to at most {MAX_CHARACTERS:,} characters")


def check_digits(digits: float) -> None:
    if digits > MAX_DIGITS:
        raise OverLimit(f"a number may have at most {MAX_DIGITS:,} digits")
