"""Finds the repeating patterns in a script's commands, which become axes. Pasted commands count as well as loops."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, groupby, pairwise, takewhile

from more_itertools import split_before, split_when

from tipc.masking import is_secret_name
from tipc.script.folding.calls import Call
from tipc.script.folding.factors import Column, Rank, find_axes, stems
from tipc.script.recording.meaning import comes_first, identifier
from tipc.script.recording.trace import Iteration
from tipc.script.scalars import typed

JOINT = "\x1f"  # This joins the column names, or the values, of an axis of rows.
_is_index = re.compile(r"(?i)|[ijk_]|ii|(.*_)?(idx|index|task_id|count|counter)").fullmatch
_is_incidental = re.compile(r"(.*_)?(gpus?|gpu_ids?|cuda|devices|port|log|log_?(file|dir))").fullmatch
Calls = list[Call]


def find_repeats(calls: Calls, private: Sequence[str]) -> None:
    """Works out the axis values of each command that the script ran, and stores them in `call.iterations`.

    `private` lists strings, such as secrets, that must not appear in any axis value.
    """
    for call in calls:
        call.iterations = ()
    _Finder(private).fold([[call for call in calls if not call.is_cleanup]], 0)


class _Finder:
    def __init__(self, private: Sequence[str]) -> None:
        self._private, self._ids = private, count()
        self._names: dict[tuple[str, ...], str] = {}  # This finds an earlier axis's name by its values.

    def fold(self, runs: list[Calls], depth: int, *, heeds_loops: bool = True) -> None:
        """Turns repeating commands into axes, working from the outermost loop inwards.

        `runs` has one list of commands for each iteration of the enclosing loop. `depth` is the number of outer loops
        that have already been handled.
        """
        for block in _blocks(runs, depth if heeds_loops else None):
            calls = [call for run in block for call in run]
            is_one_program = len({call.program for call in calls}) == 1
            end = depth
            if is_one_program:
                iterations, end = (
                    [[[call] for call in run] for run in block],
                    max(len(call.main.iterations) for call in calls),
                )
            elif all(len(call.main.iterations) > depth for call in calls):
                iterations, end = _iterations_of_loops(block, depth)
            elif _set_prelude_apart(block, depth):
                self.fold(block, depth, heeds_loops=heeds_loops)
                continue
            else:
                iterations = _pasted_iterations(block)
            bodies = [body for run in iterations for body in run]
            ranges = [range(*ends) for ends in pairwise(accumulate(map(len, iterations), initial=0))]
            for axis in find_axes(list(self._columns(bodies, ranges, slice(depth, end))), ranges):
                loop, name = str(next(self._ids)), JOINT.join(column.name for column in axis)
                numbers: dict[str, int] = {}
                self._names |= {tuple(dict.fromkeys(axis[0].values)): name} if len(axis) == 1 else {}
                for body, *values in zip(bodies, *(column.values for column in axis), strict=True):
                    value = JOINT.join(values)
                    for call in body:
                        call.iterations += (
                            Iteration(loop, loop, numbers.setdefault(value, len(numbers) + 1), name, value),
                        )
            if not is_one_program:
                self.fold(bodies, end, heeds_loops=end > depth)

    def _columns(self, bodies: list[Calls], runs: list[range], loops: slice) -> Iterator[Column]:
        facts = [_facts(body, loops) for body in bodies]
        commands = [" ".join(text or "" for (kind, _), text in each.items() if kind == "option") for each in facts]
        keys = list(dict.fromkeys(key for each in facts for key in each))
        loop_variables = [name for kind, name in keys if kind == "loop"]
        # The first of two equally good columns wins, so put those named `arg` last.
        for kind, name in sorted(keys, key=lambda key: key[0] == "option" and key[1].partition("_")[0] == "arg"):
            given = [each.get((kind, name), "") for each in facts]
            absent = "False" if None in given else ""
            texts = ["True" if text is None else text or absent for text in given]
            if kind != "option" and not all((kind, name) in each for each in facts):
                continue
            if len(set(texts)) == 1 and kind != "loop":
                continue
            is_shown = all(map(str.__contains__, commands, texts))
            if kind == "variable" and not (is_shown and all(re.fullmatch(r"[^\s=]+", text) for text in texts)):
                continue
            is_index = all(map(str.isdigit, texts)) and bool(_is_index(name))
            rank = Rank.LOOP if kind == "loop" else Rank.OPTION
            if kind == "loop" and all(map(str.isdigit, texts)) and not is_shown:
                is_index = is_index or min(map(int, texts)) <= 1 < len(set(commands))
            if (kind != "option" and is_index) or (kind != "loop" and _is_incidental(name)):
                rank = Rank.INCIDENTAL
            forms = [texts]
            if kind == "option" and all(text and isinstance(typed(text), str) for text in texts):
                own = runs if all(len(run) > 1 for run in runs) else [range(len(texts))]
                forms.append([stem for run in own for stem in stems(texts[run.start : run.stop])])
            for form in dict.fromkeys(map(tuple, forms)):
                # `--weights out/a` and `--weights out/b` continue the experiments `--model a` and `--model b`.
                known = self._names.get(tuple(dict.fromkeys(form)))
                if known and kind != "loop" and isinstance(typed(form[0]), str) and not loop_variables:
                    yield Column(known, Rank.LOOP, form)
                elif name and not is_secret_name(name) and all(map(self._can_be_value, set(form))):
                    yield Column(re.sub(r"^(arg|config)_\d+\Z", r"\1", name) if kind == "option" else name, rank, form)

    def _can_be_value(self, text: str) -> bool:
        is_odd = text == "by" or text.startswith("~/") or re.search(rf"[{JOINT}\n]|://.*@", text)
        return not is_odd and not any(each in text for each in self._private)


def _facts(body: Calls, loops: slice) -> dict[tuple[str, str], str | None]:
    """Returns the settings that one loop iteration uses, by kind and name. Any of them could become an axis.

    For `t.py --lr 0.1` inside `for model in vit`, they include `{("option", "lr"): "0.1", ("loop", "model"): "vit"}`.
    """
    first = next((call for call in body if call.main.kind == "program"), body[0])
    found = []
    for call in (call for call in body if call.program == first.program):
        main = call.main
        given = call.meaning.options | {identifier(name): text for name, text in main.env.items()}
        given |= {"folder": os.path.relpath(call.cwd), "gpu": main.cards or given.get("gpu", "")}
        facts: dict[tuple[str, str], str | None] = {
            ("loop", iteration.name): iteration.value for iteration in main.iterations[loops]
        }
        facts |= {("option", name): text for name, text in given.items()}
        facts |= {("variable", name.lower()): text for name, text in call.variables.items()}
        found.append(facts)
    return {key: text for key, text in found[0].items() if all(other.get(key, "") == text for other in found[1:])}


def _blocks(runs: list[Calls], depth: int | None) -> list[list[list[Call]]]:
    """Cuts a sequence of programs into parts that repeat separately: `a a b c b c` gives `a a` and `b c b c`."""
    following: dict[object, set[object]] = defaultdict(set)
    for run in runs:
        for one, two in pairwise(run):
            following[one.program].add(two.program)
            if (
                depth is not None
                and one.main.iterations[depth : depth + 1] == two.main.iterations[depth : depth + 1] != ()
            ):
                # Programs from the same iteration of one of the script's loops stay in one part.
                following[two.program].add(one.program)
    reached: dict[object, frozenset[object]] = {}
    for program in dict.fromkeys(call.program for run in runs for call in run):
        seen, stack = {program}, [program]
        while stack:
            stack += (new := following[stack.pop()] - seen)
            seen |= new
        reached[program] = frozenset(seen)  # Programs that alternate reach the same set.
    blocks: dict[object, list[Calls]] = defaultdict(list)
    for run in runs:
        for key, calls in groupby(run, lambda call: reached[call.program]):
            blocks[key].append(list(calls))
    return list(blocks.values())


def _iterations_of_loops(runs: list[Calls], depth: int) -> tuple[list[list[Calls]], int]:
    """Splits each list of commands into loop iterations. `depth` says which loop, with 0 for the outermost.

    Directly nested loops, as in `for a; do for b; do …; done; done`, are split together. Returns the iterations, and
    the depth of the next loop inside them.
    """
    end = depth + 1
    while True:
        iterations = [_bodies(run, end) for run in runs]
        bodies = [body for run in iterations for body in run]
        is_inside = all(len(call.main.iterations) > end for body in bodies for call in body)
        if not is_inside or len(_blocks(bodies, end)) > 1:
            return iterations, end
        end += 1


def _bodies(run: Calls, depth: int) -> list[Calls]:
    return [list(body) for _, body in groupby(run, lambda call: call.main.iterations[:depth])]


def _set_prelude_apart(runs: list[Calls], depth: int) -> bool:
    """Gives a separate step to a command that comes before a repeating pattern. Returns `True` if there was one.

    In `eval; train a; eval a; train b; eval b`, that is the first `eval`.
    """
    head = runs[0][0]
    leading = [call for run in runs for call in takewhile(lambda call: call.program == head.program, run)]
    returns = [(one, two) for run in runs for one, two in pairwise(run) if one.program != head.program == two.program]
    is_prelude = any(
        comes_first(one.meaning.stage, head.meaning.stage)
        or one.main.iterations[depth : depth + 1] == two.main.iterations[depth : depth + 1] != ()
        for one, two in returns
    )
    for call in leading if is_prelude else ():
        call.program = call.program, "prelude"
    return is_prelude


def _pasted_iterations(runs: list[Calls]) -> list[list[Calls]]:
    """Splits copy-pasted commands into iterations: `train a; eval a; train b; eval b` gives two."""
    head = runs[0][0].program
    rows = [list(row) for run in runs for program, row in groupby(run, lambda call: call.program) if program == head]
    if any(len(row) == 1 for row in rows):
        return [list(split_before(run, lambda call: call.program == head)) for run in runs]
    # The first program always comes several times in a row, so `train; train; eval` is one iteration.
    return [list(split_when(run, lambda one, two: one.program != head == two.program)) for run in runs]
