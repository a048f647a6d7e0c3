"""Applies `--set`, `--python` and `--append` to a matrix."""

import os
import re
from typing import Any

from tipc.errors import TipcError, listing, suggest
from tipc.loading.options import LoadOptions
from tipc.matrix.kinds import several
from tipc.matrix.overrides import override
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.template import escape
from tipc.matrix.validate import validate
from tipc.model.values import BadValue
from tipc.shell.position import unclosed
from tipc.shell.words import starts_with_operator, without_last_comment


class Changes:
    def __init__(self, options: LoadOptions) -> None:
        self._overrides = options.overrides
        self._appends: dict[str, list[str]] = {}
        self._steps: dict[str, None] = {}  # These are the steps of every matrix so far.
        for text in options.appends:
            step, equals, words = text.partition("=")
            if not equals or not words.strip() or not re.fullmatch(r"\w[\w.-]*", step.strip()):
                raise TipcError(f"--append: {text!r} is not STEP=WORDS")
            if opener := unclosed(words):
                raise TipcError(f"--append: the {opener} in {words!r} is never closed")
            self._appends.setdefault(step.strip(), []).append(escape(words.strip()))

    def apply(self, matrix: MatrixSpec, *, is_recorded: bool) -> MatrixSpec:
        if is_recorded:
            self._refuse_new_values(matrix)
        overrides = dict(self._overrides)
        if "python" in overrides and "python" in matrix.vars and any("cwd" in step for step in matrix.steps.values()):
            overrides["python"] = list(map(anchored, overrides["python"]))
        matrix = override(matrix, overrides)
        self._steps |= dict.fromkeys(matrix.steps)
        if self._appends.keys().isdisjoint(matrix.steps):
            return matrix
        steps = {
            name: {**step, "run": _appended(step["run"], self._appends[name])} if name in self._appends else step
            for name, step in matrix.steps.items()
        }
        return validate({**matrix.table, "steps": steps}, matrix.origin)

    def require_all_used(self) -> None:
        for step in self._appends:
            if step not in self._steps:
                raise TipcError(f"--append: there is no step {step!r}{suggest(step, self._steps)}")

    def _refuse_new_values(self, matrix: MatrixSpec) -> None:
        """Refuses a `--set` that gives an axis a new value, if the matrix was recorded from a driver script.

        The recording does not show which commands the driver would run for that value.
        """
        for name, texts in self._overrides.items():
            known = [str(value) for value in matrix.axes.get(name, ())]
            for text in (text for text in texts if known and text.lower() not in map(str.lower, known)):
                message = f"--set {name}: the driver was recorded with {listing(known)}; use --edit for {text!r}"
                raise matrix.origin.error(BadValue(message))


def anchored(interpreter: str) -> str:
    """Makes an interpreter's relative path absolute, so that it also works in a step with a `cwd`."""
    program, space, options = (interpreter, "", "") if os.path.exists(interpreter) else interpreter.partition(" ")
    if "/" not in program or os.path.isabs(program) or not os.path.exists(program):
        return interpreter
    # The last symbolic link is not resolved, since Python finds its virtual environment through it.
    folder, name = os.path.split(program)
    return os.path.join(os.path.realpath(folder), name) + space + options


def _appended(run: Any, words: list[str]) -> list[Any]:
    """Adds arguments to a command. In `["train.py", "&& cp a b"]`, they go after `train.py` and before the `&&`."""
    parts = several(run)
    texts = [part if isinstance(part, str) else part["arg"] for part in parts]
    end = next((index for index, text in enumerate(texts) if index and starts_with_operator(text)), len(parts))
    # After a line break or a comment, the words would not be arguments.
    last = without_last_comment(texts[end - 1])
    return [
        *parts[: end - 1],
        last if isinstance(parts[end - 1], str) else {**parts[end - 1], "arg": last},
        *words,
        *parts[end:],
    ]
