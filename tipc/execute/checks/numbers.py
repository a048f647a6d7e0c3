"""Reads the numbers that a metric's `pattern` points at, whole.

People write `loss=([\\d.]+)`, and then a program prints `loss=9.5e-05`, `loss=-3` or `loss=nan`. Taken literally, the
pattern would read 9.5 from the first, and pass over the other two in favour of an earlier, healthy value.
"""

import math
import re
from functools import lru_cache

import regex

SECONDS_PER_LINE = 2  # of processor time, for one pattern

_SIGN = r"(?:(?<![A-Za-z0-9_.-])[-+\u2212])"
_DIGITS = r"(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]+|\.(?=[eE][-+]?[0-9]))?|(?<![\w.])\.[0-9]+)"
_EXPONENT = r"(?:[eE][-+\u2212]?[0-9]+)"
_NUMBER = re.compile(rf"{_SIGN}?{_DIGITS}{_EXPONENT}?")
_NUMBER_WITH_COMMAS = re.compile(rf"{_SIGN}?(?:[0-9]+(?:,[0-9]+)+(?:\.[0-9]+)?|{_DIGITS}){_EXPONENT}?")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_NOT_FINITE = re.compile(r"(?<![\w.])(?:nan|inf(?:inity)?)(?![\w])", re.IGNORECASE)
_WITH_EXPONENT = rf"(?<![\w.])(?>{_SIGN}?{_DIGITS}{_EXPONENT})(?![0-9a-f]{{3}})"
_AFTER_A_LABEL = rf"(?:(?<=[=:]\s*) *+|(?={_SIGN}))(?>{_NUMBER.pattern})"  # a format such as %6.2f pads with spaces
_UNUSUAL = re.compile(rf"{_SIGN}?(?:(?<![\w.]){_DIGITS}{_EXPONENT}|(?i:{_NOT_FINITE.pattern}))|{_SIGN}(?=[0-9])")
_DURATION = re.compile(r"(?<![\w.:])[0-9]+(?::[0-5][0-9](?![0-9])|[hm][0-9]+)+(?:\.[0-9]+)?")
_PATTERN_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?\(|(?P<group>\((?!\?)|\(\?P<\w+>)|.", re.DOTALL)
_LOOK_BACK = 64  # characters, for the start of a number


class PatternTooSlow(Exception):
    pass


def matches(pattern: str, line: str, *, widened: bool = False) -> list["regex.Match[str]"]:
    """Unlike `re`, the regex library takes a time limit, and lets other threads run meanwhile."""
    try:
        return list(_compiled(pattern, widened).finditer(line, timeout=SECONDS_PER_LINE, concurrent=True))
    except TimeoutError:
        message = f"the pattern {pattern!r} took over {SECONDS_PER_LINE} s on one line; simplify it"
        raise PatternTooSlow(message) from None


def located_values(pattern: str, line: str) -> dict[int, str]:
    """The text of each value, in order, by its place in the line."""
    found = _values(pattern, line, line)
    folded = line.lower()
    if "nan" in folded or "inf" in folded:
        # With a number of the same length in the place of each, the pattern shows whether it points at one.
        disguised = _NOT_FINITE.sub(lambda word: "0e0".ljust(len(word[0]), "0"), line)
        for match in matches(pattern, disguised, widened=True) if disguised != line else ():
            if _NOT_FINITE.search(text := _whole_number(match, line)):
                found = {start: value for start, value in found.items() if not match.start() <= start < match.end()}
                found[match.start()] = _place(match), text
    if not found and _passes_over_numbers(pattern) and (plain := _UNUSUAL.sub(_plain_digits, line)) != line:
        # `loss=[\d.]+ acc=([\d.]+)` must not lose sight of the accuracy once the loss is NaN.
        found = _values(pattern, plain, line)
    return dict(sorted(found.values()))


def to_float(text: str) -> float:
    """NaN for what is not a number, such as `0,5`."""
    text = text.replace("\u2212", "-").rstrip(".")  # `[\d.]+` also takes the full stop of a sentence
    try:
        return float(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    except ValueError:
        return math.nan


def _values(pattern: str, line: str, original: str) -> dict[int, tuple[int, str]]:
    """The place and the text of each, by the start of its match."""
    return {
        each.start(): (_place(each), _whole_number(each, original)) for each in matches(pattern, line, widened=True)
    }


@lru_cache(maxsize=256)
def _passes_over_numbers(pattern: str) -> bool:
    """Whether it matches digits outside its groups, where nothing is widened."""
    is_group: list[bool] = []  # for each open bracket
    for piece in _PATTERN_PIECE.finditer(pattern):
        if piece[0].startswith("("):
            is_group.append(bool(piece["group"]))
        elif piece[0] == ")":
            del is_group[-1:]
        elif ("\\d" in piece[0] or "0-9" in piece[0]) and not any(is_group):
            return True
    return False


def _plain_digits(number: re.Match[str]) -> str:
    return "0.".ljust(len(number[0]), "0")[: len(number[0])]


@lru_cache(maxsize=256)
def _compiled(pattern: str, widened: bool) -> "regex.Pattern[str]":
    """In a widened pattern, each group also takes the spellings of a number that its author did not think of."""
    pieces, letters = [], 0
    for piece in _PATTERN_PIECE.finditer(pattern):
        pieces.append(piece[0])
        letters += piece[0].isalpha()
        if piece["group"] and widened:
            pieces.append(f"{_WITH_EXPONENT}|{_AFTER_A_LABEL}|" if letters else f"{_WITH_EXPONENT}|")
    try:
        return regex.compile("".join(pieces))
    except regex.error:  # a bracket in a comment of the pattern
        return regex.compile(pattern)


def _first_group(match: "regex.Match[str]") -> int:
    """0 where all are empty."""
    return next((number for number, text in enumerate(match.groups(), 1) if text), 0)


def _place(match: "regex.Match[str]") -> int:
    return match.start(_first_group(match))


def _whole_number(match: "regex.Match[str]", original: str) -> str:
    """The number of which the match's group is all or a part, as `original` spells it."""
    if not (group := _first_group(match)):
        return ""
    start, end = match.span(group)
    line = match.string
    end -= len(text := line[start:end]) - len(text.rstrip(". "))
    start += len(text) - len(text.lstrip(" "))
    if duration := _cut_duration(match, start, end):
        return duration
    # A comma that the pattern itself steps over parts two numbers.
    has_own_comma = line[end : min(end + 1, match.end())] == "," or line[max(start - 1, match.start()) : start] == ","
    numbers = _NUMBER if has_own_comma else _NUMBER_WITH_COMMAS
    for number in numbers.finditer(line, max(start - _LOOK_BACK, 0)):
        if number.start() > start:
            break
        if number.end() >= end > start:
            return original[number.start() : number.end()]
    return original[slice(*match.span(group))]


def _cut_duration(match: "regex.Match[str]", start: int, end: int) -> str | None:
    """A time such as 0:01:30 or 1m30.5s, where the match stops at one of its parts as if there were no other."""
    for time in _DURATION.finditer(match.string, max(start - _LOOK_BACK, 0), end + _LOOK_BACK):
        if time.start() <= start and end <= time.end():
            lacks_start = match.start() == start and match.string[time.start() : start].strip("0:hm")
            return time[0] if lacks_start or match.end() == end < time.end() else None
    return None
