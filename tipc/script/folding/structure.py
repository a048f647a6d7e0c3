"""Groups the recorded jobs into steps linked by `needs`, so that tipc plans them in the order that the script had."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError
from itertools import islice

from more_itertools import map_reduce, unique_justseen

from tipc.script.folding.calls import Call
from tipc.script.folding.factors import merged_order
from tipc.script.recording import programs
from tipc.script.recording.meaning import program_name
from tipc.script.recording.trace import Iteration


@dataclass(eq=False)
class Loop:
    """Stands for one loop of the script."""

    name: str
    # Each time that the loop runs, this maps iteration numbers to values.
    runs: dict[object, dict[int, str]] = field(default_factory=dict)
    needs_opener: bool = False


@dataclass(eq=False)
class Site:
    """Stands for one command in the script's text, with the loops around it and the jobs that it starts."""

    loops: tuple[Loop, ...]
    name: str
    nodes: list["Node"] = field(default_factory=list)

    @property
    def block(self) -> object:
        """Returns the outermost loop around this command, or the command itself if it is in no loop."""
        return self.loops[0] if self.loops else self


@dataclass(eq=False)
class Node:
    """Stands for one job of the matrix that is being built."""

    # With `None`, the job only runs `true`. It opens a loop iteration, so that the iteration's jobs stay together.
    call: Call | None
    mode: str
    iterations: tuple[Iteration, ...]
    site: Site
    parent: "Node | None" = None
    needs: list["Node"] = field(default_factory=list)  # The parent comes last.
    step: "StepGroup | None" = None


@dataclass(eq=False)
class StepGroup:
    """Holds the jobs that become one step.

    They come from one command in the script, need the same steps, and agree on keys such as `ready` and `metrics`.
    """

    site: Site
    parent: "StepGroup | None"
    nodes: list[Node] = field(default_factory=list)
    name: str = ""

    @cached_property
    def typical(self) -> list[Call]:
        return _typical([node.call for node in self.nodes if node.call])

    @property
    def needs(self) -> list["StepGroup"]:
        return [node.step for node in self.nodes[0].needs if node.step]


class Tangled(Exception):
    """No arrangement of steps and axes gives the jobs in their recorded order."""

    def __init__(self, call: Call | None) -> None:
        self.call = call


class Structure:
    def __init__(self, calls: Sequence[Call]) -> None:
        self._placed = _place(calls)
        self._blocks: dict[object, list[Call]] = defaultdict(list)
        for call, site in self._placed:
            self._blocks[site.block].append(call)
        self._blocks = {block: _typical(own) for block, own in self._blocks.items()}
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
        if calls[0].program is not None:
            blocks = {block: place for place, block in enumerate(dict.fromkeys(node.site.block for node in self.nodes))}
            self.steps.sort(key=lambda step: blocks[step.site.block])
        self.sites = list(dict.fromkeys(step.site for step in self.steps))
        for site in self.sites:
            site.nodes = []
        for node in self.nodes:
            node.site.nodes.append(node)
        stages: dict[str, set[str]] = defaultdict(set)
        for site in self.sites:
            stages[site.name].update(node.call.meaning.stage for node in site.nodes[:1] if node.call)
        for site in [site for site in self.sites if len(stages[site.name]) > 1]:
            if (first := site.nodes[0].call) and first.program and first.meaning.is_stage_chosen:
                site.name += f"_{first.meaning.stage}"
        names = Counter[str]()
        for step in self.steps:
            names[step.site.name] += 1
            step.name = step.site.name + (f"_{names[step.site.name]}" if names[step.site.name] > 1 else "")
            while step.name != step.site.name and any(step.name == site.name for site in self.sites):
                step.name += "_"

    def _link(self) -> Iterator[Node]:
        """Yields the jobs in the script's order, each with the earlier jobs that it needs."""
        latest: dict[tuple[str, tuple[Iteration, ...]], list[Node]] = defaultdict(list)
        opened = set()
        previous: Node | None = None

        def add(node: Node, opening: Call) -> Node:
            nonlocal previous
            scopes = (latest[node.mode, node.iterations[:depth]] for depth in range(len(node.iterations), -1, -1))
            earlier = (other for scope in scopes for other in reversed(scope))
            services = node.call.services if node.call else ()
            usable = (each for each in earlier if not each.call or not each.call.ready or each.call in services)
            if opening.is_cleanup or opening.program is None:
                node.needs = [] if opening.is_cleanup else list(islice(usable, 1))
            else:
                nodes = list(usable)
                node.needs = _needs_in_iteration(
                    opening, [each for each in nodes if each.iterations], previous
                ) or _needs(self._blocks[node.site.block], [each for each in nodes if not each.iterations])
            previous = node
            node.parent = node.needs[-1] if node.needs else None
            if not (node.call and node.call.is_probe):
                latest[node.mode, node.iterations].append(node)
            return node

        for call, site in self._placed:
            for depth, loop in enumerate(site.loops, 1):
                if loop.needs_opener and (call.mode, call.iterations[:depth]) not in opened:
                    opened.add((call.mode, call.iterations[:depth]))
                    opener = self._openers.setdefault(
                        loop, Site(site.loops[:depth], f"each_{loop.name if loop.name.isidentifier() else 'turn'}")
                    )
                    yield add(Node(None, call.mode, call.iterations[:depth], opener), call)
            yield add(Node(call, call.mode, call.iterations, site), call)

    def _group(self) -> list[StepGroup]:
        steps: dict[object, StepGroup] = {}
        site_of = dict(self._placed)
        for node in self.nodes:
            parent, call = node.parent.step if node.parent else None, node.call
            cards = call and (call.main.cards is None, call.main.gpu_count is None)
            keys = call and (cards, call.ready, call.is_probe, call.main.retries, repr(call.main.metrics))
            services = call and tuple(site_of[service] for service in call.services)
            needs = tuple(each.step for each in node.needs)
            node.step = steps.setdefault((node.site, needs, keys, services), StepGroup(node.site, parent))
            node.step.nodes.append(node)
        return list(steps.values())

    def _siblings(self) -> list[list[Node]]:
        children: dict[object, list[Node]] = defaultdict(list)
        for node in self.nodes:
            children[node.parent or node.mode].append(node)
        return list(children.values())

    def _loop_out_of_order(self) -> Loop | None:
        """Returns a loop whose jobs the matrix would run in the wrong order, or `None`.

        For example, a loop that calls `train` and then `report` makes the two programs alternate. If `report` does not
        need `train`, the matrix would run all the `train` jobs first.
        """
        found = []
        for siblings in self._siblings():
            last: dict[StepGroup | None, int] = {}
            for index, node in enumerate(siblings):
                if last.get(node.step, index - 1) != index - 1:
                    found.append(
                        node.site.loops[: shared_length(siblings[last[node.step]].iterations, node.iterations) + 1]
                    )
                last[node.step] = index
        if not found:
            try:
                self._in_order()
                return None
            except CycleError as error:
                one, other = error.args[1][:2]
                found = [one.site.loops[: shared_length(one.site.loops, other.site.loops)]]
                if not found[0]:
                    raise Tangled(one.nodes[0].call) from None
        return max(found, key=len)[-1]

    def _in_order(self) -> list[StepGroup]:
        """Returns the steps depth first, so that each is followed by those that need it."""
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


def _typical(calls: list[Call]) -> list[Call]:
    """Picks a few recorded commands to stand for the rest, so that finding dependencies need not compare every pair."""
    kinds = map_reduce(calls, lambda call: (call.program, call.main.pid is None, call.is_vital, call.end == math.inf))
    return list(dict.fromkeys(call for own in kinds.values() for call in (own[0], own[-1])))


def _needs(calls: list[Call], earlier: list[Node]) -> list[Node]:
    """Returns the earlier jobs that the given recorded commands depend on directly.

    `earlier` is ordered newest first, and the result oldest first.
    """
    needs, covered = list[Node](), set[Node]()
    for node in earlier:
        other = node.call
        is_needed = not other or (
            all(map(other.precedes, calls)) and (other.blocks or any(call.uses(other) for call in calls))
        )
        if is_needed and node not in covered:
            needs.insert(0, node)
        if is_needed or node in covered:
            covered.update(node.needs)
    return needs


def _needs_in_iteration(call: Call, earlier: list[Node], previous: Node | None) -> list[Node]:
    """Chooses the `needs` of a job among the earlier jobs of its loop iteration."""
    needs, possible = _needs([call], earlier), set(_lineage(previous))
    # tipc plans a job straight after the last job that it needs. To keep the script's order, the list must therefore
    # end with `previous`, the job that ran just before, or with a job that `previous` depends on.
    if not needs or needs[-1] in possible:
        return needs
    ended = (node for node in earlier if node in possible and (not node.call or node.call.precedes(call)))
    if (parent := next(ended, None)) is None:
        return []
    return [*(node for node in needs if earlier.index(node) > earlier.index(parent)), parent]


def _lineage(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    return next(
        (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


def _place(calls: Sequence[Call]) -> list[tuple[Call, Site]]:
    """Pairs each recorded call with its site: the place in the script's text that started it."""
    loops: dict[object, Loop] = {}
    loop_of_run: dict[object, Loop] = {}
    seen = Counter[object]()
    found: dict[tuple[tuple[Loop, ...], object], list[Call]] = defaultdict(list)
    for call in calls:
        around: tuple[Loop, ...] = ()
        for depth, iteration in enumerate(call.iterations):
            run = call.mode, call.iterations[:depth], iteration.run
            if run not in loop_of_run:
                seen[where := (*run[:2], iteration.loop, iteration.name)] += 1
                # A loop inside a function gets a separate `Loop` for each loop that calls the function.
                loop_of_run[run] = loops.setdefault(
                    (around, iteration.loop, iteration.name, seen[where]), Loop(iteration.name)
                )
            loop_of_run[run].runs.setdefault(run, {})[iteration.number] = iteration.value
            around += (loop_of_run[run],)
        place = call.main.event.stack, call.main.kind, os.path.basename(call.main.event.words[0]) in programs.TOOLS
        key = call.program or place
        seen[call.mode, call.iterations, key] += 1
        found[around, (key, seen[call.mode, call.iterations, key])].append(call)
    sites: dict[tuple[tuple[Loop, ...], str], list[tuple[Site, set[object]]]] = defaultdict(list)
    site_of: dict[Call, Site] = {}
    for (around, _), together in found.items():
        name, iterations = _step_name(together), {(call.mode, call.iterations) for call in together}
        # The branches of an `if` that start the same program are one step.
        branches = (each for each in sites[around, name] if each[1].isdisjoint(iterations))
        if (site := next(branches, None)) is None:
            sites[around, name].append(site := (Site(around, name), set()))
        site[1].update(iterations)
        site_of |= dict.fromkeys(together, site[0])
    return [(call, site_of[call]) for call in calls]


def _step_name(calls: list[Call]) -> str:
    for name_of in (_own_name, _general_name):
        if len(names := set(map(name_of, calls))) == 1:
            return re.sub(r"[^A-Za-z0-9]+", "_", names.pop()).strip("_")[:40] or "run"
    return "run"


def _general_name(call: Call) -> str:
    return call.meaning.stage if call.program else os.path.basename(call.main.event.words[0]).rstrip("0123456789.")


def _own_name(call: Call) -> str:
    if call.main.name or call.main.kind == "files":
        return call.main.name or ("clean_up" if call.is_cleanup else "files")
    return re.sub(r"\.(py|sh)\Z", "", os.path.basename(program_name(call.main.event.words)))
