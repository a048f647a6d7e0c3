"""Suggests a correction when a matrix names a value that does not exist, such as `resnt` for `resnet`."""

from collections.abc import Sequence
from typing import Any

from tipc.errors import closest, listing

OTHER_TYPE = "text equals only text"


def advice_for(wanted: object, values: Sequence[Any], are_all_listed: bool, if_meant: str) -> str | None:
    """Returns advice such as "; did you mean 'resnet'?" for a value, `wanted`, that is missing from `values`.

    `are_all_listed` says whether `values` is complete. If not, `wanted` could be valid after all, so the result is
    `None` unless `wanted` looks like a typo.
    """
    for value in values:
        if isinstance(value, str) != isinstance(wanted, str) and str(value).lower() == str(wanted).lower():
            return f"; {OTHER_TYPE}, so write {value!r}"
    texts = dict.fromkeys(value for value in values if isinstance(value, str))
    # `if_meant` tells the user what to write if `wanted` was no mistake.
    if not are_all_listed:
        match = next((text for text in texts if _is_typo(str(wanted), text)), None)
        return f"; did you mean {match!r}? ({if_meant})" if match and if_meant else None
    match = closest(str(wanted), texts)
    advice = f"did you mean {match!r}?" if match else f"choose from {listing(dict.fromkeys(map(repr, values)), 8)}"
    return f"; {advice} ({if_meant})"


def _is_typo(one: str, other: str) -> bool:
    """Says whether one word looks like a typo for the other, such as `rsenet` for `resnet`.

    Only three slips count: the wrong case, mixing up `-` and `_`, and two swapped letters. Any other difference could
    be intended, as in `resnet` and `resnext`, or `cu112` and `cu121`.
    """
    one, other = (word.lower().replace("-", "_") for word in (one, other))
    if len(one) != len(other) or len(one) < 5:  # In short names the order matters, as in the layouts bshd and bhsd.
        return one == other
    place = next((place for place, letter in enumerate(one) if letter != other[place]), len(one))
    pair = one[place : place + 2]
    return one == other or (pair.isalpha() and one[:place] + pair[::-1] + one[place + 2 :] == other)
