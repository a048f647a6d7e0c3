"""How a value becomes text."""


class Raw(str):
    """Text that `| raw` has marked as shell syntax."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"raw({str(self)!r})"


def raw(value: object) -> Raw:
    return Raw(as_text(value))


def as_text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
