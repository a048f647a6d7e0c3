"""Converts between units of time, size and rate. A bare number has the empty unit."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

MULTIPLIERS = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_NANOSECONDS = {
    name: size
    for names, size in {
        "ns nsec nanosecond": 1,
        "us \u00b5s \u03bcs usec microsecond": 10**3,
        "ms msec millisecond": 10**6,
        "s sec second": 10**9,
        "m min minute": 60 * 10**9,
        "h hr hour": 3600 * 10**9,
        "d day": 86400 * 10**9,
    }.items()
    for name in names.split()
}
_SIZE = re.compile(r"(?i:(?P<prefix>[kmgtp])(?P<binary>i)?)?(?P<base>(?i:b|bytes?|bits?))|(?P<short>[KMGTP])i")
_SYNONYMS = {"iter": "it", "iteration": "it", "img": "image", "tok": "token", "req": "request"}
# These may have a multiplier, as in tqdm's kit/s.
_TAKE_A_PREFIX = ("it", "image", "token", "sample", "example", "request", "op", "flop", "")
_RATES = {"fps": "frame/s", "qps": "query/s", "ips": "image/s"}


class Unit(NamedTuple):
    """Describes a unit in terms of base units, which are nanoseconds for time and bits for data.

    For example, kB/s is 8000 bits per 10**9 nanoseconds: `Unit("data", 8000, "time", 10**9)`.
    """

    of: str
    size: int = 1
    per: str = ""
    per_size: int = 1


def is_unit(name: str) -> bool:
    return _parse(name) is not None


def is_time(name: str) -> bool:
    return _nanoseconds(name) is not None


def convert(value: float, unit: str, wanted: str) -> float | None:
    """Converts `value` from `unit` to `wanted`, or returns `None` if they measure different things.

    An unknown unit converts only to itself.
    """
    if unit == wanted:
        return value
    if not (source := _parse(unit)) or not (target := _parse(wanted)):
        return None
    # A time for each step is a time, as in Keras's `12ms/step`.
    same_divisor = source.per == target.per or (source.of == "time" and "" in (source.per, target.per))
    if source.of == target.of and same_divisor:
        return _scaled(value, source.size * target.per_size, source.per_size * target.size)
    if source.per and (source.of, source.per) == (target.per, target.of):
        turned = 1 / value if value else math.inf
        return _scaled(turned, source.per_size * target.per_size, source.size * target.size)
    return None


def _scaled(value: float, times: int, over: int) -> float:
    """Multiplies by `times / over` and rounds off float noise, so that 1.1 s is exactly 1100 ms."""
    return float(f"{value * (times / over):.15g}")


@lru_cache(maxsize=1024)
def _parse(name: str) -> Unit | None:
    name = _RATES.get(name.lower(), name)
    name = re.sub(r"(?<=[bB])ps$|(?<=FLOP)[Ss]$|(?<=[Ff]lop)s$", "/s", name)
    top, *below = re.split(r" ?/ ?| per ", name)
    if not below:
        return _measure(top) or (Unit("", MULTIPLIERS.get(top, 1)) if not top or top in MULTIPLIERS else None)
    if not all(part.isalpha() for part in (top or "a", *below)):
        return None
    upper, lower = (_measure(part) or _things(part) for part in (top, below[0]))
    if "time" not in (upper.of, lower.of) and upper.of != "data":
        return None
    # A rate may have several divisors, as in tokens/s/gpu.
    return Unit(upper.of, upper.size, "/".join([lower.of, *below[1:]]), lower.size)


def _measure(name: str) -> Unit | None:
    if nanoseconds := _nanoseconds(name):
        return Unit("time", nanoseconds)
    if not (size := _SIZE.fullmatch(name)) or name == "b":
        return None
    prefix, base = size["prefix"] or size["short"] or "", size["base"] or "B"
    power = "kmgtp".index(prefix.lower()) + 1 if prefix else 0
    is_bits = base.lower().startswith("bit") or (base == "b" and prefix.isupper())
    return Unit("data", (1024 if size["binary"] or size["short"] else 1000) ** power * (1 if is_bits else 8))


def _nanoseconds(name: str) -> int | None:
    return _NANOSECONDS.get(name.lower().removesuffix("s") if len(name) > 2 else name)


def _things(name: str) -> Unit:
    if name[:1] in MULTIPLIERS and (rest := _singular(name[1:])) in _TAKE_A_PREFIX:
        return Unit(rest, MULTIPLIERS[name[0]])
    return Unit(_singular(name))


def _singular(name: str) -> str:
    name = re.sub(r"(?<=ch)es$|s$", "", re.sub(r"ies$", "y", name.lower()))
    return _SYNONYMS.get(name, name)
