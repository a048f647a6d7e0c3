"""Parses one TOML file, and explains its syntax errors."""

import re
import tomllib
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from tipc.errors import Fault, MatrixError
from tipc.masking import MASK, Masker, is_secret_name
from tipc.matrix.toml_source import Source
from tipc.model.values import TypedFloat, TypedInt

_ADVICE = {
    r"^\s*```": "remove the Markdown fence",
    r"[\u2018\u2019\u201c\u201d]": "use straight quotes",
    r"^[^\"'#]*[\u00a0\u3000-\u303f\uff01-\uff5e]": "the line holds a space or punctuation that is not ASCII",
    r"[=\[,]\s*(True|False)\b": "TOML spells them true and false",
    r'"[^"]*\\[^"\\btnfru]': "put text with backslashes in 'single quotes'",
    r"^\s*[\w.-]+\s*:": "write key = value",
    r"=\s*(?!true|false)[A-Za-z./$]": "put text in quotes",
}


class Document(NamedTuple):
    file: str
    table: dict[str, Any]
    source: Source


def parse_document(text: str, file: str) -> Document:
    # tomlkit keeps spellings too, but its time grows with the square of a table's dotted keys.
    try:
        table = tomllib.loads(text, parse_float=TypedFloat)
    except (ValueError, RecursionError) as error:
        raise MatrixError(_syntax_fault(text, file, error)) from None
    source = Source(text)
    for (*way, last), spelling in source.odd_integers().items():
        with suppress(LookupError, TypeError):  # Validation refuses the nested [[table]] that causes this.
            holder: Any = reduce(getitem, way, table)  # type: ignore[arg-type]
            holder[last] = TypedInt(holder[last], spelling)
    return Document(file, table, source)


def _syntax_fault(text: str, file: str, error: Exception) -> Fault:
    reason, _, place = str(error).partition(" (at ")
    lines = text.rstrip().split("\n")
    number = int(place.split()[1].rstrip(",")) if place.startswith("line") else len(lines)
    line = "".join(lines[number - 1 : number]).strip(" \t")[:1000]
    advice = next((f"; {advice}" for pattern, advice in _ADVICE.items() if re.search(pattern, line)), "")
    if reason.startswith(("Cannot overwrite", "Cannot declare", "Duplicate")):
        advice = "; a key or table is given twice"
    return Fault(
        file, number, f"broken TOML in `{_without_secrets(line)[:60]}`: {reason[0].lower()}{reason[1:]}{advice}"
    )


def _without_secrets(line: str) -> str:
    """Masks the secrets in a line of broken TOML.

    Everything after a secret's name is masked, since a broken line does not show where the value ends.
    """
    key = next((key for key in re.finditer(r"""(\w+)["']?\s*[=:]\s*""", line) if is_secret_name(key[1])), None)
    return Masker({})(line[: key.end()] + MASK if key else line)
