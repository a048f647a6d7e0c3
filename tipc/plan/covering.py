"""Chooses a small set of combinations (rows) in which every allowed pair of axis values occurs, for `--pairwise`.

It first adds rows greedily until no pair is missing. Then it tries to shrink the set: it drops a row, and edits the
other rows until they cover the dropped row's pairs.
"""

import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations, pairwise, permutations
from typing import NamedTuple, TypeVar

_PATIENCE = 400  # This many changes may go into making up for one dropped row.
_WORK = 2_000_000  # This limits the search for fewer rows. It counts steps, since a clock would vary the result.

Item = TypeVar("Item")
Row = dict[int, int]  # This gives the value of each axis.
Domains = dict[int, Sequence[int]]  # This gives the values that are still possible for each unset axis.


class Constraint(NamedTuple):
    axes: Sequence[int]
    allows: Callable[[tuple[int, ...]], bool]  # It gets the index of each value in its axis.


def covering_array(sizes: Sequence[int], constraints: Sequence[Constraint]) -> list[tuple[int, ...]]:
    """Returns rows that cover every allowed pair of values. A row holds one value's index for each axis.

    `sizes` gives the length of each axis, and there must be at least two. The same input gives the same rows.
    """
    axes = _Axes(sizes, constraints)
    rows = _Shrinker(axes, list(_Builder(axes).rows())).fewest_rows()
    return sorted(tuple(value - values.start for value, values in zip(row, axes.values, strict=True)) for row in rows)


class _Axes:
    def __init__(self, sizes: Sequence[int], constraints: Sequence[Constraint]) -> None:
        # Values are numbered across all axes, so that a set of values fits in one integer as a bit mask.
        self.values = [range(start, end) for start, end in pairwise(accumulate(sizes, initial=0))]
        self.axis_of = [axis for axis, values in enumerate(self.values) for _ in values]
        self.constraints = [[each for each in constraints if axis in each.axes] for axis in range(len(sizes))]
        self.groups = _linked_axes(len(sizes), constraints)
        self.random = random.Random(0).random  # Python keeps this method's numbers the same in every release.

    def allows(self, constraint: Constraint, row: Row | list[int], changed: int, value: int) -> bool:
        """Says whether the constraint would allow the row if `row[changed]` were set to `value`."""
        return constraint.allows(
            tuple([(value if axis == changed else row[axis]) - self.values[axis].start for axis in constraint.axes])
        )

    def pick(self, choices: Sequence[Item]) -> Item:
        return choices[int(self.random() * len(choices))]


class _Builder:
    def __init__(self, axes: _Axes) -> None:
        self._axes = axes
        self._domains: Domains = {axis: self._allowed_alone(axis) for axis in range(len(axes.values))}
        masks = [sum(1 << value for value in values) for values in self._domains.values()]
        everything = sum(masks)
        # For each value, this holds the values that it has not yet shared a row with.
        self._unmet = [
            everything & ~masks[axis] if everything >> value & 1 else 0 for value, axis in enumerate(axes.axis_of)
        ]
        self._unmet_counts = [unmet.bit_count() for unmet in self._unmet]

    def rows(self) -> Iterator[list[int]]:
        axes, counts = self._axes, self._unmet_counts
        if self._row_with({}) is None:
            return
        while most := max(counts):
            one = axes.pick([value for value, count in enumerate(counts) if count == most])
            other = max(_bits(self._unmet[one]), key=counts.__getitem__)
            row = self._row_with(pair := {axes.axis_of[one]: one, axes.axis_of[other]: other})
            taken = _mask(row or pair)  # A pair that no row can hold is struck off too.
            for value in (row or pair).values():
                self._unmet[value] &= ~taken
                counts[value] = self._unmet[value].bit_count()
            if row:
                yield [row[axis] for axis in range(len(row))]

    def _row_with(self, given: Row) -> Row | None:
        row, taken = dict(given), _mask(given)
        # The groups of the given values go first, since only they can fail.
        for group in sorted(self._axes.groups, key=lambda group: (given.keys().isdisjoint(group), self._axes.random())):
            if self._axes.constraints[group[0]]:
                if not self._search(group, row):
                    return None
            elif group[0] not in row:
                row[group[0]] = max(self._domains[group[0]], key=self._merit(taken))
            for axis in group:
                taken |= 1 << row[axis]
        return row

    def _search(self, group: list[int], row: Row) -> bool:
        """Fills in `row` for the axes in `group`, without breaking a constraint. Returns whether that was possible.

        It is a backtracking search that sets the axis with the fewest remaining values first.
        """
        order = sorted(group, key=lambda _: self._axes.random())
        domains: Domains | None = {axis: [row.pop(axis)] if axis in row else self._domains[axis] for axis in order}
        stack: list[tuple[int, list[int], Domains]] = []
        while domains is None or domains:
            if domains:
                axis, _ = min(domains.items(), key=lambda entry: len(entry[1]))
                stack.append((axis, sorted(domains.pop(axis), key=self._merit(_mask(row))), domains))
            while stack and not stack[-1][1]:
                row.pop(stack.pop()[0], None)
            if not stack:
                return False
            axis, values, rest = stack[-1]
            row[axis] = values.pop()
            domains = self._narrowed(rest, axis, row)
        return True

    def _narrowed(self, domains: Domains, axis: int, row: Row) -> Domains | None:
        """Returns the values that each unset axis can still take, now that `row[axis]` is chosen.

        Returns `None` if some axis has no value left.
        """
        narrowed = dict(domains)
        for constraint in self._axes.constraints[axis]:
            if len(unset := [other for other in constraint.axes if other in domains]) == 1:
                [last] = unset
                narrowed[last] = [value for value in narrowed[last] if self._axes.allows(constraint, row, last, value)]
                if not narrowed[last]:
                    return None
        return narrowed

    def _allowed_alone(self, axis: int) -> list[int]:
        own = [each for each in self._axes.constraints[axis] if len(each.axes) == 1]
        return [
            value for value in self._axes.values[axis] if all(self._axes.allows(each, {}, axis, value) for each in own)
        ]

    def _merit(self, taken: int) -> Callable[[int], tuple[int, int]]:
        """Returns a function that scores a value by how many new pairs the row would cover with that value added.

        `taken` is a bit mask of the values that the row already has.
        """
        unmet, counts = self._unmet, self._unmet_counts
        # Ties go to the value with the most uncovered pairs overall.
        return lambda value: ((unmet[value] & taken).bit_count(), counts[value])


class _Shrinker:
    def __init__(self, axes: _Axes, rows: list[list[int]]) -> None:
        self._axes, self._rows, self._work = axes, rows, 0
        self._held: list[dict[int, int]] = [defaultdict(int) for _ in axes.axis_of]  # This counts each pair's rows.
        self._missing: dict[tuple[int, int], None] = {}

    def fewest_rows(self) -> list[list[int]]:
        rows, width = self._rows, len(self._axes.values)
        if len(rows) * width**2 > _WORK:
            return rows
        for row in rows:
            for one, other in permutations(row, 2):
                self._held[one][other] += 1
        complete = [*map(list, rows)]
        while len(rows) > 1 and self._work < _WORK:
            self._work += len(rows) * width**2 // 8
            dropped = min(rows, key=lambda row: sum(self._held_once(value, row) for value in row))
            rows.remove(dropped)
            for one, other in combinations(dropped, 2):
                self._count(one, other, -1)
            if not self._repair():
                break
            complete = [*map(list, rows)]
        return complete

    def _repair(self) -> bool:
        axes = self._axes
        recent: deque[tuple[int, int]] = deque(maxlen=3)  # These cells stay, so that no change is undone at once.
        for _ in range(min(_PATIENCE, 4 * len(axes.axis_of) * len(axes.values))):
            if not self._missing or self._work > _WORK:
                break
            pair = axes.pick(list(self._missing))
            changes = [
                (self._loss(row, axis, value), axes.random(), number, axis, value)
                for kept, value in (pair, pair[::-1])
                for axis in [axes.axis_of[value]]
                for number, row in enumerate(self._rows)
                if row[axes.axis_of[kept]] == kept and (number, axis) not in recent
                if all(axes.allows(each, row, axis, value) for each in axes.constraints[axis])
            ]
            self._work += len(self._rows) + len(changes) * len(axes.values)
            if changes:
                *_, number, axis, value = min(changes)
                recent.append((number, axis))
                self._change(self._rows[number], axis, value)
        return not self._missing

    def _loss(self, row: list[int], axis: int, value: int) -> int:
        """Counts how many more pairs would be uncovered if `row[axis]` became `value`."""
        return self._held_once(row[axis], row) - [*map(self._held[value].__getitem__, row)].count(0)

    def _held_once(self, value: int, row: list[int]) -> int:
        return [*map(self._held[value].__getitem__, row)].count(1)

    def _change(self, row: list[int], axis: int, value: int) -> None:
        for other in row[:axis] + row[axis + 1 :]:
            self._count(row[axis], other, -1)
            self._count(value, other, 1)
        row[axis] = value

    def _count(self, one: int, other: int, more: int) -> None:
        self._held[one][other] = self._held[other][one] = held = self._held[one][other] + more
        if held:
            self._missing.pop((min(one, other), max(one, other)), None)
        else:
            self._missing[min(one, other), max(one, other)] = None


def _linked_axes(axes: int, constraints: Sequence[Constraint]) -> list[list[int]]:
    """Groups the axes that share a constraint, so that each group's values can be chosen independently."""
    group_of = {axis: frozenset([axis]) for axis in range(axes)}
    for constraint in constraints:
        joined = frozenset().union(*(group_of[axis] for axis in constraint.axes))
        group_of |= dict.fromkeys(joined, joined)
    return sorted(map(sorted, set(group_of.values())))


def _mask(row: Row) -> int:
    return sum(1 << value for value in row.values())


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask).bit_length() - 1
        mask ^= lowest
