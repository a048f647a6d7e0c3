"""Says how far a metric may move before it counts as a change."""

import re
from collections.abc import Collection, Iterable

from tipc.errors import TipcError, suggest
from tipc.model.margin import MARGIN, is_within

_SYNTAX = re.compile(rf"(?:(?P<metric>.+)=)?(?P<margin>{MARGIN})")


class Tolerances:
    """Reads texts of the form `[METRIC=]AMOUNT[%]`.

    A metric's own limits replace the general ones, and the widest applies.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._limits: dict[str | None, list[str]] = {}
        for text in texts:
            if not (match := _SYNTAX.fullmatch(text.strip())):
                raise TipcError(f"--tolerance {text!r} is not like 0.01, 5% or accuracy=0.01")
            self._limits.setdefault(match["metric"], []).append(match["margin"])

    def check_names(self, metrics: Collection[str]) -> None:
        for name in self._limits:
            if name is not None and name not in metrics:
                raise TipcError(f"--tolerance: neither run has a metric {name!r}{suggest(name, sorted(metrics))}")

    def is_set(self, metric: str, default: str | None) -> bool:
        return metric in self._limits or None in self._limits or default is not None

    def allow(self, metric: str, base: float, new: float, default: str | None = None) -> bool:
        """Tell whether the move is tolerated.

        `default` is the matrix's `tolerance`, which applies if no text covers the metric.
        """
        margins = self._limits.get(metric) or self._limits.get(None) or [default or "0"]
        return any(is_within(margin, new, base) for margin in margins)
