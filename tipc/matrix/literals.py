"""Catches comparisons that can never come true, as in `gpu == 0` where the axis holds the text "0"."""

import re
from collections.abc import Iterator

from tipc.errors import suggest
from tipc.matrix.spec import MatrixSpec

# A quoted text that is no part of a comparison is matched too, so that nothing inside it is.
_COMPARISON = re.compile(
    r"""(?<![\w.|])(?<!\|\ )(?P<name>[A-Za-z_]\w*) \s* [=!]= \s*
        (?: '(?P<single>[^'\\]*)' | "(?P<double>[^"\\]*)" | (?P<bare>-?[0-9.]+|[Tt]rue|[Ff]alse) )
        (?=\s*(?:$|\)|(?:and|or|else)\b))
      | '[^']*' | "[^"]*" """,
    re.VERBOSE,
)


def hopeless_comparisons(expression: str, spec: MatrixSpec) -> Iterator[str]:
    for match in _COMPARISON.finditer(expression):
        name, text = match["name"], match["single"] or match["double"] or match["bare"] or ""
        if name == "mode" and spec.modes and text not in spec.modes:
            yield f"unknown mode {text!r}{suggest(text, spec.modes)}"
        elif name in spec.axis_of and isinstance(axis := spec.axes[spec.axis_of[name]], list):
            values = [value.get(name) if isinstance(value, dict) else value for value in axis]
            alike = [value for value in values if str(value).lower() == text.lower()]
            if alike and all(isinstance(value, str) == bool(match["bare"]) for value in alike):
                yield f"`{match[0]}` compares text with what is not text; write {alike[0]!r}"
