"""`$NAME` and `~/` in the values of `[env]`."""

import os
import re
from collections.abc import Mapping
from typing import Any

from tipc.matrix.expression import Values
from tipc.matrix.formula import choose, evaluate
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
    """`$NAME` expands in the text that the file wrote here, never in a value. `earlier` entries count too."""
    chosen = choose(formula, scope)
    if isinstance(chosen, str):
        pieces = [Raw(p) if isinstance(p, str) else p.evaluate(scope) for p in parse_template(chosen).pieces]
    else:
        pieces = [evaluate(chosen, scope)]
    texts = [as_text(piece) for piece in pieces]
    if any("\0" in text for text in texts):
        raise BadValue("this cannot hold a NUL character")
    marked = "".join(piece if isinstance(piece, Raw) else f"\0{index}\0" for index, piece in enumerate(pieces))
    return _VALUE.sub(lambda match: texts[int(match[1])], _expand(marked, earlier))


def _expand(text: str, earlier: Mapping[str, str]) -> str:
    def replacement(match: re.Match[str]) -> str:
        if match["home"]:  # as in bash, at the start and after each colon of a list like PATH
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

    return _VARIABLE.sub(replacement, text)
