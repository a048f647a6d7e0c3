"""Implements `version()` for expressions."""

from contextlib import suppress
from functools import total_ordering

import packaging.version

from tipc.model.values import BadValue

_LONGEST = 100


@total_ordering
class Version:
    """Holds a version that compares part by part, so 3.10 > 3.9. The other operand may be text or a number."""

    def __init__(self, text: str) -> None:
        self._text, self._parsed = text, _parse(text)

    def __eq__(self, other: object) -> bool:
        return other != "" and self._parsed == _parse(str(other))  # `== ""` must not raise.

    def __lt__(self, other: object) -> bool:
        return self._parsed < _parse(str(other))

    def __hash__(self) -> int:
        return hash(self._parsed)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"version({self._text!r})"


def _parse(text: str) -> packaging.version.Version:
    if len(text) <= _LONGEST:
        with suppress(packaging.version.InvalidVersion):
            return packaging.version.Version(text)
    raise BadValue(f"{text[:_LONGEST]!r} is not a version, such as '3.10'; test for it first, without version()")
