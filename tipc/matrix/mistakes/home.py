"""Reports a `~/` that would not be expanded, though its author probably meant the home folder."""

import re
from collections.abc import Iterator
from typing import Any

from tipc.matrix.expression import ExpressionText
from tipc.matrix.formula import leaves
from tipc.matrix.keys import STEP
from tipc.matrix.kinds import CommandKind
from tipc.matrix.settings import all_settings
from tipc.matrix.spec import MatrixSpec, names_read
from tipc.matrix.template import parse_template
from tipc.model.values import BadValue
from tipc.shell.tilde import has_unexpanded_tilde, is_read_again


def unexpanded_homes(spec: MatrixSpec) -> Iterator[BadValue]:
    for top in ("vars", "axes"):
        for name, written in spec.table.get(top, {}).items():
            for path, column, value in values_of(name, written):
                if is_home(value) and not _says_what_it_means(spec, column):
                    advice = f"give the path in full, or write {{{{ {column} | raw }}}} for bash to expand it"
                    message = f"the ~ of {value!r} stays text; {advice}, or {{{{ {column} | string }}}} to keep it"
                    yield BadValue(message, (top, name, *path))
                    break
    for name, step in spec.steps.items():
        for path, setting in STEP.settings(step):
            is_command = isinstance(STEP.keys[str(path[0])].kind, CommandKind) and not isinstance(
                setting, ExpressionText
            )
            if is_command and isinstance(setting, str) and has_plain_tilde(setting):
                message = r"bash leaves ~/ as it is in quotes and after --option=; write $HOME/, or \~/ to keep it"
                yield BadValue(message, ("steps", name, *path))


def is_home(value: object) -> bool:
    return isinstance(value, str) and value.startswith("~/")


def values_of(name: str, written: Any) -> Iterator[tuple[tuple[Any, ...], str, Any]]:
    if isinstance(written, list) and written and isinstance(written[0], dict):
        return (((index,), column, value) for index, row in enumerate(written) for column, value in row.items())
    return ((path, name, value) for path, value in leaves(written))


def _says_what_it_means(spec: MatrixSpec, name: str) -> bool:
    """Says whether every use of the var or axis `name` makes clear what should happen to a leading `~/`.

    For example, `{{ data | string }}` keeps the `~` as text, and `{{ data | raw }}` lets bash expand it.
    """
    uses = [
        # The `~` also expands in a command that a second shell reads.
        re.search(r"\|\s*(raw|string)$", piece.source) or is_read_again(leaf)
        for _, setting in all_settings(spec)
        if not isinstance(setting, ExpressionText) and name in names_read(setting)
        for _, leaf in leaves(setting)
        if isinstance(leaf, str)
        for piece in parse_template(leaf).pieces
        if not isinstance(piece, str) and name in piece.names
    ]
    return bool(uses) and all(uses)


def has_plain_tilde(command: str) -> bool:
    if "~/" not in command:
        return False
    text = "".join(piece if isinstance(piece, str) else "x" for piece in parse_template(command).pieces)
    return has_unexpanded_tilde(text)
