"""Parses the values that users type, and keeps the spelling of numbers such as `3.10`."""

import json
import re
from collections.abc import Iterable, Mapping
from json.encoder import encode_basestring_ascii
from typing import Self

Scalar = str | int | float | bool
KeyPath = tuple[str | int, ...]

_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_DECIMAL = re.compile(r"[-+]?([0-9]{1,100}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class BadValue(Exception):
    """Reports a value in a matrix that cannot be used. `path` locates it, as in `("steps", "train", "timeout")`."""

    def __init__(self, message: str, path: KeyPath = ()) -> None:
        super().__init__(message)
        self.message, self.path = message, path

    def under(self, *keys: str | int) -> "BadValue":
        """Returns a copy of this error with `keys` added to the front of its path."""
        return BadValue(self.message, (*keys, *self.path))

    def at(self, *path: str | int) -> "BadValue":
        """Returns a copy of this error, using `path` as the location if the error has none yet."""
        return BadValue(self.message, self.path or path)


class TypedFloat(float):
    """Holds a float that prints as the user typed it, so that `3.10` does not become `3.1`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = float.__new__(cls, text)
        number.text = str(text)
        return number

    def __repr__(self) -> str:
        return self.text


class TypedInt(int):
    """Holds an integer that prints as the user typed it, such as `1_000` or `007`."""

    text: str

    def __new__(cls, value: int, text: str = "") -> Self:
        number = super().__new__(cls, value)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text


def parse_number(text: str) -> int | float | None:
    if _INTEGER.fullmatch(text):
        return int(text) if str(int(text)) == text else TypedInt(int(text), text)
    return TypedFloat(text) if _DECIMAL.fullmatch(text) else None


def parse_size(text: str) -> int:
    """Returns the bytes in a size such as `3GB` or `512 MiB`. GB means GiB, as is usual for GPU memory."""
    match = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)\s*([MGT])(?:i?B)?\s*", text, re.IGNORECASE)
    if not match or (size := round(float(match[1]) * 1024 ** (2 + "MGT".index(match[2].upper())))) < 1:
        raise BadValue(f"{text!r} is not a size; write it as in 3GB or 500MB")
    return int(size)


def infer_type(text: str) -> Scalar:
    if text in ("True", "False"):
        return text == "True"
    number = parse_number(text)
    return text if number is None else number


def convert_like(text: str, examples: Iterable[object]) -> Scalar:
    """Converts `text` to the type of `examples`. With `--set amp=no`, "no" becomes `False` if `amp` was a boolean."""
    kinds = {_kind(example) for example in examples}
    if kinds == {bool}:
        if text.strip().lower() not in _TRUTH:
            raise BadValue(f"{text!r} is not true or false")
        return _TRUTH[text.strip().lower()]
    if kinds == {float}:
        if (number := parse_number(text.strip())) is None:
            raise BadValue(f"{text!r} is not a number")
        return number
    if bool in kinds and text.lower() in ("true", "false"):
        return text.lower() == "true"
    return infer_type(text) if float in kinds else text


def _kind(value: object) -> type:
    return bool if isinstance(value, bool) else float if isinstance(value, int | float) else str


def params_json(params: Mapping[str, Scalar]) -> str:
    """Writes axis values as a JSON object. A number such as `3.10` keeps its spelling if that is valid JSON."""
    return "{" + ", ".join([f'"{name}": {_scalar_json(value)}' for name, value in params.items()]) + "}"


def with_params(record: str, params: Mapping[str, Scalar]) -> str:
    """Adds a "params" entry to the JSON text `record`. It avoids the json module, which would write `3.10` as `3.1`."""
    return f'{record[:-1]}, "params": {params_json(params)}}}'


def _scalar_json(value: Scalar) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return encode_basestring_ascii(value)
    text = str(value)
    if type(value) is int or _JSON_NUMBER.fullmatch(text):
        return text
    return json.dumps(value if value - value == 0 else text)  # JSON has no infinity or NaN.
