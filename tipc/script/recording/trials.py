"""Finds out what in a script depends on its programs' output, which a recording lacks.

For each use of such output, as in `acc=$(grep acc log)`, the script is recorded again with a made-up value. Any command
that then changes depends on that output. Such a rerun is called a trial.
"""

import re
import shlex
from collections.abc import Collection
from itertools import pairwise

from tipc.errors import Fault, MatrixError
from tipc.script.recording import programs
from tipc.script.recording.actions import Action, is_quiet
from tipc.script.recording.dry_run import FOLLOW, Difference, DryRun, Facts, differences, facts_of
from tipc.script.recording.live_values import LiveValues, Unrepeatable, place_of_default
from tipc.script.recording.pipelines import Pipeline
from tipc.script.recording.sources import FILE_TEST
from tipc.script.recording.trace import Event, Iteration, Place
from tipc.script.recording.unknowns import Unknown, cannot_know
from tipc.script.recording.words import Word, Words, plain, syntax

_DEEPEST = 3  # Trials may nest this deeply.


class Trials:
    def __init__(self, first: DryRun, inverted: Collection[Unknown] = (), depth: int = 0) -> None:
        """Takes `first`, the original recording, with which each rerun of the script is compared.

        `inverted` lists the tests that were negated to let that recording finish. For example, no `best.pt` is made
        during a recording, so `[ -f best.pt ] || exit 1` would have ended the script.
        """
        self._first, self._sources, self._rerun = first, first.sources, first.rerun
        self._inverted, self._depth = {(unknown.place, unknown.command) for unknown in inverted}, depth
        # These are taken before any trial changes the actions.
        self._facts = {action: facts_of(action) for action in first.actions}
        self._live: dict[Action, set[tuple[Place, str]]] = {}  # Each of these writes the output of those commands.
        self._conditions: dict[Action, Words] = {}  # Each of these runs only if its test fails.
        self._added: dict[Action | None, list[Action]] = {}  # Each list of new actions goes before its key.
        self._checks: dict[Action, bool] = {}  # The real run makes these checks. `False` means that one must fail.

    def actions(self) -> list[Action]:
        """Returns the script's commands, rewritten so that tests such as `[ -f best.pt ]` happen in the real run."""
        self._compute_values_in_jobs()
        for action, passes in self._checks.items():
            self._first.translator.keep_check(action, passes=passes)
        for action, condition in self._conditions.items():
            is_list = Word(";", is_syntax=True) in action.words
            action.words = condition + ([*syntax("("), *action.words, *syntax(")")] if is_list else action.words)
        return [each for at in [*self._first.actions, None] for each in (*self._added.get(at, ()), at) if each]

    def run(self, unknown: Unknown) -> list[Fault]:
        """Reruns the script to see which commands depend on one piece of program output, and returns warnings.

        Those commands are rewritten to get the output during the real run. If they cannot be, the script is refused.
        """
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
            effect = self._try_test(unknown, other)
        message = f"a recording cannot know {unknown.what}; {effect or 'no job depends on it'}"
        return [self._sources.fault(unknown.place, message, warning=True)]

    def _refusal(self, unknown: Unknown) -> MatrixError:
        return self._sources.error(unknown.place, cannot_know(unknown.what))

    def _opposite(self, unknown: Unknown) -> DryRun | None:
        """Reruns the script with one test, such as `[ -f best.pt ]` or `grep -q nan log`, giving the opposite result.

        Returns `None` if no rerun is needed, because `set -e` would just end the script at that test.
        """
        if unknown.command:
            return self._rerun({(unknown.place, unknown.command): "invert"}, {})
        tests = self._tests(unknown)
        if "e" in tests[0].fields["options"] and self._sources.is_bare_test(unknown.place):
            return None
        if not (texts := self._sources.inverted(unknown.place, FILE_TEST)):
            if unknown.is_slight and tests[0].place != tests[0].stack[0]:
                return self._first  # The test is in `bash -c` or an exported function, so this line is only its caller.
            raise self._refusal(unknown)
        return self._rerun({}, texts)

    def _tests(self, unknown: Unknown) -> list[Event]:
        return [event for event in self._first.events if event.kind == "test" and event.place == unknown.place]

    def _is_verdict(self, unknown: Unknown, other: DryRun) -> bool:
        # A script that ends with `[ ! -f done ] && train` fails only by accident when it skips the work.
        is_skip = not unknown.command and "&&" in self._sources.line(unknown.place)
        return other.failures > self._first.failures and (not is_skip or self._sources.may_judge(unknown.place))

    def _keep_verdict(self, unknown: Unknown) -> None:
        """Puts a test that can fail the script, such as `grep -q nan log && failed=1`, into the matrix as a check."""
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
        """Repeats the search for uses of program output in the rerun `other`, since a rerun can reach new lines.

        In `if [ -f log ]; then acc=$(grep acc log); fi`, the first recording has no `log`. So only a rerun reaches the
        `grep`.
        """
        new = [each for key, each in other.unknowns.found.items() if key not in self._first.unknowns.found]
        if new and self._depth >= _DEEPEST:
            raise self._refusal(unknown)
        inner = Trials(other, depth=self._depth + 1)
        for each in new:
            inner.run(each)
        return other._replace(actions=inner.actions())

    def _try_value(self, unknown: Unknown, command: str) -> str | None:
        other = self._rerun({(unknown.place, command): "print", FOLLOW: "print"}, {})
        changes = self._changes(unknown, other)
        table = self._rerun({(unknown.place, command): "table", FOLLOW: "table"}, {})
        if "syntax error" not in table.trace.output:  # A table breaks any arithmetic on the answer.
            changes += self._changes(unknown, table)
        for ours, theirs, _ in changes:
            if not (len(ours) == len(theirs) == 1 and self._only_writes(ours[0])):
                raise self._refusal(unknown)
            self._live.setdefault(ours[0], set()).add((unknown.place, command))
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
                if self._changes(unknown, self._without_unknowns(unknown, inverted)):
                    raise self._refusal(unknown)
        return "the jobs read it when they run" if changes else None

    def _changes(self, unknown: Unknown, other: DryRun) -> list[Difference]:
        if other.failures > self._first.failures:
            message = f"a recording cannot know {unknown.what}, and the script's verdict depends on it"
            raise self._sources.error(unknown.place, f"{message}; move this check into a program of its own")
        return differences(self._facts, other)

    def _only_writes(self, action: Action) -> bool:
        """Says whether a command, such as `echo "$acc" >> table`, only writes to a file that the script never tests."""
        paths = {sink.path for sink in action.pipeline.sinks}
        tested = {
            path
            for look in self._first.actions
            if look.kind == "look" and programs.is_check((last := look.pipeline.commands[-1]).words) and is_quiet(last)
            for event in look.pipeline.commands
            for path in (*event.paths, event.streams[0])
        }
        return action.kind == "files" and bool(paths) and paths.isdisjoint(tested)

    def _compute_values_in_jobs(self) -> None:
        """Makes a line such as `echo "$(date) $acc" >> table` compute its values when the job runs."""
        dates = {event.place for event in self._first.events if event.words[:1] == ["date"]}
        for action in self._first.actions:
            has_date = action.event.place in dates and re.search(r"(\$\(|`) *date\b", action.event.fields["text"])
            if has_date and action.kind == "files" and action.event.kind == "text":
                self._live.setdefault(action, set()).add((action.event.place, "date"))
        if not self._live:
            return
        labelled = self._rerun(dict.fromkeys({FOLLOW}.union(*self._live.values()), "label"), {})
        pairs = {
            ours[0]: theirs[0]
            for ours, theirs, _ in differences(self._facts, labelled)
            if len(ours) == len(theirs) == 1
        }
        tools: set[tuple[Place, str]] = set()
        for action in self._live:
            try:
                if action not in pairs or facts_of(pairs[action]).where != self._facts[action].where:
                    raise Unrepeatable
                values = LiveValues(pairs[action], labelled)
                action.words = values.words()
                tools |= values.tools
            except Unrepeatable:
                message = (
                    "this line writes a value that only a real run can give; send the program's output to a log, "
                    'and write the value in one go, as in `echo "$(grep acc run.log)" >> results`'
                )
                raise self._sources.error(action.event.place, message) from None
        if place := place_of_default(labelled, tools):
            message = (
                "this line depends on whether a value is found, which only a real run can tell; remove the default"
            )
            raise self._sources.error(place, f"{message}, or move this into a program of its own")

    def refuse_durations(self, place: Place, slower: DryRun) -> None:
        """Refuses a script whose commands depend on how long its programs take.

        `slower` is a rerun with a faked clock, in which the programs seem to take much longer.
        """
        events = (*self._first.events, *slower.events)
        times = {" ".join(event.fields.get("printed", "").split()) for event in events if event.words[:1] == ["date"]}

        def without_times_of_day(facts: Facts) -> str:
            text = " ".join(f"{' '.join(word.text for word in facts.words + facts.tail)} {facts.setting}".split())
            for time in sorted(times, key=len, reverse=True):
                text = text.replace(time, "")
            return text

        for ours, theirs, _ in differences(self._facts, slower):
            texts = [without_times_of_day(self._facts[each]) for each in ours]
            if texts != [without_times_of_day(facts_of(each)) for each in theirs]:
                if any(action.is_work for action in (*ours, *theirs)):
                    raise self._sources.error(place, cannot_know("how long the programs take"))
                message = (
                    "a recording cannot know the duration that this line writes; remove it, as tipc times each job"
                )
                raise self._sources.error((ours or theirs)[0].event.place, message)

    def _try_test(self, unknown: Unknown, other: DryRun) -> str | None:
        """Handles a test in the script, such as `[ -f best.pt ]`, whose result is known only in the real run.

        Where possible, the affected jobs make the test themselves. Returns a phrase that tells the user what the
        matrix will do, or `None` if the test affects no job.
        """
        # `other` is a rerun in which the test gave the opposite result.
        effect = None
        changes = self._changes(unknown, other) if unknown.command else differences(self._facts, other)
        for ours, theirs, following in changes:
            if len(ours) == len(theirs) == 1 and self._choose_at_run_time(unknown, ours[0], theirs[0], other):
                effect = effect or "the jobs look when they start"
            elif all(action.kind == "files" for action in (*ours, *theirs)):
                if unknown.command and theirs and any(action in self._conditions for action in ours):
                    raise self._refusal(unknown)  # After `elif`, the other branch would need both tests.
                if any(self._changes_test(unknown, *pair) for pair in pairwise([*ours, *theirs])):
                    raise self._refusal(unknown)
                for action in ours:
                    self._add_condition(action, unknown, self._first)
                for action in theirs:
                    self._add_condition(action, unknown, other)
                    action.iterations = self._as_our_iterations(action.iterations)
                self._added.setdefault(following, []).extend(theirs)
                effect = effect or "the jobs look when they start"
            elif not unknown.command and not any(action.is_work and action.texts[0] != "mkdir" for action in theirs):
                effect = "the matrix runs the jobs that the script would then leave out (see `skip_if`)"
            else:
                raise self._refusal(unknown)
        return effect

    def _changes_test(self, unknown: Unknown, action: Action, following: Action) -> bool:
        """Says whether `action` changes a file that the script has just tested, as `mv` does below.

        `[ -f a ] && { mv a b; touch c; }` cannot be imported. A job repeats `[ -f a ]` before each command, so it
        would wrongly skip the `touch`.
        """
        event = action.event
        words = event.words[1:] if event.words[0] in ("rm", "rmdir", "mv") else event.words[-1:]
        tested = {test.path(test.words[1]) for test in self._tests(unknown)}
        is_same_turn = [each[1:] for each in action.iterations] == [each[1:] for each in following.iterations]
        return event.words[0] in programs.FILE_TOOLS and is_same_turn and not tested.isdisjoint(map(event.path, words))

    def _add_condition(self, action: Action, unknown: Unknown, run: DryRun) -> None:
        """Puts the script's test in front of a file change, as in `[ ! -f best.pt ] || cp best.pt kept.pt`."""
        if unknown.command:
            test, words = self._last_check(action, unknown, run)
        elif tests := _tests_before(action, run, unknown.place):
            test = tests[-1]
            path = test.words[1] if test.cwd == action.event.cwd else test.path(test.words[1])
            words = [*syntax("["), *plain(test.words[0], path), *syntax("]")]
        else:
            return
        if bool(test.status) == (run is not self._first):
            words.insert(0 if unknown.command else 1, Word("!", is_syntax=True))
        self._conditions[action] = [*words, *syntax("||"), *self._conditions.get(action, ())]

    def _last_check(self, action: Action, unknown: Unknown, run: DryRun) -> tuple[Event, Words]:
        """Finds the check that guards a command, such as the `grep` in `grep -q ok log && cp a b`.

        Returns the check and its words. Refuses the script if the check is more than one simple command.
        """
        for each in reversed(run.actions[: run.actions.index(action)]):
            event = each.event
            if (event.place, event.words[0]) == (unknown.place, unknown.command):
                is_beside = (event.iterations, event.cwd) == (action.event.iterations, action.event.cwd)
                if each.kind == "look" and each.pipeline.commands == [event] and event.kind == "tool" and is_beside:
                    return event, run.translator.command(each.pipeline)
                break
            if each.is_work:
                break
        raise self._refusal(unknown)

    def _as_our_iterations(self, iterations: tuple[Iteration, ...]) -> tuple[Iteration, ...]:
        """Converts a rerun's loop iterations to those of the first recording, because each run gives loops new ids."""
        for depth in range(len(iterations), 0, -1):
            for event in self._first.events:
                if [iteration[1:] for iteration in event.iterations[:depth]] == [
                    iteration[1:] for iteration in iterations[:depth]
                ]:
                    return event.iterations[:depth] + iterations[depth:]
        return iterations

    def _choose_at_run_time(self, unknown: Unknown, ours: Action, theirs: Action, other: DryRun) -> bool:
        """Makes a job choose an argument when it runs, such as `best.pt` if that file exists and `last.pt` if not.

        `ours` and `theirs` are the same command, recorded once for each result of the file test. The argument that
        differs becomes `$([ -f best.pt ] && echo best.pt || echo last.pt)`. Returns `False` if that is not possible.
        """
        is_same_but_words = self._facts[ours]._replace(words=()) == facts_of(theirs)._replace(words=())
        if not is_same_but_words or len(ours.words) != len(theirs.words):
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


def _tests_before(action: Action, dry_run: DryRun, place: Place) -> list[Event]:
    earlier = dry_run.events[: dry_run.events.index(action.event)]
    return [event for event in earlier if event.kind == "test" and event.place == place]
