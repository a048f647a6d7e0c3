"""Writes `when` conditions: short expressions that are true for just the wanted combinations of axis values."""

from collections.abc import Mapping, Sequence

from tipc.model.values import Scalar

Row = Mapping[str, str]  # A row maps each axis to its value as text.
Axes = Mapping[str, Mapping[str, Scalar]]  # This maps each axis's texts to their typed values.
Box = dict[str, set[str]]  # A box lists the allowed values of some axes.


def condition(yes: Sequence[Row], no: Sequence[Row], axes: Axes, subject: str = "") -> str:
    """Returns a `when` expression, such as `batch != 32`, that selects the jobs in `yes` and none of those in `no`.

    Each job is given as its axis values. The two lists must be non-empty and disjoint.
    """
    held = {name: {row[name] for row in (*yes, *no)} for name in yes[0]}
    # `subject` is the argument that the `when` turns on, if any. For `--amp`, an axis named `amp` is tried first.
    for name in sorted(held, key=lambda name: name not in subject.replace("-", "_")):
        inside, outside = ({row[name] for row in rows} for rows in (yes, no))
        if outside == {""} and "" not in inside:
            return f"{name} != ''"
        if (inside, outside) == ({"True"}, {"False"}) and subject.lstrip("-").replace("-", "_") == name:
            return _among(name, inside, outside, axes[name])
    either = [_text(box, held, axes) for box in _cover(yes, no, held)]
    neither = [_text(box, held, axes, is_negated=True) for box in _cover(no, yes, held)]
    wanted = " or ".join(f"({text})" if " and " in text and len(either) > 1 else text for text in either)
    return min(wanted, " and ".join(neither), key=len)


def _cover(inside: Sequence[Row], outside: Sequence[Row], held: Box) -> list[Box]:
    """Returns a few simple conditions that together select all the jobs in `inside`, and none in `outside`.

    Each condition maps axes to their allowed values: `{"a": {"1", "2"}, "b": {"3"}}` means `a in (1, 2) and b == 3`.
    """
    boxes: list[Box] = []
    left = list(inside)
    while left:
        # Start with a condition that matches one row, and widen it greedily.
        box = {name: {left[0][name]} for name in held}
        for name in reversed(held):
            rest = {other: values for other, values in box.items() if other != name}
            if not any(_holds(rest, row) for row in outside):
                box = rest
        for name in box:
            rest = {other: values for other, values in box.items() if other != name}
            box[name] = held[name] - {row[name] for row in outside if _holds(rest, row)}
        boxes.append(box)
        left = [row for row in left if not _holds(box, row)]
    return boxes


def _holds(box: Box, row: Row) -> bool:
    return all(row[name] in values for name, values in box.items())


def _text(box: Box, held: Box, axes: Axes, *, is_negated: bool = False) -> str:
    if is_negated and len(box) == 1:
        box, is_negated = {name: held[name] - values for name, values in box.items()}, False
    text = " and ".join(_among(name, values, held[name] - values, axes[name]) for name, values in box.items())
    return f"not ({text})" if is_negated else text


def _among(name: str, wanted: set[str], others: set[str], values: Mapping[str, Scalar]) -> str:
    is_listed = len(wanted) <= len(others)
    listed = [value for text, value in values.items() if text in (wanted if is_listed else others)]
    if isinstance(listed[0], bool) and len(listed) == 1:
        return name if listed[0] == is_listed else f"not {name}"
    if len(listed) == 1:
        return f"{name} {'==' if is_listed else '!='} {listed[0]!r}"
    return f"{name} {'in' if is_listed else 'not in'} {listed!r}"
