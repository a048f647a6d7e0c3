"""Works out which of a sweep's commands are the same experiment, which ran in parallel, and which depend on others."""

import math
import os
import re
from collections import Counter, defaultdict
from itertools import chain, groupby, pairwise

from more_itertools import unique_everseen

from tipc.script.folding.calls import Call
from tipc.script.folding.file_changes import with_file_changes
from tipc.script.folding.repeats import find_repeats
from tipc.script.recording import programs
from tipc.script.recording.meaning import comes_first, program_name
from tipc.script.recording.record import Recording

LoopKey = tuple[str, str]  # A loop's key is its line and its variable, since one line may hold several loops.
_is_server = re.compile(
    r"(?i)(?<![a-z])(serve|server|service|serving|daemon|uvicorn|gunicorn|controller)(?![a-z])"
).search


def arrange(
    calls: list[Call], recording: Recording, private: list[str], *, by_batch: bool, by_stretch: bool
) -> list[Call]:
    """Prepares a sweep's recorded calls to become jobs. Fills in their file changes, axis values and dependencies.

    By default, all runs of one program share a step. With `by_batch`, a new step begins after each `wait`. With
    `by_stretch`, a new step begins whenever the script switches to another program.
    """
    _refuse_partners(calls, recording)
    _name_programs(calls)
    if by_stretch:
        _part_stretches(calls)
    calls = with_file_changes(calls, recording.actions)
    if by_batch:
        waits = {call.end for call in calls if call.start < call.end}
        _part_batches(calls, waits)
    find_repeats(calls, private)
    if not any(call.ready for call in calls):
        crowds = Counter((call.iterations, call.meaning.stage) for call in calls if call.main.kind == "program")
        for call, following in pairwise(calls):
            # Programs in one iteration are dependent stages, unless they look like `eval_a` and `eval_b` or are many
            # alike.
            one, two = call.meaning, following.meaning
            is_crowd = (
                crowds[call.iterations, ""] > 2 and not {"script", "arg"} >= one.options.keys() & two.options.keys()
            )
            is_alike = call.iterations == following.iterations and one.stage == two.stage and (one.stage or is_crowd)
            call.blocks = following.uses(call) or bool(call.iterations and (call.before or not is_alike))
    return calls


def _part_stretches(calls: list[Call]) -> None:
    """Starts a new step whenever the script switches programs, so that `a; b; a` gives three steps.

    A loop counts as one unit, so programs that alternate inside it are not split up.
    """
    loops = [
        list(own)
        for _, own in groupby(calls, lambda call: call.main.iterations[0].run if call.main.iterations else call)
    ]
    for number, (_, stretch) in enumerate(groupby(loops, lambda own: {call.program for call in own})):
        for call in chain.from_iterable(stretch):
            call.program = call.program, number


def _part_batches(calls: list[Call], waits: set[float]) -> None:
    # This has the batches in which each loop iteration starts calls.
    batches: dict[object, set[int]] = defaultdict(set)
    for call in calls:
        call.program = call.program, (batch := sum(wait < call.start for wait in waits))
        for iteration in call.main.iterations:
            batches[iteration].add(batch)
    for call in calls:
        call.main.iterations = tuple(iteration for iteration in call.main.iterations if len(batches[iteration]) == 1)


def side_by_side(calls: list[Call]) -> list[tuple[Call, Call]]:
    """Returns the pairs of consecutive calls in which the first may still be running when the second starts."""
    jobs = [call for call in calls if not call.ready and not call.is_cleanup and call.main.kind == "program"]
    return [(one, two) for one, two in pairwise(jobs) if not one.precedes(two)]


def _refuse_partners(calls: list[Call], recording: Recording) -> None:
    """Refuses programs that must run at the same time, because tipc may run jobs one at a time."""
    for one, two in side_by_side(calls):
        ranks = [_ranks(one), _ranks(two)]
        if all(ranks) and ranks[0] != ranks[1]:
            message = "these ranks must all run at once, which jobs need not; start them with one launcher"
        elif _serves(one, two, recording):
            message = (
                "the script leaves this running beside later programs; `wait` for it, or `kill` it if it is a server"
            )
        else:
            continue
        raise recording.sources.error(one.main.event.place, message)


def _serves(one: Call, two: Call, recording: Recording) -> bool:
    """Says whether the second program seems to be a client of the first, which is still running."""
    name, other = (os.path.basename(program_name(call.main.event.words)) for call in (one, two))
    if name == other:
        return False
    is_named = _is_server(f"{name} {one.meaning.options.get('arg')}") and one.meaning.stage not in ("bench", "eval")
    if is_named or programs.is_monitor(one.main.event.words) or re.search("client|^curl", other):
        return True
    pauses = any(action.kind == "sleep" for action in recording.actions[one.start : two.start])
    is_awaited = pauses or "port" in one.meaning.options or comes_first(one.meaning.stage, two.meaning.stage)
    return is_awaited and one.end == math.inf and not two.main.pid


def _ranks(call: Call) -> list[str | None]:
    """Returns a command's ranks in a distributed training, from `RANK`, `--node_rank` and the like."""
    given = call.meaning.options | call.main.env
    # A lone `--rank` may be LoRA's, so it counts only beside a setting such as `--world_size`.
    is_distributed = any(re.search(r"(?i)world|dist|master", key) for key in given)
    keys = ["RANK", "node_rank", "machine_rank", *(["rank", "local_rank"] if is_distributed else [])]
    return [given[key] for key in keys if key in given]


def _barriers(calls: list[Call]) -> set[Call]:
    """Returns the set-up commands, such as `pip install`, that divide the script into phases.

    In `train; pip install x; train`, the two trainings must be separate steps.
    """
    names = {call: program_name(call.main.event.words) for call in calls}
    times = Counter(names.values())
    pairs = [(one, two) for one, two in pairwise(calls) if not one.main.iterations and not one.main.pid]
    alone = {one for one, two in pairs if times[names[one]] == 1 and two.meaning.may_use(one.meaning)}
    # A setup tool may be called several times in a row, as `pip install` often is.
    tools = {names[one] for one, two in pairs if names[one] == names[two] and one.meaning.stage == "prepare"}
    return alone | {one for one, _ in pairs if names[one] in tools and not names[one].endswith(".py")}


def _name_programs(calls: list[Call]) -> None:
    """Decides which commands can share a step, and gives those the same `call.program`.

    `fit.py --lr 1` and `fit.py --lr 2` can share a step, but `main.py --mode train` and `main.py --mode test` cannot.
    """
    names = {call: (program_name(call.main.event.words), call.is_cleanup) for call in calls}
    # A loop may pick another program in each iteration.
    bodies: dict[object, list[list[Call]]] = defaultdict(list)
    for iterations, body in groupby(calls, lambda call: call.main.iterations):
        bodies[tuple(iteration.loop for iteration in iterations), iterations[-1].name if iterations else None].append(
            list(body)
        )
    same: dict[object, object] = {}
    for loop, iterations_of_loop in bodies.items():
        if loop != ((), None) and len(set(map(len, iterations_of_loop))) == 1:
            together = {(names[a], names[b]) for body in iterations_of_loop for a in body for b in body if a is not b}
            for column in zip(*iterations_of_loop, strict=True):
                first, *others = unique_everseen(names[call] for call in column)
                same |= {name: same.get(first, first) for name in others if (first, name) not in together}
    kinds = {call: same.get(name, name) for call, name in names.items()}
    ancestries, rounds = _follow_outputs(calls, kinds)
    # A loop over stages, as in `for mode in train test`, or over rounds, is no axis: its iterations are steps.
    stages: set[LoopKey] = set()
    for one, two in pairwise(calls):
        is_next_stage = comes_first(one.meaning.stage, two.meaning.stage) and kinds[one] == kinds[two]
        stages.update(_loops_between(one, two) if is_next_stage else ())
    barriers, epoch = _barriers(calls), 0
    for call in calls:
        epoch += call in barriers
        numbers = tuple(
            iteration.number for iteration in call.main.iterations if (iteration.loop, iteration.name) in rounds
        )
        call.main.iterations = tuple(
            iteration for iteration in call.main.iterations if (iteration.loop, iteration.name) not in rounds | stages
        )
        call.family = kinds[call], call.meaning.stage, ancestries[call][kinds[call]], numbers
        call.program = call.family, epoch, call.ready is None, call.is_probe


def _loops_between(one: Call, two: Call) -> list[LoopKey]:
    """Finds the outermost loop in which two commands belong to different iterations. Returns `[loop]`, or `[]`."""
    pairs = zip(one.main.iterations, two.main.iterations, strict=False)
    return [(first.loop, first.name) for first, second in pairs if first.run == second.run and first != second][:1]


def _follow_outputs(calls: list[Call], names: dict[Call, object]) -> tuple[dict[Call, Counter[object]], set[LoopKey]]:
    """Finds chains of commands that build on each other's output, such as `train --out a; train --init a`.

    Returns two things:

    - For each command, how often each program has run in its chain so far: here `{train: 1}`, then `{train: 2}`.
    - The loops in which one iteration reads another's output.
    """
    writers: dict[str, Call] = {}
    ancestries: dict[Call, Counter[object]] = {}
    rounds: set[LoopKey] = set()
    for call in calls:
        ancestry = ancestries[call] = Counter()
        for writer in (writers[path] for path in call.meaning.inputs - call.meaning.outputs if path in writers):
            ancestry |= ancestries[writer]
            rounds.update(_loops_between(writer, call))
        ancestry[names[call]] += 1
        writers |= dict.fromkeys(call.meaning.outputs, call)
    return ancestries, rounds
