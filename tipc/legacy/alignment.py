"""Compares a config's lines with those that its bash driver expects, and reports any missing, added or moved."""

from itertools import takewhile
from typing import NamedTuple

from tipc.legacy.layout import Layout, Slot
from tipc.legacy.lines import Line

_SEARCHED_PAST_THE_END = 30
_Place = tuple[int, int]  # This counts the lines and the slots that have been dealt with.
_Steps = dict[_Place, tuple[float, _Place]]  # Each place has the cost of getting there, and the place before it.


class Alignment(NamedTuple):
    lines: list[Line | None]  # There is one for each slot.
    rest: list[Line]
    problems: list[tuple[int, str]]


def align(lines: list[Line], layout: Layout) -> Alignment:
    placed: list[Line | None] = list(lines[: len(layout.slots)])
    if layout.slots[-1].optional and len(placed) == len(layout.slots) and lines[len(layout.slots) - 1].is_marker:
        placed.pop()
    rest = lines[len(placed) :]
    complete = _may_end_at(len(placed), layout)
    placed += [None] * (len(layout.slots) - len(placed))
    if complete and _in_order(placed, layout) and not (rest and _was_pushed_out(rest[0], placed, layout)):
        return Alignment(placed, rest, [])
    return _without_inference(lines, layout) or _repair(lines, layout)


def _without_inference(lines: list[Line], layout: Layout) -> Alignment | None:
    """Matches a config's lines to the expected ones, for a config that turns inference off with `inference:null`.

    Returns `None` for any other config, or if the lines before `inference:null` are out of order.
    """
    end = next((index + 1 for index, slot in enumerate(layout.slots) if slot.name == "inference"), 0)
    if not 0 < end <= len(lines) or lines[end - 1].key != "inference" or lines[end - 1].value not in ("null", ""):
        return None
    if not _in_order([*lines[:end]], Layout(*layout.slots[:end])):
        return None
    # The bash driver ignores the settings after `inference:null`, so they are not checked.
    unused = list(takewhile(lambda line: not line.is_header, lines[end : len(layout.slots)]))
    absent = [None] * (len(layout.slots) - end - len(unused))
    return Alignment([*lines[:end], *unused, *absent], lines[end + len(unused) :], [])


def _may_end_at(index: int, layout: Layout) -> bool:
    """Tells whether a config is allowed to end after `index` lines. For example, it can end between two sections."""
    return (
        index == len(layout.slots)
        or layout.slots[index].optional
        or (index > 0 and layout.slots[index].kind == "header")
    )


def _in_order(placed: list[Line | None], layout: Layout) -> bool:
    """Tells whether each line of a config seems to be where the bash driver expects it.

    An unknown key is accepted, since it may be the user's own flag. A known key on the wrong line, such as `--epochs`
    in place of the batch size, suggests that lines have shifted.
    """
    homes = [layout.homes(line) if line else None for line in placed]
    for index, (line, usual) in enumerate(zip(placed, homes, strict=True)):
        if line is None or usual is None or index in usual:
            continue
        if not _may_hold(layout.slots[index], line):
            return False
        for home in usual:
            # If the key's usual line says `null`, only a key right next to that line suggests a shift.
            is_unused = (held := placed[home]) and held.key == "null" and layout.slots[home].kind == "flag"
            if (
                home not in (homes[home] or ())
                and _suggests_shift(index, home, layout)
                and not (is_unused and abs(home - index) > 1)
            ):
                return False
    return True


def _was_pushed_out(line: Line, placed: list[Line | None], layout: Layout) -> bool:
    last = len(layout.slots) - 1
    return last in layout.homes(line) and not any(last in layout.homes(held) for held in placed[last:] if held)


def _may_hold(slot: Slot, line: Line) -> bool:
    if line.is_header:
        return slot.kind == "header"  # The drivers never read a header's name.
    return not line.key.startswith("#") and slot.kind in ("label", "flag", "spare") and not slot.strict


def _suggests_shift(index: int, home: int, layout: Layout) -> bool:
    """Tells whether a misplaced key suggests that a line was added to the config or deleted from it.

    The key is on line `index`, but belongs on line `home`. For example, a flag that is one line off has probably
    shifted, while a flag in another section was probably put there on purpose.
    """
    if layout.slots[home].kind == "label":
        return True
    between = layout.slots[min(index, home) : max(index, home)]
    if layout.slots[index].kind == "spare":
        return len(between) == 1
    return all(slot.kind == "flag" for slot in between[1:])


def _cost(line: Line, index: int, layout: Layout) -> float | None:
    usual = layout.homes(line)
    if index in usual:
        return 0
    if not _may_hold(layout.slots[index], line) or any(_suggests_shift(index, home, layout) for home in usual):
        return None
    if layout.slots[index].kind == "spare":
        return 0 if line.key == "null" else 0.1
    return 0.2 if line.key == "null" else 0.4


def _cheapest_edits(lines: list[Line], layout: Layout, most: int) -> tuple[_Steps, _Place] | None:
    """Finds the fewest added and missing lines that explain how a config differs from the expected layout.

    This is the usual edit-distance algorithm. Returns its table and the cell to trace back from, or `None` if the
    distance is over `most`.
    """
    slots = len(layout.slots)
    best: _Steps = {(0, 0): (0, (0, 0))}
    for row in range(len(lines) + 1):
        # Each added or missing line costs 1, so a cheap path stays close to the diagonal.
        for index in range(max(row - most, 0), min(row + most, slots) + 1):
            cost = best[row, index][0]
            fit = _cost(lines[row], index, layout) if row < len(lines) and index < slots else None
            for there, price in (((row + 1, index + 1), fit), ((row + 1, index), 1), ((row, index + 1), 1)):
                if price is not None and (there not in best or cost + price < best[there][0]):
                    best[there] = cost + price, (row, index)

    def total(end: _Place) -> float:
        stray = takewhile(lambda line: not line.is_header, lines[end[0] :])
        return best[end][0] + sum(1.1 if layout.homes(line) else 0.6 for line in stray)

    ends = [(row, slots) for row in range(len(lines) + 1)]
    ends += [(row, slots - 1) for row in range(len(lines) + 1) if layout.slots[-1].optional]
    ends += [(len(lines), index) for index in range(slots) if _may_end_at(index, layout)]
    end = min((end for end in ends if end in best), key=total, default=None)
    return (best, end) if end and total(end) <= most else None


def _repair(lines: list[Line], layout: Layout) -> Alignment:
    """Matches up the lines of a damaged config, assuming as few missing and surplus lines as possible."""
    searched, most = lines[: len(layout.slots) + _SEARCHED_PAST_THE_END], 3
    # The search starts narrow, since most damaged configs have only a few wrong lines.
    while not (found := _cheapest_edits(searched, layout, most)):
        most *= 4
    best, end = found
    here = end
    placed: list[Line | None] = [None] * len(layout.slots)
    added: list[Line] = []
    missing: dict[int, int] = {}  # This has the line number at which each missing slot belongs.
    while here != (0, 0):
        row, index = before = best[here][1]
        if here == (row + 1, index + 1):
            placed[index] = searched[row]
        elif here[0] > row:
            added.insert(0, searched[row])
        else:
            missing[index] = searched[row].number if row < len(searched) else searched[-1].number + 1
        here = before
    return Alignment(placed, lines[end[0] :], _describe(added, missing, lines, layout))


def _describe(added: list[Line], missing: dict[int, int], lines: list[Line], layout: Layout) -> list[tuple[int, str]]:
    from more_itertools import split_when

    problems, surplus = [], []
    for line in added:
        if homes := [index for index in missing if index in layout.homes(line) or line.key == "null"]:
            place = missing.pop(homes[0])
            problems.append((line.number, f"{_shown(line)} is out of place; it belongs before line {place}"))
        else:
            surplus.append(line)
    for first, *more in split_when(surplus, lambda one, other: other.number > one.number + 1):
        what = f"{_shown(first)} and the {len(more)} below it are lines" if more else f"{_shown(first)} is a line"
        problems.append((first.number, f"{what} too many for the driver, which reads by line number"))
    by_number = {line.number: line for line in lines}
    for index, number in missing.items():
        found = f"found {_shown(by_number[number])}" if number in by_number else "the file ends"
        problems.append((number, f"a line is missing: expected {layout.slots[index].meaning} here, but {found}"))
    return sorted(problems)


def _shown(line: Line) -> str:
    return f"`{line.text if len(line.text) < 50 else line.text[:47] + '...'}`"
