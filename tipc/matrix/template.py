"""Parses and fills in text that has `{{ expressions }}` in it."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from tipc.matrix.expression import Expression, Values, parse_expression
from tipc.matrix.limits import check_size
from tipc.matrix.words import as_text
from tipc.model.values import BadValue

# Before Python 3.11.5, `(?:…)*+` can match wrongly, so patterns here use an atomic group, `(?>(?:…)*)`.
_PLACEHOLDER = re.compile(r"""\{\{((?>(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^'"}]|\}(?!\}))*))\}\}""", re.DOTALL)
_BRACES = "{{ '{{' }}"


class Template(NamedTuple):
    pieces: tuple[str | Expression, ...]
    names: frozenset[str]

    def evaluate(self, values: Values) -> Any:
        """Fills in the template. A lone expression keeps its type, so `"{{ 2 * 8 }}"` gives the number 16."""
        if len(self.pieces) == 1 and not isinstance(only := self.pieces[0], str):
            return only.evaluate(values)
        texts, inserted = [], 0
        for piece in self.pieces:
            if not isinstance(piece, str):
                piece = as_text(piece.evaluate(values))
                check_size(inserted := inserted + len(piece))
            texts.append(piece)
        return "".join(texts)


@lru_cache(maxsize=4096)
def parse_template(text: str) -> Template:
    pieces: list[str | Expression] = []
    names: set[str] = set()
    position = 0
    while (start := text.find("{{", position)) >= 0:
        if not (match := _PLACEHOLDER.match(text, start)):
            raise BadValue(f"{text[start : start + 30]!r} has no closing }}}}; for plain braces write {_BRACES}")
        expression = parse_expression(match[1])
        pieces += [text[position:start], expression]
        names |= expression.names
        position = match.end()
    return Template(tuple(piece for piece in (*pieces, text[position:]) if piece), frozenset(names))


def escape(text: str) -> str:
    """Escapes the braces in `text`, so that it can be used as a template and comes out unchanged."""
    return text.replace("{{", _BRACES)
