"""Finds a metric's values in a line by its `pattern`, reading each number whole.

Take the pattern `loss=([\\d.]+)`. As a plain regular expression, it would read 9.5 from `loss=9.5e-05`, and would
miss `loss=-3` and `loss=nan`. This module reads all three correctly.
"""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import regex

from tipc.judging.quantities import SPACED, UNIT, time_parts, to_quantity, whole_value
from tipc.model.units import MULTIPLIERS, convert, is_time, is_unit

SECONDS_PER_LINE = 2  # Each pattern gets this much processor time.

_SIGN = r"(?:(?<![A-Za-z0-9_.-])[-+\u2212])"
_DIGITS = r"(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]+|\.(?=[eE][-+]?[0-9]))?|(?<![\w.])\.[0-9]+)"
_EXPONENT = r"(?:[eE][-+\u2212]?[0-9]+)"
_NUMBER = re.compile(rf"{_SIGN}?{_DIGITS}{_EXPONENT}?")
_NUMBER_WITH_COMMAS = re.compile(rf"{_SIGN}?(?:[0-9]+(?:,[0-9]+)+(?:\.[0-9]+)?|{_DIGITS}){_EXPONENT}?")
_NOT_FINITE = re.compile(r"(?<![\w.])(?:nan|inf(?:inity)?)(?![\w])", re.IGNORECASE)
_NO_VALUE = re.compile(rf"{_NOT_FINITE.pattern}|\b(?:none|null|n/a)\b", re.IGNORECASE)
_WITH_EXPONENT = rf"(?<![\w.])(?>{_SIGN}?{_DIGITS}{_EXPONENT})(?![0-9a-f]{{3}})"
_AFTER_A_LABEL = rf"(?:(?<=[=:]\s*) *+|(?={_SIGN}))(?>{_NUMBER.pattern})"  # A format such as %6.2f pads with spaces.
_UNUSUAL = re.compile(rf"{_SIGN}?(?:(?<![\w.]){_DIGITS}{_EXPONENT}|(?i:{_NOT_FINITE.pattern}))|{_SIGN}(?=[0-9])")
_CLOCK = re.compile(r"(?<![\w.:])(?:[0-9]+ days?, )?[0-9]+(?::[0-5][0-9](?![0-9]))+(?:\.[0-9]+)?")
_TIME_START = re.compile(r"(?<![\w.])[0-9]")
_ENDS_AS_A_LABEL = re.compile(r"(?<!\?)[=:](?![*+?])(?:\\?[ '\"]|\\s|[*+?])*\Z")
_NUMBER_NEXT = re.compile(r"[\s'\"]*[-+\u2212]?\.?[0-9]")
_NAMED_UNIT = re.compile(r"(?:\\? |\\s|[*+?])*((?>(?:[A-Za-z\u00b5\u03bc]|\\?/)+))(?![*+?{])")
_AFTER_A_GROUP = re.compile(r"\)(?>(?:\\? |\\s|[*+?])*)\\?(.)")
_PATTERN_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?\(|(?P<group>\((?!\?)|\(\?P<\w+>)|.", re.DOTALL)
_FLAGS = re.compile(r"\(\?[a-zA-Z]+[:)]")
_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z])[A-Za-z_]")
_IN_THREES = r"[-+]?[1-9][0-9]{0,2}(?:\s[0-9]{3})+(?:\.[0-9]+)?(?![0-9])"
# This matches `1,200`, `1 200`, `1.2k`, `3/4`, a padded number, or dashes in place of a number.
_ANY_VALUE = rf" *+(?>(?:{_IN_THREES}|[-+]?\.?[0-9][0-9.]*(?:[,/_'][0-9.]+)*)[kKMGT]?)|(?<![\w-])--++(?!\w)"
_DASHES_OR_MULTIPLIER = re.compile(r"--|[0-9][kKMGT]\b")
_LOOK_BACK = 64  # A number may start this many characters before the group.

_Found = dict[int, tuple[int, str]]  # This maps the start of each match to the position and text of its value.


class PatternTooSlow(Exception):
    pass


class Outline(NamedTuple):
    """Describes what a metric's pattern has before and after the group that captures the number."""

    has_words: bool = False  # Words before the group mean that the pattern is for one named value.
    unit: str = ""  # The pattern spells out this unit after the group.
    with_any_unit: str = ""  # This is the pattern, changed to accept any unit in place of `unit`.


def matches(pattern: str, line: str, *, widened: bool = False) -> list["regex.Match[str]"]:
    """Finds all matches of a pattern in a line, or raises `PatternTooSlow`.

    With `widened`, a group such as `([0-9.]+)` also matches `-3` and `1e-5`.
    """
    try:  # Unlike `re`, the regex library takes a time limit and lets other threads run.
        return list(_compiled(pattern, widened).finditer(line, timeout=SECONDS_PER_LINE, concurrent=True))
    except TimeoutError:
        message = f"the pattern {pattern!r} took over {SECONDS_PER_LINE} s on one line; simplify it"
        raise PatternTooSlow(message) from None


def located_values(pattern: str, line: str) -> dict[int, str]:
    """Finds a pattern's values in a line, and maps the position of each to its text.

    The text is empty if the line has the pattern's label, such as `loss=`, but no number after it.
    """
    found, around = _values(pattern, line, line), outline(pattern)
    folded = line.lower()
    if any(word in folded for word in ("nan", "inf", "none", "null", "n/a")):
        # Replace each `nan` or `none` with a number of the same length, to see whether the pattern points at it.
        disguised = _NO_VALUE.sub(lambda word: "0e0".ljust(len(word[0]), "0"), line)
        for match in matches(pattern, disguised, widened=True) if disguised != line else ():
            if _NO_VALUE.search(text := _whole_number(match, line, pattern)):
                found = {start: value for start, value in found.items() if not match.start() <= start < match.end()}
                found[match.start()] = _place(match), text
    if not found and _passes_over_numbers(pattern) and (plain := _UNUSUAL.sub(_plain_digits, line)) != line:
        # `loss=[\d.]+ acc=([\d.]+)` must not lose sight of the accuracy once the loss is NaN.
        found = _values(pattern, plain, line)
    if not found and around.unit:
        found = _in_other_units(around, line)
    return dict(sorted((_missed_values(pattern, line, found) | found).values()))


def _missed_values(pattern: str, line: str, found: _Found) -> _Found:
    """Finds unreadable or unusual values that the pattern missed, such as `loss ---` for the pattern `loss ([0-9.]+)`.

    Ignoring them would let an earlier loss pass for the final one.
    """
    missed: _Found = {}
    if not (labels := _labels(pattern)):
        is_suspect = not found and _has_words(pattern) and _DASHES_OR_MULTIPLIER.search(line)
        return _loose_values(pattern, line) if is_suspect else missed
    for label in labels:
        for match in matches(label, line):
            start, end = match.span()
            if start in found or any(first < start < place for first, (place, _) in found.items()):
                continue
            if not (_NUMBER_NEXT.match(line, end) or _INSIDE_A_WORD.match(line, end)):
                missed[start] = end, ""
            elif value := _loose_values(pattern, line).get(start):
                missed[start] = value
    return missed


@lru_cache(maxsize=16)  # A long line may be asked about once for each label in it.
def _loose_values(pattern: str, line: str) -> _Found:
    """Finds values with a looser form of the pattern, which also captures text such as `1,200` or `---`."""
    found = {}
    for match in matches(_with_any_value(pattern), line, widened=True):
        # The author may have meant to exclude a plain number, as `(0\.\d+)` excludes 1.5. So it is unreadable.
        is_plain = match[_first_group(match)].replace(".", "").isdigit()
        found[match.start()] = _place(match), "" if is_plain else _whole_number(match, line, pattern)
    return found


@lru_cache(maxsize=256)
def _with_any_value(pattern: str) -> str:
    return _PATTERN_PIECE.sub(lambda piece: piece[0] + f"{_ANY_VALUE}|" * bool(piece["group"]), pattern)


@lru_cache(maxsize=256)
def _labels(pattern: str) -> list[str]:
    """Returns the part of a pattern that comes before its number: `loss ` for `loss (.+)`.

    A pattern with alternatives, such as `val=(.+)|test=(.+)`, has a label for each.
    """
    labels, depth, is_first = [], 0, True
    for piece in _PATTERN_PIECE.finditer(pattern):
        if piece["group"] and is_first:
            before, is_first = pattern[: piece.start()], False
            sign = _ENDS_AS_A_LABEL.search(before)
            label = (before[: sign.start() + 1] if sign else before) + ")" * depth
            with suppress(regex.error):  # The bracket was in a comment of the pattern.
                if _has_words(label) and not matches(label, ""):
                    labels.append(label)
        is_first = is_first or piece[0] == "|"
        depth += piece[0].startswith("(") - (piece[0] == ")")
    return labels


@lru_cache(maxsize=256)
def _has_words(pattern: str) -> bool:
    return any(piece[0].isalpha() for piece in _PATTERN_PIECE.finditer(_FLAGS.sub("", pattern)))


@lru_cache(maxsize=256)
def outline(pattern: str) -> Outline:
    """Looks for a label and a unit around the number in a pattern, such as `time=` and `ms` in `time=(.+)ms`.

    It finds neither in a pattern that is too complex, such as `a=(.+)|b=(.+)`.
    """
    depth, start, end = 0, None, None
    for piece in _PATTERN_PIECE.finditer(pattern):
        # Give up if the first group is inside other brackets, or if the pattern has a top-level `|`.
        if (depth and piece["group"] and start is None) or (piece[0] == "|" and not depth):
            return Outline()
        if piece["group"] and start is None:
            start = piece.start()
        depth += piece[0].startswith("(") - (piece[0] == ")")
        if start is not None and end is None and not depth:
            end = piece.end()
    if start is None or end is None or "(?x" in pattern:
        return Outline()
    has_words = _has_words(pattern[:start])
    named = _NAMED_UNIT.match(pattern, end)
    if named and is_unit(unit := named[1].replace("\\", "")) and unit not in MULTIPLIERS:
        return Outline(has_words, unit, rf"{pattern[:end]}(?:\s*{UNIT}[0-9.]*)+{pattern[named.end() :]}")
    return Outline(has_words)


def _in_other_units(around: Outline, line: str) -> _Found:
    """Finds values that are printed in another unit than the pattern names, such as `1.9 s` for `took (.+) ms`."""
    if not around.has_words and "/" not in around.unit:  # The pattern would match any time or size in the log.
        return {}
    found = {}
    for start, (place, text) in _values(around.with_any_unit, line, line).items():
        quantity = to_quantity(text)
        is_alike = quantity and quantity.unit and convert(1, quantity.unit, around.unit) is not None
        if (is_alike and (around.has_words or "/" in text)) or (is_time(around.unit) and time_parts(text, 0)):
            found[start] = place, text
    return found


def _values(pattern: str, line: str, original: str) -> _Found:
    """Finds the pattern's values in a line.

    The pattern is matched against `line`, but the values are read from `original`, the line as the job printed it.
    The two differ when the caller has helped the pattern to match, for example by replacing `nan` with digits.
    """
    found = matches(pattern, line, widened=True)
    return {each.start(): (_place(each), _whole_number(each, original, pattern)) for each in found}


@lru_cache(maxsize=256)
def _passes_over_numbers(pattern: str) -> bool:
    """Says whether the pattern skips a number, as `loss=[0-9.]+ acc=(.+)` skips the loss to capture the accuracy."""
    is_group: list[bool] = []  # There is an entry for each open bracket.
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
    """Compiles a pattern. If `widened`, a group such as `([0-9.]+)` also matches `-3` and `1e-5`."""
    pieces, letters = [], 0
    for piece in _PATTERN_PIECE.finditer(pattern):
        pieces.append(piece[0])
        letters += piece[0].isalpha()
        if piece["group"] and widened:
            pieces.append(f"{_WITH_EXPONENT}|{_AFTER_A_LABEL}|" if letters else f"{_WITH_EXPONENT}|")
    try:
        return regex.compile("".join(pieces))
    except regex.error:  # A bracket in a comment of the pattern was taken for a group.
        return regex.compile(pattern)


def _first_group(match: "regex.Match[str]") -> int:
    """Returns the number of the first group that matched any text, or 0."""
    return next((number for number, text in enumerate(match.groups(), 1) if text), 0)


def _place(match: "regex.Match[str]") -> int:
    return match.start(_first_group(match))


def _whole_number(match: "regex.Match[str]", original: str, pattern: str) -> str:
    """Completes a number that the pattern captured only partly. In `9.5e-05`, a captured `9.5` becomes `9.5e-05`.

    `original` is the line as the job printed it.
    """
    if not (group := _first_group(match)):
        return ""
    start, end = match.span(group)
    line = match.string
    end -= len(text := line[start:end]) - len(text.rstrip(". "))
    start += len(text) - len(text.lstrip(" "))
    if whole := _value_in_parts(match, pattern, start, end):
        return whole
    # A comma that the pattern itself matches separates two numbers, and not thousands.
    has_own_comma = line[end : min(end + 1, match.end())] == "," or line[max(start - 1, match.start()) : start] == ","
    numbers = _NUMBER if has_own_comma else _NUMBER_WITH_COMMAS
    for number in numbers.finditer(line, max(start - _LOOK_BACK, 0)):
        if number.start() > start:
            break
        if number.end() >= end > start:
            text = whole_value(original, *number.span())
            if to_quantity(text) is None and _asks_for_a_part(pattern, original[number.end() : match.end()]):
                return original[number.start() : number.end()]
            return text
    return original[slice(*match.span(group))]


def _asks_for_a_part(pattern: str, rest_of_match: str) -> bool:
    """Says whether the pattern means to take only part of a value, as `(\\d+)/100` takes 7 from `7/100`."""
    return rest_of_match.lstrip()[:1] in _AFTER_A_GROUP.findall(pattern)


def _value_in_parts(match: "regex.Match[str]", pattern: str, start: int, end: int) -> str | None:
    """Completes a value that is printed in several parts. In `0:01:30`, a captured `30` becomes `0:01:30`.

    This also covers values such as `1m30.5s` and `1 200`. Returns `None` if there is nothing to add.
    """
    line, first = match.string, max(start - _LOOK_BACK, 0)
    spans = [time.span() for time in _CLOCK.finditer(line, first, end + _LOOK_BACK)]
    if _has_words(pattern):  # A pattern without words may be meant for a row of numbers.
        spans += [number.span() for number in SPACED.finditer(line, first, end + _LOOK_BACK)]
    for digit in _TIME_START.finditer(line, first, start + 1):
        if len(parts := time_parts(line, digit.start())) > 1:
            spans.append((digit.start(), parts[-1].end(2)))
    for begins, ends in spans:
        if begins <= start and end <= ends:
            lacks_start = match.start() == start and line[begins:start].strip("0:hm")
            return line[begins:ends] if lacks_start or match.end() == end < ends else None
    return None
