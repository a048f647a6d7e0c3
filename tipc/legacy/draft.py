"""Collects a matrix's vars, axes and steps while a legacy config is being translated."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from tipc.errors import closest
from tipc.legacy.config import NULL, Config, is_null
from tipc.legacy.words import ALWAYS, NEVER, Condition, Sweep, Word, Words, only, reference, to_command
from tipc.matrix.overrides import Overrides
from tipc.matrix.template import escape
from tipc.script.scalars import typed


class Draft:
    def __init__(self, config: Config, cpu: bool, overrides: Overrides) -> None:
        self.config, self.cpu, self.overrides = config, cpu, overrides
        self.vars: dict[str, Any] = {}
        self.axes: dict[str, list[Any]] = {}
        self.steps: dict[str, dict[str, Any]] = {}
        self.serial = False
        self._sweeps: dict[str, Sweep] = {}

    def var(self, name: str, formula: Any, *, raw: bool = False) -> str:
        """Adds a var to the matrix, and returns `{{ name }}` for use in a command."""
        self.vars[name] = formula
        return "{{ " + name + (" | raw }}" if raw else " }}")

    def pick(self, name: str, sweep: Sweep, choose: Callable[[str], str]) -> str:
        """Adds a var whose value depends on an axis, and returns `{{ name }}` for use in a command.

        `sweep` is the axis, and `choose` gives the var's value for each value of the axis. If `choose` always gives
        the same text, that text is returned and no var is added.
        """
        texts = {value: choose(value) for value in sweep.values}
        if len(set(texts.values())) <= 1:
            return escape(next(iter(texts.values()), ""))
        self.vars[name] = {"by": sweep.name, **{value: escape(text) for value, text in texts.items()}}
        return reference(name, texts.values())

    def listed(self, slot: str, name: str) -> list[str]:
        """Returns the distinct values on a config's line, such as `fp32|fp16`, or those given with `--set NAME=...`."""
        values = self.config.values(slot)
        if len(unique := list(dict.fromkeys(values))) < len(values):
            self.config.warn(slot, "a value is repeated; tipc runs it once")
        # `--set` is applied here, so that the driver's rules, such as no fp16 without TensorRT, cover its values.
        if not self.overrides.get(name):
            return unique
        spelt = {"true": "True", "false": "False"} if {"True", "False"} & set(unique) else {}
        return list(dict.fromkeys(spelt.get(text.lower(), text) for text in self.overrides[name]))

    def sweep(self, slot: str) -> Sweep:
        if slot not in self._sweeps:
            self._sweeps[slot] = Sweep(slot, values := self.listed(slot, slot))
            if not values and self.config.has(slot) and not self.config.has_error(slot):
                self.config.warn(slot, "with no value here, the driver's loop runs no command; write null to omit it")
            for value in values:
                self.check_spelling(slot, value)
        return self._sweeps[slot]

    def check_spelling(self, slot: str, value: str) -> None:
        if len(value) in (4, 5) and value not in ("True", "False", NULL) and (meant := _boolean_meant(value)):
            self.config.warn(slot, f"`{value}` is neither True nor False to the driver; did you mean {meant}?")

    def flag(self, slot: str, value: str | None = None) -> Words:
        """Returns the argument `key=value` for a config's line `key:value`, or nothing if either part is `null`.

        If `value` is given, it is used instead of the value on the line.
        """
        key = self.config.key(slot)
        text = escape(self.config.value(slot)) if value is None else value
        if key == NULL or is_null(text):
            return []
        is_whole = value is None or not self.config.is_set(slot)
        return [Word(f"{escape(key)}={text}", ALWAYS, (slot,) if is_whole else ())]

    def swept_flag(self, slot: str, sweep: Sweep | None = None) -> Words:
        sweep = sweep or self.sweep(slot)
        words = [word._replace(slots=(slot,)) for word in self.flag(slot, sweep.text)]
        return only(~sweep.is_(NULL), words)

    def forced_flag(self, slot: str, value: str) -> Words:
        """Returns the argument `key=value` for a config's line, even if the key or value is `null`.

        Usually `null` means "leave the argument out", but for some lines the bash drivers pass it anyway.
        """
        return [Word(f"{escape(self.config.key(slot))}={value}", ALWAYS, (slot,))]

    def per_mode(self, name: str, values: dict[str, str], modes: Sequence[str]) -> tuple[str, Condition]:
        """Adds a var whose value depends on the mode, such as the number of epochs.

        Returns `{{ name }}`, and a condition for using it. The condition is false in the modes that `values` lacks.
        """
        if not values:
            return "", NEVER
        table = {mode: typed(escape(value)) for mode, value in values.items()}
        is_complete = len(values) == len(modes)
        if is_complete and len(set(values.values())) == 1:
            self.vars[name] = table[modes[0]]
        else:
            self.vars[name] = {"by": "mode", **table} | ({} if is_complete else {"default": ""})
        return reference(name, values.values()), ALWAYS if is_complete else Condition(f"{name} != ''", f"{name} == ''")

    def script(self, slot: str) -> str:
        """Returns the command on a config's line, such as `tools/train.py -c det.yml`, or "" for `null`."""
        text = self.config.value(slot)
        if self.cpu:
            text = re.sub(r"(?<=device[ =])gpu\b", "cpu", re.sub(r"(?<=use[_-]gpu[ =])[Tt]rue\b", "False", text))
        return "" if is_null(text) else text

    def script_words(self, slot: str) -> Words:
        return [Word(escape(script), ALWAYS, (slot,))] if (script := self.script(slot)) else []

    def words(self, order: str, given: dict[str, Words]) -> Words:
        """Builds a command's arguments from their names, which `order` lists, as in "use_gpu save epochs".

        `given` has ready-made arguments for some names. The rest come from the config: for `epochs`, the line
        `--epochs:2` gives `--epochs=2`.
        """
        return [word for name in order.split() for word in (given[name] if name in given else self.flag(name))]

    def add_step(self, name: str, words: Words, over: Sequence[Sweep] = (), **keys: Any) -> None:
        self.config.used.update(slot for word in words for slot in word.slots)
        axes = [self.add_axis(sweep) for sweep in over if sweep.is_axis]
        when: Condition = keys.pop("when", ALWAYS)
        step = {key: value for key, value in keys.items() if value}
        if axes or "needs" not in step:
            step["over"] = axes
        if when != ALWAYS:
            step["when"] = when.text
        self.steps[name] = {**step, "run": to_command(words)}

    def add_axis(self, sweep: Sweep) -> str:
        if sweep.name == "gpu" and "device" in self.axes:
            return "device"
        self.axes[sweep.name] = sweep.typed
        return sweep.name


def _boolean_meant(value: str) -> str | None:
    is_likely = len(set(value.lower()) - set("truefals")) <= 1
    return closest(value, ("True", "False")) if is_likely and value.isalpha() else None
