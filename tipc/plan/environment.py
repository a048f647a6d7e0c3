"""`$NAME` in the values of `[env]`."""

import os
import re
from collections.abc import Mapping
from typing import Any

from tipc.matrix.expression import Raw, Values, as_text
from tipc.matrix.formula import choose, evaluate
from tipc.matrix.template import parse_template
from tipc.matrix.values import BadValue

_VARIABLE = re.compile(
    r"\$(?:(?P<bare>[A-Za-z_]\w*) | \{(?P<name>[A-Za-z_]\w*)(?::(?P<sign>[-+])(?P<text>(?:\$\{\w+\}|[^{}])*))?\}"
    r"| (?P<other>[$({]))",
    re.ASCII | re.VERBOSE,
)


def variable_value(formula: Any, scope: Values, earlier: Mapping[str, str]) -> str:
    """`$NAME` expands in the text that the file wrote here, never in a value. `earlier` entries count too."""
    chosen = choose(formula, scope)
    if isinstance(chosen, str):
        pieces = (Raw(p) if isinstance(p, str) else p.evaluate(scope) for p in parse_template(chosen).pieces)
        text = "".join(_expand(piece, earlier) if isinstance(piece, Raw) else as_text(piece) for piece in pieces)
    else:
        text = as_text(evaluate(chosen, scope))
    if "\0" in text:
        raise BadValue("this cannot hold a NUL character")
    return text


def _expand(text: str, earlier: Mapping[str, str]) -> str:
    def replacement(match: re.Match[str]) -> str:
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
