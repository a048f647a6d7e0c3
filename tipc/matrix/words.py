"""Turns a value into text."""


class Raw(str):
    """Marks text as shell syntax, which must not be quoted. The filter `raw` makes it."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"raw({str(self)!r})"


def raw(value: object) -> Raw:
    return Raw(as_text(value))


def as_text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
