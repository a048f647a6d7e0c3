"""Finds where a script uses what a program printed or wrote. No program runs in a recording, so it cannot know."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from tipc.errors import Fault
from tipc.script import programs
from tipc.script.actions import Action, Translator
from tipc.script.sources import Sources
from tipc.script.trace import Answer, Event, Place

_MISSING = r"([^\s'`\"\u2018\u2019]+)['\"\u2019]?(?: for reading)?(?:: | \()No such file"


class Outcome(NamedTuple):
    actions: list[Action]
    events: list[Event]
    output: str = ""


class Doubt(NamedTuple):
    place: Place
    what: str  # for messages
    command: str | None = None  # the one whose answer is in doubt; `None` for a test of a file
    answer: Answer = "print"


class Doubts:
    """Goes through a recording in order, and keeps track of the paths that programs may have written."""

    def __init__(self, first: Outcome, translator: Translator, sources: Sources, root: str) -> None:
        self.found: dict[tuple[Place, str | None], Doubt] = {}
        self.settled: dict[tuple[Place, str], Answer] = {}  # answers that every recording is to get
        self.read: set[str] = set()  # the paths whose content counted
        self.tested: set[str] = set()  # and those of which it counted only whether they are there
        self.warnings: list[Fault] = []
        self._translator, self._sources, self._root = translator, sources, root
        # The recorder puts an empty file in the place of an input that a program would have written.
        self._written = {event.path(event.words[0]) for event in first.events if event.kind == "placeholder"}
        self._named: set[str] = set()
        self._own: set[str] = set()  # what the script wrote itself, from what it knew
        self._has_started = False
        self._listings: dict[int, Place] = {}  # the loops over a glob that began after a program, by their lines
        self._runs: set[str] = set()
        actions: dict[Event, list[Action]] = {}
        for action in first.actions:
            actions.setdefault(action.event, []).append(action)
        for event in first.events:
            if event.kind == "test":
                self._see_test(event)
            elif event.kind == "listing" and self._has_started:
                self._listings[event.place.line] = event.place
                message = "the matrix holds the files that match here now, though a program may make others"
                self.warnings.append(sources.fault(event.place, message, warning=True))
            elif event.kind == "reading" and self._is_unknown(event.streams[0]):
                raise sources.error(event.place, cannot_know(f"what is in {self._shown(event.streams[0])}"))
            elif event.kind == "reading":
                self.read.add(event.streams[0])
            for action in actions.get(event, ()):
                self._see(action)

    def _see_test(self, event: Event) -> None:
        path = event.path(event.words[1])
        if self._has_started and event.words[1] and (event.status or self._is_unknown(path)) and path not in self._own:
            what = f"whether a program will have written {event.words[1]}"
            self.found.setdefault((event.place, None), Doubt(event.place, what))
        else:
            self.tested.add(path)

    def _is_unknown(self, path: str) -> bool:
        if path in self._written:
            return True
        if path in self.read or path in self._own:
            return False
        above = (path[:end] for end in range(len(path)) if path[end] == "/")
        return not self._named.isdisjoint(above) or (path in self._named and not os.path.isfile(path))

    def _see(self, action: Action) -> None:
        pipeline, last = action.pipeline, action.pipeline.commands[-1]
        what = self._unknown_source(action)
        for turn in action.turns if action.kind in ("program", "files") else ():
            place = turn.run not in self._runs and self._listings.get(int(turn.loop.partition(",")[0]))
            if place and ("*" in turn.value or self._is_unknown(action.event.path(turn.value))):
                raise self._sources.error(place, cannot_know("which files will match here"))
            self._runs.add(turn.run)
        if action.kind == "program":
            self._has_started = True
            self._named.update(self._paths_named(action.event))
        targets = {sink.path for sink in pipeline.sinks}
        if action.kind == "files" and programs.changes_files(action.event.words) and not targets:
            targets = {action.event.path(action.event.words[-1])}
        (self._written if what else self._own).update(targets)
        if what is None:
            if pipeline.is_captured or action.kind == "files" or self._sources.guard(last).is_tested:
                self._note_reads(action)
            return
        key, guard = (last.place, last.words[0]), self._sources.guard(last)
        if (last.status and not guard.condition and (action.kind != "look" or self._translator.as_check(action))) or (
            last.status and last.fields["errexit"] and not guard.is_tested
        ):
            self.settled[key] = "forgive"
        if last.fields["errexit"]:  # with `pipefail`, any part can end the script
            self.settled |= {(each.place, each.words[0]): "forgive" for each in pipeline.commands[:-1] if each.status}
        if pipeline.is_captured and pipeline.commands[0].kind == "idle":
            self.settled[key] = "print"  # the ids of processes, which a `kill` then gets
        elif pipeline.is_captured:
            self.found.setdefault(key, Doubt(last.place, what, last.words[0]))
        elif (
            guard.is_tested and last.kind == "tool" and action.kind == "look" and not self._translator.as_check(action)
        ) or (action.kind == "files" and guard.condition and last.kind == "tool"):
            self.found.setdefault(key, Doubt(last.place, what, last.words[0], "invert"))
        elif action.kind in ("program", "files") and (guard.condition in ("if", "elif") or _has_fallback(guard.then)):
            message = f"the matrix holds only what the script does when `{action.event.words[0]}` succeeds here"
            self.warnings.append(self._sources.fault(last.place, message, warning=True))

    def _unknown_source(self, action: Action) -> str | None:
        for event in action.pipeline.commands:
            if event.kind in ("program", "idle"):
                return f"what `{shlex.join(event.words[:2])[:50]}` prints"
            missing = re.search(_MISSING, event.errors)
            if self._has_started and missing:
                return f"what a program will have written to {missing[1]}"
            if event.words[0] in (*programs.READERS, "cp", "mv"):
                sources = [*(event.paths[:-1] if event.words[0] in ("cp", "mv") else event.paths), event.streams[0]]
                if unknown := next(filter(self._is_unknown, sources), None):
                    return f"what a program will have written to {self._shown(unknown)}"
        return None

    def _note_reads(self, action: Action) -> None:
        for event in action.pipeline.commands:
            if event.words[0] in (*programs.READERS, "cp") and event.kind == "tool":
                paths = event.paths[:-1] if event.words[0] == "cp" else event.paths
                for path in set(paths) - self.read - self._own if action.pipeline.is_captured else ():
                    if path in self._named:
                        message = (
                            f"the matrix rests on {self._shown(path)} as it is now, though a program may change it"
                        )
                        self.warnings.append(self._sources.fault(event.place, message, warning=True))
                self.read.update(paths, [event.streams[0]] if event.streams[0].startswith(self._root) else [])
                self.tested.update(map(event.path, event.words[1:]) if event.status else ())

    def _paths_named(self, event: Event) -> Iterator[str]:
        for word in event.words[1:]:
            value = word.rpartition("=")[2]
            if value and not value.startswith("-") and not f"{self._root}/".startswith(f"{event.path(value)}/"):
                yield event.path(value)

    def _shown(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")


def cannot_know(what: str) -> str:
    return f"a recording cannot know {what}, and the jobs depend on it; move this into a program of its own"


def _has_fallback(then: str) -> bool:
    if re.match(r"&&\s*break\b", then):  # the loop tries again
        return True
    return re.search(r"\|\|\s*(?!\s|\{|:|(echo|exit|return|die|true|continue|break)\b|\w+=|\(\()", then) is not None
