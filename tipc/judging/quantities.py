"""Reads printed numbers that have a multiplier or a unit, such as `1.2k`, `850 ms` or `2min 3s`."""

import re
from itertools import pairwise
from typing import NamedTuple

from tipc.model.units import MULTIPLIERS, convert, is_time, is_unit

_WORD = r"[A-Za-z\u00b5\u03bc]++"
UNIT = rf"(?:{_WORD}|(?=/))(?>(?:(?:/| / | per ){_WORD})*)"
# This matches thousands that are set apart by spaces, as in `1 200`, which is unreadable. If the line goes on, as in
# `step 100 250.5 img/s`, a plain space separates two numbers. Locales group digits with no-break or thin spaces.
SPACED = re.compile(
    r"(?<![\w./])(?<![0-9]:)[-+]?[1-9][0-9]{0,2}"
    r"(?:(?:[\u00a0\u2009\u202f][0-9]{3})+(?:\.[0-9]+)?(?![0-9])|(?: [0-9]{3})+(?:\.[0-9]+)?(?=\s*$))"
)
_TIMES = rf"[{''.join(MULTIPLIERS)}](?![\w])"
_SPREAD = r"\s*(?:\u00b1|\+/?-)\s*[0-9.]+"
_GAP = r"[\])]*\s*"
_AFTER_DIGITS = re.compile(
    rf"(?P<times>{_TIMES})?(?:(?:{_SPREAD})?(?P<gap>{_GAP})(?P<open>[\[(])?(?P<unit>{UNIT})(?(open)[\])])(?!\w))?"
)
_FURTHER_NUMBER = re.compile(
    r"""(?: [.'~^*\u00d7\u2013\u2009\u202f-] | %?\ ?/\ ? | \ (?:out\ )?of\  | :(?=[0-9]{1,2}(?![0-9]))
          | \ ?[x*\u00d7]\ ?(?=10[*^\u00b2\u00b3\u00b9\u2070-\u207b]) ) [0-9][\w.:/-]*
      | \ (?:thousand|[mb]illion)\b | \#[A-Z]+   # 3 million, and Microsoft's 1.#INF
    """,
    re.VERBOSE,
)
_RUN_TOGETHER = re.compile(r"[A-Za-z_][\w/]*+(?:(?<![A-Za-z])|(?<=[0-9][A-Za-z])|\s?[=:])|[A-Za-z]+[0-9_]\w*")
_NEXT_LABEL = re.compile(r"\s?[=:]")
_NUMBER = re.compile(r"[-+]?(?:[0-9.][0-9.,_]*(?:[eE][-+]?[0-9]+)?|(?i:nan|inf(?:inity)?))")
_PLAIN = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_CLOCK = re.compile(r"(?:([0-9]+) days?, )?(?:([0-9]+):)?([0-9]+):([0-5][0-9](?:\.[0-9]+)?)")
_TIME_PART = re.compile(rf"([0-9]+(?:\.[0-9]+)?) ?({_WORD})(?![/=])(?:,? (?:and )?)?")


class Quantity(NamedTuple):
    value: float
    unit: str = ""


def whole_value(line: str, start: int, end: int) -> str:
    """Extends the number at `line[start:end]` to the full value, such as `1.5` to `1.5 ms`, or `2` to `2min 3s`.

    It also extends `3` to `3/4`, so that the caller rejects the value and does not misread it as 3.
    """
    if line[end : end + 1] in ("", ","):  # Most numbers stand alone.
        return line[start:end]
    if len(parts := time_parts(line, start)) > 1:
        return line[start : parts[-1].end(2)]
    if (clock := _CLOCK.match(line, start)) and clock[1]:
        return clock[0]
    after = _AFTER_DIGITS.match(line, end)
    assert after  # Every part of the expression is optional.
    unit, is_apart = after["unit"], after["gap"] or after["open"]
    if unit and is_unit(unit) and not (is_apart and _NEXT_LABEL.match(line, after.end())):
        end = after.end()
    elif after["times"]:
        end = after.end("times")
    elif glued := _RUN_TOGETHER.match(line, end):
        return line[start : glued.end()]
    elif unit and after.start("unit") == end and not unit.startswith("/"):  # The unit is unknown, as in 250W.
        end = after.end()
    further = _FURTHER_NUMBER.match(line, end)
    return line[start : further.end() if further else end]


def time_parts(line: str, start: int) -> list[re.Match[str]]:
    """Splits a duration such as `2min 3s` into its parts, `2min` and `3s`. The units must go from large to small."""
    parts: list[re.Match[str]] = []
    while (part := _TIME_PART.match(line, start)) and is_time(part[2]):
        parts.append(part)
        if any((convert(1, large[2], small[2]) or 0) <= 1 for large, small in pairwise(parts[-2:])):
            return parts[:-1]
        start = part.end()
    return parts


def to_quantity(text: str, wanted: str = "") -> Quantity | None:
    """Parses a value such as `1.5 ms`, or returns `None`.

    If `wanted` is given, the value is converted to that unit. A bare number is assumed to be in that unit already.
    """
    text = text.replace("\u2212", "-").strip().rstrip(".")  # `[\d.]+` also takes the full stop of a sentence.
    found = _single(text) or (_duration(text) if wanted else None)
    if found is None or not wanted:
        return found
    value = convert(found.value, found.unit or wanted, wanted)
    return None if value is None else Quantity(value, wanted)


def _single(text: str) -> Quantity | None:
    if _PLAIN.fullmatch(text):
        return Quantity(float(text))
    if not (number := _NUMBER.match(text)) or not (after := _AFTER_DIGITS.fullmatch(text, number.end())):
        return None
    digits = number[0].rstrip(".")
    try:
        value = float(digits.replace(",", "") if _THOUSANDS.fullmatch(digits) else digits)
    except ValueError:  # It may have a decimal comma, as in `0,5`.
        return None
    unit = after["unit"] or ""
    if not is_unit(unit) and (after["gap"] or number[0][-1].isalpha()):
        return None
    return Quantity(float(f"{value * MULTIPLIERS[after['times']]:.15g}") if after["times"] else value, unit)


def _duration(text: str) -> Quantity | None:
    # Without hours or a fraction, 1:30 may be minutes and seconds as well as hours and minutes.
    if (clock := _CLOCK.fullmatch(text)) and (clock[2] or "." in text):
        parts = list(zip(clock.groups("0"), ("d", "h", "m", "s"), strict=True))
    elif (found := time_parts(text, 0)) and found[-1].end() == len(text):
        parts = [(part[1], part[2]) for part in found]
    else:
        return None
    return Quantity(sum(convert(float(number), unit, "s") or 0 for number, unit in parts), "s")
