"""`--shard K/N`: deals groups of connected jobs out to the shards in turn."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

from tipc.plan.planner import Planner, Point
from tipc.plan.tree import Node


class _Family(NamedTuple):
    """Steps joined by `needs`. Their jobs belong together where they agree on `axes`."""

    axes: tuple[str, ...]
    contiguous: bool  # a group's jobs follow each other, so only the latest group need be remembered
    owners: dict[tuple[str, ...], int]


class Dealer:
    """One dealer goes through all the files of a suite, so that small files spread over the shards too."""

    def __init__(self, shard: int, shards: int) -> None:
        self._mine, self._shards, self._dealt = shard - 1, shards, 0

    def deal(self, planner: Planner) -> Iterator[Point]:
        shared = {node for node in planner.nodes if not node.axes and planner.is_needed(node, {})}
        needed = copy.copy(self)._needed_here(planner, shared) if shared else set()
        for point, mine in self._assign(planner, shared):
            if mine or point[0] in needed:
                yield point

    def _needed_here(self, planner: Planner, shared: set[Node]) -> set[Node]:
        needed: set[Node] = set()
        seen: set[Node] = set()
        for (node, _), mine in self._assign(planner, shared):
            if mine and node not in seen:
                seen.add(node)
                needed |= shared.intersection(node.lineage())
                if needed == shared:
                    break
        return needed

    def _assign(self, planner: Planner, shared: set[Node]) -> Iterator[tuple[Point, bool]]:
        families = _families([node for node in planner.nodes if node not in shared])
        for node, picks in planner.points():
            if node in shared:
                yield (node, picks), False
                continue
            axes, contiguous, owners = families[node]
            group = tuple([picks[axis].label for axis in axes])
            if group not in owners:
                if contiguous:
                    owners.clear()
                owners[group] = self._dealt % self._shards
                self._dealt += 1
            yield (node, picks), owners[group] == self._mine


def _families(nodes: list[Node]) -> dict[Node, _Family]:
    members = {node: {node} for node in nodes}
    for node in nodes:
        joined = members[node].union(*(members[need] for need in node.needs if need in members))
        members.update(dict.fromkeys(joined, joined))
    families: dict[Node, _Family] = {}
    for node in nodes:
        if node not in families:
            steps = members[node]
            axes = tuple(axis for axis in node.axes if all(axis in step.axes for step in steps))
            family = _Family(axes, sum(step.parent not in steps for step in steps) == 1, {})
            families.update(dict.fromkeys(steps, family))
    return families
