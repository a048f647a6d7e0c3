"""Builds a step's command from its arguments, each of which may have a condition.

For example, `--amp` may apply only where `amp == 'fp16'`. Conditions that are always true or always false are resolved
here, so they never appear in the matrix.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tipc.legacy.config import NULL
from tipc.matrix.template import escape
from tipc.model.values import Scalar
from tipc.script.scalars import typed
from tipc.shell.quoting import is_plain

_LINE_WIDTH = 110


class Condition(NamedTuple):
    """Holds a `when` expression, such as `amp == 'O1'`, and its opposite, such as `amp != 'O1'`.

    Storing the opposite keeps `not (...)` out of converted files. Conditions combine with `&`, `|` and `~`.
    """

    text: str
    opposite: str

    def __invert__(self) -> "Condition":
        return Condition(self.opposite, self.text)

    def __and__(self, other: "Condition") -> "Condition":
        if NEVER in (self, other):
            return NEVER
        if ALWAYS in (self, other) or self == other:
            return other if self == ALWAYS else self
        text = " and ".join(f"({side})" if _is_either(side) else side for side in (self.text, other.text))
        return Condition(text, f"not ({text})")

    def __or__(self, other: "Condition") -> "Condition":
        both_false = ~self & ~other
        if both_false in (ALWAYS, NEVER, ~self, ~other):
            return ~both_false
        return Condition(f"{self.text} or {other.text}", both_false.text)


ALWAYS = Condition("true", "false")
NEVER = ~ALWAYS


def _is_either(text: str) -> bool:
    return " or " in text


def holds(truth: bool) -> Condition:
    return ALWAYS if truth else NEVER


class Word(NamedTuple):
    """Holds a piece of a command, such as `--amp`, and the condition under which a job gets it."""

    text: str  # This is a template of shell text.
    when: Condition = ALWAYS
    slots: tuple[str, ...] = ()  # The word comes from these lines of the config.


Words = list[Word]


def only(condition: Condition, words: Words | str) -> Words:
    words = [Word(words)] if isinstance(words, str) else words
    return [Word(word.text, when, word.slots) for word in words if (when := condition & word.when) != NEVER]


def to_command(words: Words) -> str | list[Any]:
    """Returns the value of a step's `run` key, with neighbouring words joined into lines of a readable length."""
    lines: list[Word] = []
    for word in words:
        if (
            lines
            and lines[-1].when == word.when
            and len(lines[-1].text) + len(word.text) < _LINE_WIDTH
            and not word.text.startswith("&&")  # `--append` looks for this at the start of a line.
        ):
            lines[-1] = Word(f"{lines[-1].text} {word.text}", word.when)
        elif word.text:
            lines.append(word)
    parts = [word.text if word.when == ALWAYS else {"arg": word.text, "when": word.when.text} for word in lines]
    return parts[0] if len(parts) == 1 and isinstance(parts[0], str) else parts


def reference(name: str, values: Iterable[str]) -> str:
    """Returns `{{ name }}`, which puts a var or an axis into a command.

    If a value is shell text, such as `train.py -c a.yml`, the `raw` filter is added so that it is not quoted.
    """
    return "{{ " + (name if all(is_plain(value) for value in values if value) else f"{name} | raw") + " }}"


class Sweep:
    """Holds values that the bash driver loops over, such as `fp32|fp16`. They normally become an axis of the matrix."""

    def __init__(self, name: str, values: Sequence[str], *, as_text: bool = False, inline: bool = False) -> None:
        self.name, self.values = name, list(values)
        # A lone `null` means that the setting is unused, so it needs no axis.
        self.is_axis = not inline and self.values != [NULL]
        self.typed = [value if as_text else typed(value) for value in values]
        self.text = reference(name, values) if self.is_axis else escape("".join(values[:1]))

    def where(self, test: Callable[[str], bool]) -> Condition:
        yes = [item for value, item in zip(self.values, self.typed, strict=True) if test(value)]
        if not yes or len(yes) == len(self.values):
            return holds(bool(yes))
        if all(isinstance(item, bool) for item in self.typed):
            truth = Condition(self.name, f"not {self.name}")
            return truth if yes[0] else ~truth
        no = [item for value, item in zip(self.values, self.typed, strict=True) if not test(value)]
        return self._among(yes) if len(yes) <= len(no) else ~self._among(no)

    def is_(self, *values: str) -> Condition:
        return self.where(values.__contains__)

    def holds(self, *parts: str) -> Condition:
        return self.where(lambda value: any(part in value for part in parts))

    def _among(self, items: list[Scalar]) -> Condition:
        if len(items) == 1:
            return Condition(f"{self.name} == {items[0]!r}", f"{self.name} != {items[0]!r}")
        return Condition(f"{self.name} in {items!r}", f"{self.name} not in {items!r}")
