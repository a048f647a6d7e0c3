"""Finds what a script does after a program fails, by recording it again with that program failing.

A retry loop becomes `retries`. In `a || b`, the `b` becomes part of the job of `a`. The script is refused if such a
fallback does not directly follow the failed program.
"""

import re
from collections import Counter

from more_itertools import map_reduce

from tipc.script.recording import programs
from tipc.script.recording.actions import Action
from tipc.script.recording.dry_run import DryRun
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Place
from tipc.script.recording.words import Words, plain, spelt, syntax

Source = tuple[Place, str]  # A command is known by its line and its text in the script.
_STATUS = r"\$\{?(\?|PIPESTATUS)"


def keep_failure_handling(run: DryRun, actions: list[Action], *, follows_status: bool) -> None:
    """Carries the script's retry loops and fallbacks, such as `a || b`, over to the commands in `actions`.

    With `follows_status`, it also looks at later tests of the exit status, as in `a; if [ $? != 0 ]; then b; fi`.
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
    for source in _without_harmless(run, list(groups)):
        other = run.rerun({source: "invert"}, {})
        if other.trace.excess:
            message = "the script tries this again without end; use a loop such as `for try in 1 2 3`"
            raise run.sources.error(source[0], message)
        handlers = _new_actions(run, other, [source])
        later = [each for own in handlers.values() for each in own if _source(each) != source]
        keep_failure_handling(other, later, follows_status=follows_status)  # This finds the `c` of `a || b || c`.
        # If the script ends at the first failure, the rerun says nothing of the later calls.
        is_complete = handlers.keys() == set(groups[source])
        for call, own in handlers.items():
            # In `python report.py $?`, a failure changes a job that the matrix already has.
            changes_job = any(each.kind == "program" and _place(each) in planned for each in own)
            _keep(call, own, run.sources, may_join=is_complete and not changes_job)


def _without_harmless(run: DryRun, sources: list[Source]) -> list[Source]:
    """Filters out the commands whose failure makes the script run nothing new.

    It makes all the commands fail in one recording, which is faster than one recording for each.
    """
    if len(sources) < 3:
        return sources
    other = run.rerun(dict.fromkeys(sources, "invert"), {})
    handlers = _new_actions(run, other, sources)
    if other.trace.excess or any(each.is_work for own in handlers.values() for each in own):
        return sources
    harmless = set(map(_source, handlers)) - {_source(call) for call, own in handlers.items() if own}
    rest = [source for source in sources if source not in harmless]
    # A failure may have kept the script from reaching the other commands.
    return _without_harmless(run, rest) if len(rest) < len(sources) else rest


def _source(action: Action) -> Source:
    return action.event.place, action.event.fields["text"]


def _place(action: Action) -> object:
    return action.event.stack, action.event.fields["text"]


def _may_poll(action: Action, sources: Sources) -> bool:
    return sources.guard(action.event).condition in ("while", "until") or action.texts[0] in programs.POLLERS


def _is_tested(action: Action, sources: Sources) -> bool:
    """Says whether the script may handle this program's failure, as in `a || b`. A plain `a || exit` does not count."""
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

    def key(action: Action) -> object:
        return action.event.stack, tuple(each.number for each in action.iterations), tuple(action.event.words)

    known = map_reduce((each for each in run.actions if each.kind == "program"), key)
    others = Counter(key(each) for each in run.actions if each.kind == "files")
    found: dict[Action, list[Action]] = {}
    latest = next(each for each in run.actions if _source(each) in failing)
    for action in other.actions:
        if action.kind == "program" and known.get(key(action)):
            latest = known[key(action)].pop(0)
            if _source(latest) in failing:
                found.setdefault(latest, [])
        elif action.kind == "files" and others[key(action)]:
            others[key(action)] -= 1
        elif action.kind in ("program", "files"):
            found.setdefault(latest, []).append(action)
    return found


def _keep(call: Action, handlers: list[Action], sources: Sources, *, may_join: bool) -> None:
    work = [each for each in handlers if each.is_work]
    if work and all(each.event.words == call.event.words and each.env == call.env for each in work):
        call.retries = len(work)
    elif may_join and all(_can_share_job(call, each) for each in work):
        for each in handlers:
            if each.is_work or (_can_share_job(call, each) and _is_plain_note(call, each, sources)):
                call.fallback += [*_command(each, call), *syntax(";")]
    elif work:
        message = (
            f"`{' '.join(work[0].event.words[:2])}` runs only after a failure, in a way that a matrix cannot keep; "
            "put it and the failing command into a program of their own"
        )
        raise sources.error(work[0].event.place, message)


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
