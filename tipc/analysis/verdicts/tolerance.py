"""Says how far a metric may move before it counts as a change."""

import re
from collections.abc import Collection, Iterable

from tipc.errors import TipcError, suggest
from tipc.model.margin import MARGIN, is_within

_SYNTAX = re.compile(rf"(?:(?P<metric>.+)=)?(?P<margin>{MARGIN})")


class Tolerances:
    """Holds the `--tolerance` options, such as `5%` for all metrics or `accuracy=0.01` for one.

    An option that names a metric overrides the general ones. If several options still apply, such as `accuracy=0.01`
    and `accuracy=2%`, the widest wins.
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
        """Tells whether the move from `base` to `new` is within the tolerance.

        `default` is the matrix's `tolerance`. It applies if no `--tolerance` covers the metric.
        """
        margins = self._limits.get(metric) or self._limits.get(None) or [default or "0"]
        return any(is_within(margin, new, base) for margin in margins)
