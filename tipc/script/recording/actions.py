"""Turns the recorded commands into actions, which are shell statements that a job can run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from more_itertools import intersperse, longest_common_prefix

from tipc.errors import Fault
from tipc.model.job import CARDS_VARIABLE
from tipc.script.recording import programs
from tipc.script.recording.pipelines import Pipeline, Sink, find_pipelines, has_own_input, in_order, is_file
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Event, Iteration, Trace
from tipc.script.recording.words import Word, Words, plain, spelt, syntax, words_of

Kind = Literal["program", "files", "look", "kill", "wait", "sleep"]  # A "look" only reads, and no job runs it.
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


@dataclass(eq=False)
class Action:
    kind: Kind
    event: Event
    pipeline: Pipeline
    iterations: tuple[Iteration, ...]
    words: Words
    tail: Words = field(default_factory=list)  # This has the redirections, and the rest of the pipeline.
    must_pass: bool = True
    log: str | None = None  # This path is absolute.
    env: dict[str, str] = field(default_factory=dict)  # The script has set these variables.
    unset: list[str] = field(default_factory=list)
    cards: str | None = None
    gpu_count: int | None = None  # The script asks Slurm for this many cards.
    timeout: float | None = None
    pid: str | None = None  # This names its background process. Actions with different ids may overlap.
    name: str | None = None  # If set, this names the step.
    metrics: dict[str, Any] = field(default_factory=dict)
    retries: int = 0
    fallback: Words = field(default_factory=list)  # These statements run only if the program fails.

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def is_work(self) -> bool:
        """Says whether this action runs a program, or changes files as `cp` does. `echo x > file` does not count."""
        changes_files = programs.changes_files(self.event.words) or (self.pipeline.sinks and self.event.kind != "text")
        return self.kind == "program" or (self.kind == "files" and bool(changes_files))

    @property
    def after_failure(self) -> Words:
        """Returns the shell text to run if the program fails, such as `|| ( code=$? ; cleanup ; exit $code )`."""
        return [*syntax("|| ( code=$? ;"), *self.fallback, *syntax("exit $code )")] if self.fallback else []


class Translator:
    def __init__(self, trace: Trace, sources: Sources, root: str) -> None:
        self._trace, self._sources, self._root = trace, sources, root
        self.events = in_order(trace)
        self.warnings: list[Fault] = []
        for event in self.events:
            if event.kind == "activation":
                self._leave_out(event)
        self._pipelines = find_pipelines(self.events, trace.screen)
        self._may_be_unset = set(re.findall(r"\w+", " ".join(re.findall(r"\bunset\b(.*)", sources.text))))
        self._drop_chatter()
        self.branches = Branches(self.events, self._pipelines)
        self._sharers: dict[tuple[Event, str], list[Pipeline]] = {}
        for pipeline in self._pipelines:
            for sink in pipeline.sinks:
                self._sharers.setdefault((sink.opening, sink.path), []).append(pipeline)

    def actions(self) -> Iterator[Action]:
        for pipeline in self._pipelines:
            action = self._action(pipeline)
            self._follow_branches(action)
            if action.kind in ("program", "files"):
                yield from self._emptying(pipeline)
            yield action

    def _follow_branches(self, action: Action) -> None:
        """Makes a `wait` or `kill` apply to nested background processes too.

        In `( a & b & wait ) & wait $!`, the outer `wait` then covers `a` and `b`, and the inner `wait` is dropped.
        """
        # The commands of one background process keep their order in the matrix anyway.
        if action.kind == "wait" and self.branches.around(action.event):
            action.kind = "look"
        elif action.kind == "wait":
            action.words = action.words + plain(*self.branches.within(action.texts[1:]))
        elif action.kind == "kill" and "-0" not in action.texts and action.pid in self.branches.with_programs:
            if action.pid in self.branches.with_others:
                message = "tipc cannot keep a server that is itself started in the background, or by a submitted job"
                raise self._sources.error(action.event.place, f"{message}; import the script that starts it")
            action.kind = "look"

    def _drop_chatter(self) -> None:
        """Leaves out progress messages, such as the `echo` in `{ echo start; python t.py; } > log`."""
        logs = {sink.path for pipeline in self._pipelines if pipeline.programs for sink in pipeline.sinks}
        for pipeline in self._pipelines:
            first, last = pipeline.commands[0], pipeline.commands[-1]
            if first.kind in ("text", "idle") or first.words[0] in programs.TOOLS - programs.READERS - {"tee"}:
                is_merged = last.streams[1] == last.streams[2]
                pipeline.sinks = [
                    sink
                    for sink in pipeline.sinks
                    if not (sink.is_inherited and (sink.path in logs or (is_merged and sink is pipeline.output)))
                ]

    def _emptying(self, pipeline: Pipeline) -> Iterator[Action]:
        """Yields a command that empties a shared output file.

        `{ a; b; } > file` becomes `: > file; a >> file; b >> file`, and this yields the first of the three.
        """
        for sink in pipeline.sinks:
            sharers = self._sharers[sink.opening, sink.path]
            if len(sharers) > 1 and sharers[0] is pipeline and not sink.appends:
                iterations = tuple(longest_common_prefix(each.main.iterations for each in sharers))
                words = [*syntax(": >"), self.path(sink.path, pipeline.main)]
                pids = {self.branches.of(each.main) for each in sharers}
                alone, pid = Pipeline([pipeline.main], False, False), pids.pop() if len(pids) == 1 else None
                yield Action("files", pipeline.main, alone, iterations, words, pid=pid)

    def _appends(self, sink: Sink) -> bool:
        return sink.appends or len(self._sharers[sink.opening, sink.path]) > 1

    def _action(self, pipeline: Pipeline) -> Action:
        main, commands = pipeline.main, pipeline.commands
        action = Action("look", main, pipeline, main.iterations, words_of(main), pid=self.branches.of(*commands))
        if any((programs.handed_on(each.words) or each.words[0]) in programs.KILLERS for each in commands):
            action.kind, action.words = "kill", [word for each in commands for word in plain(*each.words)]
        elif main.kind == "idle":
            action.kind = "sleep" if main.words[0] == "sleep" else "wait" if main.words[0] == "wait" else "look"
        elif pipeline.programs:
            if programs.is_activation(main.words):
                self._leave_out(main)
            elif not self._only_asks(pipeline):
                self._fill_program(action)
        elif pipeline.sinks or main.kind == "empty" or any(programs.changes_files(each.words) for each in commands):
            self._fill_files(action)
        if action.kind in ("program", "files"):
            exported, before = main.variables(exported=True), self._trace.env
            action.env = {name: value for name, value in exported.items() if before.get(name) != value}
            action.unset = sorted((self._may_be_unset & before.keys()) - exported.keys() - {CARDS_VARIABLE})
        if any(programs.starts_others_unseen(each.words) for each in commands):
            raise self._sources.error(main.place, "tipc cannot see what awk starts here; call it from bash")
        return action

    def _only_asks(self, pipeline: Pipeline) -> bool:
        main = pipeline.main
        if pipeline.is_captured and programs.is_question(main.words):
            return True
        if not all(programs.is_report(each.words) for each in pipeline.programs):
            return False
        is_judged = self._sources.guard(main).stops or self._is_check(pipeline.commands[-1])
        return not is_judged and all(sink.is_inherited for sink in pipeline.sinks)

    def as_check(self, action: Action) -> bool:
        """If the action is a check, such as `grep -q PASS log || exit 1`, adds it to the matrix and returns True."""
        last = action.pipeline.commands[-1]
        if action.kind != "look" or action.pipeline.is_captured or not self._is_check(last):
            return False
        self.keep_check(action, passes=True)
        return True

    def keep_check(self, action: Action, *, passes: bool) -> None:
        """Puts a check such as `grep -q PASS log` into the matrix. With `passes=False`, the check is negated."""
        self._fill_files(action)
        action.must_pass = True
        if not passes:
            # With `pipefail`, a `grep -q` that finds what it must not could still fail, by closing its pipe.
            start = "( set +o pipefail ; !" if action.pipeline.commands[1:] else "( !"
            action.words = [*syntax(start), *action.words, *syntax(")")]

    def must_find(self, pipeline: Pipeline) -> bool:
        """Says whether a search must succeed for the script to go on, as in `acc=$(grep acc log)` under `set -e`."""
        last = pipeline.commands[-1]
        if not (pipeline.is_captured and last.fields["strict"]) or self._sources.guard(last).is_tested:
            return False
        assignment = rf"""(^|; *|\b(do|then) )\w+="?(\$\(|`)('[^']*'|[^;'])*{re.escape(last.words[0])}"""
        is_assigned = re.search(assignment, self._sources.line(last.place))
        deciding = pipeline.commands if self._sources.search(r"-\w*o pipefail") else [last]
        needs_file = deciding[0] is pipeline.commands[0] and deciding[0].words[0] in programs.READERS
        return bool(is_assigned) and (needs_file or any(programs.is_check(each.words) for each in deciding))

    def _is_check(self, event: Event) -> bool:
        if not programs.is_check(event.words) or event.place != event.stack[0]:
            return False
        guard = self._sources.guard(event)
        if guard.is_negated:
            return False
        # The status of a script's last command is that of the script.
        is_last = self._sources.is_last(event.place) and not guard.condition and "||" not in guard.then
        if is_last and (event.words[0] in ("diff", "cmp") or (is_quiet(event) and not guard.then)):
            return True
        return guard.stops or (bool(event.fields["errexit"]) and not guard.is_tested)

    def _must_pass(self, event: Event) -> bool:
        guard = self._sources.guard(event)
        if guard.stops or re.match(r"\|\|\s*(\{.*)?(\b\w+\+?=|\(\()", guard.then):  # The pattern matches `|| failed=1`.
            return True
        if re.match(r"&&\s*(?!echo\b|\s)", guard.then) and "||" not in guard.then:
            return True
        is_first_time_only = event.words[0] in ("mkdir", "ln") and not re.search(r" -\w*[pf]", " ".join(event.words))
        return bool(event.fields["errexit"]) and not guard.is_tested and not is_first_time_only

    def _fill_files(self, action: Action) -> None:
        pipeline, main = action.pipeline, action.event
        action.kind, action.must_pass = "files", self._must_pass(pipeline.commands[-1])
        if main.kind == "empty":
            action.words = [*syntax(f": {main.words[1].removesuffix('|')}"), Word(main.words[2])]
        elif main.words[0] == "mktemp":
            made = main.fields.get("printed", "")
            is_folder = any(word.startswith(("-d", "--directory")) for word in main.words)
            action.words = plain("mkdir", "-p", made) if is_folder else [*syntax(": >"), Word(made)]
        elif main.words[0] in programs.FILE_TOOLS:
            pass  # A file tool reads only answers, as in `yes | cp`, so its input is dropped.
        elif pipeline.has_unseen_input:
            if main.words[0] != "tee":
                message = f"tipc cannot tell what `{main.words[0]}` is given here; write that to a file first"
                raise self._sources.error(main.place, message)
            action.kind = "look"  # This only logs the script's own messages.
        else:
            action.words = self.command(pipeline)

    def command(self, pipeline: Pipeline) -> Words:
        return self._joined(pipeline, pipeline.commands) + self._output(pipeline)

    def _fill_program(self, action: Action) -> None:
        pipeline, main = action.pipeline, action.event
        commands = pipeline.commands
        start, end = commands.index(main), commands.index(pipeline.programs[-1]) + 1
        action.kind = "program"
        if (guard := self._sources.guard(main)).is_negated and not guard.is_tested:
            raise self._sources.error(main.place, "the script wants this to fail; move that into a program of its own")
        # With a plain pipe, a program that does not read all its input would fail the job, through `pipefail`.
        feed = (
            [*syntax("< <("), *self._joined(pipeline, commands[:start]), *syntax(")")] if start else self._input(main)
        )
        action.tail = feed + [word for each in commands[start + 1 : end] for word in (*syntax("|"), *words_of(each))]
        last, rest = commands[end - 1], commands[end:]
        is_merged = last.streams[1] == last.streams[2]
        if (
            is_file(errors := last.streams[2])
            and not is_merged
            and not any(each.path == errors for each in pipeline.sinks)
        ):
            is_new = re.search(r"2>(?!>)", last.fields["text"])
            action.tail += [*syntax("2>" if is_new else "2>>"), self.path(errors, main)]
        must_find = self.must_find(pipeline)
        is_checked = must_find or (bool(rest) and not pipeline.is_captured and self._is_check(rest[-1]))
        while rest and rest[-1].words[0] != "tee" and pipeline.output not in pipeline.sinks and not is_checked:
            rest = rest[:-1]  # This filter only changes what the terminal shows.
        if any(each.words[0] != "tee" for each in rest):
            filters = self._joined(pipeline, rest) + (self._output(pipeline) if rest[-1] is commands[-1] else [])
            if not (must_find or self._must_pass(rest[-1])):
                filters = [*syntax("("), *filters, *syntax("|| true )")]
            action.tail += [*syntax("2>&1 |" if is_merged else "|"), *filters]
        else:
            self._add_sinks(action, is_merged)
        limits = [seconds(text) for text in main.fields["timeout"].split()]
        action.timeout = min(filter(None, limits), default=None)
        action.gpu_count = int(main.fields["gpus"] or 0) or None

    def _add_sinks(self, action: Action, is_merged: bool) -> None:
        """Carries a program's `> file` and `| tee file` over to its job. A log file becomes the job's `log` key."""
        sinks = list(action.pipeline.sinks)
        is_log = [is_merged or re.search(r"(?<![a-z])logs?(?![a-z])", self._from_root(each.path)) for each in sinks]
        if sinks and is_log[-1] and not self._appends(sinks[-1]):
            action.log = sinks.pop().path
        if len(sinks) == 1 and sinks[0] is action.pipeline.output and not is_log[0]:
            action.tail += self._output(action.pipeline)
            return
        action.tail += syntax("2>&1") if sinks and is_merged else []
        for sink in sinks:
            action.tail += [*syntax("|"), *self._tee(sink, action.event)]

    def _joined(self, pipeline: Pipeline, commands: list[Event]) -> Words:
        parts: list[Words] = []
        for event in commands:
            if event.words[0] == "tee":
                tees = [self._tee(sink, event) for sink in pipeline.sinks if sink.opening is event]
                kept = [tee for tee, sink in zip(tees, pipeline.sinks, strict=False) if sink is not pipeline.output]
                parts += kept or ([] if parts else [plain("cat")])
            else:
                parts.append(words_of(event))
            if event is pipeline.commands[0]:
                parts[0] += self._input(event)
        return [word for part in intersperse(syntax("|"), parts) for word in part]

    def _tee(self, sink: Sink, event: Event) -> Words:
        return [*plain("tee", *["-a"] * self._appends(sink)), self.path(sink.path, event)]

    def _input(self, event: Event) -> Words:
        if has_own_input(event) and is_file(event.streams[0]):
            return [*syntax("<"), self.path(event.streams[0], event)]
        if event.input is not None and (len(event.input) >= 100_000 or "\0" in event.input):
            raise self._sources.error(event.place, "this command's input is too long to keep; read it from a file")
        return [*syntax("<<<"), Word(event.input.removesuffix("\n"))] if event.input else []

    def _output(self, pipeline: Pipeline) -> Words:
        if (sink := pipeline.output) is None or sink not in pipeline.sinks:
            return []
        return [*syntax(">>" if self._appends(sink) else ">"), self.path(sink.path, pipeline.main)]

    def path(self, path: str, event: Event) -> Word:
        text = spelt(path, event.cwd, self._root)
        # After a `cd` that may fail in the real run, `..` could lead anywhere.
        return Word(path if text.startswith("..") and event.fields["cds"] else text)

    def _from_root(self, path: str) -> str:
        return path.removeprefix(self._root).lower()

    def _leave_out(self, event: Event) -> None:
        message = f"`{' '.join(event.words[:2])}` is left out; do that before you start tipc"
        self.warnings.append(self._sources.fault(event.place, message, warning=True))


def is_quiet(event: Event) -> bool:
    """Says whether a command such as `grep` is run only for its exit status, as in `grep -q PASS log`."""
    has_option = any(re.fullmatch(r"-[a-zA-Z]*q[a-zA-Z]*|--quiet|--silent", word) for word in event.words)
    return not event.words[0].endswith("grep") or has_option or event.streams[1] == "/dev/null"


def seconds(text: str) -> float | None:
    """Parses a duration in the form that `sleep` and `timeout` take, such as `90` or `1.5m`."""
    if not (match := re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)([smhd]?)", text)):
        return None
    value = float(match[1]) * _UNITS[match[2]]
    return int(value) if value.is_integer() else value


class Branches:
    """Finds the background process (`… &`) that each command runs in.

    In `( a; b ) &`, `a` and `b` share one process. In `( a & b & ) &`, they have one process each. The outer process
    is ignored there, since it only starts those two.
    """

    def __init__(self, events: list[Event], pipelines: list[Pipeline]) -> None:
        self._background = {event.fields["pid"] for event in events if event.kind == "background"}
        self._inner: dict[str, dict[str, None]] = {}
        self._working: set[str] = set()
        self.with_programs: set[str] = set()
        self.with_others: set[str] = set()  # These start a further program in the background.
        waiting: set[str] = set()
        for pipeline in pipelines:
            pids = self.around(*pipeline.commands)
            if pipeline.main.words[0] == "wait":
                waiting.update(pids)
            elif pipeline.programs or pipeline.sinks or programs.changes_files(pipeline.main.words):
                self._working.update(pids[-1:], waiting.intersection(pids))
                for depth, pid in enumerate(pids):
                    self._inner.setdefault(pid, {}).update(dict.fromkeys(pids[depth + 1 :]))
            if pipeline.programs:
                self.with_programs.update(pids)
                self.with_others.update(pids[:-1])

    def around(self, *events: Event) -> list[str]:
        """Returns the ids of the background processes in which these commands ran, outermost first."""
        pids = dict.fromkeys(pid for event in events for pid in event.fields["pids"].split())
        return [pid for pid in pids if pid in self._background]

    def of(self, *events: Event) -> str | None:
        return next((pid for pid in self.around(*events) if pid in self._working), None)

    def within(self, pids: list[str]) -> list[str]:
        return [inner for pid in pids for inner in self._inner.get(pid, ())]
