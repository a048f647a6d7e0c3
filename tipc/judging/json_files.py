"""Reads JSON and JSON Lines, and finds the values under a dotted key."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tipc.judging.files import Checkpoint, Unusable, opened

_SPACE = re.compile(r"\s*")
_INDEX = re.compile(r"(-?[0-9]{1,9})(?:\.|$)")


def documents(path: str, name: str, checkpoint: Checkpoint, start: int = 0) -> Iterator[Any]:
    """Yields the one value of a JSON file, or each value of a JSON Lines file, starting at byte `start`."""
    with opened(path, name) as file:
        file.seek(start)
        try:
            text = file.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Unusable(f"{name} is not JSON, as it is not UTF-8 text") from None

    # These hooks also let other threads run, which the parser by itself would not do until it had finished.
    def to_float(digits: str) -> float:
        checkpoint()
        return float(digits)

    def to_int(digits: str) -> float:
        checkpoint()
        return int(digits) if len(digits) < 300 else float(digits)

    decode = json.JSONDecoder(parse_float=to_float, parse_int=to_int).raw_decode
    if (place := _past_space(text, 0)) == len(text):
        raise Unusable(f"{name} is empty")
    while place < len(text):
        checkpoint()
        try:
            value, place = decode(text, place)
        except json.JSONDecodeError as error:
            raise Unusable(
                f"{name} is not valid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}"
            ) from None
        except RecursionError:
            raise Unusable(f"{name} is nested too deeply") from None
        place = _past_space(text, place)
        yield value


def values_at(value: Any, key: str) -> Iterator[Any]:
    """Yields the values under a dotted key, such as `eval.loss`.

    Every entry of a list is searched, unless the key picks one by index, as in `runs.0.loss`. A name in the document
    may itself contain dots.
    """
    stack = [(value, key)]
    while stack:
        value, key = stack.pop()
        if isinstance(value, list) and (index := _INDEX.match(key)):
            if -len(value) <= int(index[1]) < len(value):
                stack.append((value[int(index[1])], key[index.end() :]))
        elif isinstance(value, list):
            stack += [(entry, key) for entry in reversed(value)]
        elif not key:
            yield value
        elif isinstance(value, dict):
            name = key
            while name and name not in value:
                name = name.rpartition(".")[0]
            if name:
                stack.append((value[name], key[len(name) + 1 :]))


def _past_space(text: str, place: int) -> int:
    return match.end() if (match := _SPACE.match(text, place)) else place
