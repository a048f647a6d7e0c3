"""Builds the matrix, as a table ready for TOML, from the recorded commands of a script."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, dropwhile, pairwise, product
from typing import Any, NamedTuple

from more_itertools import map_reduce

from tipc.errors import Fault
from tipc.masking import is_secret_name
from tipc.matrix.expression import KEYWORDS
from tipc.matrix.spec import BUILT_IN
from tipc.matrix.template import escape
from tipc.model.values import Scalar
from tipc.script.folding.arithmetic import Arithmetic
from tipc.script.folding.calls import Call, as_written, drop_derived_loops, exports, find_calls
from tipc.script.folding.commands import Statements, axes_in, fold_commands
from tipc.script.folding.conditions import condition
from tipc.script.folding.factors import common_order
from tipc.script.folding.order import find_after, find_after_matching, find_locks, needs_serial
from tipc.script.folding.repeats import JOINT
from tipc.script.folding.structure import Loop, Node, Site, StepGroup, Structure, Tangled
from tipc.script.folding.sweep import arrange, side_by_side
from tipc.script.folding.templates import Sample, Templates, begins_a_value, is_worth_sharing, to_template
from tipc.script.recording import programs
from tipc.script.recording.record import Recording
from tipc.script.recording.trace import Place
from tipc.script.recording.words import Word, plain, shell_text, spelt
from tipc.script.scalars import typed

MAX_COMBINATIONS = 200_000  # This limits one step, before its `when` drops any.
_MOST_STEPS_OF_BATCHES = 12
_RESERVED = KEYWORDS | {"job", "self", "needs", "exists", "root"}


class Expected(NamedTuple):
    """Describes a job as it was recorded, so that the matrix's plan can be checked against it."""

    command: str
    cwd: str
    env: dict[str, str]
    cards: str | None
    log: str | None
    place: Place


class Folded(NamedTuple):
    table: dict[str, Any]
    jobs: dict[str, list[Expected]]  # The keys are the modes.
    warnings: list[Fault]


def fold_driver(recordings: Mapping[str, Recording], name: str, python: str | None) -> Folded:
    """Builds a matrix from the recordings of a driver, which is a script that takes its settings from a config file.

    `recordings` maps each mode, such as `lite_train_lite_infer`, to its recording. Without modes, the key is "". If
    `python` is given, the jobs use it as their Python interpreter.
    """
    drop_derived_loops([action for recording in recordings.values() for action in recording.actions])
    # The script's own loops become the axes, so that job ids stay stable when the config is edited.
    calls = [call for mode, each in recordings.items() for call in as_written(find_calls(each, mode), each)]
    return _Folder(recordings, calls, name, python).folded()


def fold_sweep(recording: Recording, name: str) -> Folded:
    drop_derived_loops(recording.actions)
    private = [text for text in (os.getcwd(), *_private_variables(recording).values()) if text != "/"]

    def attempt(*, by_batch: bool = False, by_stretch: bool = False) -> _Folder:
        own = replace(recording, actions=[replace(action, env=dict(action.env)) for action in recording.actions])
        calls = arrange(find_calls(own, ""), own, private, by_batch=by_batch, by_stretch=by_stretch)
        return _Folder({"": own}, calls, name, None)

    folder = attempt()
    # If programs alternate in no pattern, consecutive steps are plainer than a loop held together by `true` jobs.
    if folder.has_openers:
        other = attempt(by_stretch=True)
        if not (other.has_openers or other.held_back) and other.step_count <= folder.step_count + 2:
            folder = other
    # `after` cannot wait for one iteration of a loop, so try giving each batch between `wait`s its own step.
    if folder.held_back and len({action for action in recording.actions if action.kind == "wait"}) < 50:
        other = attempt(by_batch=True)
        folder = other if not other.held_back and other.step_count <= _MOST_STEPS_OF_BATCHES else folder
    return folder.folded()


def _private_variables(recording: Recording) -> dict[str, str]:
    """Returns `HOME` and the secrets that the script uses, whose values must not be written into the matrix."""
    found, text = {}, recording.sources.text
    for name, value in recording.env.items():
        is_wanted = (name == "HOME" and len(value) > 1) or (is_secret_name(name) and len(value) > 5)
        if is_wanted and (name == "HOME" or re.search(rf"\$\{{?{re.escape(name)}\b", text)):
            found[name] = value
    return found


class _Folder:
    def __init__(self, recordings: Mapping[str, Recording], calls: list[Call], name: str, python: str | None) -> None:
        self._recordings, self._name, self._root = recordings, name, os.getcwd()
        self._modes = [mode for mode in recordings if mode]
        self._first = next(iter(recordings.values()))
        try:
            self._structure = Structure(calls)
        except Tangled as error:
            call = error.call or calls[0]
            raise self._first.sources.error(call.main.event.place, "the order of these jobs fits no matrix") from None
        self.step_count = len(self._structure.steps)
        self.has_openers = any(node.call is None for node in self._structure.nodes)
        self._order(calls)
        self._axis_of: dict[Loop, str] = {}
        # This has each axis's rows. Most axes have one column, named like the axis.
        self._rows: dict[str, list[dict[str, str]]] = {}
        self._axes: dict[str, dict[str, Scalar]] = {}  # This has the typed values of each column.
        self._counted: set[Loop] = set()  # These loops get an axis that just counts iterations.
        self._find_axes()
        self._vars: dict[str, Any] = {}
        self._find_interpreter(calls, python)
        constants = self._constants()
        self._templates = Templates(constants, {*_RESERVED, *BUILT_IN, *self._axes, *self._rows, *constants, "python"})
        whole = [axis for axis, values in self._axes.items() if all(type(each) is int for each in values.values())]
        self._templates.arithmetic = Arithmetic(self._first.sources.text, whole)
        self._samples = {node: self._sample(node) for node in self._structure.nodes}
        self._name_branches()
        self._templates.shared = self._shared_variables()

    def _order(self, calls: list[Call]) -> None:
        structure = self._structure
        # Services and other modes' loops would get in the way of `after`, and `serial` keeps the order in any case.
        only_clean_ups = len(self._modes) > 1 or any(call.ready for call in calls)
        self._is_parallel, self.held_back = bool(side_by_side(calls)), None
        if self._is_parallel:
            self._after = find_after(structure, only_clean_ups=only_clean_ups, is_parallel=True)
            self._locks = find_locks(structure.nodes, self._after)
            self.held_back = needs_serial(structure, self._after, self._locks)
        if self.held_back or not self._is_parallel:
            self._after = find_after(structure, only_clean_ups=only_clean_ups, is_parallel=False)
            self._is_parallel, self._locks = False, {}

    def _name_branches(self) -> None:
        """Renames locks such as `branch 1` after the axis values that their jobs have in common, as in `model vit`.

        A *branch* is one `( … ) &` in the script. Its jobs share a lock, so that they run one at a time.
        """
        # With these names, a model that the user adds later gets its own lock.
        branches = map_reduce(
            (node for node, lock in self._locks.items() if re.fullmatch(r"branch [1-9]\d*", lock)), self._locks.get
        ).values()
        shared = [set.intersection(*(set(self._samples[node].params.items()) for node in own)) for own in branches]
        names = [" ".join(f"{name} {text}" for name, text in sorted(own)) for own in shared]
        for name, own in zip(names, branches, strict=True) if len(set(names)) == len(names) else ():
            self._locks |= dict.fromkeys(own if name else (), name)

    def folded(self) -> Folded:
        structure = self._structure
        common = self._common_environment()
        commands = {site: self._commands(site) for site in structure.sites}
        keys = {site: self._site_keys(site, commands[site], common) for site in structure.sites}
        steps = {step.name: self._step(step) | keys[step.site] for step in structure.steps}
        self._add_after(steps)
        env = {name: self._variable([value], [Sample({}, {})], name) for name, value in common.items()}
        for name in sorted(self._templates.used_constants - {"root", "name", "mode"}):
            self._vars[name] = {"env": self._constant_sources[name]}
        table = {
            "name": self._name,
            "modes": self._modes,
            "serial": not self._is_parallel,
            "vars": self._vars | self._templates.vars,
            "axes": {name: self._axis(name) for name in self._rows},
            "env": env,
            "steps": steps,
        }
        jobs: dict[str, list[Expected]] = {mode: [] for mode in self._recordings}
        texts = {node: text for site in structure.sites for node, text in zip(site.nodes, commands[site], strict=True)}
        for node in structure.nodes:
            command = " ".join(shell_text(words) for _, words in texts[node])
            if call := node.call:
                main = call.main
                jobs[node.mode].append(Expected(command, call.cwd, main.env, main.cards, main.log, main.event.place))
            else:
                jobs[node.mode].append(Expected(command, self._root, {}, None, None, Place("", 0)))
        return Folded(
            {key: value for key, value in table.items() if value}, jobs, list(dict.fromkeys(self._warnings()))
        )

    # Axes

    def _find_axes(self) -> None:
        """Gives each loop an axis.

        `for m in a b` and a later `for m in b c` share the axis `m`. A loop `for m in b a` would need a separate axis,
        since it orders the values differently.
        """
        runs: dict[tuple[str, ...], list[list[str]]] = {}
        names: dict[tuple[str, ...], str] = {}
        reserved = _RESERVED | ({"mode", "name"} if self._modes else set())
        for site in self._structure.sites:
            for depth, loop in enumerate(site.loops):
                if loop in self._axis_of:
                    continue
                own, name = [list(run.values()) for run in loop.runs.values()], loop.name
                if not name or common_order(own) is None or any("by" in run for run in own):
                    own = [[str(number + 1) for number in range(len(run))] for run in own]
                    name = f"{name}_turn" if name else "turn"
                    self._counted.add(loop)
                outer = {self._axis_of[other] for other in site.loops[:depth]}
                for number in count(1):
                    taken = reserved | {each for columns in names for each in (*columns, names[columns])}
                    columns = tuple(_numbered(name.split(JOINT), number))
                    if columns not in names and taken.isdisjoint(columns):
                        free = (each for each in _numbered(["case"] * 99, 1) if each not in {*taken, *columns})
                        names[columns] = next(free) if len(columns) > 1 else columns[0]
                    if names.get(columns) not in (None, *outer) and common_order(runs.get(columns, []) + own):
                        break
                self._axis_of[loop], runs[columns] = names[columns], runs.get(columns, []) + own
        for columns, values in runs.items():
            rows = self._rows[names[columns]] = [_row(columns, value) for value in common_order(values) or []]
            for column in columns:
                self._axes[column] = _typed_values(column, list(dict.fromkeys(row[column] for row in rows)))

    def _axis(self, name: str) -> list[Any]:
        rows = [{column: self._axes[column][text] for column, text in row.items()} for row in self._rows[name]]
        return [row[name] for row in rows] if name in rows[0] else rows

    def _sample(self, node: Node) -> Sample:
        params = {"mode": node.mode} if self._modes else {}
        for depth, (loop, iteration) in enumerate(zip(node.site.loops, node.iterations, strict=True)):
            numbers = (
                list(loop.runs[node.mode, node.iterations[:depth], iteration.run]) if loop in self._counted else None
            )
            columns = list(self._rows[self._axis_of[loop]][0])
            params |= _row(columns, str(numbers.index(iteration.number) + 1) if numbers else iteration.value)
        return Sample(params, node.call.variables if node.call else {})

    # Names for fixed texts

    def _find_interpreter(self, calls: list[Call], python: str | None) -> None:
        started = [
            call.main for call in calls if call.main.kind == "program" and programs.is_python(call.main.texts[0])
        ]
        names = {action.texts[0] for action in started}
        if "python" in self._axes or not names or (len(names) > 1 and python is None):
            return
        text = python or names.pop()
        self._vars["python"] = escape(text)
        for action in started:
            action.words = [Word(text, template="{{ python }}"), *action.words[1:]]
            action.fallback = [action.words[0] if word == Word(text) else word for word in action.fallback]

    def _constants(self) -> dict[str, str]:
        constants = {"root": self._root} if self._root != "/" else {}
        constants |= {"name": self._name} if self._modes and len(self._name) > 3 else {}
        self._constant_sources = {}
        for name, value in _private_variables(self._first).items():
            if name.lower() not in self._axes and value not in constants.values():
                constants[name.lower()], self._constant_sources[name.lower()] = value, name
        return constants

    def _shared_variables(self) -> set[str]:
        """Returns the script variables that several arguments use, such as an output folder. These become `[vars]`."""
        uses: dict[tuple[str, str], set[object]] = {}
        for site in self._structure.sites:
            if call := site.nodes[0].call:
                words = [word.text for _, words in call.statements() for word in words] + [
                    self._log(call, self._samples[site.nodes[0]])
                ]
                for name, value in self._samples[site.nodes[0]].variables.items():
                    if is_worth_sharing(value) and name not in self._first.env and name not in self._axes:
                        uses.setdefault((name, value), set()).update(
                            (site, place) for place, text in enumerate(words) if begins_a_value(value, text)
                        )
        return {name for (name, _), places in uses.items() if len(places) > 1}

    # Steps

    def _common_environment(self) -> dict[str, str]:
        first, *rest = (
            node.call.main.env for node in self._structure.nodes if node.call and node.call.main.kind == "program"
        )
        return {name: value for name, value in first.items() if all(env.get(name) == value for env in rest)}

    def _commands(self, site: Site) -> list[Statements]:
        """Returns the commands of the jobs that come from one line of the script."""
        calls = [node.call for node in site.nodes if node.call]
        if not calls:
            return [[("main", plain("true"))] for _ in site.nodes]
        # A variable that only some jobs have needs an `export`, since the step's `env` would set it for all.
        everywhere = set.intersection(*(set(call.main.env) for call in calls))
        commands = []
        for call in calls:
            own = {name: call.main.env.pop(name) for name in list(call.main.env) if name not in everywhere}
            commands.append(
                [*((("export", name), exports(name, value)) for name, value in own.items()), *call.statements()]
            )
        return commands

    def _site_keys(self, site: Site, commands: list[Statements], common: Mapping[str, str]) -> dict[str, Any]:
        samples, templates = [self._samples[node] for node in site.nodes], self._templates
        calls = [node.call for node in site.nodes if node.call]
        keys: dict[str, Any] = {}
        single = [axis for axis in samples[0].params if axis == "mode" or len(self._axes[axis]) == 1]
        source = calls[0].main.event.fields["text"] if calls else ""
        fixed = Counter({axis: len(re.findall(rf"\$\{{?{axis}\b", source)) for axis in single})
        constant = _written_out(calls[0], self._first.sources.text) if calls and calls[0].program else set()
        keys["run"] = fold_commands(commands, samples, templates, self._all_axes(), fixed, constant)
        if any(call.cwd != self._root for call in calls):
            keys["cwd"] = templates.formula([spelt(call.cwd, self._root, self._root) for call in calls], samples)
        names = [name for name in (calls[0].main.env if calls else ()) if name not in common]
        if env := {name: self._variable([call.main.env[name] for call in calls], samples, name) for name in names}:
            keys["env"] = env
        logs = [self._log(call, sample) for call, sample in zip(calls, samples, strict=False)]
        if any(logs) and all(logs):
            keys["log"] = to_template(templates.pieces(logs, samples, "log", axes_in(logs[0], samples[0], fixed)))
        elif any(logs):
            keys["log"] = templates.formula(logs, samples)
        if any(call.main.timeout and not call.ready for call in calls):
            limit = templates.formula([str(call.main.timeout or "") for call in calls], samples)
            keys["timeout"] = _as_numbers(limit)
        if any(locks := [self._locks.get(node, "") for node in site.nodes]):
            keys["lock"] = templates.formula(locks, [Sample(sample.params, {}) for sample in samples])
        return keys

    def _log(self, call: Call, sample: Sample) -> str:
        """Returns the path of the job's log, or "" if it has none."""
        if not call.main.log:
            return ""
        short = spelt(call.main.log, call.cwd, self._root)
        starts = tuple(
            value for name, value in sample.variables.items() if name not in self._first.env and is_worth_sharing(value)
        )
        # With `out=./runs/a`, prefer `./runs/a/log` to `runs/a/log`, so that the matrix can say `{{ out }}/log`.
        return next((path for path in (short, f"./{short}", call.main.log) if path.startswith(starts)), short)

    def _variable(self, values: Sequence[str], samples: Sequence[Sample], name: str) -> Any:
        inherited = self._first.env.get(name, "")

        def literal(text: str) -> str:
            text = re.sub(r"(?<![^:])~", "{{ '~' }}", escape(text.replace("$", "$$")))
            return text.replace("\0", f"${{{name}}}")

        # A list such as PATH must extend the value that the variable has when the matrix runs.
        marked = [
            re.sub(rf"(?<![^:]){re.escape(inherited)}(?![^:])", "\0", each) if inherited else each for each in values
        ]
        return self._templates.formula(marked, samples, literal)

    def _all_axes(self) -> dict[str, dict[str, Scalar]]:
        return {"mode": {mode: mode for mode in self._modes}, **self._axes}

    def _step(self, step: StepGroup) -> dict[str, Any]:
        samples, parent, call = [self._samples[node] for node in step.nodes], step.parent, step.nodes[0].call
        own = [self._axis_of[loop] for loop in step.site.loops[len(parent.site.loops) if parent else 0 :]]
        keys: dict[str, Any] = {}
        modes = list(dict.fromkeys(node.mode for node in step.nodes))
        outer = (
            [self._samples[node].params for node in parent.nodes]
            if parent
            else [{"mode": each} for each in self._modes]
        )
        if any(row.get("mode", "") not in modes for row in outer):
            keys["modes"] = modes
        nodes = self._structure.nodes if call and call.services else []
        services = {node.call: node for node in nodes if call and node.call in call.services}
        if needs := [each.name for each in (*(node.step for node in services.values()), *step.needs) if each]:
            keys["needs"] = list(dict.fromkeys(needs))
        if own or (not parent and self._axes):
            keys["over"] = own
        outer = [row for row in outer if row.get("mode", "") in modes] or [{}]
        if len(outer) * math.prod(len(self._rows[axis]) for axis in own) > MAX_COMBINATIONS and call:
            message = f"these loops make over {MAX_COMBINATIONS:,} combinations, of which the script runs few"
            raise self._first.sources.error(call.main.event.place, message)
        wanted = {tuple(sample.params.values()) for sample in samples}
        rows = [
            {name: text for part in (row, *parts) for name, text in part.items()}
            for row in outer
            for parts in product(*(self._rows[axis] for axis in own))
        ]
        if unwanted := [row for row in rows if tuple(row.values()) not in wanted]:
            keys["when"] = condition([sample.params for sample in samples], unwanted, self._all_axes())
        if call is None:
            return keys
        if call.main.cards is not None:
            cards = [node.call.main.cards or "" for node in step.nodes if node.call]
            keys["gpus"] = self._templates.formula(cards, [Sample(sample.params, {}) for sample in samples])
        elif call.main.gpu_count is not None:
            counts = [str(node.call.main.gpu_count) for node in step.nodes if node.call]
            formula = self._templates.formula(counts, [Sample(sample.params, {}) for sample in samples])
            keys["gpu_count"] = _as_numbers(formula)
        if call.ready:
            # Such servers have fixed ports, so the next must not start while the last is still ending.
            keys |= {"ready": escape(call.ready), "lock": f"server {len(call.services) + 1}"}
        flags = {
            "retries": call.main.retries,
            "metrics": call.main.metrics,
            "allow_failure": call.is_probe,
            "always": call.is_cleanup,
        }
        return keys | {key: value for key, value in flags.items() if value}

    def _add_after(self, steps: dict[str, dict[str, Any]]) -> None:
        for step, waited in self._after.items():
            keys = steps[step.name]
            keys |= {"after": [each.name for each in waited]} if waited else {}
            if match := next((each for each in reversed(waited) if self._continues(step, each)), None):
                keys["needs"] = [match.name, *(each.name for each in step.needs if each not in match.needs)]
                keys["over"] = keys["over"][len(match.site.loops) :]
        for step, waited in find_after_matching(
            self._structure.nodes, self._after, is_parallel=self._is_parallel
        ).items():
            steps[step.name]["after_matching"] = [each.name for each in waited]

    def _continues(self, step: StepGroup, earlier: StepGroup) -> bool:
        """Says whether `step` continues the experiments of the step `earlier`, job by job.

        For example, `for m in a b; do infer $m; done` continues `for m in a b; do train $m; done`.
        """
        call, other = step.nodes[0].call, earlier.nodes[0].call
        axes, own = ([self._axis_of[loop] for loop in each.site.loops] for each in (earlier, step))
        if not (call and other and call.program and axes and own[: len(axes)] == axes):
            return False
        names = list(self._samples[earlier.nodes[0]].params)
        done, wanted = (
            {tuple(self._samples[node].params[name] for name in names) for node in each.nodes}
            for each in (earlier, step)
        )
        return wanted <= done and call.meaning.may_use(other.meaning)

    def _warnings(self) -> Iterator[Fault]:
        sources = self._first.sources
        if self.held_back and self.held_back.call:
            message = "only `serial` can keep this in its place, so what the script starts side by side runs in turn"
            yield sources.fault(self.held_back.call.main.event.place, message, warning=True)


def _row(columns: Sequence[str], value: str) -> dict[str, str]:
    return dict(zip(columns, value.split(JOINT, len(columns) - 1), strict=True))


def _numbered(names: list[str], start: int) -> Iterator[str]:
    """Makes repeated names unique: `a, a` becomes `a, a_2`. With `start=2`, it becomes `a_2, a_3`."""
    seen = Counter[str]()
    for name in names:
        yield f"{name}_{start + seen[name]}" if start + seen[name] > 1 else name
        seen[name] += 1


def _written_out(call: Call, script: str) -> set[tuple[str, str]]:
    """Returns the word pairs that the script spells out in this command, rather than taking them from a loop.

    For `t.py --workers 1 --seed $seed`, the pairs include `("--workers", "1")`.
    """

    def value(match: re.Match[str]) -> str:
        is_fixed = re.search(rf"\b{match[1]}=", script) and not re.search(rf"\b{match[1]}=\S*[$`]", script)
        return call.variables.get(match[1], match[0]) if is_fixed else match[0]

    words, text = call.main.event.words, re.sub(r"\$\{?(\w+)\}?", value, call.main.event.fields["text"])
    source = [word.strip("'\"") for word in text.split()]
    source = list(dropwhile(re.compile(r"\w+=|(nohup|time|env)\Z").match, source))
    placed = {pair for pair, text in zip(pairwise(words), source[1:], strict=False) if pair[1] == text}
    return placed | set(pairwise(source))


def _as_numbers(formula: Any) -> Any:
    return {key: _as_numbers(entry) for key, entry in formula.items()} if isinstance(formula, dict) else typed(formula)


def _typed_values(axis: str, texts: list[str]) -> dict[str, Scalar]:
    """Converts an axis's values from text to numbers or booleans, if they all allow it.

    GPU ids stay text, so that the user can add a value such as "0,1".
    """
    values = [typed(text) for text in texts]
    kinds = {isinstance(value, bool) if not isinstance(value, str) else None for value in values}
    is_typed = kinds in ({True}, {False}) and len(set(values)) == len(values) and axis.lower() not in ("gpu", "gpu_id")
    return dict(zip(texts, values if is_typed else texts, strict=True))
