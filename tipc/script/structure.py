"""Arranges a recording's jobs as steps over axes, so that planning them gives the recorded order."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TypeVar

from more_itertools import unique_justseen

from tipc.script import programs
from tipc.script.calls import Call
from tipc.script.trace import Turn

Item = TypeVar("Item")


@dataclass(eq=False)
class Loop:
    """A loop of the script, as reached by one way."""

    name: str
    runs: dict[object, dict[int, str]] = field(default_factory=dict)  # for each run, the value of each turn
    needs_opener: bool = False


@dataclass(eq=False)
class Site:
    """A place in the script that starts jobs."""

    loops: tuple[Loop, ...]
    name: str
    nodes: list["Node"] = field(default_factory=list)


@dataclass(eq=False)
class Node:
    """A job. Without a call, it only opens a turn of a loop, so that the jobs of that turn come together."""

    call: Call | None
    mode: str
    turns: tuple[Turn, ...]
    site: Site
    parent: "Node | None" = None
    step: "StepGroup | None" = None


@dataclass(eq=False)
class StepGroup:
    """The jobs of one site that need the same steps, and have the same keys."""

    site: Site
    parent: "StepGroup | None"
    nodes: list[Node] = field(default_factory=list)
    name: str = ""


class Tangled(Exception):
    """The jobs come in an order that no nest of steps gives."""

    def __init__(self, call: Call | None) -> None:
        self.call = call


class Structure:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._placed = _place(calls)
        self._openers: dict[Loop, Site] = {}
        while True:
            self.nodes = list(self._link())
            self.steps = self._group()
            if (loop := self._loop_out_of_order()) is None:
                break
            if loop.needs_opener:
                raise Tangled(next(call for call, site in self._placed if loop in site.loops))
            loop.needs_opener = True
        self.steps = self._in_order()
        self.sites = list(dict.fromkeys(step.site for step in self.steps))
        for site in self.sites:
            site.nodes = []
        for node in self.nodes:
            node.site.nodes.append(node)
        names = Counter[str]()
        for step in self.steps:
            names[step.site.name] += 1
            step.name = step.site.name + (f"_{names[step.site.name]}" if names[step.site.name] > 1 else "")
            while step.name != step.site.name and any(step.name == site.name for site in self.sites):
                step.name += "_"

    def _link(self) -> Iterator[Node]:
        """Gives each job the one before it in the loop bodies that enclose it."""
        latest: dict[tuple[str, tuple[Turn, ...]], list[Node]] = defaultdict(list)
        opened = set()

        def add(node: Node) -> Node:
            scopes = (latest[node.mode, node.turns[:depth]] for depth in range(len(node.turns), -1, -1))
            earlier = (other for scope in scopes for other in reversed(scope))
            services = node.call.services if node.call else ()
            usable = (each for each in earlier if not each.call or not each.call.ready or each.call in services)
            node.parent = None if node.call and node.call.is_cleanup else next(usable, None)
            if not (node.call and node.call.is_probe):
                latest[node.mode, node.turns].append(node)
            return node

        for call, site in self._placed:
            for depth, loop in enumerate(site.loops, 1):
                if loop.needs_opener and (call.mode, call.turns[:depth]) not in opened:
                    opened.add((call.mode, call.turns[:depth]))
                    opener = self._openers.setdefault(loop, Site(site.loops[:depth], f"each_{loop.name or 'turn'}"))
                    yield add(Node(None, call.mode, call.turns[:depth], opener))
            yield add(Node(call, call.mode, call.turns, site))

    def _group(self) -> list[StepGroup]:
        steps: dict[object, StepGroup] = {}
        site_of = dict(self._placed)
        for node in self.nodes:
            parent, call = node.parent.step if node.parent else None, node.call
            keys = call and (call.main.cards is None, call.ready, call.is_probe, repr(call.main.metrics))
            services = call and tuple(site_of[service] for service in call.services)
            node.step = steps.setdefault((node.site, parent, keys, services), StepGroup(node.site, parent))
            node.step.nodes.append(node)
        return list(steps.values())

    def _siblings(self) -> list[list[Node]]:
        children: dict[object, list[Node]] = defaultdict(list)
        for node in self.nodes:
            children[node.parent or node.mode].append(node)
        return list(children.values())

    def _loop_out_of_order(self) -> Loop | None:
        """Under one job, a plan has all jobs of one step and then all of the next, always in the same order."""
        found = []
        for siblings in self._siblings():
            last: dict[StepGroup | None, int] = {}
            for index, node in enumerate(siblings):
                if last.get(node.step, index - 1) != index - 1:
                    found.append(node.site.loops[: _shared(siblings[last[node.step]].turns, node.turns) + 1])
                last[node.step] = index
        if not found:
            try:
                self._in_order()
                return None
            except CycleError as error:
                one, other = error.args[1][:2]
                found = [one.site.loops[: _shared(one.site.loops, other.site.loops)]]
                if not found[0]:
                    raise Tangled(one.nodes[0].call) from None
        return max(found, key=len)[-1]

    def _in_order(self) -> list[StepGroup]:
        """Each step is followed by those under it."""
        runs = [
            [node.step for node in unique_justseen(siblings, lambda node: node.step)] for siblings in self._siblings()
        ]
        children: dict[StepGroup | None, list[StepGroup]] = defaultdict(list)
        for step in merged_order(runs):
            assert step
            children[step.parent].append(step)
        ordered, stack = [], children[None][::-1]
        while stack:
            ordered.append(step := stack.pop())
            stack += children[step][::-1]
        return ordered


def merged_order(sequences: Iterable[Sequence[Item]]) -> list[Item]:
    """One order that keeps that of every sequence. Raises `CycleError` if there is none."""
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


def _shared(one: Sequence[object], other: Sequence[object]) -> int:
    return next(
        (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


def _place(calls: Sequence[Call]) -> list[tuple[Call, Site]]:
    """A line may hold several loops or commands, which are told apart by the order in which one turn reaches them."""
    loops: dict[object, Loop] = {}
    loop_of_run: dict[object, Loop] = {}
    seen = Counter[object]()
    found: dict[tuple[tuple[Loop, ...], object], list[Call]] = defaultdict(list)
    for call in calls:
        around: tuple[Loop, ...] = ()
        for depth, turn in enumerate(call.turns):
            run = call.mode, call.turns[:depth], turn.run
            if run not in loop_of_run:
                seen[where := (*run[:2], turn.loop, turn.name)] += 1
                loop_of_run[run] = loops.setdefault((around, turn.loop, turn.name, seen[where]), Loop(turn.name))
            loop_of_run[run].runs.setdefault(run, {})[turn.number] = turn.value
            around += (loop_of_run[run],)
        place = call.main.event.stack, call.main.kind, os.path.basename(call.main.event.words[0]) in programs.TOOLS
        seen[call.mode, call.turns, place] += 1
        found[around, (place, seen[call.mode, call.turns, place])].append(call)
    sites: dict[tuple[tuple[Loop, ...], str], list[tuple[Site, set[object]]]] = defaultdict(list)
    site_of: dict[Call, Site] = {}
    for (around, _), together in found.items():
        name, turns = _step_name(together), {(call.mode, call.turns) for call in together}
        # The branches of an `if` that start the same program are one step.
        branches = (each for each in sites[around, name] if each[1].isdisjoint(turns))
        if (site := next(branches, None)) is None:
            sites[around, name].append(site := (Site(around, name), set()))
        site[1].update(turns)
        site_of |= dict.fromkeys(together, site[0])
    return [(call, site_of[call]) for call in calls]


def _step_name(calls: list[Call]) -> str:
    for name_of in (_own_name, lambda call: os.path.basename(call.main.event.words[0]).rstrip("0123456789.")):
        if len(names := set(map(name_of, calls))) == 1:
            return re.sub(r"[^A-Za-z0-9]+", "_", names.pop()).strip("_")[:40] or "run"
    return "run"


def _own_name(call: Call) -> str:
    program, *words = call.main.event.words
    if call.main.name or call.main.kind == "files":
        return call.main.name or ("clean_up" if call.is_cleanup else "files")
    scripts = [word for word in (program, *words) if re.fullmatch(r"[^-=][^=\s]*\.(py|sh)", word)]
    if scripts:
        return os.path.basename(scripts[-1] if "launch" in scripts[0] else scripts[0])[:-3]
    if programs.is_python(program) and "-m" in words[:-1]:
        return words[words.index("-m") + 1].rpartition(".")[2]
    command = words[0] if words and re.fullmatch(r"[a-z]+", words[0]) else ""
    return f"{os.path.basename(program)}_{command}"
