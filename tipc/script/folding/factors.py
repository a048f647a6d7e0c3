"""Chooses axes for a command that a script repeats, from the options and variables that differ between the repeats."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import IntEnum
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, groupby, pairwise, product
from typing import NamedTuple, TypeVar

from more_itertools import longest_common_prefix

from tipc.script.folding.conditions import condition

Item = TypeVar("Item")
_MOST_IN_A_ROW = 8  # Job ids show every column of an axis, so extra ones stop at this many.
_FEW_ROWS, _SHORT_WHEN = 12, 200


class Rank(IntEnum):
    """Grades a candidate for an axis. A loop variable makes the best axis, and a plain counter the worst."""

    LOOP = 0  # This is the variable of one of the script's loops.
    OPTION = 1
    INCIDENTAL = 2  # This is a card, a port, an index, or a text made of other values.
    COUNTER = 3


class Column(NamedTuple):
    name: str
    rank: Rank
    values: tuple[str, ...]  # There is one value for each iteration.


Axis = list[Column]  # An axis with several columns is written as rows.


def merged_order(sequences: Iterable[Sequence[Item]]) -> list[Item]:
    """Merges the sequences into one that keeps the order of each. Raises `CycleError` if there is none."""
    rank: dict[Item, int] = {}
    sorter = TopologicalSorter[Item]()
    for sequence in sequences:
        for item in sequence:
            sorter.add(item)
            rank.setdefault(item, len(rank))
        for before, after in pairwise(sequence):
            sorter.add(after, before)
    sorter.prepare()
    ready, order = list[Item](), []
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], key=rank.__getitem__, reverse=True)
        order.append(ready.pop())
        sorter.done(order[-1])
    return order


def common_order(runs: Sequence[Sequence[Item]]) -> list[Item] | None:
    try:
        return merged_order(runs) if all(len(set(run)) == len(run) for run in runs) else None
    except CycleError:
        return None


def find_axes(given: list[Column], runs: list[range]) -> list[Axis]:
    """Chooses the axes for a repeated block of commands, and returns them outermost first.

    `given` lists the candidates, such as `--lr`, each with its value in every repetition.
    """
    # `runs` groups the repetitions by outer iteration, as in `[range(0, 3), range(3, 6)]`.
    fixed = [[column] for column in given if column.rank is Rank.LOOP and _size([column]) == 1]
    varying = _ranked([column for column in given if _size([column]) > 1])
    if all(len(run) == 1 for run in runs):
        return fixed
    keys = [
        (number, *(column.values[iteration] for column in varying))
        for number, run in enumerate(runs)
        for iteration in run
    ]
    varying += [_counter("repeat", keys)]
    iteration = _counter("turn", [key[0] for key in keys])
    tiers = ([column for column in varying if column.rank <= rank] for rank in Rank)
    # Use the best-ranked columns that tell the iterations apart, even if they fit no nested loops and must be rows.
    columns = next(tier for tier in tiers if _count(tier, runs) == len(keys))
    nest = _nest(columns, runs)
    axes = _with_rows(nest, runs) if nest else [_identifying(columns, runs)]
    is_sparse = 2 * len(keys) < len(runs) * math.prod(map(_size, axes)) and columns[-1].rank is not Rank.LOOP
    if not _fits(axes, runs) or (is_sparse and len(runs) > 1):
        return [*fixed, [iteration]]
    names = [column.name for column in (*given, *varying)]
    taken = [column for axis in axes for column in axis]
    for axis in (axis for axis in axes if len(axis) > 1 and _size(axis) <= 2 * _FEW_ROWS):
        for column in (each for each in varying if each.rank is Rank.OPTION):
            is_new = all(column.values != each.values and column.name != each.name for each in taken)
            if is_new and len(axis) < _MOST_IN_A_ROW and _size([*axis, column]) == _size(axis):
                axis.append(column)
                taken.append(column)
    return fixed + [sorted(axis, key=lambda column: names.index(column.name)) for axis in axes]


def stems(texts: Sequence[str]) -> list[str]:
    """Strips the prefix and suffix that all the texts share, in whole words: `out/a.pt`, `out/b.pt` give `a`, `b`."""
    start = len(re.sub(r"[^/_=-]*\Z", "", "".join(longest_common_prefix(texts))))
    ends = "".join(longest_common_prefix(text[start:][::-1] for text in texts))
    end = len(re.sub(r"([^/_.-]|(?<=\d)\.\d)*\Z", "", ends))
    return [text[start : len(text) - end] for text in texts]


def _ranked(columns: list[Column]) -> list[Column]:
    """Sorts the options and variables by how good an axis each would make, best first.

    For example, `--horizon 12` comes before `--tag tides_12`, because the tag can be built from the horizon.
    """

    def is_in(part: Column, whole: Column) -> bool:
        pairs = zip(part.values, whole.values, strict=True)
        return part.name != whole.name and all(one and one in other for one, other in pairs)

    ranked: list[tuple[Rank, bool, int, int, Column]] = []
    for column in columns:
        parts = [part for part in columns if part.rank <= Rank.OPTION and part.values != column.values]
        parts = [part for part in parts if is_in(part, column)]
        is_spelt = parts and _size(parts) == _size([column]) and not re.fullmatch(r"[\d.e-]+", column.values[0])
        rank = Rank.INCIDENTAL if is_spelt and column.rank is Rank.OPTION else column.rank
        uses = len({whole.name for whole in columns if is_in(column, whole) and whole.values != column.values})
        ranked.append(
            (rank, bool(rank) and "" in column.values, -uses if rank else 0, len(ranked), column._replace(rank=rank))
        )
    return [entry[-1] for entry in sorted(ranked)]


def _counter(name: str, keys: Sequence[object]) -> Column:
    seen, numbers = Counter[object](), []
    for key in keys:
        seen[key] += 1
        numbers.append(str(seen[key]))
    return Column(name, Rank.COUNTER, tuple(numbers))


def _size(axis: Axis) -> int:
    return len(set(zip(*(column.values for column in axis), strict=True)))


def _count(columns: list[Column], runs: list[range]) -> int:
    """Counts the distinct combinations of values within each range of iterations, and adds up the counts."""
    return sum(len({tuple(column.values[iteration] for column in columns) for iteration in run}) for run in runs)


def _split(axis: Axis, groups: Sequence[Sequence[int]]) -> list[list[int]] | None:
    """Cuts each group of iterations wherever the axis changes its value: `a a b b` gives `a a` and `b b`.

    Returns `None` if no loop could give that order, as with `a b a`.
    """
    values = list(zip(*(column.values for column in axis), strict=True))
    parts = [[list(part) for _, part in groupby(group, values.__getitem__)] for group in groups]
    orders = dict.fromkeys(tuple(values[part[0]] for part in each) for each in parts)
    return [part for each in parts for part in each] if common_order(list(orders)) else None


def _fits(axes: list[Axis], runs: list[range]) -> bool:
    groups: Sequence[Sequence[int]] | None = runs
    for axis in axes:
        groups = groups and _split(axis, groups)
    return groups is not None and all(len(group) == 1 for group in groups)


def _nest(columns: list[Column], runs: list[range]) -> list[Column] | None:
    """Orders candidate axes as nested loops, outermost first. Returns `None` if no order matches the script's."""
    groups: Sequence[Sequence[int]] = runs
    nest: list[Column] = []
    while len(groups) < runs[-1].stop:
        splits = [(parts, each) for each in columns if len(parts := _split([each], groups) or []) > len(groups)]
        if not splits:
            return None
        groups, column = min(splits, key=lambda split: (len(split[0]), split[1].rank, _size([split[1]])))
        nest.append(column)
    return _shortened(nest, columns, runs)


def _shortened(nest: list[Column], columns: list[Column], runs: list[range]) -> list[Column]:
    """Drops or replaces axes, so that there are fewer combinations that the script never ran.

    For example, if each `horizon` has just one batch size, `batch` need not be an axis.
    """
    sizes, least = {column: _size([column]) for column in columns}, runs[-1].stop / len(runs)

    def size(some: list[Column]) -> int:
        return math.prod(sizes[column] for column in some)

    while size(nest) > least:
        others = [[each for each in nest if each is not column] for column in nest if column.rank is not Rank.LOOP]
        # Besides dropping one axis, try replacing several with a single candidate from `columns`.
        spans = combinations(range(len(nest) + 1), 2) if size(nest) > 1.25 * least else ()
        free = [(start, end) for start, end in spans if all(each.rank is not Rank.LOOP for each in nest[start:end])]
        others += sorted(([*nest[:start], each, *nest[end:]] for start, end in free for each in columns), key=size)
        smaller = (other for other in others if least <= size(other) < size(nest))
        if (better := next((other for other in smaller if _fits([[each] for each in other], runs)), None)) is None:
            break
        nest = better
    return nest


def _with_rows(nest: list[Column], runs: list[range]) -> list[Axis]:
    """Merges axes whose values go together, such as `model` and `lr` when each model has its own learning rate.

    Axes stay separate if the script skips only a few combinations, and a short `when` can exclude those.
    """
    axes, wanted = [[column] for column in nest], _size(nest)
    while missing := math.prod(map(_size, axes)) - wanted:
        joined = [[*axes[:at], axes[at] + axes[at + 1], *axes[at + 2 :]] for at in range(len(axes) - 1)]
        joined.sort(key=lambda each: math.prod(map(_size, each)))
        best = next((each for each in joined if _fits(each, runs)), None)
        is_long = best and any(len(axis) > 1 and _size(axis) > _FEW_ROWS for axis in best)
        if not best or (missing <= wanted * (3 if is_long else 1 / 3) and _has_short_when(axes)):
            break
        axes = best
    return axes


def _has_short_when(axes: list[Axis]) -> bool:
    names = [f"{column.name}{number}" for number, column in enumerate(column for axis in axes for column in axis)]
    choices = [list(zip(*(column.values for column in axis), strict=True)) for axis in axes]
    wanted = set(zip(*choices, strict=True))
    rows: dict[bool, list[dict[str, str]]] = {True: [], False: []}
    for combination in product(*map(dict.fromkeys, choices)):
        rows[combination in wanted].append(dict(zip(names, sum(combination, ()), strict=True)))
    values = {name: {row[name]: row[name] for row in rows[True]} for name in names}
    return len(condition(rows[True], rows[False], values)) <= _SHORT_WHEN


def _identifying(columns: list[Column], runs: list[range]) -> Axis:
    kept = list(columns)
    for column in reversed(columns):
        if _count(rest := [each for each in kept if each is not column], runs) == runs[-1].stop:
            kept = rest
    return kept
