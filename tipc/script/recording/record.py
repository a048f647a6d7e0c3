"""Records a script by running it in the sandbox as often as needed, and refuses one that no matrix can reproduce."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tipc.errors import Fault, NoJobs
from tipc.script.recording.actions import Action, Translator
from tipc.script.recording.caveats import caveats
from tipc.script.recording.dry_run import Answers, DryRun
from tipc.script.recording.ending import check_ending, early_stop, last_words, refuse_unsupported
from tipc.script.recording.failures import keep_failure_handling
from tipc.script.recording.inputs import with_input_checks
from tipc.script.recording.slurm import refuse_unseen_jobs, without_submissions
from tipc.script.recording.sources import FILE_TEST, Sources
from tipc.script.recording.trace import UNKNOWN, Answer, Event, Invocation, Place, Trace, trace
from tipc.script.recording.trials import Trials
from tipc.script.recording.unknowns import Unknown, Unknowns, cannot_know
from tipc.script.sandbox.copies import HOST_VIEW

_MOST_PASSES = 12
_SLOW_PACE = 90_061  # This is a day, an hour, a minute and a second, so every part of a time changes.
_READ_ONLY = re.compile(r"['\u2018]?([^\s'\u2018\u2019]+?)['\u2019]?: Read-only file system")

# This hook lets the caller drop or change actions. It may append warnings to its last argument.
Tidy = Callable[[list[Action], Sources, list[Fault]], list[Action]]


class Recordings:
    begun = 0  # The progress display shows this count of runs in the sandbox.


@dataclass
class Recording:
    actions: list[Action]
    sources: Sources
    warnings: list[Fault]
    env: Mapping[str, str]  # The script began with this environment.
    read: set[str]  # The content of these paths mattered.
    tested: set[str]  # Only the existence of these paths mattered.
    lists_files: bool  # The script lists a folder, so it depends on more than `read` and `tested`.


def record(invocation: Invocation, tidy: Tidy, *, tries_failures: bool = False) -> Recording:
    """Records the commands that a script would start.

    With `tries_failures`, it runs the script extra times to find commands that run only after a failure, as under
    `if [ $? != 0 ]`.

    Raises `NoSandbox` if there is no sandbox, and `MatrixError` if the script is refused.
    """
    folders: list[str] = []
    settled: dict[tuple[Place, str], Answer] = {}
    inverted: list[Unknown] = []  # These checks are negated, since they pass only with a program's output.
    may_guess = True  # A right guess saves the second pass, which most drivers would need.

    def dry_run_of(found: Trace, used: Invocation, answers: Answers) -> DryRun:
        def rerun(more: Answers, texts: Mapping[str, str]) -> DryRun:
            changed = replace(used, replaced={**used.replaced, **texts})
            # Two inversions cancel out, which leaves the tool's real exit status.
            both = {**answers, **more}
            both = {key: each for key, each in both.items() if not answers.get(key) == more.get(key) == "invert"}
            other = dry_run_of(_trace(changed, folders, both), changed, both)
            # On this path too, a tool that fails only because a program's file is missing must not count as a failure.
            new = {key: each for key, each in other.unknowns.settled.items() if key not in both}
            return other.rerun(new, {}) if new and other.failures else other

        sources = Sources(used, found.events)
        refuse_unsupported(found, sources)
        translator = Translator(found, sources, used.folder)
        actions = tidy(without_submissions(list(translator.actions()), sources), sources, translator.warnings)
        return DryRun(actions, found, sources, translator, Unknowns(actions, translator, sources, used.folder), rerun)

    for _ in range(_MOST_PASSES):
        first = _trace(replace(invocation, may_guess=may_guess), folders, settled)
        sources = Sources(invocation, first.events)
        if rewritten := sources.with_do_and_done() or sources.with_cat():
            invocation = replace(invocation, replaced={**invocation.replaced, **rewritten})
            continue
        if first.excess:
            raise sources.error(_busiest_place(first), f"the script {first.excess}, so its recording was stopped")
        if wanted := [folder for folder in _unwritable_folders(first) if folder not in folders]:
            folders += wanted
            continue
        dry_run = dry_run_of(first, invocation, settled)
        unknowns = dry_run.unknowns
        guessed = {_key(event) for event in first.events if "forgiven" in event.fields}
        failed = {_key(event) for event in first.events if event.status and "forgiven" not in event.fields}
        if any(unknowns.settled.get(key) != "forgive" for key in guessed):
            may_guess = False
            continue
        is_done = unknowns.settled.keys() <= settled.keys() | (guessed - failed)
        settled |= unknowns.settled
        if not is_done:
            continue
        has_failed = early_stop(first) or (first.status and sources.ends_with_test())
        if not (has_failed and (check := _failed_check(dry_run, inverted))):
            break
        inverted.append(check)
        if check.command:
            settled[check.place, check.command] = "invert"
        else:
            invocation = replace(
                invocation, replaced={**invocation.replaced, **sources.inverted(check.place, FILE_TEST)}
            )
    else:
        raise sources.error(Place("", 0), f"the script still takes new ways after {_MOST_PASSES} recordings")

    refuse_unseen_jobs(dry_run.actions, first, sources)
    _refuse_process_ids(dry_run, sources)
    trials = Trials(dry_run, inverted)
    if place := _stopwatch(first, sources):
        slow = replace(invocation, pace=_SLOW_PACE)
        trials.refuse_durations(place, dry_run_of(_trace(slow, folders, settled), slow, settled))
    warnings = list(dry_run.translator.warnings)
    for unknown in ({(each.place, each.command): each for each in inverted} | unknowns.found).values():
        warnings += trials.run(unknown)
    warnings += check_ending(first, sources)
    keep_failure_handling(dry_run, dry_run.actions, follows_status=tries_failures)
    actions, notes = with_input_checks(trials.actions(), unknowns.inputs, dry_run.translator, sources)
    warnings += notes
    actions = [action for action in actions if action.kind != "look"]
    if not any(action.kind == "program" for action in actions):
        last = next((event.place for event in reversed(first.events) if event.kind == "exit"), Place("", 0))
        raise NoJobs(sources.fault(last, f"the script starts no program{last_words(first)}"))
    warnings += caveats(actions, first, sources)
    return Recording(
        actions,
        sources,
        list(dict.fromkeys(warnings)),
        first.env,
        unknowns.read | {path for file, path in sources.paths.items() if file not in sources.generated},
        unknowns.tested | {event.path(event.words[0]) for event in first.events if _names_a_path(event)},
        any(event.kind == "listing" for event in first.events) or any(map(_lists_files, dry_run.actions)),
    )


def _trace(invocation: Invocation, folders: list[str], answers: Answers) -> Trace:
    Recordings.begun += 1
    return trace(invocation, folders, answers)


def _failed_check(dry_run: DryRun, inverted: list[Unknown]) -> Unknown | None:
    """Finds a condition that perhaps stopped the script only because programs do not really run during a recording.

    For example, `train; [ -f best.pt ] || exit 1` stops because nothing wrote `best.pt`. The caller then negates the
    condition and records again. Conditions in `inverted` are already negated, and are skipped.
    """
    for event in reversed(dry_run.events):
        if event.status and event.kind in ("test", "tool"):
            key = event.place, event.words[0] if event.kind == "tool" else None
            unknown = dry_run.unknowns.found.get(key)
            is_new = key not in [(each.place, each.command) for each in inverted]
            if (
                unknown
                and is_new
                and (unknown.answer == "invert" or not key[1])
                and dry_run.sources.may_judge(unknown.place)
            ):
                return unknown
    return None


def _key(event: Event) -> tuple[Place, str]:
    return event.place, "".join(event.words[:1])


def _stopwatch(first: Trace, sources: Sources) -> Place | None:
    """Returns a line where the script reads the clock, with `$SECONDS` or `date +%s`, or `None` if it never does."""
    places = [place for place, _ in sources.search(r"\bSECONDS\b")]
    places += [event.place for event in first.events if event.words[:1] == ["date"] and "%s" in event.words[-1]]
    return places[-1] if places else None


def _names_a_path(event: Event) -> bool:
    return event.kind == "folder" or (event.kind == "announce" and "/" in event.words[0])


def _lists_files(action: Action) -> bool:
    commands = action.pipeline.commands if action.pipeline.is_captured and action.kind == "look" else ()
    return any(event.globs or event.words[0] in ("find", "ls", "du") for event in commands)


def _busiest_place(first: Trace) -> Place:
    """Returns the line to blame when the script exceeds a limit.

    This is the longest loop, or else a recursive call, or else the last command.
    """
    if loops := [event for event in first.events if event.kind == "loop"]:
        return max(loops, key=lambda event: int(event.fields["turns"])).place
    last = next((event for event in reversed(first.events) if event.place.line), None)
    if last is None:
        return Place("", 0)
    place, calls = Counter(last.stack).most_common(1)[0]
    return place if calls > 2 else last.place


def _unwritable_folders(first: Trace) -> list[str]:
    """Returns the folders in which a write failed only because the sandbox made them read-only."""
    paths = [event.path(event.words[0]) for event in first.events if event.kind == "unwritable"]
    paths += [event.path(name) for event in first.events for name in _READ_ONLY.findall(event.errors)]
    paths += [name for name in _READ_ONLY.findall(first.output) if name.startswith("/")]
    folders = []
    for path in paths:
        folder = os.path.dirname(os.path.realpath(path.removeprefix(HOST_VIEW)))
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        if os.access(folder, os.W_OK) and not f"{folder}/".startswith(("/proc/", "/sys/", "/dev/")):
            folders.append(folder)
    return list(dict.fromkeys(folders))


def _refuse_process_ids(dry_run: DryRun, sources: Sources) -> None:
    for action in dry_run.actions:
        if action.kind in ("program", "files") and any(UNKNOWN in word.text for word in (*action.words, *action.tail)):
            raise sources.error(action.event.place, cannot_know("the ids of processes"))
