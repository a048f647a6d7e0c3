"""Finds one template for texts that differ between jobs: `out/a` and `out/b` become `out/{{ model }}`."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tipc.matrix.template import escape
from tipc.script.folding.arithmetic import Arithmetic
from tipc.script.recording.meaning import identifier
from tipc.script.scalars import typed
from tipc.shell.quoting import is_plain

_SHORTEST_SHARED = 12  # A shorter text is as quick to read as the name of a var.


class Sample(NamedTuple):
    """Holds the axis values and the script's variables at the start of one job."""

    params: Mapping[str, str]
    variables: Mapping[str, str]


class Ref(NamedTuple):
    name: str
    is_plain: bool = True  # All its values are safe without quotes.
    template: str | None = None  # If set, this is written in place of the name.


Pieces = list[str | Ref]


def to_template(pieces: Pieces, literal: Callable[[str], str] = escape, *, is_syntax: bool = False) -> str:
    texts = []
    for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
        if isinstance(piece, Ref) and piece.template:
            texts.append(piece.template)
        elif isinstance(piece, Ref):
            texts.append(f"{{{{ {piece.name}{' | raw' if is_syntax and not piece.is_plain else ''} }}}}")
        elif (text := literal(piece)).endswith("{") and following:  # The brace would merge with the `{{` that follows.
            texts.append(text[:-1] + "{{ '{' }}")
        else:
            texts.append(text)
    return "".join(texts)


class Templates:
    def __init__(self, constants: Mapping[str, str], taken: set[str]) -> None:
        """Takes the `constants` that templates may refer to, such as `root`, and the names that new vars must avoid."""
        self.vars: dict[str, Any] = {}
        self.used_constants: set[str] = set()
        self.shared: set[str] = set()  # These script variables deserve a var, since several texts hold them.
        self.arithmetic = Arithmetic()
        self._constants, self._taken = constants, taken
        self._known: dict[str, list[tuple[str, list[str], dict[tuple[str, ...], str]]]] = {}

    def pieces(self, texts: Sequence[str], samples: Sequence[Sample], hint: str, axes: Sequence[str] = ()) -> Pieces:
        """Returns one template that gives each job its text: `out/a` and `out/b` become `out/{{ model }}`.

        `texts[i]` belongs to the job `samples[i]`. If the texts differ in a part that matches no axis, that part
        becomes a new var, named after `hint`.
        """
        # `axes` lists axes that the template may use although they have only one value.
        names = self._candidates(texts, samples, axes)
        head, starts = _match(texts, names)
        if all(start == len(text) for start, text in zip(starts, texts, strict=True)):
            return self._as_sum(head, texts, samples) or self._defined(head, samples)
        if derived := _with_derived_variables(texts, samples, names, may_be_whole=True):
            return self._defined(derived, samples)
        # Cut the matched prefix back to a separator, so that the new var holds whole values.
        while head and not (isinstance(head[-1], str) and re.search(r"[=/:\s]", head[-1])):
            head.pop()
        if head and isinstance(last := head[-1], str):
            head[-1] = re.sub(r"[^=/:\s]*\Z", "", last)
        starts = [sum(len(_value(piece, names, row)) for piece in head) for row in range(len(texts))]
        rests = [text[start:] for text, start in zip(texts, starts, strict=True)]
        name = self._variable_at_start(rests, samples)
        middles = [sample.variables[name] for sample in samples] if name else _up_to_common_end(rests, names)
        ends = [rest[len(middle) :] for rest, middle in zip(rests, middles, strict=True)]
        middle = self._define(name or hint, middles, samples)
        return [*self._defined(head, samples), middle, *(self.pieces(ends, samples, hint, axes) if any(ends) else [])]

    def _as_sum(self, pieces: Pieces, texts: Sequence[str], samples: Sequence[Sample]) -> Pieces | None:
        """Returns a template that computes the texts with one of the script's `$((…))` expressions, or `None`.

        For the ports 29501 and 29502, `{{ 29500 + n }}` is better than `2950{{ n }}`, which fits only by chance.
        """
        flag = texts[0][: texts[0].rfind("=") + 1]
        if len(set(texts)) < 2 or len([piece for piece in pieces if piece != flag]) < 2:
            return None
        numbers = [text.removeprefix(flag) for text in texts]
        template = self.arithmetic.template(numbers, [each.params for each in samples], samples[0].variables)
        return [flag, Ref("sum", True, template)] if template else None

    def formula(self, texts: Sequence[str], samples: Sequence[Sample], literal: Callable[[str], str] = escape) -> Any:
        """Returns one template that gives each job its text, such as `out/{{ model }}`.

        If no template fits, returns a look-up table such as `{ by = "model", a = "x", b = "y" }`.
        """
        return self._formula(texts, samples, _deciding_axes(texts, samples), literal, "")

    def _formula(
        self, texts: Sequence[str], samples: Sequence[Sample], axes: list[str], literal: Callable[[str], str], own: str
    ) -> Any:
        names = self._candidates(texts, samples, (), own)
        pieces, ends = _match(texts, names)
        if all(end == len(text) for end, text in zip(ends, texts, strict=True)):
            template = to_template(self._defined(pieces, samples), literal)
            return typed(template) if own and not isinstance(typed(template), bool) else template
        if own and (
            worked_out := self.arithmetic.template(texts, [each.params for each in samples], samples[0].variables)
        ):
            return worked_out
        if derived := _with_derived_variables(texts, samples, names, may_be_whole=False):
            return to_template(self._defined(derived, samples), literal)
        # With few axes, each is tried as the outermost, since the others may then be plain parts of a template.
        tables = (self._table(texts, samples, axis, literal, own) for axis in axes[: 3 if len(axes) <= 3 else 1])
        return min(tables, key=lambda table: len(repr(table)))

    def _table(
        self, texts: Sequence[str], samples: Sequence[Sample], axis: str, literal: Callable[[str], str], own: str
    ) -> dict[str, Any]:
        groups: dict[str, list[int]] = {}
        for row, sample in enumerate(samples):
            groups.setdefault(sample.params[axis], []).append(row)
        table = {}
        for value, rows in groups.items():
            some_texts, some = [texts[row] for row in rows], [samples[row] for row in rows]
            bare = [Sample(sample.params, {}) for sample in some]  # A var made from only these jobs would lack entries.
            table[value] = self._formula(some_texts, bare, _deciding_axes(some_texts, some), literal, own)
        usual, times = Counter(map(repr, table.values())).most_common(1)[0]
        if times > 2 and "default" not in table:
            default = next(entry for entry in table.values() if repr(entry) == usual)
            table = {value: entry for value, entry in table.items() if repr(entry) != usual} | {"default": default}
        return {"by": axis, **table}

    def _candidates(
        self, texts: Sequence[str], samples: Sequence[Sample], fixed_axes: Sequence[str], own: str = ""
    ) -> dict[str, list[str]]:
        """Returns the axes, variables and constants that a template for these texts could use, with their values."""
        first, found = samples[0], {}
        for name, value in first.variables.items():
            if name in self.shared and begins_a_value(value, texts[0]) and not (own and value == texts[0]):
                found[f"${name}"] = [sample.variables.get(name, "\0") for sample in samples]
        for name, value in first.params.items():
            values = [sample.params[name] for sample in samples] if value in texts[0] else []
            if len(set(values)) > 1 or (values and value and name in (*fixed_axes, "mode")):
                found[name] = values
        found |= {name: [value] * len(texts) for name, value in self._constants.items() if value in texts[0]}
        if len(set(texts)) == 1:
            found = {name: values for name, values in found.items() if len(set(values)) == 1}
        return dict(sorted(found.items(), key=lambda item: (-sum(map(len, item[1])), item[0].startswith("$"))))

    def _variable_at_start(self, texts: Sequence[str], samples: Sequence[Sample]) -> str | None:
        """Returns the script variable that all the texts start with, such as `out` for `$out/best.pt`, or `None`.

        Only a variable that differs between the jobs counts.
        """
        fitting = []
        for name, value in samples[0].variables.items():
            values = [sample.variables.get(name, "\0") for sample in samples] if texts[0].startswith(value) else []
            if len(set(values)) > 1 and all(map(str.startswith, texts, values)):
                fitting.append((sum(map(len, values)), name))
        return max(fitting)[1] if fitting else None

    def _defined(self, pieces: Pieces, samples: Sequence[Sample]) -> Pieces:
        """Turns a template's script variables into matrix vars: `$out` becomes `{{ out }}`, defined in `[vars]`."""
        self.used_constants.update(
            each.name for each in pieces if isinstance(each, Ref) and each.name in self._constants
        )
        return [
            self._define(piece.name[1:], [sample.variables[piece.name[1:]] for sample in samples], samples)
            if isinstance(piece, Ref) and piece.name.startswith("$")
            else piece
            for piece in pieces
        ]

    def _define(self, wish: str, texts: Sequence[str], samples: Sequence[Sample]) -> Ref:
        wish = identifier(wish)
        known, plain = self._known.setdefault(wish, []), all(map(is_plain, texts))
        for name, axes, values in known:
            keys = (tuple(sample.params.get(axis, "\0") for axis in axes) for sample in samples)
            if all(values.get(key) == text for key, text in zip(keys, texts, strict=True)):
                return Ref(name, plain)
        axes = _deciding_axes(texts, samples)
        formula = self._formula(texts, samples, axes, escape, wish)
        if len(axes) == 1 and formula == f"{{{{ {axes[0]} }}}}":
            return Ref(axes[0], plain)
        # Two tables of numbers may well be the same by chance, and mean different things.
        is_telling = isinstance(formula, str) or all(isinstance(typed(text), str) for text in texts)
        alike = self.vars if is_telling else [name for name, _, _ in known]
        if same := next((name for name in alike if repr(self.vars[name]) == repr(formula)), None):
            return Ref(same, plain)
        # This happens when a variable keeps its last value after a loop.
        if known and plain and isinstance(formula, str):
            return Ref(wish, plain, formula)
        stem = f"{axes[0]}_{wish}" if len(axes) == 1 and wish in ("name", "value") else wish
        names = (f"{stem}_{number}" if number > 1 else stem for number in range(1, len(self._taken) + 2))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        self.vars[name] = formula
        axes = [
            axis for axis in samples[0].params if len({sample.params[axis] for sample in samples}) > 1 or axis in axes
        ]
        used = [axis for axis in axes if re.search(rf"\b{axis}\b", self._expanded(formula))]
        keys = (tuple(sample.params[axis] for axis in used) for sample in samples)
        known.append((name, used, dict(zip(keys, texts, strict=True))))
        return Ref(name, plain)

    def _expanded(self, formula: Any) -> str:
        """Returns a var's definition as text, followed by the definitions of all the vars that it uses."""
        text = repr(formula)
        return text + "".join(
            self._expanded(self.vars[name]) for name in re.findall(r"\{\{ (\w+) ", text) if name in self.vars
        )


def is_worth_sharing(value: str) -> bool:
    return len(value) >= _SHORTEST_SHARED and not value.startswith("-") and not re.search(r"[\s=]", value)


def begins_a_value(part: str, text: str) -> bool:
    return text.startswith(part) or f"={part}" in text or f" {part}" in text


def _with_derived_variables(
    texts: Sequence[str], samples: Sequence[Sample], names: Mapping[str, list[str]], *, may_be_whole: bool
) -> Pieces | None:
    """Tries to build a template that also uses variables the script computes, such as `name=$(basename $config)`.

    Returns `None` if no such template fits all the texts.
    """
    found = dict(names)
    for name, value in samples[0].variables.items():
        values = [sample.variables.get(name, "") for sample in samples] if value and value in texts[0] else []
        if len(set(values)) < 2 or values in found.values() or (values == list(texts) and not may_be_whole):
            continue
        is_simple = all(re.fullmatch(r"[^\s=-][^\s=]*", each) for each in values)
        if is_simple and len(_deciding_axes(values, samples)) == 1:
            found[f"${name}"] = values
    if len(found) == len(names):
        return None
    pieces, ends = _match(texts, dict(sorted(found.items(), key=lambda item: -sum(map(len, item[1])))))
    return pieces if all(end == len(text) for end, text in zip(ends, texts, strict=True)) else None


def _value(piece: str | Ref, names: Mapping[str, list[str]], row: int) -> str:
    return names[piece.name][row] if isinstance(piece, Ref) else piece


def _match(texts: Sequence[str], names: Mapping[str, list[str]]) -> tuple[Pieces, list[int]]:
    """Finds the longest template that fits the start of every text: `out/{{ model }}_` for `out/a_1` and `out/b_2`.

    Returns the template's pieces, and how many characters they cover in each text.
    """
    pieces: Pieces = []
    places = [0] * len(texts)
    while any(place < len(text) for place, text in zip(places, texts, strict=True)):
        name = next((name for name, values in names.items() if _stands_at(values, texts, places)), None)
        if name is not None:
            pieces.append(Ref(name, all(map(is_plain, names[name]))))
            places = [place + len(value) for place, value in zip(places, names[name], strict=True)]
            continue
        char = texts[0][places[0] : places[0] + 1]
        if not char or not all(text.startswith(char, place) for text, place in zip(texts, places, strict=True)):
            break
        if pieces and isinstance(pieces[-1], str):
            pieces[-1] += char
        else:
            pieces.append(char)
        places = [place + 1 for place in places]
    return pieces, places


def _stands_at(values: list[str], texts: Sequence[str], places: list[int]) -> bool:
    if not all(text.startswith(value, place) for value, text, place in zip(values, texts, places, strict=True)):
        return False
    if len(set(values)) > 1:
        return True
    # A fixed text must not be a chance part of a longer word or number.
    start, end = places[0], places[0] + len(values[0])
    before, after = texts[0][max(start - 1, 0) : start], texts[0][end : end + 2]
    if values[0].replace(".", "").isdigit():
        return not re.fullmatch(r"[0-9.]", before) and not re.match(r"\.?[0-9]", after)
    return not before.isalnum() and not after[:1].isalnum()


def _up_to_common_end(texts: Sequence[str], names: Mapping[str, list[str]]) -> list[str]:
    """Cuts off the path ending that all the texts share: `a/best.pt` and `b/best.pt` become `a` and `b`."""
    # The ending may contain variables, as in `/{{ model }}/best.pt`.
    backwards = {name: [value[::-1] for value in values] for name, values in names.items()}
    pieces, _ = _match([text[::-1] for text in texts], backwards)
    while pieces and not (isinstance(pieces[-1], str) and "/" in pieces[-1]):
        pieces.pop()
    if pieces and isinstance(last := pieces[-1], str):
        pieces[-1] = last[: last.rindex("/") + 1]
    lengths = (sum(len(_value(piece, names, row)) for piece in pieces) for row in range(len(texts)))
    middles = [text[: len(text) - length] for text, length in zip(texts, lengths, strict=True)]
    return middles if len(set(middles)) > 1 else list(texts)


def _deciding_axes(texts: Sequence[str], samples: Sequence[Sample]) -> list[str]:
    """Returns the axes that the texts depend on. For learning rates that are set per model, returns `["model"]`."""
    axes = list(samples[0].params)
    for axis in reversed(list(axes)):
        rest, seen = [other for other in axes if other != axis], dict[tuple[str, ...], str]()
        keys = (tuple(sample.params[other] for other in rest) for sample in samples)
        if all(seen.setdefault(key, text) == text for key, text in zip(keys, texts, strict=True)):
            axes = rest
    # Axes whose values appear in the texts come last, since a template can insert those without a `by` table.
    return sorted(
        axes, key=lambda axis: all(each.params[axis] in text for each, text in zip(samples, texts, strict=True))
    )


def flag_name(word: str) -> str:
    """Returns an argument's name: `--lr=0.1` gives `--lr`, and `Global.epochs=2` gives `epochs`."""
    return os.path.basename(word.partition("=")[0]).rpartition(".")[2]
