"""Checks a number against a margin, which is an amount such as `0.01` or a share such as `5%`."""

import re

MARGIN = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?%?"


def is_margin(text: str) -> bool:
    return re.fullmatch(MARGIN, text) is not None


def is_within(margin: str, value: float, base: float) -> bool:
    """Says whether `value` is within `margin` of `base`.

    It computes in decimals, because in floats 0.9 - 0.89 is more than 0.01.
    """
    from decimal import Decimal

    amount, before = Decimal(margin.removesuffix("%")), Decimal(repr(base))
    return abs(Decimal(repr(value)) - before) <= (abs(before) * amount / 100 if margin.endswith("%") else amount)
