"""Checks a number against a margin, which is an amount such as `0.01` or a share such as `5%`."""

import re

MARGIN = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?%?"


def is_margin(text: str) -> bool:
    return re.fullmatch(MARGIN, text) is not None


def is_within(margin: str, value: float, base: float) -> bool:
    """Says whether `value` is within `margin` of `base`. For example, 0.89 is within "0.01" of 0.9."""
    from decimal import Decimal  # With floats, 0.9 - 0.89 would come out as more than 0.01.

    amount, before = Decimal(margin.removesuffix("%")), Decimal(repr(base))
    return abs(Decimal(repr(value)) - before) <= (abs(before) * amount / 100 if margin.endswith("%") else amount)
