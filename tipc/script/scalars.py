"""The text of a shell as the values of a matrix."""

import re

from tipc.model.values import Scalar, TypedFloat


def typed(text: str) -> Scalar:
    """Booleans and numbers, where TOML would print them just as they were written."""
    if text in ("True", "False"):
        return text == "True"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    return TypedFloat(text) if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e-?[0-9]+)?", text) else text
