"""Tries out whether a doubt matters, by recording the script again with another answer at that place."""

import re
import shlex
from collections.abc import Callable, Mapping
from difflib import SequenceMatcher

from tipc.errors import Fault
from tipc.script.actions import Action
from tipc.script.doubts import Doubt, Outcome, cannot_know
from tipc.script.sources import Sources
from tipc.script.trace import Answer, Event, Place, Turn
from tipc.script.words import Word, plain, syntax

# Records again, with these answers from commands and these texts for scripts.
Rerun = Callable[[Mapping[tuple[Place, str], Answer], Mapping[str, str]], Outcome]


class Trials:
    def __init__(self, first: Outcome, sources: Sources, rerun: Rerun) -> None:
        self._first, self._sources, self._rerun = first, sources, rerun
        self._facts = {action: _facts(action) for action in first.actions}  # as they were before any was mended
        self._dropped: set[Action] = set()
        self._added: dict[Action | None, list[Action]] = {}  # by the action that they come before

    def actions(self) -> list[Action]:
        """The first recording's, with what the trials have changed."""
        places = [*self._first.actions, None]
        return [each for at in places for each in (*self._added.get(at, ()), at) if each and each not in self._dropped]

    def run(self, doubt: Doubt) -> Fault:
        """Returns a warning, or raises an error."""
        if doubt.command is None:
            effect = self._try_file_test(doubt)
        else:
            other = self._rerun({(doubt.place, doubt.command): doubt.answer}, {})
            effect = self._compare(doubt, other)
            if doubt.answer == "print":
                table = self._rerun({(doubt.place, doubt.command): "table"}, {})
                if "syntax error" not in table.output:  # as it is where the script counts with the answer
                    effect = self._compare(doubt, table) or effect
            # One other answer need not take the script the other way, so each test of it is turned round too.
            tests = {(each.place, each.words[0]) for each in other.events if each.kind == "decision"}
            for place, name in sorted({*tests, (doubt.place, "")}):
                if re.search(rf"\bcase\b[^;]*{name or '[(`]'}.*\bin\b", self._sources.line(place)):
                    raise self._sources.error(doubt.place, cannot_know(doubt.what))
                if turned := self._turned(place, rf"\b{name}\b" if name else r"\$\(|`"):
                    effect = self._compare(doubt, turned) or effect
        message = f"a recording cannot know {doubt.what}; {effect or 'no job depends on it'}"
        return self._sources.fault(doubt.place, message, warning=True)

    def with_slower_programs(self, place: Place, other: Outcome) -> list[Fault]:
        """A made-up duration must reach no file and no program. A time of day may, and has a warning of its own."""
        what, warnings = "how long the programs take", []
        times = {event.fields.get("printed", "") for event in self._first.events if event.words[:1] == ["date"]} - {""}
        for ours, theirs, _ in self._differences(other):
            if all(action.kind == "files" and action.event.kind == "text" for action in (*ours, *theirs)):
                self._dropped.update(ours)
                message = f"a recording cannot know {what}; the matrix leaves out what this line writes"
                warnings.append(self._sources.fault((ours or theirs)[0].event.place, message, warning=True))
            elif len(ours) != len(theirs) or not all(
                any(time in repr(self._facts[each]) for time in times) for each in ours
            ):
                raise self._sources.error(place, cannot_know(what))
        return warnings

    def with_failing_programs(self) -> list[Fault]:
        started = [action.event for action in self._first.actions if action.kind == "program"]
        # A loop that waits for a program to succeed would not end.
        failing = [event for event in started if not self._sources.guard(event).condition]
        other = self._rerun({(event.place, event.words[0]): "invert" for event in failing}, {})
        known = {(event.place, *event.words[:2]) for event in started}
        return [
            self._sources.fault(
                event.place,
                f"the matrix lacks `{shlex.join(event.words[:2])}`, which runs only after a failure",
                warning=True,
            )
            for event in (action.event for action in other.actions if action.kind == "program")
            if (event.place, *event.words[:2]) not in known
        ]

    def _turned(self, place: Place, holding: str) -> Outcome | None:
        """The recording in which the tests of this line that hold some text give the opposite."""
        lines, span = list(self._sources.lines(place.file)), self._sources.span(place)
        test = rf"(?<![^\s;&|(!])(?<!for )(\[\[? |test |\(\()(?=(?:(?! \]\]?(?!\S)|\)\)).)*(?:{holding}))"
        changed = [re.sub(test, r"! \1", line) for line in lines[span]]
        if changed == lines[span]:
            return None
        lines[span] = changed
        return self._rerun({}, {self._sources.paths[place.file]: "\n".join(lines)})

    def _differences(self, other: Outcome) -> list[tuple[list[Action], list[Action], Action | None]]:
        """Each stretch that differs: ours, theirs, and our action that follows."""
        ours, theirs = (
            [each for each in side.actions if each.kind in ("program", "files")] for side in (self._first, other)
        )
        our_facts, their_facts = [self._facts[each] for each in ours], list(map(_facts, theirs))
        if [facts[0] for facts in our_facts] == [facts[0] for facts in their_facts]:
            pairs = zip(ours, theirs, our_facts, their_facts, strict=True)
            return [([one], [two], None) for one, two, facts, other_facts in pairs if facts != other_facts]
        matcher = SequenceMatcher(None, our_facts, their_facts, autojunk=False)
        return [
            (ours[start:end], theirs[their_start:their_end], ours[end] if end < len(ours) else None)
            for tag, start, end, their_start, their_end in matcher.get_opcodes()
            if tag != "equal"
        ]

    def _compare(self, doubt: Doubt, other: Outcome) -> str | None:
        effect = None
        for ours, theirs, _ in self._differences(other):
            if not all(_is_remark(action) for action in (*ours, *theirs)):
                raise self._sources.error(doubt.place, cannot_know(doubt.what))
            self._dropped.update(ours)
            effect = f"the matrix leaves out what line {(ours or theirs)[0].event.place.line} writes of it"
        return effect

    def _try_file_test(self, doubt: Doubt) -> str | None:
        if (other := self._turned(doubt.place, r"(?<!\S)-[defrsx] ")) is None:
            raise self._sources.error(doubt.place, cannot_know(doubt.what))
        effect = None
        for ours, theirs, following in self._differences(other):
            if len(ours) == len(theirs) == 1 and self._choose_at_run_time(doubt, ours[0], theirs[0], other):
                effect = effect or "the jobs look when they start"
            elif all(action.kind == "files" for action in (*ours, *theirs)):
                for action in ours:
                    _guard(action, _tests_before(action, self._first, doubt.place)[-1:], is_turned=False)
                for action in theirs:
                    _guard(action, _tests_before(action, other, doubt.place)[-1:], is_turned=True)
                    action.turns = self._as_our_turns(action.turns)
                self._added.setdefault(following, []).extend(theirs)
                effect = effect or "the jobs look when they start"
            elif not any(action.kind == "program" for action in theirs):
                effect = "the matrix runs the jobs that the script would then leave out (see `skip_if`)"
            else:
                raise self._sources.error(doubt.place, cannot_know(doubt.what))
        return effect

    def _as_our_turns(self, turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
        """The runs of a loop have other names in each recording."""
        for depth in range(len(turns), 0, -1):
            for event in self._first.events:
                if [turn[1:] for turn in event.turns[:depth]] == [turn[1:] for turn in turns[:depth]]:
                    return event.turns[:depth] + turns[depth:]
        return turns

    def _choose_at_run_time(self, doubt: Doubt, ours: Action, theirs: Action, other: Outcome) -> bool:
        """For a word that names a file if that is there, and something else if not."""
        facts, other_facts = self._facts[ours], _facts(theirs)
        if facts[0] != other_facts[0] or facts[2:] != other_facts[2:] or len(ours.words) != len(theirs.words):
            return False
        words = list(ours.words)
        for index, (one, two) in enumerate(zip(ours.words, theirs.words, strict=True)):
            if one == two:
                continue
            choices = [(test, two, one) for test in _tests_before(theirs, other, doubt.place) if test.status]
            choices += [(test, one, two) for test in _tests_before(ours, self._first, doubt.place) if not test.status]
            fitting = [choice for choice in choices if choice[1].text.endswith(choice[0].words[1])]
            if not fitting or one.is_syntax or two.is_syntax:
                return False
            test, present, absent = fitting[-1]
            path = test.words[1]
            flag = present.text.removesuffix(path)
            if not absent.text.startswith(flag):
                return False
            choice = f"[ {shlex.join(test.words)} ] && echo {shlex.quote(path)}"
            choice += f" || echo {shlex.quote(absent.text.removeprefix(flag))}"
            words[index] = Word(f'{flag and shlex.quote(flag)}"$({choice})"', is_syntax=True)
        ours.words = words
        return True


def _facts(action: Action) -> tuple[object, ...]:
    environment = tuple(action.env.items()) if action.kind == "program" else ()
    where = action.event.stack, tuple(turn.value for turn in action.turns)
    return where, tuple(action.words), tuple(action.tail), action.event.cwd, action.log, action.cards, environment


def _is_remark(action: Action) -> bool:
    """Whether it only adds a line to a file, as to a table of results."""
    return (
        action.kind == "files" and action.event.kind == "text" and all(each.appends for each in action.pipeline.sinks)
    )


def _tests_before(action: Action, outcome: Outcome, place: Place) -> list[Event]:
    earlier = outcome.events[: outcome.events.index(action.event)]
    return [event for event in earlier if event.kind == "test" and event.place == place]


def _guard(action: Action, tests: list[Event], *, is_turned: bool) -> None:
    """Has the real run make the test on which this change of files depends."""
    for test in tests:
        is_wanted = bool(test.status) == is_turned
        operator, path = test.words[0], test.words[1] if test.cwd == action.event.cwd else test.path(test.words[1])
        condition = [*syntax("[ !" if is_wanted else "["), *plain(operator, path), *syntax("] ||")]
        action.words = condition + action.words
