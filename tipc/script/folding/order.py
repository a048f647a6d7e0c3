"""Adds `after`, `lock` or, as a last resort, `serial` wherever `needs` alone would not keep the script's order."""

import re
from collections import defaultdict
from itertools import pairwise

from tipc.script.folding.file_changes import is_mkdir
from tipc.script.folding.structure import Node, StepGroup, Structure, shared_length

After = dict[StepGroup, list[StepGroup]]
_is_resource = re.compile(r"(.*_)?(gpus?|gpu_ids?|cuda|devices?|device_ids?|port)").fullmatch


def find_after(structure: Structure, *, only_clean_ups: bool, is_parallel: bool) -> After:
    """Returns the `after` list of each step.

    In `for seed; do train; done; report`, `report` might read the trainings' results, so it gets `after = ["train"]`.
    """
    steps, after = structure.steps, After()
    behind: dict[StepGroup, set[StepGroup]] = {}  # These steps have ended when the key step starts.
    # This lists the steps that the plan nests a step in, then the step itself.
    around: dict[StepGroup, list[StepGroup]] = {}
    for number, step in enumerate(steps):
        parent, call, block = step.parent, step.nodes[0].call, step.site.block
        earlier = [each for each in steps[:number] if each.site.block is not block]
        behind[step] = {each for need in step.needs for each in behind[need]}
        waited = steps[:number] if call and call.is_cleanup else []
        if not (waited or only_clean_ups or (parent and parent.site.block is block)):
            own = [each for each in steps[number:] if each.site.block is block]
            for other in reversed(earlier):
                if other.site.loops and other not in behind[step] and any(_uses(each, other) for each in own):
                    waited.insert(0, other)
                    behind[step] |= behind[other]
                    # Without `serial`, waiting for a step covers its parent only if it follows every job of that
                    # parent.
                    while other.parent and (not is_parallel or _follows_all(other, other.parent)):
                        behind[step].add(other := other.parent)
            behind[step].update(waited)
            # The plan puts a job straight after what it needs, unless it waits for a step that begins later.
            if parent and earlier and parent not in around[earlier[-1]] and _is_nested(parent, waited, around, steps):
                waited += earlier[-1:]
        around[step] = [*around[parent], step] if parent and _is_nested(parent, waited, around, steps) else [step]
        after[step] = waited
    return after


def _is_nested(parent: StepGroup, waited: list[StepGroup], around: After, steps: list[StepGroup]) -> bool:
    return all(steps.index(around[each][0]) < steps.index(around[parent][0]) for each in waited)


def _follows_all(step: StepGroup, parent: StepGroup) -> bool:
    return len({node.parent for node in step.nodes}) == len(parent.nodes)


def _uses(step: StepGroup, earlier: StepGroup) -> bool:
    return any(call.uses(other) for call in step.typical for other in earlier.typical)


def find_locks(nodes: list[Node], after: After) -> dict[Node, str]:
    """Gives a common lock to jobs that must take turns.

    Jobs must take turns if the script ran them one after another and they share something: a `--device`, a `--port`, or
    a `( … ) &` block.
    """
    users: dict[str, list[Node]] = defaultdict(list)
    branches: dict[str | None, int] = {None: 0}
    for node in nodes:
        if (call := node.call) and not call.is_cleanup:
            users[f"branch {branches.setdefault(call.main.pid, len(branches))}"].append(node)
            for name, text in call.meaning.options.items():
                if _is_resource(name) and call.main.cards is None and re.search(r"\d", text or ""):
                    users[f"{name} {text}"].append(node)
    bits, behind = _ended_before(nodes, after, {})
    locks: dict[Node, str] = {}
    for name, own in sorted(users.items(), key=lambda item: item[0].startswith("branch ")):
        pairs = [(one, two) for one, two in pairwise(own) if not behind[two] & bits[one]]
        # Jobs that the script ran on a device at the same time need no common lock.
        if pairs and all(one.call and two.call and one.call.precedes(two.call) for one, two in pairs):
            joined = list(dict.fromkeys(locks[node] for node in own if node in locks))
            others = [node for node, lock in locks.items() if lock in joined] if len(joined) > 1 else []
            locks |= dict.fromkeys([*own, *others], joined[0] if joined else name)
        elif any(one.call and two.call and one.call.precedes(two.call) for one, two in pairs):
            locks |= _lanes(name, [node for node in own if node not in locks])
    return locks


def _lanes(name: str, nodes: list[Node]) -> dict[Node, str]:
    """Gives out locks so that no more jobs use a device at once than in the script.

    If the script ran six jobs on one device, two at a time, the six jobs are divided between two locks.
    """
    lasts: list[Node] = []
    locks = {}
    for node in nodes:
        is_free = (last.call and node.call and last.call.precedes(node.call) for last in lasts)
        lane = next((lane for lane, free in enumerate(is_free) if free), len(lasts))
        lasts[lane : lane + 1], locks[node] = [node], f"{name}, place {lane + 1}"
    return locks


def _ended_before(nodes: list[Node], after: After, locks: dict[Node, str]) -> tuple[dict[Node, int], dict[Node, int]]:
    """Works out which jobs are sure to end before each job starts.

    Returns two dicts. The first gives each job a bit. The second gives each job a mask, with the bits of the jobs that
    end before it.
    """
    bits, behind = {node: 1 << number for number, node in enumerate(nodes)}, dict[Node, int]()
    ended: dict[object, int] = defaultdict(int)  # The keys are steps and locks.
    for node in nodes:
        assert node.step
        behind[node] = ended[locks[node]] if node in locks else 0
        for mask in (*(bits[need] | behind[need] for need in node.needs), *(ended[each] for each in after[node.step])):
            behind[node] |= mask
        for key in (node.step, locks.get(node)):
            ended[key] |= bits[node] | behind[node]
    return bits, behind


def needs_serial(structure: Structure, after: After, locks: dict[Node, str]) -> Node | None:
    """Returns a job that could start too early despite `after` and `lock`, or `None` if there is none.

    If there is such a job, the matrix needs `serial` to keep the script's order.
    """
    bits, behind = _ended_before(structure.nodes, after, locks)
    for step in structure.steps:
        for other in structure.steps:
            is_bound = step.site.block is other.site.block or _uses(step, other)
            if other is not step and is_bound and (node := _first_loose(step, other, bits, behind)):
                return node
    rewriters: dict[object, Node] = {}
    for node in structure.nodes:
        if call := node.call:
            changes = [*call.before, *([call.main] if call.main.kind == "files" else []), *call.after]
            # Iterations that rewrite the same file, such as a config, must not run at once.
            writes = (each for each in changes if not is_mkdir(each) and each.event.kind != "input")
            targets = [each.texts[-1] for each in writes if ">>" not in each.texts]
            if call.ready or any(rewriters.setdefault((node.step, each), node) is not node for each in targets):
                return node
    return None


def _first_loose(step: StepGroup, other: StepGroup, bits: dict[Node, int], behind: dict[Node, int]) -> Node | None:
    """Returns the first job of `step` that could start too early, before its input from the step `other` is ready."""
    # A loop's iterations are independent experiments, so only jobs in the same iteration are compared.
    depth, peers = shared_length(step.site.loops, other.site.loops), defaultdict(list)
    for node in other.nodes:
        peers[node.iterations[:depth]].append(node)
    masks = {iterations: sum(bits[each] for each in own) for iterations, own in peers.items()}
    for node in step.nodes:
        if node.call and masks.get(node.iterations[:depth], 0) & ~behind[node]:
            loose = (
                each.call for each in peers[node.iterations[:depth]] if each.call and not bits[each] & behind[node]
            )
            if any(map(node.call.uses, loose)):
                return node
    return None


def find_after_matching(nodes: list[Node], after: After, *, is_parallel: bool) -> After:
    """Returns the `after_matching` list of each step that follows an inner loop.

    In `for model; do for seed; do train; done; mean; done`, each `mean` must wait for the trainings of its own model.
    """
    found: dict[StepGroup, dict[StepGroup, None]] = defaultdict(dict)
    # For each iteration of a loop, this has the latest job of each step in its inner loops.
    inner: dict[object, dict[StepGroup, Node]] = defaultdict(dict)
    # `after` links the outermost loops, except in a script with services.
    outermost = 0 if any(node.call and node.call.ready for node in nodes) else 1
    for node in nodes:
        if not (node.call and node.step) or node.call.ready:
            continue
        for depth in range(outermost, len(node.iterations) + 1):
            latest = inner[node.mode, node.iterations[:depth]]
            for step, last in latest.items():
                has_left_loop = shared_length(last.site.loops, node.site.loops) == depth
                if has_left_loop and step not in after[node.step] and _sums_up(node, last, is_parallel):
                    found[node.step][step] = None
            if depth < len(node.iterations):
                latest[node.step] = node
    return {step: list(waited) for step, waited in found.items()}


def _sums_up(node: Node, looped: Node, is_parallel: bool) -> bool:
    """Says whether a job after a loop, such as `mean`, may read the results of a job in the loop, such as `train`."""
    assert node.call and looped.call
    is_outside = len(node.iterations) < len(looped.iterations)
    if node.call.program is None:  # In a driver, one loop after another is a second experiment, such as GPU after CPU.
        return is_outside
    return node.call.uses(looped.call) or (is_outside and not is_parallel)
