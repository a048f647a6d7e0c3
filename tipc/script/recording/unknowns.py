"""Finds the unknowns: the places where a script uses what a program printed or wrote.

A recording runs no program, so it cannot know these results.
"""

import os
import re
import shlex
from fnmatch import fnmatchcase
from itertools import chain, pairwise
from typing import NamedTuple

from tipc.script.recording import programs
from tipc.script.recording.actions import Action, Translator, is_quiet
from tipc.script.recording.inputs import Input
from tipc.script.recording.meaning import program_name
from tipc.script.recording.sources import Sources
from tipc.script.recording.trace import Answer, Event, Iteration, Place

_MISSING = r"([^\s'`\"\u2018\u2019]+)['\"\u2019]?(?: for reading)?(?:: | \()No such file"
_OUTPUT_OPTION = re.compile(r"-o|--?(\w+[_-])?(out|output|save|results?|metrics|report)([_-]?(file|path|json|csv|to))?")
_is_output = re.compile(
    r"(?i)(?<![a-z])(out(put)?|result|run|log|ckpt|checkpoint|best|saved?|generated|pred(iction)?|tmp)s?(?![a-z])"
).search
_is_input = re.compile(
    r"(?i)(?<![a-z])(conf(ig)?|cfg|data(set)?|input|test|example|prompt|recipe|task)s?(?![a-z])|\.(ya?ml|toml)\Z"
).search
_makes_inputs = re.compile(
    r"(?i)(?<![a-z])(prep|download|fetch|gen|make_|create|split|extract|convert|unzip|tar_)"
).search


class Unknown(NamedTuple):
    """Marks a place where the script uses a program's output, as in `acc=$(grep acc train.log)`."""

    place: Place
    what: str  # This completes "a recording cannot know …".
    command: str | None = None  # This command's result is unknown. A file test has `None`.
    answer: Answer = "print"
    is_slight: bool = False  # The file's present state is trusted, unless it can fail the script.


class Unknowns:
    """Finds where a recorded script uses its programs' output, by tracking the files that programs may have written."""

    def __init__(self, recorded: list[Action], translator: Translator, sources: Sources, root: str) -> None:
        self.found: dict[tuple[Place, str | None], Unknown] = {}
        self.settled: dict[tuple[Place, str], Answer] = {}  # Every later recording fakes these results.
        self.read: set[str] = set()  # The content of these paths mattered.
        self.tested: set[str] = set()  # Only the existence of these paths mattered.
        self.inputs: list[Input] = []
        self._translator, self._sources, self._root = translator, sources, root
        # The recorder puts an empty file in the place of an input that a program would have written.
        self._written = {event.path(event.words[0]) for event in translator.events if event.kind == "placeholder"}
        self._logs = {sink.path for each in recorded if each.kind == "program" for sink in each.pipeline.sinks}
        self._named: set[str] = set()
        self._own: set[str] = set()  # The script wrote these paths itself, so their content is known.
        self._files: set[str] = set()  # The script wrote these, and they are no folders.
        self._lent: set[str] = set()  # A program was given these files after the script had written them.
        self._writing = {each.event.place for each in recorded if each.kind == "files"}
        self._started: list[tuple[Iteration, ...]] = []  # Programs have started in these loop iterations.
        # Slurm jobs were submitted in these loop iterations, and nothing has waited for them yet.
        self._queued: dict[str | None, list[tuple[Iteration, ...]]] = {}
        self._has_made_environment = self._has_made_inputs = False
        self._listed: set[str] = set()  # These globs were expanded before a program could add to them.
        self._missing_folder: Event | None = None  # This is the latest test that found no folder.
        actions: dict[Event, list[Action]] = {}
        for action in recorded:
            actions.setdefault(action.event, []).append(action)
        for event in translator.events:
            if event.kind == "test":
                self._see_test(event)
            elif event.kind == "listing":
                self._see_listing(event)
            elif event.kind in ("source", "activation"):
                self._see_source(event)
            elif event.kind == "reading":
                if self._is_unknown(path := event.streams[0]) or self._is_old_output(event, path):
                    raise sources.error(event.place, cannot_know(f"what is in {self._shown(path)}"))
                self._see_input(event, path)
                self.read.add(path)
            for action in actions.get(event, ()):
                self._see(action)
                if action.event.words[0] == "mkdir" and action.kind == "files":
                    self._see_mkdir(action.event)

    def _see_test(self, event: Event) -> None:
        word, key = event.words[1], (event.place, None)
        path, what = event.path(word), f"whether a program will have written {word}"
        is_open = bool(word) and self._may_be_written(event, word)
        if word and path not in self._own and (self._is_unknown(path) or (is_open and event.status)):
            if key not in self.found and event.words[0] in ("-d", "-e") and not self._is_unknown(path):
                self._missing_folder = event
            if key not in self.found or self.found[key].is_slight:
                self.found[key] = Unknown(event.place, what)
            return
        self.tested.add(path)
        if is_open and self._sources.may_judge(event.place):
            self.found.setdefault(key, Unknown(event.place, what, is_slight=True))

    def _see_source(self, event: Event) -> None:
        word = event.words[-1]
        is_new_environment = self._has_made_environment and word.endswith("bin/activate")
        path = event.path(word)
        # A file that defines functions is a library, which no program writes.
        is_library = any(re.match(r"\s*(function |[\w-]+ *\(\))", line) for line in self._sources.lines(word))
        is_data = event.kind == "source" and bool(word) and not is_library and not word.endswith("/activate")
        is_open = is_data and path.startswith(f"{self._root}/") and self._may_be_written(event, word)
        is_missing = not os.path.exists(path) and path not in self._own
        if path in self._written or path in self._lent or (is_missing and (is_new_environment or is_open)):
            raise self._sources.error(event.place, cannot_know(f"what a program will have written to {word}"))
        if is_data:
            self._see_input(event, path)

    def _see_mkdir(self, event: Event) -> None:
        """Ignores the test in `[ -d logs ] || mkdir logs`, since no job depends on its result."""
        test, self._missing_folder = self._missing_folder, None
        if test and test.words[1] in event.words and 0 <= event.place.line - test.place.line <= 2:
            self.found.pop((test.place, None), None)

    def _may_be_written(self, event: Event, word: str) -> bool:
        """Says whether a program that the script started earlier may have written the path `word`."""
        if event.path(word) in self._logs and event.path(word) not in self._written:
            return False  # This is the log of a program that has not started yet.
        # In a loop over models, `vit.log` is taken to come only from the iteration for `vit`.
        own = {
            iteration.run: iteration.number for iteration in event.iterations if _is_named_after(word, iteration.value)
        }
        earlier = chain(self._queued.get(self._translator.branches.of(event), ()), reversed(self._started))
        return any(
            all(own.get(iteration.run, iteration.number) == iteration.number for iteration in iterations)
            for iterations in earlier
        )

    def _see_listing(self, event: Event) -> None:
        """Handles a glob that the script expanded, such as `configs/*.yml`, by adding it to `self.inputs`.

        If the glob seems to match files that the script's programs write, the script is refused instead.
        """
        place, pattern = event.place, "".join(event.words)
        if not pattern:  # Under `nullglob`, a loop had no iteration.
            place = Place(place.file, int(event.fields["line"].partition(",")[0]))
            if not re.search(r"\bfor \w+ in ([^;]*[*?](?!\])|\$\w)", self._sources.line(place)):
                return
        is_open = self._may_be_written(event, pattern)
        may_be_stale = self._may_be_stale(event, pattern)
        if may_be_stale or (is_open and event.status) or (pattern and self._may_gain_files(event.path(pattern))):
            if not self._sources.only_prints(place):
                raise self._sources.error(place, cannot_know("which files will match here"))
        elif "matches" in event.fields and not self._sources.only_prints(place):
            self.inputs.append(Input(event, None, is_open))

    def _see_input(self, event: Event, path: str) -> None:
        if path not in self._own and os.path.isfile(path) and not path.startswith(("/etc/", "/proc/", "/sys/")):
            # A driver reads its config again and again, but gives it to no program.
            is_private = path not in self._named and path in self._sources.arguments
            self.inputs.append(Input(event, path, not is_private and self._may_be_written(event, self._shown(path))))

    def _may_be_stale(self, event: Event, pattern: str) -> bool:
        """Says whether a glob such as `results/*` may match output that an earlier run of the script left behind."""
        path = event.path(pattern)
        if pattern.endswith((".py", ".sh")) or not self._may_be_written(event, pattern):
            self._listed.add(path)
            return False
        name = os.path.relpath(path, self._root)
        return bool(_is_output(name)) or (path not in self._listed and (self._has_made_inputs or not _is_input(name)))

    def _may_gain_files(self, pattern: str) -> bool:
        """Says whether a program started earlier could create files that match the glob.

        For example, `train --out out` could create files that match `out/*.pt`.
        """
        parts = pattern.split("/")
        for path in self._named:
            start = "/".join(parts[: path.count("/") + 1])
            is_telling = self._shown(start).strip("*/") and path.count("/") < len(parts)
            if is_telling and fnmatchcase(path, start) and not os.path.isfile(path):
                return True
        return False

    def _is_unknown(self, path: str) -> bool:
        if path in self._written or path in self._lent:
            return True
        if path in self.read or path in self._own:
            return False
        above = (path[:end] for end in range(len(path)) if path[end] == "/")
        return not self._named.isdisjoint(above) or (path in self._named and not os.path.isfile(path))

    def _see(self, action: Action) -> None:
        pipeline, last = action.pipeline, action.pipeline.commands[-1]
        what = self._unknown_source(action)
        if action.kind == "program":
            is_queued = action.pid and "SLURM_JOB_ID" in action.event.declarations
            (self._queued.setdefault(action.pid, []) if is_queued else self._started).append(action.iterations)
            self._note_paths(action.event)
            self._has_made_environment |= not {"venv", "virtualenv", "uv"}.isdisjoint(action.event.words[:3])
            self._has_made_inputs |= bool(_makes_inputs(os.path.basename(program_name(action.event.words))))
        elif not action.pid and action.event.words[0] in ("wait", "squeue", "sacct"):
            self._started += chain.from_iterable(self._queued.values())
            self._queued.clear()
        targets = {sink.path for sink in pipeline.sinks}
        if action.kind == "files" and programs.changes_files(action.event.words) and not targets:
            targets = _changed_paths(action.event)
        (self._written if what else self._own).update(targets)
        if action.kind == "files" and action.event.words[0] != "mkdir":
            self._files |= targets
            if action.event.words[0] == "cp" or any(not sink.appends for sink in pipeline.sinks):
                self._lent -= targets
        key, guard = (last.place, last.words[0]), self._sources.guard(last)
        is_look = action.kind == "look" and pipeline.commands[0].kind == "tool"
        if is_look and (what or "made_up" in last.fields) and self._translator.must_find(pipeline):
            self._translator.keep_check(action, passes=True)
        if what is None:
            if pipeline.is_captured or action.kind == "files" or guard.is_tested:
                self._note_reads(action)
            elif last.words[0] == "which" and last.status and last.fields["errexit"]:
                self.settled[key] = "forgive"  # The program may be in an environment that was not activated.
            if action.kind == "look" and not pipeline.is_captured and programs.is_check(last.words):
                self._see_old_check(action)
            return
        is_check = self._translator.as_check(action)
        is_asked = last.kind == "tool" and not is_check and self._is_asked(action)
        if last.status and not is_asked and (action.kind != "look" or (last.fields["errexit"] and not guard.is_tested)):
            self.settled[key] = "forgive"
        if last.fields["strict"]:  # With `pipefail`, any part can end the script.
            is_assigned = pipeline.is_captured and not guard.is_tested
            parts = pipeline.commands if is_assigned else pipeline.commands[:-1]
            self.settled |= {(each.place, each.words[0]): "forgive" for each in parts if each.status}
        if pipeline.is_captured and pipeline.commands[0].kind == "idle":
            if pipeline.commands[0].words[0] != "squeue":  # An empty queue ends a loop that waits for room.
                self.settled[key] = "print"  # `pgrep` and the like must print an id, for a later `kill`.
        elif pipeline.is_captured:
            if not (programs.is_activation(action.event.words) or self._is_only_shown(action)):
                self.found.setdefault(key, Unknown(last.place, what, last.words[0]))
        elif is_asked:
            self.found[key] = Unknown(last.place, what, last.words[0], "invert")

    def _is_asked(self, action: Action) -> bool:
        """Says whether the script seems to use this pipeline's exit status, as in `if cat log | grep -q nan`."""
        last = action.pipeline.commands[-1]
        guard, is_check = self._sources.guard(last), programs.is_check(last.words)
        if action.pipeline.is_captured:
            return False
        if action.kind == "program":
            return is_check and not guard.stops and (guard.is_tested or self._is_status_read(last))
        if action.kind == "files":
            return bool(guard.condition) or _has_fallback(guard.then) or (is_check and self._is_status_read(last))
        if guard.is_tested or self._is_status_read(last):
            return True
        # The status may be tested out of sight: in an exported function, or in a function's caller.
        is_hidden = last.place != last.stack[0] or self._sources.ends_function(last.place)
        return is_check and (is_hidden or (is_quiet(last) and not last.fields["errexit"]) or guard.is_negated)

    def _is_status_read(self, event: Event) -> bool:
        span = self._sources.span(event.place)
        lines = self._sources.lines(event.place.file)[span.start : span.stop + 1]
        return programs.is_check(event.words) and "$?" in "".join(lines)

    def _is_only_shown(self, action: Action) -> bool:
        line = self._sources.line(action.event.place)
        is_plain = re.fullmatch(r'echo "[^"]*"|(source|\.) \S*\$\(conda info --base\)\S*', line)
        is_redirected = action.event.place in self._writing  # A loop around the `echo` may have a `> file`.
        return bool(is_plain) and action.kind == "look" and not action.event.stack[1:] and not is_redirected

    def _see_old_check(self, action: Action) -> None:
        """Distrusts the result of a check such as `grep -q nan log`, if a program could rewrite `log` in the real run.

        The recording saw only an old `log` from an earlier run. So the check is added to the matrix if possible.
        Otherwise, if the script seems to act on the result, the check counts as an unknown.
        """
        last, paths = action.pipeline.commands[-1], action.pipeline.commands[0].paths
        if not paths or not self._may_be_written(last, self._shown(paths[-1])):
            return
        key = last.place, last.words[0]
        if self._translator.as_check(action):
            self.settled[key] = "forgive"
        elif self._is_asked(action) and self._sources.may_judge(last.place):
            what = f"what a program will have written to {self._shown(paths[-1])}"
            self.found.setdefault(key, Unknown(last.place, what, last.words[0], "invert", is_slight=True))

    def _unknown_source(self, action: Action) -> str | None:
        for event in action.pipeline.commands:
            if event.kind in ("program", "idle"):
                return f"what `{shlex.join(event.words[:2])[:50]}` prints"
            missing = re.search(_MISSING, event.errors)
            if missing and (self._may_be_written(event, missing[1]) or self._is_unknown(event.path(missing[1]))):
                return f"what a program will have written to {missing[1]}"
            if event.words[0] in ("ls", "find") and action.pipeline.is_captured:
                is_open = event.fields.get("matches") == "0" and self._may_be_written(event, " ".join(event.words))
                patterns = [f"{path}/*" for path in event.paths] + [event.path(glob[0]) for glob in event.globs]
                given = [glob[0] for glob in event.globs] or list(map(self._shown, event.paths))
                is_open |= any(self._may_be_stale(event, pattern) for pattern in given)
                if is_open or any(map(self._may_gain_files, patterns)):
                    return f"which files `{event.words[0]}` will find"
            if event.words[0] in (*programs.READERS, "cp", "mv"):
                sources = [*(event.paths[:-1] if event.words[0] in ("cp", "mv") else event.paths), event.streams[0]]
                old = (path for path in sources if action.pipeline.is_captured and self._is_old_output(event, path))
                if unknown := next(chain(filter(self._is_unknown, sources), old), None):
                    return f"what a program will have written to {self._shown(unknown)}"
        return None

    def _is_old_output(self, event: Event, path: str) -> bool:
        """Says whether a file may be output from an earlier run of the script, and not an input such as a config."""
        name = self._shown(path)
        is_new = path.startswith(f"{self._root}/") and path not in self.read and path not in self._own
        is_input = name.endswith((".py", ".sh")) or (_is_input(name) and not _is_output(name))
        return is_new and not is_input and self._may_be_written(event, name)

    def _note_reads(self, action: Action) -> None:
        is_used = action.pipeline.is_captured and not self._is_only_shown(action)
        for event in action.pipeline.commands:
            if event.words[0] in (*programs.READERS, "cp") and event.kind == "tool":
                paths = event.paths[:-1] if event.words[0] == "cp" else event.paths
                if is_used and "matches" in event.fields:
                    self.inputs.append(Input(event, None, self._may_be_written(event, " ".join(event.words))))
                elif is_used:
                    for path in (*paths, event.streams[0]):
                        self._see_input(event, path)
                self.read.update(paths, [event.streams[0]] if event.streams[0].startswith(self._root) else [])
                self.tested.update(map(event.path, event.words[1:]) if event.status else ())

    def _note_paths(self, event: Event) -> None:
        for before, word in pairwise(event.words):
            option, _, value = word.rpartition("=")
            if value and not value.startswith("-") and not f"{self._root}/".startswith(f"{event.path(value)}/"):
                self._named.add(event.path(value))
                self._lent |= {event.path(value)} & self._files
                if _OUTPUT_OPTION.fullmatch(option or before):
                    self._written.add(event.path(value))

    def _shown(self, path: str) -> str:
        return path.removeprefix(f"{self._root}/")


def cannot_know(what: str) -> str:
    return f"a recording cannot know {what}, and the jobs depend on it; move this into a program of its own"


def _changed_paths(event: Event) -> set[str]:
    """Returns the paths that a tool such as `cp` or `sed -i` may have written."""
    target = event.path(event.words[-1])
    if event.words[0] in ("cp", "mv", "ln"):  # The target may be a folder.
        return {target, *(os.path.join(target, os.path.basename(path)) for path in event.paths[:-1])}
    return {target, *(event.paths if event.words[0] == "sed" else ())}


def _is_named_after(path: str, value: str) -> bool:
    stem = os.path.splitext(os.path.basename(value.rstrip("/")))[0] if "/" in value else value
    return bool(stem) and re.search(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])", path) is not None


def _has_fallback(then: str) -> bool:
    reporting = r"(echo|exit|return|die|true|continue|break|\w*(err|fail|warn|log)\w*)\b"
    return re.search(rf"\|\|\s*(?!\s|\{{|:|{reporting}|\w+=|\(\()", then) is not None
