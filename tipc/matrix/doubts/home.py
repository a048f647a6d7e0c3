"""A `~/` that stays text, where its author will have meant the home folder."""

import re
from collections.abc import Iterator
from typing import Any

from tipc.matrix.expression import ExpressionText
from tipc.matrix.formula import leaves
from tipc.matrix.keys import STEP
from tipc.matrix.kinds import Command
from tipc.matrix.settings import all_settings
from tipc.matrix.shell import Position, advance
from tipc.matrix.spec import MatrixSpec, names_read
from tipc.matrix.template import parse_template
from tipc.model.values import BadValue

_IN_COMMAND = re.compile(r"""(?:(?<![^\s=(;&|<>])["']|(?<!\S)--?[\w.-]+=)(?=~/)""")
_READS_IT_AGAIN = re.compile(r"\b(?:ssh|scp|rsync|eval|trap)\s|sh\s+-\w*c\s")


def unexpanded_homes(spec: MatrixSpec) -> Iterator[BadValue]:
    for top in ("vars", "axes"):
        for name, written in spec.table.get(top, {}).items():
            for path, column, value in _values(name, written):
                if isinstance(value, str) and value.startswith("~/") and not _is_only_pasted(spec, column):
                    advice = "give the path in full, or move the ~/ to the command or path key that uses it"
                    yield BadValue(f"the ~ of {value!r} stays text here; {advice}", (top, name, *path))
                    break
    for name, step in spec.steps.items():
        for path, setting in STEP.settings(step):
            is_command = isinstance(STEP.keys[str(path[0])].kind, Command) and not isinstance(setting, ExpressionText)
            if is_command and isinstance(setting, str) and "~/" in setting and _has_plain_tilde(setting):
                message = (
                    "bash leaves ~/ as it is in quotes and after --option=; write $HOME/, bare or in double quotes"
                )
                yield BadValue(message, ("steps", name, *path))


def _values(name: str, written: Any) -> Iterator[tuple[tuple[Any, ...], str, Any]]:
    if isinstance(written, list) and written and isinstance(written[0], dict):
        return (((index,), column, value) for index, row in enumerate(written) for column, value in row.items())
    return ((path, name, value) for path, value in leaves(written))


def _is_only_pasted(spec: MatrixSpec, name: str) -> bool:
    """With `| raw`, bash sees the ~ and expands it."""
    uses = [
        piece.source
        for _, setting in all_settings(spec)
        if not isinstance(setting, ExpressionText) and name in names_read(setting)
        for _, leaf in leaves(setting)
        if isinstance(leaf, str)
        for piece in parse_template(leaf).pieces
        if not isinstance(piece, str) and name in piece.names
    ]
    return bool(uses) and all(re.search(r"\|\s*raw$", source) for source in uses)


def _has_plain_tilde(command: str) -> bool:
    text = "".join(piece if isinstance(piece, str) else "x" for piece in parse_template(command).pieces)
    if _READS_IT_AGAIN.search(text):
        return False
    position, done = Position(), 0
    for match in _IN_COMMAND.finditer(text):
        position, done = advance(position, text[done : match.start()]), match.start()
        if position.nesting[-1:] in ((), ("(",)):  # and not within other quotes, a comment or a here-document
            return True
    return False
