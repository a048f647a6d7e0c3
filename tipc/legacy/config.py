"""Looks up a config's lines by name, such as `epochs`, and collects the errors and warnings about them."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from tipc.errors import Fault, closest, suggest
from tipc.legacy.alignment import align
from tipc.legacy.layout import Layout
from tipc.legacy.lines import Line, foreign_punctuation
from tipc.shell.position import unclosed
from tipc.shell.quoting import is_plain

NULL = "null"
TRAINING_MODES = ("lite_train_lite_infer", "lite_train_whole_infer", "whole_train_whole_infer")
INFER_MODE = "whole_infer"
UNSUPPORTED_MODES = ("benchmark_train", "klquant_whole_infer")
_ALL_MODES = (*TRAINING_MODES, INFER_MODE, *UNSUPPORTED_MODES)


def is_null(text: str) -> bool:
    return text in (NULL, "")


class Config:
    def __init__(self, file: str, lines: list[Line], layout: Layout) -> None:
        self.file, self._all = file, lines
        placed, self._rest, problems = align(lines, layout)
        self._lines = {
            slot.name: line for slot, line in zip(layout.slots, placed, strict=True) if line and not line.is_marker
        }
        self.faults = dict.fromkeys(Fault(file, number, message) for number, message in problems)
        self.used: set[str] = set()  # The matrix uses the lines of these slots.
        self.partly_used: set[str] = set()
        for line in takewhile(lambda line: not line.is_header, self._rest):
            if line.value not in (NULL, "", "False"):
                self._report(line, f"the driver does not read this far, so it ignores `{line.key}`", warning=True)
        for above, line in pairwise(self._rest):
            if above.key == "=to_static_train_benchmark_params" and not line.is_marker:
                self._lines["to_static"] = line
        for name, line in self._lines.items():
            self._check_punctuation(name, line)

    def has(self, slot: str) -> bool:
        return slot in self._lines

    def number(self, slot: str) -> int | None:
        return self._lines[slot].number if slot in self._lines else None

    def key(self, slot: str) -> str:
        return self._lines[slot].key if self.has(slot) else NULL

    def value(self, slot: str) -> str:
        """Returns the value on a single-valued line, such as `python3.7` for `python:python3.7`.

        A value of `null` is returned as the text "null".
        """
        text = self._lines[slot].value if self.has(slot) else ""
        if (slot == "python" or "\uff5c" in text) and (problem := foreign_punctuation(text)):
            self.error(slot, problem)
        if "|" in text:
            self.warn(slot, "this line takes one value, and the driver turns its | into a space")
        return self._shell_text(slot, text.replace("|", " "))

    def values(self, slot: str) -> list[str]:
        """Returns the line's values, which `|` separates."""
        text = self._lines[slot].value if self.has(slot) else ""
        if problem := foreign_punctuation(text):
            self.error(slot, problem)
            return []
        items = [item.strip() for item in text.removesuffix("|").split("|")] if text else []
        if "" in items:
            self.error(slot, "a value is missing next to a |; write null there, or remove the |")
        return [self._shell_text(slot, item) for item in items if item]

    def per_mode(
        self, slot: str, modes: Sequence[str], otherwise: str | None = "leaves the flag out"
    ) -> dict[str, str]:
        """Parses a line with a value for each mode, as in `mode_a=2|mode_b=300`, into a dict by mode.

        Modes with no value are left out of the dict.
        """
        key, found, lost = self.key(slot), dict[str, str](), False
        for item in self.values(slot):
            mode, equals, value = (part.strip() for part in item.partition("="))
            if equals and mode in _ALL_MODES:
                lost |= mode in found or mode not in modes
                found.setdefault(mode, value)
            elif item != NULL:
                lost = True
                if equals or closest(mode, _ALL_MODES):
                    self.warn(slot, f"the driver ignores `{item}`: {mode!r} is no mode{suggest(mode, _ALL_MODES)}")
                else:
                    advice = f"this line takes a value per mode, as in {key}:{modes[0]}={item}"
                    self.warn(slot, f"the driver ignores `{item}`: {advice}", modes)
        if found and otherwise and key != NULL and (absent := [mode for mode in modes if mode not in found]):
            self.warn(slot, f"`{key}` has no value for {' or '.join(absent)}, so the driver {otherwise}", absent)
        if lost:
            self.partly_used.add(slot)
        return {mode: found[mode] for mode in modes if not is_null(found.get(mode, ""))}

    def is_set(self, slot: str) -> bool:
        return self.has(slot) and not is_null(self._lines[slot].value)

    def has_error(self, slot: str) -> bool:
        return any(fault.line == self.number(slot) and not fault.warning for fault in self.faults)

    def error(self, slot: str, message: str) -> None:
        if slot in self._lines:  # A missing line has been reported already.
            self._report(self._lines[slot], message, warning=False)

    def warn(self, slot: str, message: str, modes: Sequence[str] = ()) -> None:
        if slot in self._lines:
            self._report(self._lines[slot], message, True, modes)

    def leftovers(self) -> list[str]:
        """Returns the config's lines that the matrix does not fully use. `tipc convert` keeps them as comments."""
        used = {self._lines[slot].number for slot in self.used - self.partly_used if slot in self._lines}
        rest = set(self._rest)
        return [
            f"[{line.key[1:]}]" if line.is_header else line.text
            for line in self._all
            if line.number not in used
            and line.text.strip("#")
            and (line in rest if line.is_header else not is_null(line.value) or ":" not in line.text)
        ]

    def _report(self, line: Line, message: str, warning: bool, modes: Sequence[str] = ()) -> None:
        self.faults[Fault(self.file, line.number, message, warning, tuple(modes))] = None

    def _check_punctuation(self, slot: str, line: Line) -> None:
        if problem := foreign_punctuation(line.text.removesuffix(line.value)):
            self.error(slot, problem)
        elif line.key == line.text and " " in line.text and not line.key.startswith("-"):
            self.error(slot, "a colon is missing between the key and the value")
        elif line.key == NULL and not is_null(line.value):
            self.warn(slot, f"the key is null, so the driver ignores `{line.value}`")

    def _shell_text(self, slot: str, text: str) -> str:
        if not is_plain(text) and (opener := unclosed(text)):
            self.error(slot, f"the {opener} on this line is never closed")
        return text
