"""`version()` in expressions."""

from functools import total_ordering

import packaging.version


@total_ordering
class Version:
    """Compares as versions do, also with plain text or a number on the other side."""

    def __init__(self, text: str) -> None:
        self._text, self._parsed = text, packaging.version.Version(text)

    def __eq__(self, other: object) -> bool:
        return self._parsed == packaging.version.Version(str(other))

    def __lt__(self, other: object) -> bool:
        return self._parsed < packaging.version.Version(str(other))

    def __str__(self) -> str:
        return self._text
