"""Turns each recorded program into a `Call`, which is a future job, and finds which of them are services."""

import math
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from tipc.errors import MatrixError
from tipc.matrix.gpus import parse_gpus
from tipc.model.job import CARDS_VARIABLE
from tipc.model.values import BadValue
from tipc.script.recording import programs
from tipc.script.recording.actions import Action, seconds
from tipc.script.recording.meaning import Meaning
from tipc.script.recording.record import Recording
from tipc.script.recording.trace import Iteration
from tipc.script.recording.words import Word, Words, plain, shell_text, syntax


@dataclass(eq=False)
class Call:
    """Holds one future job: a recorded command, with file changes such as `mkdir` and `cp` before and after it."""

    main: Action
    mode: str
    before: list[Action] = field(default_factory=list)
    after: list[Action] = field(default_factory=list)
    ready: str | None = None  # Only a service has this command.
    services: list["Call"] = field(default_factory=list)  # These services run beside the job.
    is_probe: bool = False  # The script expects that the command may fail.
    is_vital: bool = False  # The script stops if the command fails.
    blocks: bool = True  # Later jobs in the same iteration need this one.
    program: object = None  # Calls with equal values may share a step. With `None`, calls from one line may.
    family: object = None  # Calls with equal values are independent experiments, even in different steps.
    start: int = 0  # This is an index into the recording's actions.
    end: float = 0  # The command has ended by the action with this index.
    # These refer to the matrix's axes, which may differ from the script's loops.
    iterations: tuple[Iteration, ...] = ()

    @cached_property
    def meaning(self) -> Meaning:
        return Meaning.of(self.main)

    @cached_property
    def variables(self) -> dict[str, str]:
        return self.main.event.variables(exported=False)

    def precedes(self, later: "Call") -> bool:
        is_same_branch = self.main.pid == later.main.pid and self.start < later.start
        return self.end < later.start or is_same_branch or self.ready is not None

    def uses(self, earlier: "Call") -> bool:
        """Says whether this job might need the results of the job `earlier`."""
        if not earlier.precedes(self):
            return False
        if self.family is not None and self.family == earlier.family:
            return earlier.main.pid is not None
        handles_files = self.main.kind == "files" or any(action.texts[0] != "mkdir" for action in self.before)
        is_ordered = earlier.is_vital or earlier.main.pid or handles_files
        return self.program is None or bool(is_ordered) or self.meaning.may_use(earlier.meaning)

    @property
    def cwd(self) -> str:
        return self.main.event.fields["cds"].partition("\x1f")[0] or self.main.event.cwd

    @property
    def is_cleanup(self) -> bool:
        return bool(self.main.event.fields["trapped"]) and not self.main.iterations

    def statements(self) -> list[tuple[object, Words]]:
        """Returns the shell statements that make up this job's command, such as `cd a`, `mkdir b` and `python t.py`.

        Each comes with a key, such as "cd", by which it is matched with the same statement in other jobs.
        """
        main = self.main
        pieces: list[tuple[object, Words]] = []
        moves = main.event.fields["cds"].split("\x1f")[1:]
        # After a failed `cd`, `rm` and `mv` would hit the wrong folder, so the job stops even if the script would not.
        removes = any({"rm", "mv"}.intersection(each.texts) for each in (*self.before, main, *self.after))
        for target in moves:
            pieces.append(("cd", [*plain("cd", target), *syntax(";" if removes else "|| true ;")]))
        pieces += [(("unset", name), [*plain("unset", name), *syntax(";")]) for name in main.unset]
        pieces += [(self._key(each), [*_lenient(each), *syntax(";")]) for each in self.before]
        pieces.append(("main", main.words if main.kind == "program" else _lenient(main)))
        pieces += [("tail", main.tail)] if main.tail else []
        pieces += [("fallback", main.after_failure)] if main.fallback else []
        for each in self.after:
            is_simple = each.must_pass and not any(word.text == "||" for word in each.words)
            words = each.words if is_simple else [*syntax("("), *_lenient(each), *syntax(")")]
            pieces.append((self._key(each), [*syntax("&&"), *words]))
        return pieces

    def _key(self, action: Action) -> object:
        return action.event.stack if self.program is None else (action.texts[0], action in self.after)


def _lenient(action: Action) -> Words:
    return action.words if action.must_pass else action.words + syntax("|| true")


def drop_derived_loops(actions: list[Action]) -> None:
    """Drops each loop that only renames a value, so that the loop does not become an axis.

    In `for a in 1 2; do for b in $a; do …`, the inner loop runs just once each time, so only `a` becomes an axis.
    """
    iterations: dict[tuple[str, str], set[tuple[int, str]]] = {}
    for action in actions:
        for iteration in action.iterations:
            iterations.setdefault((iteration.loop, iteration.name), set()).add((iteration.number, iteration.value))
    derived = {loop for loop, seen in iterations.items() if len(seen) > 1 and {number for number, _ in seen} == {1}}
    for action in actions if derived else ():
        action.iterations = tuple(
            iteration for iteration in action.iterations if (iteration.loop, iteration.name) not in derived
        )


def find_calls(recording: Recording, mode: str) -> list[Call]:
    """Returns a `Call`, which is a future job, for each program that the script starts."""
    calls = {
        action: Call(action, mode, start=place, end=place, iterations=action.iterations)
        for place, action in enumerate(recording.actions)
        if action.kind == "program"
    }
    for action, call in calls.items():
        _take_cards(action)
        guard = recording.sources.guard(action.event)
        call.is_probe = _is_probe(action, recording)
        call.is_vital = guard.stops or guard.then.startswith("&&") or bool(guard.condition)
        call.is_vital |= bool(action.event.fields["errexit"]) and not guard.is_tested
    _follow_background(recording, calls)
    return list(calls.values())


def as_written(found: list[Call], recording: Recording) -> list[Call]:
    """Groups the commands of a driver script, such as Paddle's, into jobs, keeping the script's order.

    A file command such as `mkdir` goes with the next program in the same loop iteration. So
    `mkdir out; python train.py` becomes one job.
    """
    calls, mode = {call.main: call for call in found}, found[0].mode
    for call in found:
        if call.end == math.inf and any(other.start > call.start and not other.main.pid for other in found):
            message = (
                "the script leaves this running beside later programs; `wait` for it, or `kill` it if it is a server"
            )
            raise recording.sources.error(call.main.event.place, message)
    ordered: list[Call] = []
    kept = [action for action in recording.actions if action.kind == "files" or action in calls]
    for _, group in groupby(kept, setting):
        waiting: list[Action] = []
        last = None
        for action in group:
            if action.kind == "files":
                waiting.append(action)
                continue
            last = calls[action]
            last.before, waiting = waiting, []
            ordered.append(last)
        if waiting and last and can_follow(last, waiting):
            last.after = waiting
        elif waiting:
            ordered.append(Call(waiting[-1], mode, before=waiting[:-1], iterations=waiting[-1].iterations))
    for place, call in enumerate(ordered):
        call.start = call.end = place
    return ordered


def setting(action: Action) -> tuple[object, ...]:
    """Returns where a command ran: its loop iteration, folder and `trap`. Commands in one job must agree on these."""
    return action.iterations, action.event.cwd, action.event.fields["cds"], action.event.fields["trapped"]


def can_follow(call: Call, actions: list[Action]) -> bool:
    """Says whether file changes such as `cp` can be appended to the command of the job `call`."""
    # tipc writes a job's `log` after the job has ended, so a command in that job cannot read it.
    log = os.path.basename(call.main.log or "")
    words = [word for action in actions for word in action.words]
    reads_log = log and any(log in word.text or (word.is_syntax and "*" in word.text) for word in words)
    return not reads_log and call.ready is None and not call.is_probe


def _take_cards(action: Action) -> None:
    if CARDS_VARIABLE in action.env:
        try:
            if not parse_gpus(action.env[CARDS_VARIABLE]).hosts:
                action.cards = action.env.pop(CARDS_VARIABLE).strip() or "-1"
        except BadValue:  # Names of cards, such as UUIDs, stay a plain variable.
            pass


def _is_probe(action: Action, recording: Recording) -> bool:
    guard, last = recording.sources.guard(action.event), action.pipeline.commands[-1]
    if programs.is_removal(action.event.words) and re.match(r"\|\|\s*(true\b|:)", guard.then):
        return True
    is_asked = guard.condition or re.match(r"&&\s*(\[|test\b)", guard.then)
    if not is_asked or last.streams[1] != "/dev/null" or programs.is_python(action.event.words[0]):
        return False
    if guard.condition in ("while", "until") or action.fallback or recording.sources.may_judge(action.event.place):
        return False
    message = f"the script only asks whether `{action.event.words[0]}` fails, so its job has `allow_failure`"
    recording.warnings.append(recording.sources.fault(action.event.place, message, warning=True))
    return True


def _follow_background(recording: Recording, calls: dict[Action, Call]) -> None:
    actions, sources = recording.actions, recording.sources
    running: dict[Action, int] = {}  # This maps each background program to its index.
    for index, action in enumerate(actions):
        if action.kind == "program" and action.pid:
            running[action], calls[action].end = index, math.inf
        elif action.kind == "wait":
            ended = [each for each in running if each.pid in action.texts] if action.texts[1:] else list(running)
            for each in ended:
                calls[each].end = index
                del running[each]
        elif action.kind == "kill" and "-0" not in action.texts:
            if not (ended := _targets(action, list(running))):
                message = "this is left out, since tipc ends and frees only what it has started"
                recording.warnings.append(sources.fault(action.event.place, message, warning=True))
            for each in ended:
                _make_service(calls[each], actions[running.pop(each) + 1 : index], calls, recording)


def _targets(kill: Action, running: list[Action]) -> list[Action]:
    if by_id := [each for each in running if each.pid in [text.lstrip("-") for text in kill.texts]]:
        return by_id
    patterns = [
        part for text in kill.texts[1:] if not text.startswith("-") for part in text.split("|") if len(part) > 2
    ]
    return [each for each in running if any(part in " ".join(each.texts) for part in patterns)] or running


def _make_service(service: Call, between: list[Action], calls: dict[Action, Call], recording: Recording) -> None:
    waited, probe, clients = 0.0, None, list[Call]()
    for action in between:
        if action.kind == "sleep" and not clients:
            waited += sum(seconds(text) or 0 for text in action.texts[1:])
        elif action in calls and not clients and _polls(action, service, between, recording):
            probe = calls.pop(action).main
        elif action in calls:
            clients.append(calls[action])
    service.ready = shell_text(probe.words) if probe else f"sleep {waited or 1:g}"
    for client in clients:
        if client.iterations[: len(service.iterations)] != service.iterations:
            raise _outlives_its_loop(service, recording)
        client.services.append(service)
        if programs.is_monitor(service.main.event.words):
            service.main.cards = None
        elif service.main.cards and client.main.cards:
            is_shared = set(parse_gpus(service.main.cards).cards) & set(parse_gpus(client.main.cards).cards)
            client.main.cards = None if is_shared else client.main.cards


def _polls(action: Action, service: Call, between: list[Action], recording: Recording) -> bool:
    """Says whether a command only waits for a server to be ready, as in `until curl localhost; do sleep 1; done`."""
    if recording.sources.guard(action.event).condition in ("while", "until"):
        return True
    if len(action.iterations) <= len(service.iterations) or action.texts[0] not in programs.POLLERS:
        return False
    # A polling loop starts just one program in a recording, because its first try succeeds.
    run = action.iterations[-1].run
    return (
        sum(each.kind == "program" and run in (iteration.run for iteration in each.iterations) for each in between) == 1
    )


def _outlives_its_loop(service: Call, recording: Recording) -> MatrixError:
    message = "this server is still used after its turn of the loop, which a matrix cannot say; end it in the loop"
    return recording.sources.error(service.main.event.place, message)


def exports(name: str, value: str) -> Words:
    return [Word("export"), Word(f"{name}={value}"), *syntax(";")]
