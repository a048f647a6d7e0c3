"""Suggests a correction when a matrix names a value that does not exist, such as `resnt` for `resnet`."""

import re
from collections.abc import Sequence
from typing import Any

from tipc.errors import closest, edit_distance, listing

OTHER_TYPE = "text equals only text"


def advice_for(wanted: object, values: Sequence[Any], are_all_listed: bool, if_meant: str) -> str | None:
    """Returns advice such as "; did you mean 'resnet'?" for a value, `wanted`, that is missing from `values`.

    If `are_all_listed` is false, `wanted` may be a real value that tipc has not seen. The result is then `None`, unless
    `wanted` looks like a typo.
    """
    for value in values:
        if isinstance(value, str) != isinstance(wanted, str) and str(value).lower() == str(wanted).lower():
            return f"; {OTHER_TYPE}, so write {value!r}"
    texts = dict.fromkeys(value for value in values if isinstance(value, str))
    if not are_all_listed:
        match = next((text for text in texts if _is_typo(str(wanted), text)), None)
        # `if_meant` tells the user how to keep a value that only looks like a typo.
        return f"; did you mean {match!r}? ({if_meant})" if match and if_meant else None
    match = closest(str(wanted), texts)
    advice = f"did you mean {match!r}?" if match else f"choose from {listing(dict.fromkeys(map(repr, values)), 8)}"
    return f"; {advice} (to allow other values, read the axis from an `env` table)"


def _is_typo(one: str, other: str) -> bool:
    """Says whether one word is clearly a mistyping of the other, as `resnt`, `rsenet` and `Res_Net` are of `resnet`.

    It is strict on purpose: `cpu` and `gpu`, or `float16` and `bfloat16`, are different values and not typos.
    """
    short, long = sorted((re.sub("[-_]", "", word.lower()) for word in (one, other)), key=len)
    if len(long) > 200 or not re.search("[a-z]", short):
        return False
    if len(short) < 4:
        return short == long
    if len(short) == len(long):
        return sorted(short) == sorted(long) and edit_distance(short, long) <= 1
    return any(long[i].isalpha() and long[:i] + long[i + 1 :] == short for i in range(1, len(long) - 1))
