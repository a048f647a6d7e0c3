"""Decides whether a value that an axis or var does not have is a mistake, and says what to write instead."""

import re
from collections.abc import Sequence
from typing import Any

from tipc.errors import closest, edit_distance, listing

OTHER_TYPE = "text equals only text"


def advice_for(wanted: object, values: Sequence[Any], are_all_listed: bool, if_meant: str) -> str | None:
    """Returns the end of a message about `wanted`, which is not among `values`, or `None` if `wanted` may be right.

    Unless `values` lists every possible value, only an apparent typo is a mistake. `if_meant` says how to keep one.
    """
    for value in values:
        if isinstance(value, str) != isinstance(wanted, str) and str(value).lower() == str(wanted).lower():
            return f"; {OTHER_TYPE}, so write {value!r}"
    texts = dict.fromkeys(value for value in values if isinstance(value, str))
    if not are_all_listed:
        match = next((text for text in texts if _is_typo(str(wanted), text)), None)
        return f"; did you mean {match!r}? ({if_meant})" if match and if_meant else None
    match = closest(str(wanted), texts)
    advice = f"did you mean {match!r}?" if match else f"choose from {listing(dict.fromkeys(map(repr, values)), 8)}"
    return f"; {advice} (to allow other values, read the axis from an `env` table)"


def _is_typo(one: str, other: str) -> bool:
    """Says whether two words differ only in case, `-` or `_`, two swapped characters, or one missing inner letter.

    This is stricter than `closest`, since `cpu` and `gpu`, or `float16` and `bfloat16`, are different values.
    """
    short, long = sorted((re.sub("[-_]", "", word.lower()) for word in (one, other)), key=len)
    if len(long) > 200 or not re.search("[a-z]", short):
        return False
    if len(short) < 4:
        return short == long
    if len(short) == len(long):
        return sorted(short) == sorted(long) and edit_distance(short, long) <= 1
    return any(long[i].isalpha() and long[:i] + long[i + 1 :] == short for i in range(1, len(long) - 1))
