"""Expands `$NAME` and `~/` in the values of `[env]`."""

import os
import re
from collections.abc import Mapping
from typing import Any

from tipc.matrix.expression import Values
from tipc.matrix.formula import choose, evaluate
from tipc.matrix.limits import check_size
from tipc.matrix.template import parse_template
from tipc.matrix.words import Raw, as_text
from tipc.model.values import BadValue

_VARIABLE = re.compile(
    r"\$(?:(?P<bare>[A-Za-z_]\w*) | \{(?P<name>[A-Za-z_]\w*)(?::(?P<sign>[-+])(?P<text>(?:\$\{\w+\}|[^{}])*))?\}"
    r"| (?P<other>[$({])) | (?<![^:])(?P<home>~)(?=/|\Z)",
    re.ASCII | re.VERBOSE,
)
# While the text is expanded, each value in it is replaced by its number between two NULs, which no text may hold.
_VALUE = re.compile(r"\0([0-9]+)\0")


def variable_value(formula: Any, scope: Values, earlier: Mapping[str, str]) -> str:
    """Returns the value of one `[env]` variable, with `$NAME` and `~/` expanded.

    `$NAME` is looked up first in `earlier`, the variables above this one, and then in tipc's own environment.
    """
    chosen = choose(formula, scope)
    if not isinstance(chosen, str):
        return _checked(as_text(evaluate(chosen, scope)))
    marked, texts, inserted = [], list[str](), 0
    for piece in parse_template(chosen).pieces:
        value = Raw(piece) if isinstance(piece, str) else piece.evaluate(scope)
        text = _checked(as_text(value))
        check_size(inserted := inserted + (0 if isinstance(piece, str) else len(text)))
        # A `$` in a value that `{{ }}` inserts stays text, unless the template uses `| raw`.
        marked.append(text if isinstance(value, Raw) else f"\0{len(texts)}\0")
        texts.append(text)
    return _VALUE.sub(lambda match: texts[int(match[1])], _expand("".join(marked), earlier))


def _checked(text: str) -> str:
    if "\0" in text:
        raise BadValue("this cannot hold a NUL character")
    return text


def _expand(text: str, earlier: Mapping[str, str]) -> str:
    inserted = 0

    def counted(match: re.Match[str]) -> str:
        nonlocal inserted
        check_size(inserted := inserted + len(value := replacement(match)))
        return value

    def replacement(match: re.Match[str]) -> str:
        if match["home"]:  # As in bash, `~` expands at the start and after each colon.
            return earlier.get("HOME") or os.path.expanduser("~")
        if match["other"] == "$":
            return "$"
        if match["other"]:
            raise BadValue("only $NAME, ${NAME}, ${NAME:-text} and ${NAME:+text} expand here; $$ writes a $")
        name = match["bare"] or match["name"]
        value = earlier.get(name, os.environ.get(name, ""))
        if match["sign"] == ("+" if value else "-"):
            return _expand(match["text"], earlier)
        return value

    return _VARIABLE.sub(counted, text)
