"""Assigns a script's file changes (`mkdir`, `cp` and so on) to the jobs that need them, so each job can run alone."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise, takewhile

from tipc.script.folding.calls import Call, can_follow, setting
from tipc.script.folding.structure import shared_length
from tipc.script.recording.actions import Action
from tipc.script.recording.words import Word, plain, spelt, syntax

_GATHERERS = ("grep", "tail", "mkdir")  # After a program, these make nothing that a later program relies on.


def with_file_changes(calls: list[Call], actions: list[Action]) -> list[Call]:
    """Attaches each `mkdir`, `cp` and the like to the program that it belongs with.

    A file change that belongs with no single program becomes a job of its own. Returns those jobs and `calls`
    together, in the order in which they will run.
    """
    places = {action: place for place, action in enumerate(actions)}
    ends = [-1, *(call.start for call in calls), len(actions)]
    between_calls = [
        [each for each in actions[start + 1 : end] if each.kind == "files"] for start, end in pairwise(ends)
    ]
    numbers: dict[object, list[int]] = defaultdict(list)
    for number, call in enumerate(calls):
        numbers[call.program].append(number)
    # Scripts often paste one block for each call. The tools before a program's first call show how its blocks begin,
    # and those after its last call show how they end.
    opening = {program: _tools(between_calls[own[0]]) | {"mkdir"} for program, own in numbers.items()}
    closing = {program: _tools(between_calls[own[-1] + 1] if own[1:] else ()) for program, own in numbers.items()}
    trailing, leading = list[list[Action]](), list[list[Action]]()
    for call, following, between in zip(calls, [*calls[1:], None], between_calls[1:], strict=True):
        if following and following.is_cleanup == call.is_cleanup:
            own = _take(
                between, _count_own(call, following, between, closing[call.program] - opening[following.program])
            )
        else:
            own = _take(between, sum(not following or not action.event.fields["trapped"] for action in between))
        call.after = list(takewhile(partial(_can_join, call, actions, places), own))
        if not following and not call.main.iterations and (others := numbers[call.program][:-1]):
            del call.after[len(calls[others[-1]].after) :]  # The remaining changes concern all the calls.
        if call.after and not can_follow(call, call.after):
            _write_log_itself(call)
        call.is_vital |= any(action.must_pass or action.texts[0] not in _GATHERERS for action in call.after)
        trailing.append(own[len(call.after) :])
    for call, between in zip(calls, between_calls, strict=False):
        leading.append(_take(between, len(between) - len(list(takewhile(partial(_can_lead, call), reversed(between))))))
        call.before = between
    common = {action for each in numbers.values() for action in _share(calls, each, leading)}
    ordered: list[Call] = []
    openers: dict[object, set[object]] = defaultdict(set)
    for call, before, after in zip(calls, leading, trailing, strict=True):
        jobs = [*_jobs(before, "before", call, places, common), call]
        # A call that needs a new kind of preparation job cannot share a step with the calls before it.
        (kinds := openers[call.program]).update(job.program for job in jobs[:-1])
        for job in (*jobs, *_jobs(after, "after", call, places, common)):
            job.program = job.program, len(kinds)
            ordered.append(job)
    return ordered


def is_mkdir(action: Action) -> bool:
    return action.texts[0] == "mkdir"


def _can_repeat(action: Action) -> bool:
    return is_mkdir(action) and ("-p" in action.texts or not action.must_pass)


def _take(actions: list[Action], count: int) -> list[Action]:
    taken, actions[:count] = actions[:count], []
    return taken


def _tools(actions: Iterable[Action]) -> set[str]:
    return {action.texts[0] for action in actions}


def _count_own(call: Call, following: Call, between: list[Action], closing: set[str]) -> int:
    """Counts how many of the file changes between two programs belong to the first program's job.

    In `for m in a b; do mkdir $m; train $m; cp $m.pt kept; done`, the count is 1. The `cp` ends the job of
    `train a`, and the `mkdir` after it starts the job of `train b`.
    """
    shared = shared_length(call.main.iterations, following.main.iterations)
    count = 0
    for number, action in enumerate(between, 1):
        inner = action.iterations[shared : shared + 1]
        is_next = inner and inner == following.main.iterations[shared : shared + 1]
        if is_next or (action.pid != call.main.pid and not call.precedes(following)):
            break
        is_closing = action.texts[0] in closing or action.texts[0] == "grep"
        is_in_branch = action.pid == call.main.pid != following.main.pid and action.pid
        if (
            is_in_branch
            or (inner and inner == call.main.iterations[shared : shared + 1])
            or (is_closing and all(map(is_mkdir, between[count : number - 1])))
        ):
            count = number
    return count


def _can_join(call: Call, actions: list[Action], places: dict[Action, int], action: Action) -> bool:
    is_after_others = any(each.kind in ("wait", "kill") for each in actions[call.start : places[action]])
    return (setting(action), action.pid) == (setting(call.main), call.main.pid) and not (
        is_after_others or call.ready or call.is_probe
    )


def _can_lead(call: Call, action: Action) -> bool:
    is_around = is_mkdir(action) and action.iterations == call.main.iterations[: len(action.iterations)] != ()
    is_alike = setting(action)[1:] == setting(call.main)[1:] and action.pid in (None, call.main.pid)
    return is_alike and (is_around or action.iterations == call.main.iterations)


def _write_log_itself(call: Call) -> None:
    """Makes a job write its log with `tee`, so that a later `grep` in the same job can read it.

    With the `log` key, tipc would write the file only after the job has ended.
    """
    main = call.main
    streams = main.pipeline.programs[-1].streams if main.pipeline.programs else main.event.streams
    path = Word(spelt(main.log or "", main.event.cwd, os.getcwd()))
    main.tail = [*main.tail, *syntax("2>&1 |" if streams[1] == streams[2] else "|"), *plain("tee"), path]
    main.log = None


def _share(calls: list[Call], own: list[int], leading: list[list[Action]]) -> list[Action]:
    """Takes set-up that several jobs need out of the first job, so that it can become a job of its own.

    In `cp base.yml c.yml; train a; train b`, both trainings need the `cp`, so it is returned.
    """
    # `own` indexes the calls of one program. `leading[i]` collects the commands to run as a job before `calls[i]`.
    first, *rest = (calls[number] for number in own)
    following = next((call for call in calls[own[0] + 1 : own[0] + 2] if call.program != first.program), None)
    if following and not following.uses(first) and not (first.precedes(following) and (rest or first.main.iterations)):
        for number in own:
            before = calls[number].before
            leading[number] += _take(before, sum(action.pid is None for action in before))
    if not rest:
        return []
    makes_folders = all(_can_repeat(action) for call in (first, *rest) for action in call.before)
    # If the calls alternate with another program's, a separate job would serve only the first iteration.
    is_outermost = {call.program for call in calls[: own[0]]}.isdisjoint(call.program for call in calls[own[0] :])
    extra = max(len(first.before) - max(len(call.before) for call in rest), 0)
    common = _take(first.before, extra if is_outermost or not makes_folders else 0)
    leading[own[0]] += common
    if is_outermost and not (own[0] and shared_length(calls[own[0] - 1].main.iterations, first.main.iterations)):
        for action in common if not any(each.iterations for each in leading[own[0]] if each not in common) else ():
            action.iterations = ()
    if all(_can_repeat(action) for call in (first, *rest) for action in call.before):
        # Each call repeats the previous call's `mkdir`, unless it has one of its own instead.
        for earlier, call in pairwise((first, *rest)):
            call.before[:0] = earlier.before[: max(len(earlier.before) - len(call.before), 0)]
    elif not all(_tools(call.before) >= _tools(first.before) and call.before for call in (first, *rest)):
        for number in own:
            leading[number] += _take(calls[number].before, len(calls[number].before))
    return common


def _jobs(actions: list[Action], side: str, near: Call, places: dict[Action, int], common: set[Action]) -> list[Call]:
    """Turns file changes that belong to no single program, such as a shared `cp`, into jobs of their own.

    `side` says whether they come "before" or "after" the program `near`. Consecutive changes in the same folder and
    loop iteration share a job.
    """

    def stretch_of(action: Action) -> tuple[int, object]:
        return shared_length(near.main.iterations, action.iterations), (
            setting(action)[1:],
            action.pid,
            action in common,
        )

    jobs, seen = [], Counter[object]()
    for (depth, _), group in groupby(actions, stretch_of):
        *before, last = stretch = list(group)
        seen[kind := (side, near.program, depth, frozenset(_tools(stretch)), last in common)] += 1
        job = Call(replace(last, iterations=last.iterations[:depth]), near.mode, before, program=(kind, seen[kind]))
        job.start, job.end = places[last], near.end if last.pid and last.pid == near.main.pid else places[last]
        job.is_vital = side == "before" or any(each.must_pass or each.texts[0] not in _GATHERERS for each in stretch)
        jobs.append(job)
    return jobs
