"""Holds the result of running the script once in the sandbox, and compares two such runs."""

from collections.abc import Callable, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

from tipc.script.recording.actions import Action, Translator
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Answer, Event, Place, Trace
from tipc.script.recording.unknowns import Unknowns
from tipc.script.recording.words import Word

Answers = Mapping[tuple[Place, str], Answer]
# With an answer under this key, each tool that receives made-up text prints made-up text too.
FOLLOW = Place("", 0), "follow"
# A number under this key is the exit status of the programs that are made to fail. The default is 1.
STATUS = Place("", 0), "status"


class DryRun(NamedTuple):
    actions: list[Action]
    trace: Trace
    sources: Sources
    translator: Translator
    unknowns: Unknowns
    # This runs the script again, with further faked answers and replaced script texts.
    rerun: Callable[[Answers, Mapping[str, str]], "DryRun"]

    @property
    def events(self) -> list[Event]:
        return self.translator.events

    @property
    def failures(self) -> int:
        """Counts the non-zero exit statuses: the script's own, and those of the scripts and jobs that it starts."""
        return bool(self.trace.status) + sum(event.kind == "ended" and event.status != 0 for event in self.events)


class Facts(NamedTuple):
    """Holds what must match for a command to be the same in two runs, such as its line, arguments and environment."""

    where: object
    words: tuple[Word, ...]
    tail: tuple[Word, ...]
    setting: object


class Difference(NamedTuple):
    """Holds one hunk of a diff between the commands of the first run and those of a rerun."""

    ours: list[Action]  # These are from the first run.
    theirs: list[Action]
    following: Action | None  # This is the first run's next action.


def facts_of(action: Action) -> Facts:
    environment = tuple(action.env.items()) if action.kind == "program" else ()
    where = action.event.stack, tuple(iteration.value for iteration in action.iterations)
    setting = action.event.cwd, action.log, action.cards, environment
    return Facts(where, tuple(action.words), tuple(action.tail), setting)


def differences(first: Mapping[Action, Facts], other: DryRun) -> list[Difference]:
    """Returns a diff between two runs of the script. It covers the commands that start a program or change files."""
    ours, theirs = ([each for each in side if each.kind in ("program", "files")] for side in (first, other.actions))
    our_facts, their_facts = [first[each] for each in ours], list(map(facts_of, theirs))
    if [facts.where for facts in our_facts] == [facts.where for facts in their_facts]:
        rows = zip(ours, theirs, [*ours[1:], None], their_facts, strict=False)
        return [Difference([one], [two], following) for one, two, following, facts in rows if first[one] != facts]
    matcher = SequenceMatcher(None, our_facts, their_facts, autojunk=False)
    return [
        Difference(ours[start:end], theirs[their_start:their_end], ours[end] if end < len(ours) else None)
        for tag, start, end, their_start, their_end in matcher.get_opcodes()
        if tag != "equal"
    ]
