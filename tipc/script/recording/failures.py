"""Finds what a script does after a program fails, by recording the script again with that program failing.

A retry loop becomes `retries`. In `a || b`, the *fallback* `b` becomes part of `a`'s job. tipc accepts only a fallback
that directly follows the failed program, and that depends on nothing but the failure.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

from more_itertools import map_reduce

from tipc.errors import MatrixError
from tipc.script.recording import programs
from tipc.script.recording.actions import Action, is_quiet
from tipc.script.recording.dry_run import FOLLOW, STATUS, DryRun, facts_of
from tipc.script.recording.sources import FILE_TEST, Sources
from tipc.script.recording.trace import Answer, Event, Place
from tipc.script.recording.words import Words, plain, spelt, syntax

Source = tuple[Place, str]  # A command is known by its line and its text in the script.
_ADVICE = "put it and the failing command into a program of their own"
_STATUS = r"\$\{?(\?|PIPESTATUS)"


def keep_failure_handling(run: DryRun, actions: list[Action], *, follows_status: bool) -> None:
    """Adds the script's retry loops and fallbacks, such as `a || b`, to the commands in `actions`.

    If `follows_status` is true, `a; if [ $? != 0 ]; then b; fi` counts as a fallback too.
    """
    has_service = any(action.kind == "kill" for action in run.actions)
    tried = [
        action
        for action in actions
        if (action.kind == "program" or action.event.words[0] == "wait")
        and not (has_service and _may_poll(action, run.sources))
        and (_is_tested(action, run.sources) or (follows_status and _is_status_read(action, run.sources)))
    ]
    planned = set(map(_place, run.actions))
    groups = map_reduce(tried, _source)
    work: dict[object, list[Action]] = {}
    for source in _without_harmless(run, list(groups)):
        other = run.rerun({source: "invert"}, {})
        if other.trace.excess:
            message = "the script tries this again without end; use a loop such as `for try in 1 2 3`"
            raise run.sources.error(source[0], message)
        if test := _new_test(run, other):
            message = "a matrix cannot keep a fallback with a test in it"
            raise run.sources.error(test.place, f"{message}; {_ADVICE}")
        handlers = _new_actions(run, other, [source])
        work |= _work_by_call(handlers)
        _refuse_changing_values(run, other, handlers)
        later = [each for own in handlers.values() for each in own if _source(each) != source]
        keep_failure_handling(other, later, follows_status=follows_status)  # This finds the `c` of `a || b || c`.
        # If the script ends at the first failure, the rerun says nothing of the later calls.
        is_complete = handlers.keys() == set(groups[source])
        rerun_with = cache(lambda key, answer, other=other: other.rerun({key: answer}, {}))
        for call, own in handlers.items():
            # In `python report.py $?`, a failure changes a job that the matrix already has.
            changes_job = any(each.kind == "program" and _place(each) in planned for each in own)
            kept = _keep(call, own, run.sources, may_join=is_complete and not changes_job)
            for index, each in enumerate(kept):
                call.fallback += _command(each, call) + syntax(_ending(each, kept[index + 1 :], other, rerun_with))
    reads_status = follows_status and any(_is_status_read(each, run.sources) for each in tried)
    if reads_status or any(work.values()):
        for varied in _variations(run, with_statuses=reads_status):
            _refuse_other_work(varied, list(groups), work)


def _new_test(run: DryRun, other: DryRun) -> Event | None:
    """Finds a condition that is checked only after a failure, such as the `grep` in `a || { grep -q OOM log && b; }`.

    It compares the normal `run` with `other`, a rerun in which a program fails.
    """
    known = {(event.stack, *event.words[:1]) for event in run.events}
    tests = [event for event in other.events if event.kind == "test"]
    for action in other.actions:
        last = action.pipeline.commands[-1]
        if action.kind != "look" or not any(each.words[0] in programs.READERS for each in action.pipeline.commands):
            continue
        line = run.sources.line(last.place)
        if action.pipeline.is_captured:
            is_used = not re.search(rf'\b(echo|printf) [^"$;]*"[^"]*\$\( *{re.escape(action.event.words[0])} ', line)
        else:
            is_check = programs.is_check(last.words) and is_quiet(last)
            is_used = (
                is_check
                or run.sources.guard(last).is_tested
                or bool(re.search(_STATUS, line.rpartition(last.words[0])[2]))
            )
        tests += [last] if is_used else []
    new = (event for event in tests if (event.stack, event.words[0]) not in known)
    # A condition does not count if it only decides which message to print.
    return next((event for event in new if not run.sources.only_chooses_message(event)), None)


def _refuse_changing_values(run: DryRun, other: DryRun, handlers: dict[Action, list[Action]]) -> None:
    """Refuses a fallback that uses the time or a count of failures, as in `a || notify "failed at $(date)"`."""
    known = {event.stack for event in run.events if event.words[:1] == ["date"]}
    dates = [each for each in other.events if each.words[:1] == ["date"] and "printed" in each.fields]
    dates = [each for each in dates if each.stack not in known]
    counting = r"\b(\w+)(?:\+\+| ?\+=|=\W*(?:expr \$)?\1\b)|\+\+(\w+)"
    counters = {first or second for first, second in re.findall(counting, run.sources.text)}
    is_uneven = len({sum(each.is_work for each in own) for own in handlers.values()}) > 1
    for call, own in handlers.items():
        for each in (each for each in own if each.is_work and each.event.words != call.event.words):
            loops = {iteration.name for iteration in each.iterations}
            counted = {name for name in counters - loops if not _has_same_value(name, call.event, each.event)}
            line = " ".join(map(run.sources.line, each.event.stack))
            used = set(re.findall(r"\$[{(#]*(\w+)", each.event.fields["text"]))
            words = repr(facts_of(each)[1:])
            has_time = any(date.fields["printed"] in words or "%s" in date.words[-1] for date in dates)
            if has_time or "SECONDS" in line or (counted and is_uneven) or counted & used:
                raise _refusal(each, run.sources)


def _has_same_value(name: str, first: Event, second: Event) -> bool:
    before, after = (re.findall(rf"^declare \S+ {name}=.*", each.declarations, re.M) for each in (first, second))
    return bool(after) and before == after


def _variations(run: DryRun, *, with_statuses: bool) -> Iterator[DryRun]:
    """Reruns the script with a different kind of failure each time, such as another exit status."""
    for unknown in run.unknowns.found.values():
        if not unknown.command:
            yield run.rerun({}, run.sources.inverted(unknown.place, FILE_TEST))
        elif unknown.answer == "print":
            yield run.rerun({(unknown.place, unknown.command): "print", FOLLOW: "print"}, {})
        else:
            yield run.rerun({(unknown.place, unknown.command): "invert"}, {})
    for status in _compared_statuses(run.sources.text) if with_statuses else ():
        yield run.rerun({STATUS: status}, {})


def _compared_statuses(script: str) -> list[int]:
    """Returns the exit statuses that could send a script down different branches.

    For `[ $rc -gt 3 ]`, these are 3, the next number 4, and the highest status 255.
    """
    tests = " ".join(re.findall(r"\[ .*? \]|\(\(.*?\)\)|\btest [^;&|\n]*|(?:^|;;|\bin )[\s\d|]+\)", script, re.M))
    constants = (value for name, value in re.findall(r"\b(\w+)=(\S+)", script) if re.search(rf"\b{name}\b", tests))
    numbers = {int(text) for text in re.findall(r"\b\d{1,3}\b", " ".join([tests, *constants]))}
    return sorted({255} | {each + step for each in numbers if 1 < each < 255 for step in (0, 1)})


def _work_by_call(handlers: dict[Action, list[Action]]) -> dict[object, list[Action]]:
    return {_key(call): [each for each in own if each.is_work] for call, own in handlers.items()}


def _refuse_other_work(varied: DryRun, sources: list[Source], work: dict[object, list[Action]]) -> None:
    """Refuses the script if its fallbacks change with the kind of failure, such as the exit status.

    `work` holds the fallbacks found so far, and `varied` is a rerun with another kind of failure.
    """
    reached = set(map(_source, varied.actions))
    found: dict[object, list[Action]] = {}
    for source in _without_harmless(varied, [each for each in sources if each in reached]):
        found |= _work_by_call(_new_actions(varied, varied.rerun({source: "invert"}, {}), [source]))
    for key in map(_key, varied.actions):
        ours, theirs = work.get(key, []), found.get(key, [])
        if list(map(_key, ours)) != list(map(_key, theirs)):
            raise _refusal((ours or theirs)[0], varied.sources)


def _ending(handler: Action, rest: list[Action], run: DryRun, rerun_with: Callable[[Source, Answer], DryRun]) -> str:
    """Returns the shell text that joins one command of a fallback to the next.

    If the script goes on after that command fails, the text is `|| true ;`.
    """
    if not handler.is_work or (handler.kind == "program" and not rest):
        return "|| true ;"
    if handler.kind == "program":
        failed = rerun_with(_source(handler), "invert")
    else:
        # The `rm` in `cp a b || rm c` would be lost if `cp` passes today, and would always run if it fails today.
        tool, known = (handler.event.place, handler.event.words[0]), set(map(_key, run.actions))
        failed = rerun_with(tool, "fail")
        passed = rerun_with(tool, "forgive")
        has_more = any(each.is_work and _key(each) not in known for each in (*failed.actions, *passed.actions))
        if has_more or not set(map(_key, rest)) <= set(map(_key, passed.actions)):
            raise _refusal(handler, run.sources)
    reached = set(map(_key, failed.actions))
    goes_on = {_key(each) in reached for each in rest}
    if len(goes_on) > 1:
        raise _refusal(handler, run.sources)
    return "|| exit $code ;" if False in goes_on else "|| true ;"


def _without_harmless(run: DryRun, sources: list[Source]) -> list[Source]:
    """Returns the commands in `sources` that might have a fallback, as `a` has in `a || b`.

    To save one rerun for each command, this reruns the script with all the commands failing together. If the script
    then does nothing new, the commands that it reached have no fallback, and are left out.
    """
    if len(sources) < 3:
        return sources
    other = run.rerun(dict.fromkeys(sources, "invert"), {})
    handlers = _new_actions(run, other, sources)
    has_work = any(each.is_work for own in handlers.values() for each in own)
    if other.trace.excess or has_work or _new_test(run, other):
        return sources
    harmless = set(map(_source, handlers)) - {_source(call) for call, own in handlers.items() if own}
    rest = [source for source in sources if source not in harmless]
    # A failure may have kept the script from reaching the other commands.
    return _without_harmless(run, rest) if len(rest) < len(sources) else rest


def _source(action: Action) -> Source:
    return action.event.place, action.event.fields["text"]


def _place(action: Action) -> object:
    return action.event.stack, action.event.fields["text"]


def _key(action: Action) -> object:
    return action.event.stack, tuple(each.number for each in action.iterations), tuple(action.event.words)


def _may_poll(action: Action, sources: Sources) -> bool:
    return sources.guard(action.event).condition in ("while", "until") or action.texts[0] in programs.POLLERS


def _is_tested(action: Action, sources: Sources) -> bool:
    """Says whether the script seems to handle this program's failure, as in `a || b`. `a || exit` does not count."""
    lines = (re.sub(r"\|\|\s*exit\b[^;|&]*", "", sources.line(place)) for place in action.event.stack)
    pattern = r"\|\||&&.*\b(break|continue|return|exit)\b|\b(if|elif|while|until) +(?!\[)"
    return any(re.search(pattern, line) for line in lines)


def _is_status_read(action: Action, sources: Sources) -> bool:
    for place in action.event.stack:
        lines = sources.lines(place.file)
        following = (line for line in lines[sources.span(place).stop :] if not re.fullmatch(r"\s*(fi|#.*)?\s*", line))
        if re.search(_STATUS, sources.line(place) + next(following, "")):
            return True
    return bool(sources.search(r"\btrap .* ERR\b"))


def _new_actions(run: DryRun, other: DryRun, failing: list[Source]) -> dict[Action, list[Action]]:
    """Maps each program to the commands that run only if it fails: `a || b` gives `{a: [b]}`.

    It compares the normal `run` with `other`, a rerun in which the commands in `failing` were made to fail.
    """
    known = map_reduce((each for each in run.actions if each.kind == "program"), _key)
    others = Counter(_key(each) for each in run.actions if each.kind == "files")
    found: dict[Action, list[Action]] = {}
    latest = next(each for each in run.actions if _source(each) in failing)
    for action in other.actions:
        if action.kind == "program" and known.get(_key(action)):
            latest = known[_key(action)].pop(0)
            if _source(latest) in failing:
                found.setdefault(latest, [])
        elif action.kind == "files" and others[_key(action)]:
            others[_key(action)] -= 1
        elif action.kind in ("program", "files"):
            found.setdefault(latest, []).append(action)
    return found


def _keep(call: Action, handlers: list[Action], sources: Sources, *, may_join: bool) -> list[Action]:
    """Returns the commands that the job should run if `call` fails: `[b]` for `a || b`.

    `handlers` holds the commands that the script ran when `call` failed. If they only repeat `call`, as in `a || a`,
    this sets `call.retries` and returns `[]`.
    """
    work = [each for each in handlers if each.is_work]
    if work and all((facts_of(each)[1:], each.timeout) == (facts_of(call)[1:], call.timeout) for each in work):
        call.retries = len(work)
    elif may_join and all(_can_share_job(call, each) for each in work):
        return [
            each
            for each in handlers
            if each.is_work or (_can_share_job(call, each) and _is_plain_note(call, each, sources))
        ]
    elif work:
        raise _refusal(work[0], sources)
    return []


def _refusal(handler: Action, sources: Sources) -> MatrixError:
    message = f"`{' '.join(handler.event.words[:2])}` runs only after a failure, in a way that a matrix cannot keep"
    return sources.error(handler.event.place, f"{message}; {_ADVICE}")


def _is_plain_note(call: Action, note: Action, sources: Sources) -> bool:
    """Says whether a failure message such as `echo failed >> status` is fixed text, with no `$?` or `$(…)` in it."""
    text = " ".join(map(sources.line, note.event.stack))
    return not (re.search(rf"{_STATUS}|\$\(|`", text) or _is_status_read(call, sources))


def _can_share_job(call: Action, handler: Action) -> bool:
    # A job's `log` is written only when the job ends, and its `timeout` ends the whole job.
    reads_log = any(handler.event.path(word) == call.log for word in handler.event.words)
    return (
        [each[1:] for each in handler.iterations] == [each[1:] for each in call.iterations]
        and (handler.event.cwd, handler.pid is None) == (call.event.cwd, call.pid is None)
        and (handler.kind == "files" or handler.env == call.env)
        and not (reads_log or call.timeout or handler.timeout or handler.retries or handler.pipeline.is_captured)
    )


def _command(handler: Action, call: Action) -> Words:
    words = handler.words + handler.tail
    if handler.log not in (None, call.log):
        words += [*syntax("2>&1 |"), *plain("tee", spelt(handler.log or "", handler.event.cwd, handler.event.cwd))]
    return words + handler.after_failure
