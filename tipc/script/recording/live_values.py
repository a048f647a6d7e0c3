"""Handles a script that writes a value known only in a real run, such as an accuracy, to a file.

Take `acc=$(grep acc a.log); echo "a,$acc" >> table`. While tipc records the script, there is no log to read. So the job
gets the `grep` as well as the `echo`, and computes `$acc` itself.

To find where `$acc` belongs in the `echo`, tipc records the script again with a `grep` that prints a unique label.
"""

import re
import shlex
from itertools import zip_longest

from tipc.script.recording.actions import Action
from tipc.script.recording.dry_run import DryRun
from tipc.script.recording.trace import UNKNOWN, Answer, Place
from tipc.script.recording.words import Word, Words, syntax

# `__tipc_print` writes a label as an event's id, two spaces and separators, so that cutting a piece out destroys it.
# Without quotes, bash splits it into two words, which `LiveValues` joins with a NUL.
_LABEL = re.compile(rf"{UNKNOWN}@([0-9.]+)(  |\0)[:=,/]+{UNKNOWN}")


class Unrepeatable(Exception):
    """Raised when the script writes a value to a file, and a job would have no safe way to compute that value."""


class LiveValues:
    """Rewrites a command such as `echo "$acc" >> table`, so that its job computes `$acc` during the real run."""

    def __init__(self, action: Action, labelled: DryRun) -> None:
        self._action, self._run = action, labelled
        self._earlier = labelled.actions[: labelled.actions.index(action)]
        variables = action.event.variables(exported=False)
        self._holders = {name: value for name, value in variables.items() if UNKNOWN in value}
        self._names: dict[str, str] = {}  # This maps a label's id to the job's variable for that value.
        self._assignments: Words = []
        self.tools: set[tuple[Place, str]] = set()  # The job takes its values from these tools.

    def words(self) -> Words:
        """Returns the command with its values computed first, as in `acc=$(grep acc a.log); echo "$acc" >> table`."""
        if any(event.kind == "decision" for event in self._run.events):
            raise Unrepeatable
        # Bash itself may change a value, as in `${acc#top1}`, and the label would not show that.
        for name in self._holders:
            if self._run.sources.search(rf"\$\{{#?{name}[^}}\w]|(\bread |=\().*\$\{{?{name}\b"):
                raise Unrepeatable
        if self._action.event.stack[1:] and self._run.sources.search(r"\$\{(#\d|\d([#%/^,]|:[\d ]))"):
            raise Unrepeatable  # A function may do the same to its arguments, as in `${2#top1}`.
        words = self._without_labels(self._action.words)
        if not self._assignments:
            raise Unrepeatable
        return self._assignments + words

    def _without_labels(self, words: Words) -> Words:
        joined: Words = []
        for word in words:
            if joined and re.search(rf"{UNKNOWN}@[0-9.]+\Z", joined[-1].text):
                word = Word(f"{joined.pop().text}\0{word.text}")
            joined.append(word)
        return [self._with_variables(word) if UNKNOWN in word.text else word for word in joined]

    def _with_variables(self, word: Word) -> Word:
        parts = _LABEL.split(word.text)
        if word.is_syntax or any(UNKNOWN in literal for literal in parts[::3]):
            raise Unrepeatable
        text = parts[0] and shlex.quote(parts[0])
        for event_id, gap, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            name = self._names.get(event_id) or self._assign(event_id)
            text += f"${{{name}}}" if gap == "\0" else f'"${name}"'
            text += literal and shlex.quote(literal)
        return Word(text, is_syntax=True)

    def _assign(self, event_id: str) -> str:
        """Adds an assignment such as `acc=$(grep acc a.log)` to the job, and returns the variable's name."""
        source = next((each for each in self._earlier if each.pipeline.commands[-1].fields["id"] == event_id), None)
        if source is None or not self._can_repeat(source):
            raise Unrepeatable
        last = source.pipeline.commands[-1]
        self.tools.add((last.place, last.words[0]))
        command = self._without_labels(self._run.translator.command(source.pipeline))
        holders = (
            name for name, text in self._holders.items() if (found := _LABEL.fullmatch(text)) and found[1] == event_id
        )
        name = self._names[event_id] = next(holders, f"value_{len(self._names) + 1}")
        self._assignments += [*syntax(f"{name}=$("), *command, *syntax(") || true ;")]
        return name

    def _can_repeat(self, source: Action) -> bool:
        """Says whether a job that uses `$acc` can safely run the script's earlier `acc=$(grep acc a.log)` itself.

        It cannot if, for example, the script writes to `a.log` between the `grep` and the use of `$acc`.
        """
        pipeline, between = source.pipeline, self._earlier[self._earlier.index(source) :]
        read = {
            event.path(word) for event in pipeline.commands for word in (*event.words[1:], event.streams[0]) if word
        }
        written = {sink.path for each in between for sink in each.pipeline.sinks}
        written |= {each.event.path(each.event.words[2]) for each in between if each.event.kind == "empty"}
        return (
            all(event.kind != "idle" for event in pipeline.commands)
            and not (pipeline.has_unseen_input or pipeline.sinks)
            and source.event.cwd == self._action.event.cwd
            and not re.search(r"\bread |=\(", self._run.sources.line(source.event.place))
            and not any(each.is_work for each in between)
            and read.isdisjoint(written)
        )


def place_of_default(labelled: DryRun, tools: set[tuple[Place, str]]) -> Place | None:
    """Finds a line of the script whose command changes when a tool such as `grep` finds nothing.

    Take `acc=$(grep acc log || echo NA)`, followed by `echo "$acc" >> table`. If `grep` finds nothing, the second line
    writes the default, `NA`. So this returns the place of the second line.
    """

    def commands(run: DryRun) -> list[tuple[Place, str]]:
        return [
            (each.event.place, "".join(_LABEL.sub("", "\0".join(each.texts)).replace("\0", "").split()))
            for each in run.actions
            if each.kind in ("program", "files")
        ]

    empty: dict[tuple[Place, str], Answer] = dict.fromkeys(tools, "empty")
    can_fail = (tool for tool in sorted(tools) if tool[1] != "date")
    for failing in ([], *([tool] for tool in can_fail)):
        other = labelled.rerun({**empty, **dict.fromkeys(failing, "fail")}, {})
        has_stopped = other.failures > labelled.failures and any(event.fields["strict"] for event in other.events)
        for ours, theirs in zip_longest(commands(labelled), commands(other)):
            if ours != theirs and (theirs or not has_stopped):
                return (ours or theirs)[0]
    return None
