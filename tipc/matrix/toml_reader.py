"""TOML text to a `Matrix`."""

import re
from pathlib import PurePath
from typing import Any

import tomlkit
from tomlkit.exceptions import ParseError, TOMLKitError
from tomlkit.items import Float, Integer, Item

from tipc.errors import Fault, MatrixError
from tipc.matrix.model import Matrix, from_table
from tipc.matrix.origin import Origin
from tipc.matrix.toml_lines import KeyLines
from tipc.matrix.values import TypedFloat, typed_int

_ADVICE = {
    r"^\s*```": "remove the Markdown fence",
    r"[\u2018\u2019\u201c\u201d]": "use straight quotes",
    r"^[^\"'#]*[\u00a0\u3000-\u303f\uff01-\uff5e]": "the line holds a space or punctuation that is not ASCII",
    r"[=\[,]\s*(True|False)\b": "TOML spells them true and false",
    r'"[^"]*\\[^"\\btnfru]': "put text with backslashes in 'single quotes'",
    r"^\s*[\w.-]+\s*:": "write key = value",
    r"=\s*(?!true|false)[A-Za-z./$]": "put text in quotes",
}


def read_toml(text: str, file: str) -> Matrix:
    try:
        table = {"name": PurePath(file).stem, **_unwrap(tomlkit.parse(text))}
    except (TOMLKitError, RecursionError) as error:
        raise MatrixError(_syntax_fault(text, file, error)) from None
    return from_table(table, Origin(file, KeyLines(text)))


def _unwrap(item: Any) -> Any:
    if isinstance(item, dict):
        return {str(key): _unwrap(value) for key, value in item.items()}
    if isinstance(item, list):
        return [_unwrap(value) for value in item]
    if isinstance(item, Float):
        return TypedFloat(item.as_string())
    if isinstance(item, Integer):
        return typed_int(item.unwrap(), item.as_string())
    return item.unwrap() if isinstance(item, Item) else item


def _syntax_fault(text: str, file: str, error: Exception) -> Fault:
    import tomllib

    line = error.line if isinstance(error, ParseError) else 1
    # tomlkit places a repeated key late or not at all.
    try:
        tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as exact:
        if "already exists" in str(error) and (place := re.search(r"at line (\d+)", str(exact))):
            line = int(place[1])
    source = "".join(text.split("\n")[line - 1 : line])[:1000]
    advice = next((f"; {advice}" for pattern, advice in _ADVICE.items() if re.search(pattern, source)), "")
    reason = re.sub(r"\.? at line \d+ col \d+$", "", str(error))
    return Fault(file, line, f"broken TOML: {reason}{advice}")
