"""How far a metric may move before it counts as a change."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal

from tipc.errors import TipcError, suggest

_SYNTAX = re.compile(r"(?:(?P<metric>.+)=)?(?P<amount>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)(?P<percent>%?)")


class Tolerances:
    """Each text is `[METRIC=]AMOUNT[%]`. A metric's own replace the general ones, and the widest counts."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._limits: dict[str | None, list[tuple[Decimal, bool]]] = {}
        for text in texts:
            if not (match := _SYNTAX.fullmatch(text.strip())):
                raise TipcError(f"--tolerance {text!r} is not like 0.01, 5% or accuracy=0.01")
            self._limits.setdefault(match["metric"], []).append((Decimal(match["amount"]), bool(match["percent"])))

    def check_names(self, metrics: Collection[str]) -> None:
        for name in self._limits:
            if name is not None and name not in metrics:
                raise TipcError(f"--tolerance: neither run has a metric {name!r}{suggest(name, sorted(metrics))}")

    def allow(self, metric: str, base: float, new: float) -> bool:
        # In binary floating point, 0.9 - 0.89 is more than 0.01.
        before, after = Decimal(repr(base)), Decimal(repr(new))
        limits = self._limits.get(metric) or self._limits.get(None, [])
        widest = max((abs(before) * amount / 100 if percent else amount for amount, percent in limits), default=0)
        return abs(after - before) <= widest
