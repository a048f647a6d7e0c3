"""Groups the recorded commands into pipelines, and finds the files that each pipeline writes."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tipc.script.recording import programs
from tipc.script.recording.trace import Event, Trace

_COMMANDS = ("program", "tool", "text", "idle", "empty")


class Sink(NamedTuple):
    path: str
    appends: bool
    opening: Event  # This command wrote first. In `{ a; b; } > file`, it is `a` for both.
    is_inherited: bool  # The redirection belongs to a group, a function or a whole script.


@dataclass(eq=False)
class Pipeline:
    commands: list[Event]
    is_captured: bool  # The script reads the output, as with `$(…)`.
    has_unseen_input: bool  # The input comes from a group of commands, which the recorder cannot capture.
    sinks: list[Sink] = field(default_factory=list)  # The files of each `tee` come first, then that of a final `>`.
    output: Sink | None = None

    @property
    def programs(self) -> list[Event]:
        """Returns the pipeline's real programs, leaving out small tools such as `grep` or `xargs rm`."""
        return [each for each in self.commands if each.kind == "program" and not programs.handed_on(each.words)]

    @property
    def main(self) -> Event:
        changing = (each for each in self.commands if programs.changes_files(each.words))
        return next(iter(self.programs), None) or next(changing, self.commands[0])


def in_order(trace: Trace) -> list[Event]:
    """Returns the recorded events, such as commands and `[ -f x ]` tests, in the script's order.

    The commands of `a | b` start at the same time, so their order is taken from bash's DEBUG trap.
    """
    announced = {event.fields["id"]: (index, event) for index, event in enumerate(trace.events)}
    ranked = []
    for index, event in enumerate(trace.events):
        if event.kind in ("program", "tool", "idle") and event.fields["announced"] in announced:
            rank, announcement = announced[event.fields["announced"]]
            event.globs = announcement.globs
            is_piped = event.streams[0].startswith("pipe:") or event.streams[1] != trace.screen
            index = rank if is_piped and "$(" not in event.fields["text"] and "`" not in event.fields["text"] else index
        ranked.append((index, event))
    return [event for _, event in sorted(ranked, key=lambda pair: pair[0])]


def has_own_input(event: Event) -> bool:
    source = event.streams[0]
    return event.kind != "text" and source != "/dev/null" and source != event.fields["inherited"]


def find_pipelines(events: list[Event], screen: str) -> list[Pipeline]:
    commands = [event for event in events if event.kind in _COMMANDS]
    readers: dict[str, Event] = {}
    writers: dict[str, list[Event]] = defaultdict(list)
    for event in commands:
        source, target, _ = event.streams
        if source.startswith("pipe:") and (has_own_input(event) or event.words[0] == "tee"):
            readers.setdefault(source, event)
        if target.startswith("pipe:") and target != screen and not _is_silent(event):
            writers[target].append(event)
    pipelines, openings = [], _Openings()
    for event in commands:
        is_reader = readers.get(event.streams[0]) is event
        feeding = writers[event.streams[0]] if is_reader else []
        if len(feeding) == 1 or (feeding and event.words[0] == "tee"):
            continue
        chain = [event]
        while not _is_silent(chain[-1]) and (following := readers.get(chain[-1].streams[1])) and following not in chain:
            if len(writers[chain[-1].streams[1]]) > 1 and following.words[0] != "tee":
                break
            chain.append(following)
        target = chain[-1].streams[1]
        is_captured = target.startswith("pipe:") and target != screen
        pipeline = Pipeline(chain, is_captured, is_reader and event.input is None)
        if not _is_silent(chain[-1]):
            openings.add_sinks(pipeline)
        pipelines.append(pipeline)
    return pipelines


def _is_silent(event: Event) -> bool:
    name = event.words[0]
    if event.kind == "idle":
        return name in ("sleep", "wait", *programs.KILLERS)
    return event.kind == "empty" or (programs.changes_files(event.words) and name not in ("mktemp", "awk"))


def is_file(target: str) -> bool:
    return target.startswith("/") and not target.startswith(("/dev/", "/proc/")) and not target.endswith(" (deleted)")


class _Openings:
    def __init__(self) -> None:
        self._last: dict[str, tuple[Sink, Event]] = {}

    def add_sinks(self, pipeline: Pipeline) -> None:
        for event in pipeline.commands:
            if event.words[0] == "tee" and event.kind == "tool":
                appends = any(
                    word == "--append" or (word[:1] == "-" != word[1:2] and "a" in word) for word in event.words
                )
                paths = [event.path(word) for word in event.words[1:] if not word.startswith("-")]
                is_inherited = (
                    event.streams[0] == event.fields["inherited"] or event.iterations != pipeline.commands[0].iterations
                )
                pipeline.sinks += [Sink(path, appends, event, is_inherited) for path in paths if is_file(path)]
        last = pipeline.commands[-1]
        if is_file(path := last.streams[1]):
            appends = bool(int(last.fields["flags"] or "0", 8) & os.O_APPEND)
            sink = Sink(path, appends, last, ">" not in last.fields["text"].replace(">&", "").replace("2>", ""))
            if path in self._last and sink.is_inherited:
                earlier, writer = self._last[path]
                # A tool may have printed nothing here, which leaves the position at 0.
                if last.fields["position"] != "0" or (earlier.is_inherited and writer.kind == "tool"):
                    sink = sink._replace(opening=earlier.opening)
            self._last[path] = sink, last
            pipeline.sinks.append(sink)
            pipeline.output = sink
