"""Tests whether the jobs depend on an unknown, which is a program's output or a file that a program writes.

A trial records the script again with a different faked result for the unknown, and compares the actions.
"""

import re
import shlex
from collections.abc import Callable, Collection, Mapping
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from tipc.errors import Fault, MatrixError
from tipc.script.recording import programs
from tipc.script.recording.actions import Action, Translator, is_quiet
from tipc.script.recording.pipelines import Pipeline
from tipc.script.recording.sources import FILE_TEST, Sources
from tipc.script.recording.trace import Answer, Event, Iteration, Place, Trace
from tipc.script.recording.unknowns import Unknown, Unknowns, cannot_know
from tipc.script.recording.words import Word, plain, syntax

Answers = Mapping[tuple[Place, str], Answer]
# This key makes each tool that receives a made-up answer pass one on.
_FOLLOW = Place("", 0), "follow"
_DEEPEST = 3  # how deeply trials may nest


class DryRun(NamedTuple):
    """Holds one run of the script in the sandbox, with the actions and unknowns found in it."""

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
        """Counts the failures of the script, and of the scripts and jobs that it starts."""
        return bool(self.trace.status) + sum(event.kind == "ended" and event.status != 0 for event in self.events)


class Trials:
    def __init__(self, first: DryRun, inverted: Collection[Unknown] = (), depth: int = 0) -> None:
        """`first` is the run that trials are compared with.

        `inverted` has the checks whose results were inverted in that run, to keep the script from stopping.
        """
        self._first, self._sources, self._rerun = first, first.sources, first.rerun
        self._inverted, self._depth = {(unknown.place, unknown.command) for unknown in inverted}, depth
        self._facts = {action: _facts(action) for action in first.actions}  # taken before any trial changes them
        self._dropped: set[Action] = set()
        self._added: dict[Action | None, list[Action]] = {}  # by the action that they come before
        self._checks: dict[Action, bool] = {}  # the looks that the real run is to make, and whether each must pass

    def actions(self) -> list[Action]:
        """Returns the first run's actions, with the changes that the trials have made."""
        while self._checks:
            action, passes = self._checks.popitem()
            self._first.translator.keep_check(action, passes=passes)
        places = [*self._first.actions, None]
        return [each for at in places for each in (*self._added.get(at, ()), at) if each and each not in self._dropped]

    def run(self, unknown: Unknown) -> list[Fault]:
        """Reruns the script with another result for the unknown. Returns warnings, or raises if the jobs change."""
        if unknown.answer == "print" and unknown.command:
            effect = self._try_value(unknown, unknown.command)
        else:
            other = self._opposite(unknown)
            if other is None or self._is_verdict(unknown, other):
                self._keep_verdict(unknown)
                return []
            if (unknown.place, unknown.command) in self._inverted:
                raise self._refusal(unknown)
            if unknown.is_slight:
                return []
            other = self._without_unknowns(unknown, other)
            effect = self._compare(unknown, other) if unknown.command else self._try_file_test(unknown, other)
        message = f"a recording cannot know {unknown.what}; {effect or 'no job depends on it'}"
        return [self._sources.fault(unknown.place, message, warning=True)]

    def _refusal(self, unknown: Unknown) -> MatrixError:
        return self._sources.error(unknown.place, cannot_know(unknown.what))

    def _opposite(self, unknown: Unknown) -> DryRun | None:
        """Reruns the script with the unknown's test or exit status inverted.

        Returns `None` for a bare test under `set -e`, since its failure is known to end the script.
        """
        if unknown.command:
            return self._rerun({(unknown.place, unknown.command): "invert"}, {})
        tests = self._tests(unknown)
        if "e" in tests[0].fields["options"] and self._sources.is_bare_test(unknown.place):
            return None
        if not (texts := self._sources.inverted(unknown.place, FILE_TEST)):
            if unknown.is_slight and tests[0].place != tests[0].stack[0]:
                return self._first  # the line that looked like a verdict is another one
            raise self._refusal(unknown)
        return self._rerun({}, texts)

    def _tests(self, unknown: Unknown) -> list[Event]:
        return [event for event in self._first.events if event.kind == "test" and event.place == unknown.place]

    def _is_verdict(self, unknown: Unknown, other: DryRun) -> bool:
        # A script that ends with `[ ! -f done ] && train` fails only by accident when it skips the work.
        is_skip = not unknown.command and "&&" in self._sources.line(unknown.place)
        return other.failures > self._first.failures and (not is_skip or self._sources.may_judge(unknown.place))

    def _keep_verdict(self, unknown: Unknown) -> None:
        """Puts the script's check of the unknown into the matrix.

        There, the check must give the same result as it did when the script passed.
        """
        looks = {
            last: action
            for action in self._first.actions
            if ((last := action.pipeline.commands[-1]).place, last.words[0]) == (unknown.place, unknown.command)
        }
        events = list(looks) if unknown.command else self._tests(unknown)
        answers = {(event.status == 0) != ((unknown.place, unknown.command) in self._inverted) for event in events}
        is_compound = not unknown.command and re.search(r" -[ao] |&&|\|\|", events[0].fields["text"])
        is_work = any(each.kind != "look" or each.pipeline.programs for each in looks.values())
        if len(answers) != 1 or is_compound or is_work:
            raise self._refusal(unknown)
        passes = answers.pop()
        self._checks |= dict.fromkeys(looks.values(), passes)
        order = {event: index for index, event in enumerate(self._first.events)}
        for test in () if unknown.command else events:
            words = [*syntax("[" if passes else "[ !"), *plain(*test.words), *syntax("]")]
            pid = self._first.translator.branches.of(test)
            check = Action("files", test, Pipeline([test], False, False), test.iterations, words, pid=pid)
            following = next((each for each in self._first.actions if order[each.event] > order[test]), None)
            self._added.setdefault(following, []).append(check)

    def _without_unknowns(self, unknown: Unknown, other: DryRun) -> DryRun:
        """Runs trials for the unknowns that appear only in `other`. Returns `other` with the resulting actions."""
        new = [each for key, each in other.unknowns.found.items() if key not in self._first.unknowns.found]
        if new and self._depth >= _DEEPEST:
            raise self._refusal(unknown)
        inner = Trials(other, depth=self._depth + 1)
        for each in new:
            inner.run(each)
        return other._replace(actions=inner.actions())

    def _try_value(self, unknown: Unknown, command: str) -> str | None:
        other = self._rerun({(unknown.place, command): "print", _FOLLOW: "print"}, {})
        effect = self._compare(unknown, other)
        table = self._rerun({(unknown.place, command): "table", _FOLLOW: "table"}, {})
        if "syntax error" not in table.trace.output:  # a table breaks any arithmetic on the answer
            effect = self._compare(unknown, table) or effect
        # One made-up value may not flip the script's tests of it, so each test is inverted too.
        tests = {(each.place, each.words[0]): each for each in other.events if each.kind == "decision"}
        for place, name in sorted({*tests, (unknown.place, "")}):
            line, test = self._sources.line(place), tests.get((place, name))
            texts = self._sources.inverted(place, rf"\b{name}\b" if name else r"\$\(|`")
            is_case = re.search(rf"\bcase\b[^;]*{name or '[(`]'}.*\bin\b", line)
            is_parsed = "=~" in line and self._sources.search(r"^(?!.*\b(echo|printf) ).*BASH_REMATCH")
            is_fatal = test and "e" in test.fields["options"] and re.match(r"\[|test ", line)
            if is_case or is_parsed or (test and not texts) or (is_fatal and self._sources.is_bare_test(place)):
                raise self._refusal(unknown)
            if texts:
                inverted = other.rerun({}, texts) if test else self._rerun({}, texts)
                effect = self._compare(unknown, self._without_unknowns(unknown, inverted)) or effect
        return effect

    def with_slower_programs(self, place: Place, other: DryRun) -> list[Fault]:
        """Finds the actions that depend on how long programs take, which a recording cannot know.

        `other` is a rerun in which the programs seem to take longer. A line that only writes a duration to a file is
        dropped with a warning. Any other use of a duration is refused. A time of day is allowed here, since `caveats`
        warns of it.
        """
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

    def drop_time_stamps(self) -> list[Fault]:
        """Drops the lines that the script logs with `date`, which would bear the time of the recording."""
        warnings, stamp = [], None
        for action in self._first.actions:
            if action.event.words[0] == "date":
                stamp = action.event
            elif stamp and stamp.place == action.event.place and _is_remark(action) and not self._is_used(action):
                if "date" not in action.event.fields["text"]:
                    continue
                self._dropped.add(action)
                message = "the matrix leaves out this line, which would write the time of the recording"
                warnings.append(self._sources.fault(stamp.place, message, warning=True))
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

    def _differences(self, other: DryRun) -> list[tuple[list[Action], list[Action], Action | None]]:
        """Compares the first run with `other`. Returns a tuple for each stretch of actions that differs.

        It holds the first run's actions, the other run's actions, and the first run's action after the stretch.
        """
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

    def _compare(self, unknown: Unknown, other: DryRun) -> str | None:
        if other.failures > self._first.failures:
            message = f"a recording cannot know {unknown.what}, and the script's verdict depends on it"
            raise self._sources.error(unknown.place, f"{message}; move this check into a program of its own")
        effect = None
        for ours, theirs, _ in self._differences(other):
            if not all(_is_remark(action) and not self._is_used(action) for action in (*ours, *theirs)):
                raise self._refusal(unknown)
            self._dropped.update(ours)
            effect = f"the matrix leaves out what line {(ours or theirs)[0].event.place.line} writes of it"
        return effect

    def _is_used(self, remark: Action) -> bool:
        """Says whether a program or a check reads the file that this line is appended to."""
        return any(sink.path in self._inputs for sink in remark.pipeline.sinks)

    @cached_property
    def _inputs(self) -> set[str]:
        return {
            event.path(word.rpartition("=")[2])
            for action in self._first.actions
            if action.kind == "program" or programs.is_check(action.pipeline.commands[-1].words)
            if action.kind == "program" or is_quiet(action.pipeline.commands[-1])
            for event in action.pipeline.commands
            if event.words[0] != "tee"
            for word in (*event.words[1:], event.streams[0])
        }

    def _try_file_test(self, unknown: Unknown, other: DryRun) -> str | None:
        effect = None
        for ours, theirs, following in self._differences(other):
            if len(ours) == len(theirs) == 1 and self._choose_at_run_time(unknown, ours[0], theirs[0], other):
                effect = effect or "the jobs look when they start"
            elif all(action.kind == "files" for action in (*ours, *theirs)):
                for action in ours:
                    _guard(action, _tests_before(action, self._first, unknown.place)[-1:], is_inverted=False)
                for action in theirs:
                    _guard(action, _tests_before(action, other, unknown.place)[-1:], is_inverted=True)
                    action.iterations = self._as_our_iterations(action.iterations)
                self._added.setdefault(following, []).extend(theirs)
                effect = effect or "the jobs look when they start"
            elif not any(action.kind == "program" for action in theirs):
                effect = "the matrix runs the jobs that the script would then leave out (see `skip_if`)"
            else:
                raise self._refusal(unknown)
        return effect

    def _as_our_iterations(self, iterations: tuple[Iteration, ...]) -> tuple[Iteration, ...]:
        """Translates another run's iterations into the first run's, since loops get new ids in each run."""
        for depth in range(len(iterations), 0, -1):
            for event in self._first.events:
                if [iteration[1:] for iteration in event.iterations[:depth]] == [
                    iteration[1:] for iteration in iterations[:depth]
                ]:
                    return event.iterations[:depth] + iterations[depth:]
        return iterations

    def _choose_at_run_time(self, unknown: Unknown, ours: Action, theirs: Action, other: DryRun) -> bool:
        """Handles a script that passes a file to a program only if the file exists. Returns whether it succeeded.

        `ours` and `theirs` are the program's actions in the first run and in `other`. The argument in which they differ
        is rewritten in `ours` as `$([ -f file ] && echo … || echo …)`, so that the job itself tests for the file.
        """
        facts, other_facts = self._facts[ours], _facts(theirs)
        if facts[0] != other_facts[0] or facts[2:] != other_facts[2:] or len(ours.words) != len(theirs.words):
            return False
        words = list(ours.words)
        for index, (one, two) in enumerate(zip(ours.words, theirs.words, strict=True)):
            if one == two:
                continue
            choices = [(test, two, one) for test in _tests_before(theirs, other, unknown.place) if test.status]
            choices += [(test, one, two) for test in _tests_before(ours, self._first, unknown.place) if not test.status]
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
    where = action.event.stack, tuple(iteration.value for iteration in action.iterations)
    return where, tuple(action.words), tuple(action.tail), action.event.cwd, action.log, action.cards, environment


def _is_remark(action: Action) -> bool:
    """Says whether an action only appends a line to a file, such as a table of results."""
    return (
        action.kind == "files" and action.event.kind == "text" and all(each.appends for each in action.pipeline.sinks)
    )


def _tests_before(action: Action, dry_run: DryRun, place: Place) -> list[Event]:
    earlier = dry_run.events[: dry_run.events.index(action.event)]
    return [event for event in earlier if event.kind == "test" and event.place == place]


def _guard(action: Action, tests: list[Event], *, is_inverted: bool) -> None:
    """Prefixes a file change with the test that it depends on, so that the real run makes that test."""
    for test in tests:
        is_wanted = bool(test.status) == is_inverted
        operator, path = test.words[0], test.words[1] if test.cwd == action.event.cwd else test.path(test.words[1])
        condition = [*syntax("[ !" if is_wanted else "["), *plain(operator, path), *syntax("] ||")]
        action.words = condition + action.words
