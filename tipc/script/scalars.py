import re

from tipc.model.values import Scalar, TypedFloat


def typed(text: str) -> Scalar:
    """Converts shell text such as `8` or `True` to a number or a boolean. Text such as `007` stays text."""
    if text in ("True", "False"):
        return text == "True"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    return TypedFloat(text) if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e-?[0-9]+)?", text) else text
