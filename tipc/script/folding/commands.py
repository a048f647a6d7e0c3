"""Merges the commands of a step's jobs into one `run` template, such as `python t.py --lr {{ lr }}`."""

import re
import shlex
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from tipc.matrix.template import escape
from tipc.script.folding.conditions import Axes, condition
from tipc.script.folding.templates import Ref, Sample, Templates, flag_name, to_template
from tipc.script.recording.meaning import identifier, is_flag
from tipc.script.recording.words import Word, Words
from tipc.shell.quoting import is_plain

_LINE_WIDTH = 110
Statements = list[tuple[object, Words]]


def fold_commands(
    commands: Sequence[Statements],
    samples: Sequence[Sample],
    templates: Templates,
    axes: Axes,
    fixed: Counter[str],  # This counts how often the script's line names each axis that has just one value.
    constant: Container[tuple[str, str]] = (),  # The line spells these out, as in `--workers 1`, so they stay fixed.
) -> str | list[Any]:
    """Merges the commands of a step's jobs into the step's `run` value.

    For example, `t.py --lr 1` and `t.py --lr 2` give `t.py --lr {{ lr }}`.
    """
    # Each part has its text, the jobs that use it, and whether it may continue the previous line.
    parts: list[tuple[str, tuple[int, ...], bool]] = []
    counted = [list(_counted([key for key, _ in statements])) for statements in commands]
    for statement in _align(counted, [[False] * len(keys) for keys in counted]):
        rows = list(statement)
        words = [_with_lists(commands[row][statement[row]][1], samples[row]) for row in rows]
        kinds = [[word.is_syntax or bool(word.template) for word in each] for each in words]
        is_first, previous, flag = True, "", ""
        for column in _align([list(_keys(each)) for each in words], kinds):
            held = [words[index][place] for index, place in column.items()]
            jobs = tuple(rows[index] for index in column)
            flag = previous if previous.startswith("-") else flag
            hint = flag_name(held[0].text if "=" in held[0].text else "" if "=" in flag else flag)
            own = Counter[str]() if (previous, held[0].text) in constant else fixed
            if len(jobs) < len(commands) and identifier(hint) in samples[0].params:
                # The axis may have just one value among the jobs with this word.
                own = own + Counter([identifier(hint)])
            text = _word_template(held, [samples[row] for row in jobs], templates, hint or "value", previous, own)
            parts.append((text, jobs, not is_first))
            is_first, previous = False, held[0].text
    lines: list[tuple[str, tuple[int, ...]]] = []
    for text, jobs, may_join in parts:
        if may_join and lines[-1][1] == jobs and (text == ";" or len(lines[-1][0]) + len(text) < _LINE_WIDTH):
            lines[-1] = (lines[-1][0] + ("" if text == ";" else " ") + text, jobs)
        elif may_join and lines[-1][1] == jobs and (last := re.search(r" (--?[\w.-]+)\Z", lines[-1][0])):
            lines[-1:] = [
                (lines[-1][0][: last.start()], jobs),
                (f"{last[1]} {text}", jobs),
            ]  # This keeps an option on one line with its value.
        else:
            lines.append((text, jobs))
    run: list[Any] = []
    for text, jobs in lines:
        chosen = set(jobs)
        yes, no = (
            [each.params for row, each in enumerate(samples) if (row in chosen) == side] for side in (True, False)
        )
        run.append({"arg": text, "when": condition(yes, no, axes, text)} if no else text)
    return run[0] if len(run) == 1 and isinstance(run[0], str) else run


def _counted(keys: list[object]) -> Iterator[Hashable]:
    seen = Counter[object]()
    for key in keys:
        seen[key] += 1
        yield key, seen[key]


def _with_lists(words: Words, sample: Sample) -> Words:
    """Replaces several words of a command with one template, if together they spell the value of an axis.

    If the axis `flags` is "--lr 1 --amp", then `t.py --lr 1 --amp` becomes `t.py {{ flags | raw }}`.
    """
    for name, value in sample.params.items():
        run = [Word(text) for text in value.split(" ")]
        if len(run) > 1 and all(is_plain(word.text) for word in run):
            for start in (start for start in range(1, len(words)) if words[start : start + len(run)] == run):
                return [*words[:start], Word(value, True, f"{{{{ {name} | raw }}}}"), *words[start + len(run) :]]
    return words


def _keys(words: Words) -> Iterator[Hashable]:
    """Yields a key for each word, by which two commands are lined up. `--lr=1` and `--lr=2` get the same key."""
    previous = ""
    for word in words:
        if word.template or word.is_syntax:
            # Globs line up with each other whatever their text, and so do words that expand a command or a variable.
            special = (mark for mark in ("$(", "$", "*", "?") if mark in word.text)
            yield word.template or next(special, word.text), 0
        elif "=" in word.text or is_flag(word.text):
            yield word.text.partition("=")[0]
        else:
            yield f"after {previous}" if previous.startswith("-") and "=" not in previous else word.text
        previous = word.text


def _align(rows: list[list[Hashable]], is_special: list[list[bool]]) -> list[dict[int, int]]:
    """Lines up several commands, as a diff does, so that their matching parts fall into the same column.

    Returns the columns. `{0: 2, 1: 3}` is a column that holds `rows[0][2]` and `rows[1][3]`.
    """
    columns: list[tuple[Hashable, bool, dict[int, int]]] = []
    placed: dict[tuple[Hashable, ...], list[dict[int, int]]] = {}
    for number, row in enumerate(rows):
        if tuple(row) not in placed:
            new = [(key, special, dict[int, int]()) for key, special in zip(row, is_special[number], strict=True)]
            matcher = SequenceMatcher(None, [column[0] for column in columns], row, autojunk=False)
            merged, own = [], []
            for tag, start, end, new_start, new_end in matcher.get_opcodes():
                old, fresh = columns[start:end], new[new_start:new_end]
                are_values = all(
                    isinstance(key, str) and not is_flag(key) and not special for key, special, _ in old + fresh
                )
                is_same = tag == "equal" or (len(old) == len(fresh) and are_values)
                merged += old if is_same else old + fresh
                own += old if is_same else fresh
            columns, placed[tuple(row)] = merged, [column[2] for column in own]
        for place, column in enumerate(placed[tuple(row)]):
            column[number] = place
    return [column[2] for column in columns]


def _word_template(
    words: Words, samples: list[Sample], templates: Templates, hint: str, previous: str, fixed: Counter[str]
) -> str:
    first, texts = words[0], [word.text for word in words]
    if first.template:
        return first.template
    if first.is_syntax and len(set(texts)) == 1 and len(first.text) < 6:
        return first.text
    axes = axes_in(f"{previous} {first.text}", samples[0], fixed)
    key = "".join(first.text.partition("=")[:2])
    key = key if key.endswith("=") and all(text.startswith(key) for text in texts) and is_flag(key) else ""
    pieces = templates.pieces([text.removeprefix(key) for text in texts], samples, hint, axes)
    pieces = [key, *pieces] if key else pieces
    if first.is_syntax:
        return to_template(pieces, is_syntax=True)
    literal = "".join(piece for piece in pieces if isinstance(piece, str))
    if is_plain(literal) or (not literal and any(isinstance(piece, Ref) for piece in pieces)):
        return to_template(pieces)
    if not any(isinstance(piece, Ref) for piece in pieces) and "'" not in literal:
        return escape(shlex.quote(literal))
    if "'" in literal and not re.search(r'["$`\\]', literal):
        return f'"{to_template(pieces)}"'
    return "'" + to_template(pieces, lambda text: escape(text.replace("'", "'\\''"))) + "'"


def axes_in(text: str, sample: Sample, fixed: Counter[str]) -> list[str]:
    """Guesses which of the `fixed` axes `text` refers to. An axis is fixed if it has only one value.

    Take the axis `seed = [1]`. The text `--seed 1` refers to this axis, and should become `--seed {{ seed }}`. The text
    `--workers 1` has the same value only by chance.
    """
    # The evidence for an axis is its name in the text, a distinctive value, or a mention on the script's line.
    named = [axis for axis in fixed if axis.lower() in text.lower().replace("-", "_")]
    # If two axes have the same value, only a name in the text can tell which is meant.
    values = Counter(sample.params[axis] for axis in fixed)
    likely = (axis for axis in fixed if fixed[axis] or _is_telling(sample.params[axis]))
    found = [*named, *(axis for axis in likely if values[sample.params[axis]] == 1)]
    return [axis for axis in found if sum(sample.params[other] == sample.params[axis] for other in named) < 2]


def _is_telling(value: str) -> bool:
    """Says whether a value is distinctive enough that it would not appear in a command by chance."""
    return len(value) > 3 and value.lower() not in ("true", "false", "null", "none") and not value.isdigit()
