"""Adds checks that fail a run if the script's input files have changed since the recording.

Take `python prepare.py; for f in configs/*; do …`. The matrix has a job for each config that the recording found. If
`prepare.py` adds a config in the real run, a job would be missing, so the check fails the run.
"""

import hashlib
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from more_itertools import map_reduce

from tipc.errors import Fault
from tipc.script.recording.actions import Action, Translator
from tipc.script.recording.pipelines import Pipeline
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Event
from tipc.script.recording.words import Words, glob_word, plain, syntax, words_of


class Input(NamedTuple):
    event: Event
    path: str | None  # This is `None` if the event lists files, as a glob, `ls` or `find` does.
    may_change: bool  # A program has started that could change it.


def with_input_checks(
    actions: list[Action], inputs: list[Input], translator: Translator, sources: Sources
) -> tuple[list[Action], list[Fault]]:
    """Adds checks that the script's input files are still as recorded.

    A file or glob gets a check if an earlier program in the script could have changed it. Returns the actions with the
    checks added, and a warning for each script line that got one.
    """
    # A loop's first iteration gets the check too, so that all its iterations fold into one step.
    places = dict.fromkeys(each.event.place for each in inputs if each.may_change)
    order = {event: index for index, event in enumerate(translator.events)}
    known = {action.iterations for action in actions if action.kind in ("program", "files")}
    known = {iterations[:depth] for iterations in known for depth in range(len(iterations) + 1)}
    digest = cache(_digest)

    def check(found: Input) -> Action:
        event = found.event
        if found.path:
            path = translator.path(found.path, event)
            test = [*plain("md5sum", "--status", "-c"), *syntax("<<<"), *plain(f"{digest(found.path)}  {path.text}")]
        else:
            test = _count(event)
        words = [*test, *syntax("|| ( echo"), *plain("an input has changed; import again"), *syntax("; false )")]
        # The head of a loop, as in `for f in configs/*`, belongs to none of its iterations.
        iterations = event.iterations if event.iterations in known else event.iterations[:-1]
        event = replace(event, kind="input")
        return Action(
            "files", event, Pipeline([event], False, False), iterations, words, pid=translator.branches.of(event)
        )

    def following(found: Input) -> Action | None:
        return next((each for each in actions if order.get(each.event, -1) > order[found.event] and each.is_work), None)

    waiting = map_reduce((each for each in inputs if each.event.place in places), following, check)
    result: list[Action] = []
    for action in [*actions, None]:
        result += {tuple(each.words): each for each in waiting.get(action, ())}.values()
        result += [action] if action else []
    message = "the matrix holds what this line finds today, and fails if that has changed when it runs"
    return result, [sources.fault(place, message, warning=True) for place in places]


def _count(event: Event) -> Words:
    """Returns a test such as `[ $(ls -d configs/* | wc -l) = 3 ]`, where 3 is the count from the recording."""
    listing = [*plain("ls", "-d"), glob_word(event.words[0])] if event.kind == "listing" else words_of(event)
    return [*syntax("[ $("), *listing, *syntax("| wc -l ) ="), *plain(event.fields["matches"]), *syntax("]")]


def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
